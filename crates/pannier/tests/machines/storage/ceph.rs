//! Ceph's block devices and its file system, behind ceph-csi.

use std::path::PathBuf;

use pannier_testbed::machines::{Ceph, Image, Site};

use super::{Storage, Upkeep, example_volume, lines, run_example};
use crate::await_plugin;

pub const CEPH_NEEDS: &[&str] = &["$CEPH_CSI", "ceph-mon", "ceph-osd", "ceph-mgr", "ceph-mds", "ceph-fuse", "rbd"];
/// The driver's ID for a disk ends with a UUID, by which Ceph knows it.
const UUID_LENGTH: usize = 36;

pub const CEPH_IMAGE: Image = Image {
    name: "cephcsi",
    entrypoint: &["/program"],
    files: "usr/bin/mount usr/bin/umount usr/bin/findmnt usr/bin/kmod usr/sbin/modprobe usr/sbin/blkid
            usr/sbin/blockdev usr/sbin/fsck usr/sbin/fsck.ext4 usr/sbin/e2fsck usr/sbin/mkfs.ext4 usr/sbin/mke2fs
            usr/sbin/dumpe2fs usr/sbin/resize2fs etc/mke2fs.conf usr/bin/rbd usr/sbin/mount.ceph
            usr/bin/ceph usr/bin/python3 usr/bin/python3.* usr/lib/python3.* usr/lib/python3/dist-packages/ceph_*.py
            usr/lib/python3/dist-packages/rados.* usr/lib/python3/dist-packages/cephfs.*
            usr/lib/python3/dist-packages/prettytable*
            usr/lib/python3/dist-packages/wcwidth usr/lib/*/ceph/crypto usr/lib/*/ceph/compressor",
    program: Some("CEPH_CSI"),
};

/// Starts Ceph, and the driver for each of these types: `rbd` and `cephfs`.
pub fn start_ceph(site: &Site, types: &[&str]) -> Ceph {
    let image = CEPH_IMAGE.reference();
    let ceph = Ceph::start(site);
    for kind in types {
        let cluster = format!("-var cluster_id={} -var monitors=[{:?}]", Ceph::ID, ceph.monitor());
        run_example(site, "ceph-plugin.nomad.hcl", &format!("-var type={kind} -var image={image} {cluster}"));
    }
    site.cli(&format!("var put ceph/rbd userID=csi userKey={}", ceph.key())).success();
    site.cli(&format!("var put ceph/cephfs adminID=csi adminKey={}", ceph.key())).success();
    types.iter().for_each(|kind| await_plugin(site, &format!("ceph-{kind}"), site.nodes.len()));
    ceph
}

fn name_of(disk: &str) -> String {
    format!("csi-vol-{}", &disk[disk.len() - UUID_LENGTH..])
}

fn snapshot_flags(kind: &str) -> [String; 2] {
    [format!("-parameter clusterID={} ", Ceph::ID), format!("-secrets-variable ceph/{kind} ")]
}

pub struct CephRbd<'a>(pub &'a Ceph);

impl Storage for CephRbd<'_> {
    fn plugin(&self) -> &str {
        "ceph-rbd"
    }

    fn can_be_purged(&self) -> bool {
        false
    }

    fn has_fence(&self) -> bool {
        true
    }

    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str) {
        let file = example_volume(site, "ceph-rbd.volume.hcl", volume, mebibytes, extra);
        site.cli(&format!("volume create -var cluster_id={} {file}", Ceph::ID)).success();
    }

    fn open(&self, _: &Site, disk: &str) -> PathBuf {
        self.0.open_image(&name_of(disk))
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }
}

impl Upkeep for CephRbd<'_> {
    fn inventory(&self, _: &Site) -> Vec<String> {
        lines(self.0.sh("rbd ls").success())
    }

    fn has_size(&self) -> bool {
        true
    }

    fn snapshot_flags(&self) -> [String; 2] {
        snapshot_flags("rbd")
    }
}

pub struct CephFs<'a>(pub &'a Ceph);

impl Storage for CephFs<'_> {
    fn plugin(&self) -> &str {
        "ceph-cephfs"
    }

    fn has_fence(&self) -> bool {
        true
    }

    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str) {
        let file = example_volume(site, "cephfs.volume.hcl", volume, mebibytes, extra);
        site.cli(&format!("volume create -var cluster_id={} -var file_system=files {file}", Ceph::ID)).success();
    }

    fn open(&self, _: &Site, disk: &str) -> PathBuf {
        let path = self.0.sh(&format!("ceph fs subvolume getpath files {} csi", name_of(disk))).success();
        self.0.open_files().join(path.trim().trim_start_matches('/'))
    }

    fn upkeep(&self) -> Option<&dyn Upkeep> {
        Some(self)
    }
}

impl Upkeep for CephFs<'_> {
    fn inventory(&self, _: &Site) -> Vec<String> {
        let listed = self.0.sh("ceph fs subvolume ls files csi").success();
        serde_json::from_str::<Vec<serde_json::Value>>(&listed).unwrap().iter().map(ToString::to_string).collect()
    }

    fn has_size(&self) -> bool {
        true
    }

    fn snapshot_flags(&self) -> [String; 2] {
        snapshot_flags("cephfs")
    }
}
