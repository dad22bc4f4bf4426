//! How a caller wants to use a volume.

use pannier_csi::proto::volume_capability::AccessType;
use pannier_csi::proto::{AccessMode, MountVolume, VolumeCapability};
use pannier_linux::mounts::Restrictions;
use rustix::mount::MountFlags;
use tonic::Status;

use crate::Result;
use crate::backing::Backing;

/// It has no `Debug`, because mount flags may be secret.
pub struct Usage {
    pub multi_node: bool,
    /// It allows one target.
    pub is_sole: bool,
    pub is_block: bool,
    /// What applies to one mount, and so to either backing.
    pub restrictions: Restrictions,
    /// What applies to an image's file system.
    pub flags: MountFlags,
    pub ext4_options: Vec<String>,
}

impl Usage {
    pub fn parse(capability: Option<&VolumeCapability>) -> Result<Self> {
        let capability = capability.ok_or_else(|| Status::invalid_argument("the volume capability is missing"))?;
        let (is_block, mount) = match capability.access_type.clone() {
            Some(AccessType::Mount(mount)) => (false, mount),
            Some(AccessType::Block(_)) => (true, MountVolume::default()),
            None => return Err(Status::invalid_argument("the access type is missing")),
        };
        if !["", "ext4"].contains(&mount.fs_type.as_str()) {
            return Err(Status::invalid_argument(format!("local volumes are ext4, not {}", mount.fs_type)));
        }
        let mode = capability.access.unwrap_or_default().mode();
        let (multi_node, read_only) = match mode {
            AccessMode::Unknown => return Err(Status::invalid_argument("the access mode is missing or unsupported")),
            AccessMode::SingleNodeWriter | AccessMode::SingleNodeSingleWriter | AccessMode::SingleNodeMultiWriter => {
                (false, false)
            }
            AccessMode::SingleNodeReaderOnly => (false, true),
            AccessMode::MultiNodeReaderOnly => (true, true),
            AccessMode::MultiNodeSingleWriter | AccessMode::MultiNodeMultiWriter => (true, false),
        };
        let restrictions = if read_only { Restrictions::MOUNT_ATTR_RDONLY } else { Restrictions::empty() };
        let is_sole = mode == AccessMode::SingleNodeSingleWriter;
        let mut usage =
            Self { multi_node, is_sole, is_block, restrictions, flags: MountFlags::empty(), ext4_options: Vec::new() };
        mount.mount_flags.iter().flat_map(|flags| flags.split(',')).for_each(|flag| usage.add(flag));
        Ok(usage)
    }

    pub fn suits(&self, backing: Backing) -> Result<()> {
        Err(Status::invalid_argument(match backing {
            Backing::Ext4 | Backing::Block if self.multi_node => "an image can be on only one node at a time",
            Backing::Directory if self.is_block => "a directory cannot be a block device",
            Backing::Block if !self.is_block => "the volume is a block device, and has no file system",
            _ => return Ok(()),
        }))
    }

    fn add(&mut self, flag: &str) {
        match flag {
            "" | "defaults" | "rw" | "async" | "atime" | "dev" | "exec" | "suid" => {}
            "ro" => self.restrictions |= Restrictions::MOUNT_ATTR_RDONLY,
            "nodev" => self.restrictions |= Restrictions::MOUNT_ATTR_NODEV,
            "noexec" => self.restrictions |= Restrictions::MOUNT_ATTR_NOEXEC,
            "nosuid" => self.restrictions |= Restrictions::MOUNT_ATTR_NOSUID,
            "noatime" => self.flags |= MountFlags::NOATIME,
            "nodiratime" => self.flags |= MountFlags::NODIRATIME,
            "relatime" => self.flags |= MountFlags::RELATIME,
            "strictatime" => self.flags |= MountFlags::STRICTATIME,
            "lazytime" => self.flags |= MountFlags::LAZYTIME,
            "sync" => self.flags |= MountFlags::SYNCHRONOUS,
            "dirsync" => self.flags |= MountFlags::DIRSYNC,
            other => self.ext4_options.push(other.into()),
        }
    }
}
