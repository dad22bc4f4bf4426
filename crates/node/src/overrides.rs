//! What operators change through the API, on top of the node's configuration: its metadata and its servers.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use pannier_database::Database;
use pannier_model::{NodeFacts, node_properties, plain_properties};
use tokio::sync::{Mutex, watch};

use crate::Handle;
use crate::shell::blocking;

const KEY: &str = "meta";
/// It is part of the node's record on every server.
const META_BYTES_MAX: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Meta {
    pub configured: BTreeMap<String, String>,
    /// `None` hides one that is configured.
    pub dynamic: BTreeMap<String, Option<String>>,
}

impl Meta {
    pub fn merged(&self) -> BTreeMap<String, String> {
        let kept = self.configured.clone().into_iter().filter(|(key, _)| !self.dynamic.contains_key(key));
        kept.chain(self.dynamic.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)))).collect()
    }

    fn announce(&self, facts: NodeFacts, to: &watch::Sender<Arc<NodeFacts>>) {
        let facts = Arc::new(NodeFacts { meta: node_properties(self.merged()), ..facts });
        to.send_if_modified(|known| std::mem::replace(known, facts) != *known);
    }
}

pub(crate) struct Overrides {
    database: Database,
    meta: Mutex<Meta>,
    /// These are tried too, until the agent stops.
    pub servers: watch::Sender<Vec<String>>,
}

impl Overrides {
    pub fn recall(database: Database) -> io::Result<Self> {
        let meta = Meta { dynamic: database.get(KEY)?.unwrap_or_default(), ..Meta::default() };
        Ok(Self { database, meta: meta.into(), servers: watch::Sender::default() })
    }

    /// Takes facts with the configured metadata.
    pub async fn publish(&self, facts: NodeFacts, to: &watch::Sender<Arc<NodeFacts>>) {
        let mut meta = self.meta.lock().await;
        meta.configured = plain_properties(&facts.meta);
        meta.announce(facts, to);
    }
}

impl Handle {
    pub async fn meta(&self) -> Meta {
        self.0.overrides.meta.lock().await.clone()
    }

    /// Returns once it is on disk. The servers hear of it a moment later.
    pub async fn change_meta(&self, changes: BTreeMap<String, Option<String>>) -> io::Result<Meta> {
        let shell = self.0.clone();
        // A caller that goes away must not leave the disk and the memory apart.
        let change = tokio::spawn(async move {
            let mut meta = shell.overrides.meta.lock().await;
            let mut dynamic = meta.dynamic.clone();
            let database = shell.overrides.database.clone();
            dynamic.extend(changes);
            dynamic.retain(|key, value| value.is_some() || meta.configured.contains_key(key));
            let size: usize = dynamic.iter().map(|(key, value)| key.len() + value.as_deref().map_or(0, str::len)).sum();
            if size > META_BYTES_MAX {
                let message = format!("a node's dynamic metadata is at most {} KiB", META_BYTES_MAX >> 10);
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
            meta.dynamic = blocking(move || database.set(KEY, &dynamic).map(|()| dynamic)).await?;
            let facts = NodeFacts::clone(&shell.facts.borrow());
            meta.announce(facts, &shell.facts);
            Ok(meta.clone())
        });
        change.await?
    }

    /// Those that the cluster has named, or until then those that are configured, and those that were suggested.
    pub async fn servers(&self) -> io::Result<BTreeSet<String>> {
        let database = self.0.overrides.database.clone();
        let named: Option<Vec<SocketAddr>> = blocking(move || database.get("servers")).await?;
        let known = named.map_or(self.0.config.servers.clone(), |all| all.iter().map(ToString::to_string).collect());
        Ok(known.into_iter().chain(self.0.overrides.servers.borrow().clone()).collect())
    }

    pub fn suggest_servers(&self, addresses: Vec<String>) {
        self.0.overrides.servers.send_replace(addresses);
    }
}
