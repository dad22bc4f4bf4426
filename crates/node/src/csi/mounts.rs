//! Staging, publishing and their inverses. What the plugin says is checked against the kernel.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use pannier_csi as csi;
use pannier_guard::{backing, route};
use pannier_linux::mounts::{self, MountInfo};
use pannier_model::{AttachmentMode, CallError, CallErrorKind, CallKind, FileMode, MountOptions, Ownership};
use pannier_node_core::{Event, Mounted, NodeCall, PluginTask};
use tokio::time::timeout;

use super::{
    LONG_CALL, MOUNT_NAME, call_error, capability, ceph_client, client, dirs, mount_options, probe, reservation,
    secrets,
};
use crate::shell::{Shell, blocking, task_id};
use crate::{replicas, sub_paths};

/// After this the node unmounts by itself. A flush that is still running then keeps the device busy.
const UNMOUNT_CALL: Duration = Duration::from_secs(30);
const THAW_PATIENCE: Duration = Duration::from_secs(1);
/// An unmount waits for it.
const GROW_CALL: Duration = Duration::from_secs(120);

pub(super) fn refused(error: io::Error) -> CallError {
    CallError::new(CallErrorKind::Refused, error.to_string())
}

/// What the core decided a moment ago may not be safe yet, or any more.
async fn hindrance(shell: &Shell, call: &NodeCall, guard_orders: u64) -> Option<&'static str> {
    if shell.cutting.borrow().contains(&call.order.disk) {
        return Some("the stale file system is not shut down yet");
    }
    if !call.is_guarded {
        return None;
    }
    shell.guard_knows(Some(guard_orders)).await;
    // A file system that is unmounted while frozen keeps its device until the next boot.
    if timeout(THAW_PATIENCE, shell.guard_lets_go(call.order.attachment)).await.is_err() {
        return Some("the file system is not thawed yet");
    }
    (!shell.has_lease()).then_some("the node has no lease")
}

pub(crate) async fn node_call(shell: &Shell, call: &NodeCall, guard_orders: u64) -> Result<Mounted, CallError> {
    if let Some(why) = hindrance(shell, call, guard_orders).await {
        return Err(CallError::new(CallErrorKind::NotSent, why));
    }
    let dir = Some(&call.dir).filter(|dir| !dir.is_empty()).map(|dir| shell.csi_path(dir));
    let work = async {
        match (call.kind, &call.plugin, dir) {
            (CallKind::Stage | CallKind::Publish, Some(plugin), Some(dir)) => mount(shell, call, plugin, dir).await,
            (CallKind::Grow, Some(plugin), _) => grow(shell, call, plugin).await.map(|()| Mounted::default()),
            (CallKind::Reserve, ..) => reserve(call).await,
            (.., dir) => unmount(shell, call, dir).await,
        }
    };
    if call.plugin.is_some() { shell.meter.time(&call.order.disk, call.kind, work).await } else { work.await }
}

/// The staging path or target in a directory, as the plugin sees it.
pub(super) fn seen_by(shell: &Shell, plugin: &PluginTask, dir: &str) -> String {
    let path = match dir.strip_prefix(&format!("{}/", plugin.mounts_dir())).filter(|_| !plugin.shares_root) {
        Some(below) => Path::new(&plugin.config.stage_publish_base_dir).join(below),
        None => shell.csi_path(dir),
    };
    path.join(MOUNT_NAME).to_string_lossy().into_owned()
}

