//! Images as block devices. No mount keeps such a device, so the stage sets it up and the unstage clears it.

use std::fs::{self, File};
use std::path::Path;

use pannier_linux::mounts::{self, Restrictions};
use tonic::Status;

use crate::loop_device::{self, Device, Owner, Role};
use crate::{Context, Result};

fn find(owner: &Owner, role: Role) -> Option<Device> {
    owner.find().find(|device| device.role == role)
}

pub fn stage(owner: &Owner, image: &Path) -> Result<()> {
    match (find(owner, Role::Block), find(owner, Role::FileSystem)) {
        (Some(_), _) => Ok(()),
        (None, Some(_)) => Err(Status::unavailable("an earlier device of the volume is still in use")),
        (None, None) => owner.attach(image, Role::Block).map(drop).doing("setting up a loop device"),
    }
}

/// Returns the writable device's number. It goes once nothing has it open.
pub fn unstage(owner: &Owner) -> Result<Option<(u32, u32)>> {
    if let Some(device) = find(owner, Role::ReadOnlyBlock) {
        loop_device::clear(&device.file).doing("clearing the loop device")?;
    }
    let Some(device) = find(owner, Role::Block) else { return Ok(None) };
    device.file.sync_all().and_then(|()| loop_device::clear(&device.file)).doing("clearing the loop device")?;
    Ok(Some(device.number))
}

/// Readers get a device of their own, since a read-only mount does not keep a device from being written.
pub fn publish(owner: &Owner, image: &Path, role: Role, target: &Path) -> Result<()> {
    find(owner, Role::Block).ok_or_else(|| Status::failed_precondition("the volume is not staged"))?;
    let device = match find(owner, role) {
        Some(device) => device.path,
        None => owner.attach(image, role).doing("setting up a loop device")?.0,
    };
    let made = target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(target));
    made.doing("creating the target")?;
    mounts::bind(&device, target, Restrictions::empty()).doing("mounting the device")
}
