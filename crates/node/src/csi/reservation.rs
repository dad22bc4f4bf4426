//! Takes a disk's persistent reservation before anything mounts it for writing or replays its journal.
//!
//! A driver logs in and mounts in one call. So that call is first made for a mount that writes nothing, only to make
//! the device appear. The node unmounts that by itself, which keeps the session, and takes the reservation.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pannier_guard::{filesystem, route};
use pannier_linux::mounts::MountInfo;
use pannier_model::{
    CallError, CallErrorKind, Initiator, MountOptions, ReservableDevice, ReservationKey, ReservationOrder,
};
use pannier_reservations::Device;
use tokio::time::timeout;

use super::dirs::plugin_mounts_in;
use super::mounts::refused;
use crate::shell::blocking;

/// Even a read-only mount of these replays the journal, unless it has this flag.
const NO_RECOVERY: &str = "norecovery";
const JOURNALLED: [&str; 4] = ["ext3", "ext4", "f2fs", "xfs"];
const PATIENCE: Duration = Duration::from_secs(40);
/// A reservation that is left costs the next holder nothing.
const CLEAR_PATIENCE: Duration = Duration::from_secs(5);

/// A disk whose storage is away answers only when its transport gives up.
async fn in_time<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, CallError> {
    let silence = |_| Err(io::Error::other("the disk does not answer about its reservation"));
    timeout(patience, blocking(work)).await.unwrap_or_else(silence).map_err(refused)
}

/// `look` makes the plugin's call with the options that it is given, read-only.
pub(super) async fn take_before_mount(
    order: &ReservationOrder,
    dir: &Path,
    options: &MountOptions,
    look: impl AsyncFnOnce(&MountOptions) -> Result<(), CallError>,
) -> Result<(), CallError> {
    let wanted = order.clone();
    if in_time(PATIENCE, move || take_if_free(&wanted)).await? {
        return Ok(());
    }
    let has_journal = JOURNALLED.contains(&order.device.fs_type.as_str());
    let mount_flags = ["ro"].into_iter().chain(has_journal.then_some(NO_RECOVERY)).map(String::from).collect();
    let looked = look(&MountOptions { mount_flags, ..options.clone() }).await;
    // Other errors are to be expected: the old holder's reservation refuses whatever the driver writes.
    let may_go_on = |error: &CallError| matches!(error.kind, CallErrorKind::Unanswered | CallErrorKind::Busy);
    if looked.as_ref().is_err_and(may_go_on) {
        return looked;
    }
    let wanted = order.clone();
    let dir = dir.to_owned();
    let was_found = in_time(PATIENCE, move || take_over(&wanted, dir)).await?;
    if was_found { Ok(()) } else { looked }
}

/// The holder, if it is one that the order's key may take the reservation from.
fn checked_holder(device: &Device, holder: Option<u64>, order: &ReservationOrder) -> io::Result<Option<u64>> {
    if !device.initiator.is_empty() && order.shut_out.contains(&device.initiator) {
        let name = &device.initiator;
        return Err(io::Error::other(format!(
            "the disk cannot tell this node from its last holder, since both are called {name}: rename one"
        )));
    }
    match holder.map(ReservationKey) {
        Some(holder) if !order.key.may_preempt(holder) => {
            let whose = if holder.is_panniers() { "a later holder" } else { "another program" };
            Err(io::Error::other(format!("the disk is reserved by {whose}, with key {holder}")))
        }
        holder => Ok(holder.map(|holder| holder.0)),
    }
}

fn take_if_free(order: &ReservationOrder) -> io::Result<bool> {
    let Some(device) = find(order)? else { return Ok(false) };
    // A device that does not answer may be left from a session that the plugin is about to replace.
    let Ok(holder) = device.holder() else { return Ok(false) };
    let is_free = checked_holder(&device, holder, order)?.is_none_or(|holder| holder == order.key.0);
    Ok(is_free && device.reserve(order.key.0).is_ok())
}

