//! What is on this node at one moment, for its metrics.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;
use pannier_drivers::mounts::{self, Space};
use pannier_model::*;
use pannier_node_core::Inspection;

use crate::csi::MOUNT_NAME;
use crate::shell::blocking;
use crate::{CallTally, Handle};

/// A scrape does not wait longer for a file system.
const MEASURING: Duration = Duration::from_secs(2);

pub struct Census {
    pub has_lease: bool,
    /// Those that have a directory, which is from the start of their first task until they are collected.
    pub allocs: Vec<Inspection>,
    /// The file systems that are mounted for them, and answer.
    pub volumes: BTreeMap<VolumeKey, Space>,
    pub calls: BTreeMap<(PluginId, CallKind), CallTally>,
}

impl Handle {
    pub async fn census(&self) -> Census {
        let dir = self.alloc_dir().to_owned();
        let id_of = |entry: fs::DirEntry| entry.file_name().to_str()?.parse::<AllocId>().ok();
        let ids = blocking(move || Ok(BTreeSet::from_iter(fs::read_dir(dir)?.flatten().filter_map(id_of)))).await;
        let inspections = join_all(ids.unwrap_or_default().into_iter().map(|id| self.inspect(id))).await;
        let allocs: Vec<_> = inspections.into_iter().flatten().collect();
        let volumes = self.measure_volumes(&allocs).await;
        Census { has_lease: self.0.has_lease(), allocs, volumes, calls: self.0.meter.tallies().clone() }
    }

    /// It asks the kernel and no plugin, since a plugin may ask a provider that counts its calls.
    async fn measure_volumes(&self, allocs: &[Inspection]) -> BTreeMap<VolumeKey, Space> {
        let dir = self.0.csi_path("");
        let points = blocking(move || mounts::mounts_under(&dir)).await.unwrap_or_default();
        let mut targets = BTreeMap::new();
        for order in allocs.iter().map(|alloc| &alloc.record.order) {
            for claim in order.claims.iter().filter(|it| it.usage.capability.attachment == AttachmentMode::FileSystem) {
                let end = PathBuf::from(format!("{}/{}/{MOUNT_NAME}", order.id, claim.name));
                targets.extend(
                    points.iter().find(|point| point.ends_with(&end)).map(|it| (claim.volume.clone(), it.clone())),
                );
            }
        }
        let measure = |(volume, point): (VolumeKey, PathBuf)| async move {
            Some((volume, blocking(move || mounts::probe(&point, MEASURING)).await.ok()?))
        };
        join_all(targets.into_iter().map(measure)).await.into_iter().flatten().collect()
    }
}
