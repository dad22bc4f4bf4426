//! Mounting volumes on this node.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use pannier_csi::proto::{
    Empty, NodePublishVolumeRequest, NodeStageVolumeRequest, NodeUnpublishVolumeRequest, NodeUnstageVolumeRequest,
    Topology,
};
use pannier_linux::mounts::{self, MountInfo, Restrictions};
use rustix::io::Errno;
use tonic::Status;

use crate::attachments::NodeName;
use crate::backing::{self, Backing};
use crate::loop_device::{Owner, Role};
use crate::store::{Store, Volume, busy};
use crate::usage::Usage;
use crate::{Context, Result, TOPOLOGY_KEY, block};

/// A process that is just making its own mount namespace holds every mount for a moment.
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

type Device = (u32, u32);

pub struct Node {
    pub store: Store,
    pub id: String,
    pub topology: Topology,
    /// Volumes with a call under way.
    busy: Mutex<BTreeSet<String>>,
    /// Devices that were unmounted here but live on in another mount namespace, by volume.
    lingering: Mutex<BTreeMap<String, (Owner, Device)>>,
    /// The target of each volume that allows only one.
    sole_targets: Mutex<BTreeMap<String, PathBuf>>,
}

pub struct Turn<'a>(&'a Node, &'a str);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.busy).remove(self.1);
    }
}

impl Node {
    pub fn new(store: Store, id: String, directory: String) -> Self {
        let topology = Topology { segments: [(TOPOLOGY_KEY.into(), directory)].into() };
        Self {
            store,
            id,
            topology,
            busy: Mutex::default(),
            lingering: Mutex::default(),
            sole_targets: Mutex::default(),
        }
    }

    pub fn stage(&self, request: NodeStageVolumeRequest) -> Result<Empty> {
        let _turn = self.turn(&request.volume_id)?;
        let staging = path(&request.staging_target_path)?;
        let usage = Usage::parse(request.volume_capability.as_ref())?;
        let volume = self.store.get(&request.volume_id)?;
        usage.suits(volume.record.backing)?;
        if !volume.attached_nodes()?.contains(&NodeName::of(&self.id)) {
            return Err(Status::failed_precondition(format!("the volume is not attached to the node {}", self.id)));
        }
        if usage.is_block {
            return block::stage(&self.owner(&volume)?, &volume.data()).map(|()| Empty {});
        }
        if self.mounted_at(&volume, staging)?.is_none() {
            fs::create_dir_all(staging).doing("creating the staging directory")?;
            match volume.record.backing {
                Backing::Ext4 | Backing::Block => self.mount_image(&volume, staging, &usage)?,
                Backing::Directory => {
                    mounts::bind(&volume.data(), staging, Restrictions::empty()).doing("mounting the directory")?;
                }
            }
        }
        backing::finish(&volume, staging).doing("preparing the new file system")?;
        Ok(Empty {})
    }

    pub fn unstage(&self, request: NodeUnstageVolumeRequest) -> Result<Empty> {
        let _turn = self.turn(&request.volume_id)?;
        let staging = path(&request.staging_target_path)?;
        let mounted = mounts::mount_at(staging).doing("reading the mount table")?;
        mounts::unmount(staging).doing("unmounting")?;
        // The volume may have been deleted while this node was away. Then nothing is left to protect.
        let owner = self.store.get(&request.volume_id).and_then(|volume| self.owner(&volume));
        if let Ok(owner) = owner {
            let device = match mounted {
                Some(mount) => own_mount(&owner)?.is_none().then_some(mount.device),
                None => block::unstage(&owner)?,
            };
            lock(&self.lingering).extend(device.map(|device| (request.volume_id.clone(), (owner, device))));
        }
        self.await_release(&request.volume_id)?;
        Ok(Empty {})
    }

    pub fn publish(&self, request: NodePublishVolumeRequest) -> Result<Empty> {
        let _turn = self.turn(&request.volume_id)?;
        let staging = path(&request.staging_target_path)?;
        let target = path(&request.target_path)?;
        let Usage { mut restrictions, is_sole, is_block, .. } = Usage::parse(request.volume_capability.as_ref())?;
        if request.readonly {
            restrictions |= Restrictions::MOUNT_ATTR_RDONLY;
        }
        let volume = self.store.get(&request.volume_id)?;
        let other = lock(&self.sole_targets).get(&request.volume_id).filter(|other| *other != target).cloned();
        if let Some(other) = other.filter(|other| mounts::is_mount_point(other).unwrap_or(true)) {
            return Err(Status::failed_precondition(format!("the volume allows one target, and is at {other:?}")));
        }
        lock(&self.sole_targets).extend(is_sole.then(|| (request.volume_id.clone(), target.into())));
        if is_block {
            if self.mounted_at(&volume, target)?.is_none() {
                let role = if restrictions.contains(Restrictions::MOUNT_ATTR_RDONLY) {
                    Role::ReadOnlyBlock
                } else {
                    Role::Block
                };
                block::publish(&self.owner(&volume)?, &volume.data(), role, target)?;
            }
            return Ok(Empty {});
        }
        // Otherwise the task would write to the bare directory, on the node's own disk.
        if self.mounted_at(&volume, staging)?.is_none() {
            return Err(Status::failed_precondition("the volume is not staged"));
        }
        match self.mounted_at(&volume, target)? {
            Some(mount) if mount.read_only == restrictions.contains(Restrictions::MOUNT_ATTR_RDONLY) => {}
            Some(_) => {
                return Err(Status::already_exists("the volume is published there with another read-only setting"));
            }
            None => {
                fs::create_dir_all(target).doing("creating the target")?;
                mounts::bind(staging, target, restrictions).doing("mounting the target")?;
            }
        }
        Ok(Empty {})
    }

