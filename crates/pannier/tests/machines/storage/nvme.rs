//! The kernel's NVMe target, behind a scripted plugin.

use std::path::PathBuf;

use pannier_testbed::Volume;
use pannier_testbed::machines::{Site, open_image};

use super::{Storage, scripted_plugin};
use crate::await_plugin;

/// The target loses its reservations with its power, and says so. They count only on the operator's word.
const ON_STORAGE: &str = "fencing = \"storage\"";

pub struct Nvme;

impl Nvme {
    pub fn start(site: &Site) -> Self {
        site.run(scripted_plugin(site, "nvme", "nvme.example", include_str!("nvme.sh"), "node", "n[0-9]"));
        site.nas().start_nvme();
        await_plugin(site, "nvme", site.nodes.len());
        Self
    }

    pub fn register(site: &Site, volume: &str, extra: &str) {
        let text = Volume { extra, ..Volume::new(volume) }.to_string().replace(pannier_testbed::PLUGIN, "nvme");
        site.cli(&format!("volume register {}", site.file(text))).success();
    }
}

impl Storage for Nvme {
    fn plugin(&self) -> &str {
        "nvme"
    }

    fn has_fence(&self) -> bool {
        true
    }

    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str) {
        site.nas().serve_nvme(volume, &format!("{mebibytes}M"));
        Self::register(site, volume, if extra.is_empty() { ON_STORAGE } else { extra });
    }

    fn open(&self, site: &Site, disk: &str) -> PathBuf {
        open_image(&site.root, &site.nas().copy_of_disk().join(format!("{disk}.img")))
    }
}
