//! The kernel's NFS server, behind Kubernetes' driver and behind the built-in plugin.

use std::path::PathBuf;

use pannier_testbed::machines::{Image, Site, sh};

use super::{Snapshots, Storage, Upkeep, create_plain_volume, example_volume, lines, run_example};
use crate::await_plugin;

pub const NFS_IMAGE: Image = Image {
    name: "nfsplugin",
    entrypoint: &["/program"],
    files: "usr/bin/mount usr/bin/umount usr/sbin/mount.nfs* etc/netconfig etc/protocols etc/services",
    program: Some("NFS_PLUGIN"),
};

pub struct NfsDriver;

impl NfsDriver {
    pub fn start(site: &Site) -> Self {
        let image = NFS_IMAGE.reference();
        run_example(site, "nfs-plugin.nomad.hcl", &format!("-var image={image}"));
        site.nas().serve_nfs();
        await_plugin(site, "nfs", site.nodes.len());
        Self
    }
}

impl Storage for NfsDriver {
    fn plugin(&self) -> &str {
        "nfs"
    }

    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str) {
        let file = example_volume(site, "nfs.volume.hcl", volume, mebibytes, extra);
        site.cli(&format!("volume create -var server={} -var share=/srv/nfs {file}", site.nas().address)).success();
    }

    /// The driver's ID is `SERVER#SHARE#DIRECTORY#...`.
    fn open(&self, site: &Site, disk: &str) -> PathBuf {
        site.nas().copy_of_disk().join("nfs").join(disk.split('#').nth(2).unwrap())
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }
}

impl Upkeep for NfsDriver {
    fn inventory(&self, site: &Site) -> Vec<String> {
        lines(site.nas().read("ls /srv/nfs"))
    }

    fn has_size(&self) -> bool {
        false
    }

    fn snapshots(&self) -> Snapshots {
        Snapshots::Archives
    }
}

/// The `local` plugin, in a directory that every node has mounted.
pub struct LocalOnNfs {
    /// `ext4` or `directory`.
    pub backing: &'static str,
}

impl LocalOnNfs {
    pub fn start(site: &Site, backing: &'static str) -> Self {
        site.nas().serve_nfs();
        site.on_each_node(|node| site.nas().mount_nfs_on(node, "/srv/volumes"));
        run_example(site, "local-plugin.nomad.hcl", "-var binary=/usr/bin/pannier -var dir=/srv/volumes");
        await_plugin(site, "local", site.nodes.len());
        Self { backing }
    }
}

impl Storage for LocalOnNfs {
    fn plugin(&self) -> &str {
        "local"
    }

    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str) {
        let extra = format!("{extra}\nparameters {{\nbacking = {:?}\n}}", self.backing);
        create_plain_volume(site, "local", volume, mebibytes, &extra);
    }

    fn open(&self, site: &Site, disk: &str) -> PathBuf {
        let name = if self.backing == "ext4" { "disk.img" } else { "data" };
        let found = sh(&site.nas().copy_of_disk(), &format!("find $PWD -path '*/{disk}/{name}'")).success();
        let path = PathBuf::from(found.trim_end());
        if self.backing == "ext4" { pannier_testbed::machines::open_image(&site.root, &path) } else { path }
    }
}
