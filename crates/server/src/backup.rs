//! Saving the whole state with its keys, and putting it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use pannier_backup::Meta;
use pannier_host::wall_clock;
use pannier_model::{ClusterId, FENCE_MARGIN, Index, KeyId, LONG_LEASE};
use pannier_protocol::{decode, encode};
use pannier_state::{Command, Restore, Snapshot, State};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::keyring::Material;
use crate::{Error, Server};

#[derive(Serialize, Deserialize)]
struct Contents {
    cluster: ClusterId,
    keys: BTreeMap<KeyId, Material>,
    state: Arc<Snapshot>,
}

fn failed(error: impl ToString) -> Error {
    Error::Failed(error.to_string())
}

impl Server {
    /// The clusters whose nodes may join: this one, and those whose backups it has restored.
    pub(crate) fn lineage(&self) -> Vec<ClusterId> {
        self.state().restoration().into_iter().flat_map(|each| &each.lineage).copied().chain(self.cluster()).collect()
    }

    /// It holds every secret of the cluster.
    pub async fn save(&self, state: State) -> Result<Vec<u8>, Error> {
        let cluster = self.cluster().ok_or(Error::NoQuorum)?;
        let mut keys = BTreeMap::new();
        for key in state.root_keys() {
            keys.insert(key.id, self.key(key.id).await?);
        }
        let counts = [
            ("Jobs", state.jobs().count()),
            ("Allocations", state.allocs(..).count()),
            ("Nodes", state.nodes(..).count()),
            ("Volumes", state.volumes().count()),
            ("Variables", state.variables().count()),
        ];
        let meta = Meta {
            id: format!("{}-{}", cluster.short(), state.index()),
            index: state.index(),
            taken_at: wall_clock().0,
            region: self.0.config.region.clone(),
            counts: counts.map(|(kind, count)| (kind.into(), count)).into(),
            ..Meta::default()
        };
        let pack =
            move || pannier_backup::pack(meta, &encode(&Contents { cluster, keys, state: state.snapshot().into() })?);
        spawn_blocking(pack).await.map_err(failed)?.map_err(failed)
    }

    pub async fn restore(&self, file: impl AsRef<[u8]> + Send + 'static) -> Result<Index, Error> {
        let read = move || {
            let (meta, state) = pannier_backup::unpack(file.as_ref()).map_err(|error| error.to_string())?;
            decode::<Contents>(&state)
                .map(|contents| (meta, contents))
                .map_err(|error| format!("the snapshot cannot be read: {error}"))
        };
        let (meta, Contents { cluster, keys, state }) =
            spawn_blocking(read).await.map_err(failed)?.map_err(Error::Invalid)?;
        let region = &self.0.config.region;
        let mut lineage = self.lineage();
        if meta.region != *region {
            return Err(Error::Invalid(format!("the snapshot is of region {:?}, and this is {region:?}", meta.region)));
        }
        if self.confirmed_state().await?.allocs(..).next().is_some() && !lineage.contains(&cluster) {
            let why =
                "the snapshot is of another cluster, and this one has run jobs of its own; restore it into new servers";
            return Err(Error::Invalid(why.into()));
        }
        for (id, key) in keys {
            self.spread_key(id, key).await?;
        }
        lineage.push(cluster);
        let longest_lease = self.0.config.node_lease.max(LONG_LEASE) + FENCE_MARGIN;
        self.term_with_room().await?.submit(Command::Restore(Restore { snapshot: state, lineage, longest_lease })).await
    }
}