    pub fn unpublish(&self, request: NodeUnpublishVolumeRequest) -> Result<Empty> {
        let _turn = self.turn(&request.volume_id)?;
        let target = path(&request.target_path)?;
        mounts::unmount(target).doing("unmounting")?;
        lock(&self.sole_targets).retain(|_, sole| sole != target);
        let is_of_device = fs::symlink_metadata(target).is_ok_and(|it| it.is_file() && it.len() == 0);
        match if is_of_device { fs::remove_file(target) } else { fs::remove_dir(target) } {
            // Files that were under the mount are not the plugin's to delete.
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::DirectoryNotEmpty) => {}
            other => other.doing("removing the target")?,
        }
        Ok(Empty {})
    }

    /// For the calls that are about a volume where it is mounted.
    pub fn published(&self, id: &str, path: &str) -> Result<(Volume, MountInfo)> {
        if path.is_empty() {
            return Err(Status::invalid_argument("the volume path is missing"));
        }
        let volume = self.store.get(id)?;
        let mount = self.mounted_at(&volume, path.as_ref())?;
        Ok((volume, mount.ok_or_else(|| Status::not_found(format!("the volume is not mounted at {path:?}")))?))
    }

    /// Has this node write to the image what it still has in memory.
    pub fn flush(&self, volume: &Volume) -> io::Result<()> {
        let owner = Owner::new(&volume.data(), &self.id)?;
        if let Some(mount) = own_mount(&owner).map_err(|status| io::Error::other(status.message()))? {
            mounts::sync(&mount.point)?;
        }
        owner.find().try_for_each(|device| device.file.sync_all())
    }

    fn mount_image(&self, volume: &Volume, staging: &Path, usage: &Usage) -> Result<()> {
        // A second device would mean two file systems writing to one image.
        let owner = self.owner(volume)?;
        if let Some(mount) = own_mount(&owner)? {
            return mounts::bind(&mount.point, staging, Restrictions::empty()).doing("mounting the image again");
        }
        self.await_release(volume.id.as_str())?;
        let refused = || Status::invalid_argument("ext4 refused the mount flags, or the image is damaged; see dmesg");
        let options = CString::new(usage.ext4_options.join(",")).map_err(|_| refused())?;
        let (device, _open) = owner.attach(&volume.data(), Role::FileSystem).doing("setting up a loop device")?;
        match rustix::mount::mount(device, staging, "ext4", usage.flags, options.as_c_str()) {
            Err(Errno::INVAL) => Err(refused()),
            other => other.doing("mounting the image"),
        }
    }

    /// A file system that is mounted anywhere can still write, so it is not released until its device has cleared.
    fn await_release(&self, volume: &str) -> Result<()> {
        let Some((owner, device)) = lock(&self.lingering).get(volume).cloned() else { return Ok(()) };
        let began = Instant::now();
        while owner.has(device) {
            if began.elapsed() > RELEASE_PATIENCE {
                return Err(Status::unavailable("the file system is frozen, or still mounted in another namespace"));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        lock(&self.lingering).remove(volume);
        Ok(())
    }

    /// The volume's mount at a path. Anything else that is mounted there is an error.
    fn mounted_at(&self, volume: &Volume, path: &Path) -> Result<Option<MountInfo>> {
        let Some(mount) = mounts::mount_at(path).doing("reading the mount table")? else { return Ok(None) };
        let identity = |path: &Path| fs::metadata(path).map(|it| (it.dev(), it.ino())).doing("identifying the mount");
        let is_ours = match volume.record.backing {
            Backing::Ext4 | Backing::Block => self.owner(volume)?.has(device_at(path).unwrap_or(mount.device)),
            Backing::Directory => identity(path)? == identity(&volume.data())?,
        };
        if is_ours {
            Ok(Some(mount))
        } else {
            Err(Status::already_exists(format!("something else is mounted at {path:?}")))
        }
    }

    pub fn owner(&self, volume: &Volume) -> Result<Owner> {
        Owner::new(&volume.data(), &self.id).doing("finding the image")
    }

    pub fn turn<'a>(&'a self, volume: &'a str) -> Result<Turn<'a>> {
        crate::store::VolumeId::parse(volume)?;
        let is_free = lock(&self.busy).insert(volume.into());
        if is_free { Ok(Turn(self, volume)) } else { Err(busy()) }
    }
}

fn own_mount(owner: &Owner) -> Result<Option<MountInfo>> {
    let mut table = mounts::table().doing("reading the mount table")?.into_iter();
    Ok(table.find(|mount| mount.root == Path::new("/") && !mount.read_only && owner.has(mount.device)))
}

/// The number of the block device that is at a path, if one is.
fn device_at(path: &Path) -> Option<Device> {
    let number = fs::metadata(path).ok().filter(|it| it.file_type().is_block_device())?.rdev();
    Some((rustix::fs::major(number), rustix::fs::minor(number)))
}

fn path(text: &str) -> Result<&Path> {
    let path = Path::new(text);
    let usable = path.is_absolute() && path.file_name().is_some();
    if usable { Ok(path) } else { Err(Status::invalid_argument(format!("{text:?} is not an absolute path below /"))) }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
