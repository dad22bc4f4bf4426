//! All that `docs/volumes.md` describes, on real mounts.

mod backup_speed;
mod contents;
mod doctor;
mod expansion;
mod healing;
mod provisioning;
mod shell;
mod snapshots;
mod transfers;
mod unshared;

use std::fmt::Display;

use pannier_testbed::*;
use serde_json::Value;

fn plan(storage: Storage) -> Plan {
    Plan { nodes: 1, ..Plan::with(storage).patient() }
}

pub fn sized(volume: Volume, size: &str) -> String {
    volume.to_string().replace("160MiB", size)
}

pub fn submit(cluster: &Cluster, file: impl Display) -> Outcome {
    cluster.cli(&format!("volume create {}", cluster.file(file)))
}

fn detail(cluster: &Cluster, volume: &str) -> Value {
    cluster.get(&format!("volume/csi/{volume}"))
}

fn events(cluster: &Cluster, volume: &str, event: &str) -> usize {
    let explanation = cluster.explain(&format!("volume {volume}"));
    explanation["Timeline"].as_array().unwrap().iter().filter(|each| each["Event"] == event).count()
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "{words:?} is not all in:\n{text}");
}
