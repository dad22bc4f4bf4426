//! SeaweedFS and its FUSE daemon, behind a stand-in for its driver.

use std::path::PathBuf;

use pannier_testbed::machines::{Site, serve, sh};
use pannier_testbed::{TEST_ADDRESS, until};
use serde_json::Value;

use super::{Snapshots, Storage, Upkeep, create_plain_volume, scripted_plugin};
use crate::await_plugin;

pub struct Seaweed;

fn ask_filer(site: &Site, request: &str) -> Result<String, String> {
    sh(&site.root, &format!("curl -sSf -H 'Accept: application/json' http://{TEST_ADDRESS}:8888/{request}")).result()
}

impl Seaweed {
    pub fn start(site: &Site) -> Self {
        site.share_program("SEAWEEDFS", "weed");
        let sizes = "-master.volumeSizeLimitMB=64 -volume.max=16";
        let server =
            format!("../shared/bin/weed server -filer -dir=. -ip={TEST_ADDRESS} -master.telemetry=false {sizes}");
        serve(&site.root, "seaweedfs", &format!("mkdir seaweedfs; cd seaweedfs; exec {server}"));
        until("SeaweedFS takes a file", || ask_filer(site, "first -F file=@/bin/sh"));
        let script = include_str!("seaweedfs.sh");
        site.run(scripted_plugin(site, "seaweedfs", "seaweedfs-csi-driver", script, "monolith", "n[0-9]"));
        await_plugin(site, "seaweedfs", site.nodes.len());
        Self
    }
}

impl Storage for Seaweed {
    fn plugin(&self) -> &str {
        "seaweedfs"
    }

    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str) {
        create_plain_volume(site, "seaweedfs", volume, mebibytes, extra);
    }

    /// It has only the writer's log.
    fn open(&self, site: &Site, disk: &str) -> PathBuf {
        let dir = tempfile::tempdir_in(&site.root).unwrap().keep();
        ask_filer(site, &format!("disks/{disk}/log -o {}/log", dir.display())).unwrap();
        dir
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }
}

impl Upkeep for Seaweed {
    fn inventory(&self, site: &Site) -> Vec<String> {
        let listing: Value = serde_json::from_str(&ask_filer(site, "disks/").unwrap()).unwrap();
        listing["Entries"].as_array().into_iter().flatten().map(|entry| entry["FullPath"].to_string()).collect()
    }

    fn has_size(&self) -> bool {
        false
    }

    fn snapshots(&self) -> Snapshots {
        Snapshots::Never
    }
}
