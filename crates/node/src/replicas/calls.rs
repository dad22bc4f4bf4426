//! What a node plugin would do, for the built-in one.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use pannier_linux::mounts::{self, Restrictions};
use pannier_model::{AttachmentMode, CallKind, MountOptions};
use pannier_node_core::NodeCall;

use crate::csi::MOUNT_NAME;
use crate::shell::{Shell, blocking};

fn device_of(call: &NodeCall) -> io::Result<PathBuf> {
    call.order.slot.map(pannier_drbd::device_of).ok_or_else(|| io::Error::other("the node has no copy of the disk"))
}

/// Stages or publishes. The node's own unmount undoes both.
pub(crate) async fn mount(shell: &Shell, call: &NodeCall, options: MountOptions, read_only: bool) -> io::Result<()> {
    let device = device_of(call)?;
    let point = shell.csi_path(&call.dir).join(MOUNT_NAME);
    let staged = call.staging.as_ref().map(|(dir, _)| shell.csi_path(dir).join(MOUNT_NAME)).unwrap_or_default();
    let is_stage = call.kind == CallKind::Stage;
    let attachment = call.order.usage.capability.attachment;
    let work = blocking(move || match attachment {
        _ if mounts::is_mount_point(&point)? => Ok(()),
        AttachmentMode::BlockDevice if is_stage => Ok(()),
        AttachmentMode::BlockDevice => {
            File::create(&point).and_then(|_| mounts::bind(&device, &point, Restrictions::empty()))
        }
        AttachmentMode::FileSystem if is_stage => pannier_drbd::mount(&device, &point, &options),
        AttachmentMode::FileSystem => {
            let restrictions = if read_only { Restrictions::MOUNT_ATTR_RDONLY } else { Restrictions::empty() };
            fs::create_dir_all(&point).and_then(|()| mounts::bind(&staged, &point, restrictions))
        }
    });
    shell.starts.pass(work).await
}

pub(crate) async fn grow(shell: &Shell, call: &NodeCall) -> io::Result<()> {
    let device = device_of(call)?;
    let point = shell.csi_path(&call.dir).join(MOUNT_NAME);
    blocking(move || pannier_drbd::grow(&device, &point)).await
}
