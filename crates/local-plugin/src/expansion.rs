//! Making volumes larger.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

use pannier_csi::proto::{
    ControllerExpandVolumeRequest, ControllerExpandVolumeResponse, NodeExpandVolumeRequest, NodeExpandVolumeResponse,
};
use rustix::thread::CapabilitySet;
use tonic::Status;

use crate::attachments::Attachments;
use crate::backing::{self, Backing};
use crate::node::Node;
use crate::store::{Record, Store, Volume};
use crate::{Context, Result, loop_device, share};

const EXT4_IOC_RESIZE_FS: libc::Ioctl = 0x4008_6610;

/// Containers often lack this right.
fn can_grow_mounted() -> bool {
    rustix::thread::capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::SYS_RESOURCE))
}

fn lengthen(image: &Path, bytes: i64) -> io::Result<()> {
    let image = share::open_image(image)?;
    // An interrupted call may have made it longer still.
    image.set_len(image.metadata()?.len().max(bytes.unsigned_abs()))?;
    image.sync_all()
}

/// Gives the data in a volume's directory the size in its record.
pub fn grow_unmounted(dir: &Path, record: &Record) -> io::Result<()> {
    let data = record.backing.path(dir);
    if record.backing != Backing::Directory {
        lengthen(&data, record.capacity_bytes)?;
    }
    if record.backing == Backing::Ext4 {
        // A full check would put lost+found back.
        backing::run("e2fsck", &["-p", "-E", "journal_only"], &data)?;
        backing::run("resize2fs", &["-f"], &data)?;
    }
    Ok(())
}

pub fn on_controller(store: &Store, request: ControllerExpandVolumeRequest) -> Result<ControllerExpandVolumeResponse> {
    let range = request.capacity_range.ok_or_else(|| Status::invalid_argument("the capacity range is missing"))?;
    let id = store.get(&request.volume_id)?.id;
    let locked = store.lock(&id)?;
    let mut volume = store.get(&request.volume_id)?;
    let size = range.required_bytes.max(volume.record.capacity_bytes);
    if range.limit_bytes > 0 && size > range.limit_bytes {
        return Err(Status::out_of_range(format!("the volume would have {size} bytes, which is above the limit")));
    }
    if size > volume.record.capacity_bytes {
        volume.record.capacity_bytes = size;
        volume.record.is_grown_by_node = grow(&volume)?;
        locked.update(&volume.record).doing("expanding the volume")?;
    }
    Ok(ControllerExpandVolumeResponse { capacity_bytes: size, node_expansion_required: volume.record.is_grown_by_node })
}

/// Says whether a node has to finish the work.
fn grow(volume: &Volume) -> Result<bool> {
    let by_node = match volume.record.backing {
        Backing::Ext4 => can_grow_mounted(),
        Backing::Block => !volume.attached_nodes()?.is_empty(),
        Backing::Directory => false,
    };
    if by_node {
        lengthen(&volume.data(), volume.record.capacity_bytes).doing("expanding the volume")?;
    } else if volume.record.backing == Backing::Ext4 {
        grow_while_closed(volume)?;
    } else {
        grow_unmounted(&volume.dir, &volume.record).doing("expanding the volume")?;
    }
    Ok(by_node)
}

/// No node may mount a file system while `resize2fs` works on it.
fn grow_while_closed(volume: &Volume) -> Result<()> {
    let check_unused = || match volume.attached_nodes()?.is_empty() {
        true => Ok(()),
        false => Err(Status::failed_precondition("growing a mounted ext4 needs CAP_SYS_RESOURCE")),
    };
    check_unused()?;
    let attachments = Attachments::of(volume);
    attachments.close().doing("closing the volume")?;
    let grown = check_unused().and_then(|()| grow_unmounted(&volume.dir, &volume.record).doing("expanding the volume"));
    attachments.reopen().doing("opening the volume").and(grown)
}

pub fn on_node(node: &Node, request: NodeExpandVolumeRequest) -> Result<NodeExpandVolumeResponse> {
    let _turn = node.turn(&request.volume_id)?;
    let (volume, mount) = node.published(&request.volume_id, &request.volume_path)?;
    let capacity_bytes = volume.record.capacity_bytes;
    if request.capacity_range.is_some_and(|range| range.required_bytes > capacity_bytes) {
        return Err(Status::out_of_range("the controller has not made the volume that large"));
    }
    if volume.record.is_grown_by_node {
        for device in node.owner(&volume)?.find() {
            loop_device::follow_size(&device.file).doing("telling the loop device of its new size")?;
        }
        if mount.point.is_dir() {
            grow_mounted(&mount.point, capacity_bytes).doing("growing the file system")?;
        }
    }
    Ok(NodeExpandVolumeResponse { capacity_bytes })
}

fn grow_mounted(point: &Path, bytes: i64) -> io::Result<()> {
    let root = File::open(point)?;
    let blocks = bytes.unsigned_abs() / rustix::fs::fstatvfs(&root)?.f_frsize.max(1);
    // SAFETY: this request reads one 64-bit number.
    loop_device::check(unsafe { libc::ioctl(root.as_raw_fd(), EXT4_IOC_RESIZE_FS, &raw const blocks) }).map(drop)
}
