//! What a node remembers of its servers. It is written apart from the stream, which must never wait for a disk.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;

use pannier_database::Database;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::shell::blocking;

/// Each is `None` until a server has said.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub servers: Option<BTreeSet<SocketAddr>>,
    pub has_acls: Option<bool>,
}

pub(crate) async fn write_down(database: Database, mut notes: watch::Receiver<Notes>) {
    while notes.changed().await.is_ok() {
        let Notes { servers, has_acls } = notes.borrow_and_update().clone();
        let database = database.clone();
        let write = move || update(&database, "acls", has_acls).and(update(&database, "servers", servers));
        if let Err(error) = blocking(write).await {
            tracing::warn!(%error, "cannot write down what the servers have said of themselves");
        }
    }
}

fn update<T: Serialize + DeserializeOwned + PartialEq>(
    database: &Database,
    key: &str,
    new: Option<T>,
) -> io::Result<()> {
    let stored = database.get(key)?;
    new.filter(|new| stored.as_ref() != Some(new)).map_or(Ok(()), |new| database.set(key, &new))
}
