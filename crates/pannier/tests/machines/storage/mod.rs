//! Each kind of real storage, behind its plugin.

mod ceph;
mod iscsi;
mod nfs;
mod nvme;
mod seaweedfs;

use std::fs;
use std::path::PathBuf;

use pannier_testbed::ROLE_FLAG;
use pannier_testbed::machines::Site;

pub use self::ceph::{CEPH_IMAGE, CEPH_NEEDS, CephFs, CephRbd, start_ceph};
pub use self::iscsi::{ISCSI_IMAGE, IscsiLuns, IscsiStandIn};
pub use self::nfs::{LocalOnNfs, NFS_IMAGE, NfsDriver};
pub use self::nvme::Nvme;
pub use self::seaweedfs::Seaweed;

/// Every machine here is virtual, so a lease counts only on the operator's word.
pub const ON_LEASE: &str = "fencing = \"lease\"";

pub trait Storage: Sync {
    /// The plugin's ID.
    fn plugin(&self) -> &str;

    /// Whether it cuts a lost node off, so that its volumes move at default settings.
    fn has_fence(&self) -> bool {
        false
    }

    /// Whether the kernel can fail the requests that wait behind a gate. If not, only a reboot opens the gate.
    fn can_be_purged(&self) -> bool {
        true
    }

    /// What a volume's file needs for its failover to be automatic.
    fn fencing(&self) -> &'static str {
        if self.has_fence() { "" } else { ON_LEASE }
    }

    /// Makes a volume, or changes it. `extra` is more HCL for its file.
    fn submit(&self, site: &Site, volume: &str, mebibytes: u32, extra: &str);

    /// The disk's files as the storage has them, read from outside the machines. A block device passes `e2fsck` first.
    fn open(&self, site: &Site, disk: &str) -> PathBuf;

    /// `None` for a plugin that cannot create, snapshot, expand or delete.
    fn upkeep(&self) -> Option<&dyn Upkeep> {
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Snapshots {
    AnyTime,
    /// They fail on a file that grows, and the files that they restore belong to root.
    Archives,
    Never,
}

pub trait Upkeep {
    /// The storage's own names for all that it keeps for volumes and snapshots.
    fn inventory(&self, site: &Site) -> Vec<String>;

    /// Whether a task sees the volume's size as that of its file system.
    fn has_size(&self) -> bool;

    fn snapshots(&self) -> Snapshots {
        Snapshots::AnyTime
    }

    /// For `volume snapshot create`, and for `delete`. Each flag is followed by a space.
    fn snapshot_flags(&self) -> [String; 2] {
        Default::default()
    }
}

pub fn disk_of(site: &Site, volume: &str) -> String {
    site.get(&format!("volume/csi/{volume}"))["ExternalID"].as_str().unwrap().into()
}

pub fn example(name: &str) -> String {
    fs::read_to_string(xtask::workspace().join("examples").join(name)).unwrap()
}

/// Runs a job of `examples/` as it is.
#[track_caller]
fn run_example(site: &Site, name: &str, variables: &str) {
    site.cli(&format!("job run -detach {variables} {}", site.file(example(name)))).success();
}

/// A volume file of `examples/`, with another ID and size.
fn example_volume(site: &Site, name: &str, volume: &str, mebibytes: u32, extra: &str) -> String {
    let text = example(name).replace("\"data\"", &format!("{volume:?}")).replace("1GiB", &format!("{mebibytes}MiB"));
    site.file(format!("{text}\n{extra}\n"))
}

#[track_caller]
fn create_plain_volume(site: &Site, plugin: &str, volume: &str, mebibytes: u32, extra: &str) {
    let file = site.file(format!(
        r#"type = "csi"
        id = "{volume}"
        plugin_id = "{plugin}"
        capacity_min = "{mebibytes}MiB"
        capability {{
          access_mode = "single-node-writer"
          attachment_mode = "file-system"
        }}
        {extra}
        "#
    ));
    site.cli(&format!("volume create {file}")).success();
}

/// A job for the test bed's scripted plugin, of a `kind` such as `node`, on the machines whose names match `on`.
fn scripted_plugin(site: &Site, plugin: &str, driver_name: &str, script: &str, kind: &str, on: &str) -> String {
    fs::write(site.root.join(format!("shared/bin/{plugin}.sh")), script).unwrap();
    format!(
        r#"job "{plugin}-{kind}" {{
          type = "system"
          constraint {{
            attribute = "${{node.unique.name}}"
            regexp = "^({on})$"
          }}
          group "plugin" {{
            task "plugin" {{
              driver = "raw_exec"
              config {{
                command = "/shared/bin/testbed"
                args = ["{ROLE_FLAG}", "scripted", "{driver_name}", "/shared/bin/{plugin}.sh"]
              }}
              csi_plugin {{
                id = "{plugin}"
                type = "{kind}"
              }}
            }}
          }}
        }}"#
    )
}

fn lines(text: String) -> Vec<String> {
    text.lines().map(Into::into).collect()
}
