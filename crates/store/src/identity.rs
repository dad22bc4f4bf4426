//! Which server this is, and which cluster it is in. Neither ever changes.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use pannier_database::Database;
use pannier_model::ClusterId;

use crate::ServerId;
use crate::blocking;

pub(crate) struct Identity {
    pub server: ServerId,
    cluster: Mutex<Option<ClusterId>>,
    pub database: Database,
}

impl Identity {
    pub fn load(database: Database) -> io::Result<Self> {
        let server = match database.get("server")? {
            Some(server) => server,
            None => {
                let server = pannier_host::random_seed() as ServerId;
                database.set("server", &server).map(|()| server)?
            }
        };
        Ok(Self { server, cluster: Mutex::new(database.get("cluster")?), database })
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        *self.cluster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Enters the cluster, unless this server is in another.
    pub async fn enter(self: &Arc<Self>, cluster: ClusterId) -> io::Result<()> {
        let identity = self.clone();
        blocking(move || {
            let mut own = identity.cluster.lock().unwrap_or_else(PoisonError::into_inner);
            match *own {
                Some(own) if own == cluster => Ok(()),
                Some(own) => Err(io::Error::other(format!("this server is in cluster {own}, not in {cluster}"))),
                None => identity.database.set("cluster", &cluster).map(|()| *own = Some(cluster)),
            }
        })
        .await
    }
}