async fn mount(shell: &Shell, call: &NodeCall, plugin: &PluginTask, dir: PathBuf) -> Result<Mounted, CallError> {
    let order = &call.order;
    let is_stage = call.kind == CallKind::Stage;
    let staging = call.staging.as_ref().map(|(dir, _)| shell.csi_path(dir));
    let must_be_staged =
        staging.clone().filter(|_| !is_stage && call.staging.as_ref().is_some_and(|(_, mounts)| *mounts));
    let made = dir.clone();
    let socket = dirs::socket_of(shell, plugin);
    let is_staged = blocking(move || {
        // The plugin makes a target itself.
        dirs::make_for_call(&made, &socket, is_stage)?;
        must_be_staged.map_or(Ok(true), |staging| Ok(!mounts::mounts_under(&staging)?.is_empty()))
    });
    if !is_staged.await.map_err(refused)? {
        shell.tell(Event::MountLost(order.disk.clone()));
        return Err(CallError::new(CallErrorKind::NotSent, "the staged mount is gone, so the disk is staged again"));
    }

    let options = &mount_options(shell, &call.user.as_ref().unwrap_or(&order.usage).mount_options).await?;
    let (read_only, ownership) = call.user.as_ref().map(|user| (user.read_only, user.ownership)).unwrap_or_default();
    if let Some(reservation) = &order.reservation {
        let look = async |options: &MountOptions| ask_to_mount(shell, call, plugin, options, true).await;
        reservation::take_before_mount(reservation, &dir, options, look).await?;
    }
    ask_to_mount(shell, call, plugin, options, read_only).await?;

    let reservation = order.reservation.clone();
    let options = options.clone();
    let is_writable = !read_only && order.usage.capability.attachment == AttachmentMode::FileSystem;
    let Ownership { uid, gid, mode } = Some(ownership).filter(|_| is_writable).unwrap_or_default();
    let fence_use = order.network_fence;
    let drivers = shell.drivers.clone();
    let plugin_task = (!plugin.is_built_in()).then(|| task_id(&plugin.key));
    let found = blocking(move || {
        let cgroup = plugin_task.map_or(Ok(None), |task| drivers.cgroup(&task)).map_err(io::Error::other)?;
        let found = dirs::plugin_mounts_in(&dir)?;
        if !is_stage && !mounts::is_mount_point(&dir.join(MOUNT_NAME))? {
            return Err(io::Error::other("the plugin reported success, but the target is not a mount on the node"));
        }
        let (reservable, reserved_by) = reservation::examine(&found, reservation.as_ref(), &options)?;
        if uid.or(gid).is_some() || mode.is_some() {
            mounts::set_owner(&dir.join(MOUNT_NAME), uid, gid, mode.map(FileMode::bits))
                .map_err(|error| io::Error::other(format!("cannot set the volume's uid, gid and mode: {error}")))?;
        }
        let own_dirs: Vec<_> = staging.into_iter().chain([dir]).collect();
        Ok(Mounted {
            is_mount: !found.is_empty(),
            client: found.iter().find_map(|mount| ceph_client::fenceable_address(mount, fence_use)),
            backing: found.iter().find_map(|mount| backing::of(&mount.point, &own_dirs)),
            may_die: found.iter().any(MountInfo::may_die),
            route: route::of(&own_dirs, route::Origin::Plugin(cgroup))?,
            reservable,
            reserved_by,
            is_unreserved: false,
        })
    });
    timeout(UNMOUNT_CALL, found)
        .await
        .unwrap_or(Err(io::Error::other("the new mount does not answer")))
        .map_err(refused)
}

async fn ask_to_mount(
    shell: &Shell,
    call: &NodeCall,
    plugin: &PluginTask,
    options: &MountOptions,
    readonly: bool,
) -> Result<(), CallError> {
    if plugin.is_built_in() {
        return replicas::mount(shell, call, options.clone(), readonly).await.map_err(refused);
    }
    let order = &call.order;
    let volume_id = order.disk.external_id.to_string();
    let path = seen_by(shell, plugin, &call.dir);
    let secrets = secrets(shell, &order.secrets).await?;
    let capability =
        capability(call.user.as_ref().unwrap_or(&order.usage).capability, options, call.knows_single_node_modes);
    let publish_context = order.publish_context.clone().unwrap_or_default();
    let volume_context = order.volume_context.clone();
    let answer = if call.kind == CallKind::Stage {
        let request =
            csi::NodeStage { volume_id, staging_path: path, capability, publish_context, volume_context, secrets };
        client(shell, plugin).node_stage(&request, LONG_CALL).await
    } else {
        let request = csi::NodePublish {
            volume_id,
            staging_path: call.staging.as_ref().map(|(dir, _)| seen_by(shell, plugin, dir)),
            target_path: path,
            capability,
            readonly,
            publish_context,
            volume_context,
            secrets,
        };
        client(shell, plugin).node_publish(&request, LONG_CALL).await
    };
    answer.map_err(call_error)
}

