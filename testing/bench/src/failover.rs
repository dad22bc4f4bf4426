//! Nodes die with volumes on them.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pannier_host::wall_clock;
use pannier_model::{ExternalId, Timestamp};

use crate::cluster::Cluster;
use crate::fleet::Seen;
use crate::node::VOLUMES_PER_NODE;

pub struct Failover {
    /// For each volume, from its fence until another node had the grant.
    pub grants: Vec<Duration>,
    /// From the first fence until the last allocation, with a volume or without, had reached another node.
    pub whole: Duration,
    pub allocs: u64,
}

pub async fn kill(cluster: &Cluster, nodes: Range<u32>) -> Result<Failover> {
    let seen = cluster.seen();
    let held: Vec<ExternalId> =
        seen.grants().iter().filter(|(_, grant)| nodes.contains(&grant.node)).map(|(disk, _)| disk.clone()).collect();
    ensure!(held.len() == nodes.len() * VOLUMES_PER_NODE as usize, "the nodes hold {} volumes", held.len());
    let before = seen.started.get();
    // All but each node's plugin are replaced.
    let allocs = nodes.clone().map(|node| cluster.fleet.kill(node) - 1).sum();
    let has_moved = |disk| !nodes.contains(&seen.grants()[disk].node);
    let is_over = |seen: &Seen| seen.started.get() >= before + allocs && held.iter().all(has_moved);
    cluster.until("the work has moved", is_over).await?;
    let ended = wall_clock();

    let mut grants = Vec::new();
    let mut first_fence = ended;
    for disk in &held {
        let explained = cluster.api.get(&format!("explain/volume/{disk}")).await?;
        let fence = explained["Timeline"].as_array().into_iter().flatten().rfind(|entry| entry["Event"] == "fence");
        let fenced_at: Timestamp = serde_json::from_value(fence.context("a volume moved unfenced")?["Time"].clone())?;
        grants.push((seen.grants()[disk].at - fenced_at).to_std());
        first_fence = first_fence.min(fenced_at);
    }
    Ok(Failover { grants, whole: (ended - first_fence).to_std(), allocs })
}
