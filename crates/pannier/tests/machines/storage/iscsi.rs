//! The kernel's iSCSI target, behind Kubernetes' driver and behind a stand-in for democratic-csi.

use std::path::PathBuf;

use pannier_testbed::machines::{Image, Site, open_image};

use super::{Storage, Upkeep, create_plain_volume, example_volume, lines, run_example, scripted_plugin};
use crate::await_plugin;

pub const ISCSI_IMAGE: Image = Image {
    name: "iscsiplugin",
    entrypoint: &["/program"],
    files: "usr/bin/mount usr/bin/umount usr/bin/lsblk usr/sbin/blkid usr/sbin/blockdev usr/sbin/fsck
                usr/sbin/fsck.ext4 usr/sbin/e2fsck usr/sbin/mkfs.ext4 usr/sbin/mke2fs etc/mke2fs.conf",
    program: Some("ISCSI_PLUGIN"),
};

fn start_initiators(site: &Site) {
    site.on_each_node(|node| _ = node.sh("systemctl start iscsid").success());
}

/// Kubernetes' driver, which mounts LUNs that someone else has made.
pub struct IscsiLuns;

impl IscsiLuns {
    pub fn start(site: &Site) -> Self {
        let image = ISCSI_IMAGE.reference();
        run_example(site, "iscsi-plugin.nomad.hcl", &format!("-var image={image}"));
        start_initiators(site);
        await_plugin(site, "iscsi", site.nodes.len());
        Self
    }
}

impl Storage for IscsiLuns {
    fn plugin(&self) -> &str {
        "iscsi"
    }

    fn has_fence(&self) -> bool {
        true
    }

    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str) {
        let target = site.nas().serve_iscsi(volume, &format!("{mebibytes}M"));
        let file = example_volume(site, "iscsi.volume.hcl", volume, mebibytes, extra);
        let portal = format!("{}:3260", site.nas().address);
        site.cli(&format!("volume register -var portal={portal} -var target={target} {file}")).success();
    }

    fn open(&self, site: &Site, disk: &str) -> PathBuf {
        let (_, name) = disk.split_once(':').unwrap();
        open_image(&site.root, &site.nas().copy_of_disk().join(format!("{name}.img")))
    }
}

/// Its controller runs on the NAS, which is a node for that.
pub struct IscsiStandIn {
    /// The job of its node plugins.
    pub node_job: String,
}

impl IscsiStandIn {
    pub fn start(site: &Site) -> Self {
        let job =
            |kind, on| scripted_plugin(site, "luns", "org.democratic-csi.iscsi", include_str!("iscsi.sh"), kind, on);
        site.install(site.nas());
        site.nas().sh("mountpoint -q /srv || mount /dev/vdb /srv; mkdir /srv/luns").success();
        start_initiators(site);
        site.run(job("controller", "nas"));
        site.await_route("plugin/csi/luns", "its controller is healthy", |plugin| plugin["ControllersHealthy"] == 1);
        site.cli("node eligibility -disable nas").success();
        let node_job = job("node", "n[0-9]");
        site.run(&node_job);
        await_plugin(site, "luns", site.nodes.len());
        Self { node_job }
    }
}

impl Storage for IscsiStandIn {
    fn plugin(&self) -> &str {
        "luns"
    }

    fn has_fence(&self) -> bool {
        true
    }

    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str) {
        create_plain_volume(site, "luns", volume, mebibytes, extra);
    }

    fn open(&self, site: &Site, disk: &str) -> PathBuf {
        open_image(&site.root, &site.nas().copy_of_disk().join("luns").join(disk))
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }
}

impl Upkeep for IscsiStandIn {
    fn inventory(&self, site: &Site) -> Vec<String> {
        lines(site.nas().read("ls /srv/luns"))
    }

    fn has_size(&self) -> bool {
        true
    }
}
