//! What is on this node at one moment, for its metrics.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;
use pannier_linux::mounts::{self, Space};
use pannier_model::{AttachmentMode, CallKind, PluginId, VolumeKey};
use pannier_node_core::Inspection;
use tokio::sync::oneshot;

use crate::csi::MOUNT_NAME;
use crate::shell::{Input, blocking};
use crate::{CallTally, Handle};

/// A scrape does not wait longer for a file system.
const MEASURING: Duration = Duration::from_secs(2);

pub struct Census {
    pub has_lease: bool,
    /// Until they are collected.
    pub allocs: Vec<Inspection>,
    /// The file systems that are mounted for them, and answer.
    pub volumes: BTreeMap<VolumeKey, Space>,
    pub calls: BTreeMap<(PluginId, CallKind), CallTally>,
}

impl Handle {
    pub async fn census(&self) -> Census {
        let (asker, answer) = oneshot::channel();
        let _stopped = self.0.inputs.send(Input::InspectAll(asker));
        let allocs = answer.await.unwrap_or_default();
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