async fn reserve(call: &NodeCall) -> Result<Mounted, CallError> {
    let reserved_by = reservation::reserve(call.order.reservation.clone().unwrap_or_default()).await?;
    Ok(Mounted { reserved_by: Some(reserved_by), ..Mounted::default() })
}

async fn grow(shell: &Shell, call: &NodeCall, plugin: &PluginTask) -> Result<(), CallError> {
    if plugin.is_built_in() {
        return replicas::grow(shell, call).await.map_err(refused);
    }
    let order = &call.order;
    let seen = |dir| seen_by(shell, plugin, dir);
    let options = mount_options(shell, &order.usage.mount_options).await?;
    let request = csi::Expand {
        volume_id: order.disk.external_id.to_string(),
        required_bytes: order.grow_to,
        limit_bytes: 0,
        capability: capability(order.usage.capability, &options, call.knows_single_node_modes),
        secrets: secrets(shell, &order.secrets).await?,
    };
    let paths = csi::Paths { target: seen(&call.dir), staging: call.staging.as_ref().map(|(dir, _)| seen(dir)) };
    client(shell, plugin).node_expand(&request, &paths, GROW_CALL).await.map_err(call_error)
}

async fn unmount(shell: &Shell, call: &NodeCall, dir: Option<PathBuf>) -> Result<Mounted, CallError> {
    if let Some(dir) = dir.clone().filter(|_| call.must_flush) {
        blocking(move || probe::flush_network_mounts(&dir)).await.map_err(refused)?;
    }
    if let Some(pins) = dir.as_deref().map(sub_paths::pins_in) {
        blocking(move || sub_paths::unpin(&pins)).await.map_err(refused)?;
    }
    for address in call.scans_for.clone() {
        let scan = tokio::task::spawn_blocking(move || pannier_guard::scan_for(&address));
        let _left_to_the_plugin = timeout(UNMOUNT_CALL, scan).await;
    }
    let is_unreserved = match call.order.reservation.clone().filter(|_| call.clears_reservation) {
        Some(reservation) => reservation::clear(reservation).await,
        None => false,
    };
    if let Some(plugin) = call.plugin.as_ref().filter(|plugin| !plugin.is_built_in()) {
        if let Some(dir) = dir.clone() {
            // Some plugins undo nothing if the path is missing, as it is after the node has unmounted by itself.
            let is_file_system = call.order.usage.capability.attachment == AttachmentMode::FileSystem;
            let has_path = is_file_system || call.kind == CallKind::Unstage;
            let socket = dirs::socket_of(shell, plugin);
            let _full_disk = blocking(move || dirs::make_for_call(&dir, &socket, has_path)).await;
        }
        let client = client(shell, plugin);
        let volume_id = call.order.disk.external_id.to_string();
        let path = seen_by(shell, plugin, &call.dir);
        let answer = match call.kind {
            CallKind::Unstage => {
                client.node_unstage(&csi::NodeUnstage { volume_id, staging_path: path }, UNMOUNT_CALL).await
            }
            _ => client.node_unpublish(&csi::NodeUnpublish { volume_id, target_path: path }, UNMOUNT_CALL).await,
        };
        answer.map_err(call_error)?;
    }
    let is_unstage = call.kind == CallKind::Unstage;
    let backing = call.backing.clone();
    // The plugin is still to clean up, for which it may need what it wrote there.
    let keeps_files = call.plugin.is_none();
    blocking(move || {
        if let Some(dir) = &dir {
            dirs::unmount_all(dir)?;
            if !keeps_files {
                mounts::remove_tree(dir)?;
            }
            let _still_used = dir.parent().filter(|_| !is_unstage).map(fs::remove_dir);
        }
        match backing.filter(|backing| is_unstage && backing::is_held(backing)) {
            Some(_) => Err(io::Error::other(
                "the file system is unmounted but still in use: by a flush, a lazy unmount or another mount",
            )),
            None => Ok(Mounted { is_unreserved, ..Mounted::default() }),
        }
    })
    .await
    .map_err(refused)
}