/// Says whether the node has the device.
fn take_over(order: &ReservationOrder, dir: PathBuf) -> io::Result<bool> {
    let found = find(order)?;
    let is_another_device = found.is_none() && order.is_relied_on && !plugin_mounts_in(&dir)?.is_empty();
    filesystem::unmount(&[dir])?;
    if is_another_device {
        return Err(not_the_reserved_device(order));
    }
    let Some(device) = found else { return Ok(false) };
    if device.is_mounted() {
        return Err(io::Error::other("the disk is still mounted, so its reservation cannot be taken"));
    }
    // Whatever a failed mount has left to write must be refused now, and not land later.
    let _refused = device.drop_cache();
    match device.holder().map(|holder| checked_holder(&device, holder, order)) {
        Ok(Ok(Some(holder))) => device.preempt(order.key.0, holder)?,
        Ok(Ok(None)) => {
            device.reserve(order.key.0).or_else(|error| if order.is_relied_on { Err(error) } else { Ok(()) })?
        }
        Err(_no_answer) if !order.is_relied_on => {}
        Ok(Err(error)) | Err(error) => return Err(error),
    }
    device.drop_cache().map(|()| true)
}

/// A disk that nobody relies on may have changed, so that it can no longer be reserved.
fn find(order: &ReservationOrder) -> io::Result<Option<Device>> {
    Device::with_id(&order.device.id).or_else(|error| if order.is_relied_on { Err(error) } else { Ok(None) })
}

fn not_the_reserved_device(order: &ReservationOrder) -> io::Error {
    let id = &order.device.id;
    io::Error::other(format!(
        "the plugin has not mounted {id}, whose reservation keeps other nodes from the volume; if the disk was \
         replaced, stop the job, and have its last holder return or run `pannier node fence`"
    ))
}

/// What a new mount is on, and by whom this node has reserved that.
pub(super) fn examine(
    mounts: &[MountInfo],
    order: Option<&ReservationOrder>,
    options: &MountOptions,
) -> io::Result<(Option<ReservableDevice>, Option<Initiator>)> {
    let [mount] = mounts else { return Ok((None, None)) };
    let raw = route::raw_device(mount);
    // A directory may not be all that its disk holds.
    let is_whole = raw.is_some() || mount.root == Path::new("/");
    let device = Device::under(raw.unwrap_or(mount.device)).filter(|_| is_whole || order.is_some());
    let found = device.and_then(|device| Some((device.holder().ok()?, device)));
    let is_reserved = |(holder, device): &&(Option<u64>, Device)| {
        order.is_some_and(|order| order.device.id == device.id && *holder == Some(order.key.0))
    };
    let reserved_by = found.as_ref().filter(is_reserved).map(|(_, device)| device.initiator.clone());
    if let Some(order) = order {
        let is_no_recovery = |flag: &String| flag.contains(NO_RECOVERY) || flag.contains("noload");
        // A call that an earlier agent gave up on may have landed since.
        let is_only_a_look = mount.has_option(NO_RECOVERY) && !options.mount_flags.iter().any(is_no_recovery);
        if is_only_a_look || (order.is_relied_on && reserved_by.is_none()) {
            filesystem::unmount(&[&mount.point])?;
            return Err(not_the_reserved_device(order));
        }
    }
    let fs_type = if raw.is_some() { String::new() } else { mount.fs_type.clone() };
    let describe = |device: Device| ReservableDevice { is_forgetful: device.is_forgetful(), id: device.id, fs_type };
    Ok((found.filter(|_| is_whole).map(|(_, device)| describe(device)), reserved_by))
}

/// For a disk that is mounted already.
pub(super) async fn reserve(order: ReservationOrder) -> Result<Initiator, CallError> {
    in_time(PATIENCE, move || {
        let device = Device::with_id(&order.device.id)?.ok_or_else(|| io::Error::other("the disk is gone"))?;
        device.reserve(order.key.0)?;
        match device.holder()? {
            Some(holder) if holder == order.key.0 => Ok(device.initiator),
            _ => Err(io::Error::other("the disk accepts a reservation, but does not keep it")),
        }
    })
    .await
}

/// Says whether the disk is known to have no reservation now.
pub(super) async fn clear(order: ReservationOrder) -> bool {
    let clear = move || {
        let Some(device) = Device::with_id(&order.device.id)? else { return Ok(false) };
        if device.holder()? == Some(order.key.0) {
            device.clear(order.key.0)?;
        }
        Ok(device.holder()?.is_none())
    };
    let outcome = in_time(CLEAR_PATIENCE, clear).await;
    outcome.inspect_err(|error| tracing::warn!(%error, "a disk stays reserved until its next mount")).unwrap_or(false)
}
