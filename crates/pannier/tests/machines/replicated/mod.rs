//! The built-in replicated volumes, on three machines that share no storage.

mod chaos;
mod failover;
mod speed;
mod transfers;
mod upkeep;

use std::path::PathBuf;

use pannier_testbed::machines::{Machine, Setup, Site, assert_kept_despite_pauses, open_image, sh};
use pannier_testbed::{Entry, Writer};
use serde_json::Value;

use crate::storage::disk_of;

fn three_machines() -> Setup {
    Setup { nodes: 3, has_nas: false, ..Setup::default() }
}

/// It also grows a volume that exists.
fn submit(site: &Site, id: &str, mebibytes: u32, extra: &str) -> pannier_testbed::Outcome {
    let file = site.file(format!(
        r#"type = "csi"
        id = "{id}"
        name = "{id}"
        plugin_id = "replicated"
        capacity_min = "{mebibytes}MiB"
        capability {{
          access_mode = "single-node-writer"
          attachment_mode = "file-system"
        }}
        {extra}"#
    ));
    site.cli(&format!("volume create {file}"))
}

/// Makes a volume, and runs a writer of the same name on it.
fn deploy(site: &Site, id: &str, mebibytes: u32, extra: &str) -> Entry {
    submit(site, id, mebibytes, extra).success();
    site.run(Writer::new(id));
    site.await_write(id, |_| true)
}

fn copies(volume: &Value) -> &[Value] {
    volume["Copies"].as_array().map_or(&[], Vec::as_slice)
}

/// Waits until the volume has this many copies, all up to date, and returns their machines with the primary's first.
#[track_caller]
fn await_copies<'a, const N: usize>(site: &'a Site, id: &str) -> [&'a Machine; N] {
    let is_whole =
        |volume: &Value| copies(volume).len() == N && copies(volume).iter().all(|it| it["State"] == "up-to-date");
    let volume = site.await_route(&format!("volume/csi/{id}"), "its copies are up to date", is_whole);
    let mut copies = copies(&volume).to_vec();
    copies.sort_by_key(|copy| copy["Role"] != "primary");
    std::array::from_fn(|at| site.machine(copies[at]["NodeName"].as_str().unwrap()))
}

#[track_caller]
fn await_state(site: &Site, id: &str, node: &Machine, state: &str) {
    let has_it = |volume: &Value| copies(volume).iter().any(|it| it["NodeName"] == *node.name && it["State"] == state);
    site.await_route(&format!("volume/csi/{id}"), &format!("the copy on {} is {state}", node.name), has_it);
}

/// The one that has neither copy.
fn spare<'a>(site: &'a Site, pair: [&Machine; 2]) -> &'a Machine {
    site.nodes.iter().find(|node| pair.iter().all(|each| each.name != node.name)).unwrap()
}

/// The file or the logical volume with a copy's data, as the shell finds it.
fn backing(site: &Site, id: &str) -> String {
    let name = format!("pannier-{}.data", disk_of(site, id));
    format!("$(ls /var/lib/pannier/replicas/{name} /dev/tank/{name} 2>/dev/null || true)")
}

/// Stops the job, and opens the data outside the machines. The copies must be alike to the byte.
#[track_caller]
fn open_copies<const N: usize>(site: &Site, id: &str) -> PathBuf {
    site.stop(id);
    site.await_free(id);
    let images = await_copies::<N>(site, id).map(|node| {
        let image = format!("{id}-{}.img", node.name);
        node.sh(&format!("dd if={} of=/shared/{image} bs=1M iflag=direct conv=sparse", backing(site, id))).success();
        site.root.join("shared").join(image)
    });
    for other in &images[1..] {
        sh(&site.root, &format!("cmp {} {}", images[0].display(), other.display())).success();
    }
    open_image(&site.root, &images[0])
}

/// A writer that was paused may be told of its last write after its successor's first.
#[track_caller]
fn judge<const N: usize>(site: &Site, id: &str, paused: &[Entry]) {
    let dir = open_copies::<N>(site, id);
    assert_kept_despite_pauses(&site.writes(id), paused, &dir);
}

/// Drops the packets that a machine receives, if they match.
fn block(node: &Machine, matching: &str) {
    let rule = format!("type filter hook input priority -10; iifname eth0 {matching} drop;");
    node.sh(&format!("nft 'table inet fault {{ chain input {{ {rule} }}; }}'")).success();
}

fn unblock(node: &Machine) {
    node.sh("nft delete table inet fault").success();
}

const BETWEEN_COPIES: &str = "udp dport 4649";
