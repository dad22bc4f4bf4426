//! Follows a block device down through sysfs, to the transport below it.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use pannier_node_core::Route;

use super::{Tracer, ceph, parse_address, to, unseen};
use crate::device::{self, Kind, read};

pub(super) fn trace(tracer: &Tracer, (major, minor): (u32, u32)) -> Route {
    trace_dir(tracer, &tracer.sys.join(format!("dev/block/{major}:{minor}")))
}

fn trace_dir(tracer: &Tracer, dir: &Path) -> Route {
    // A device that is gone takes no writes.
    let Some(disk) = device::whole_disk(dir) else { return Route::default() };
    let found = match Kind::of(&disk) {
        Kind::Stacked => combined(entries(&disk.join("slaves")).map(|below| Some(trace_dir(tracer, &below)))),
        Kind::Loop => image_of(tracer, &disk),
        Kind::Rbd => ceph::of_image(tracer, &disk),
        Kind::Scsi => iscsi_portals(tracer, &disk),
        Kind::Nvme => nvme_targets(&disk),
        Kind::Other => None,
    };
    let mut route = found.unwrap_or_else(|| unseen(format!("/dev/{}", device::name(&disk))));
    if let (Kind::Scsi, Ok(address)) = (Kind::of(&disk), fs::read_link(disk.join("device"))) {
        route.scsi_disks.insert(device::name(&address));
    }
    route
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// `None` if any part is, or there is none.
fn combined(parts: impl Iterator<Item = Option<Route>>) -> Option<Route> {
    let add = |sum: Option<Route>, part: Option<Route>| {
        let mut sum = sum?;
        sum.add(part?);
        Some(sum)
    };
    parts.reduce(add)?
}

fn image_of(tracer: &Tracer, disk: &Path) -> Option<Route> {
    // The path is as the plugin sees it, which may be in a container. But btrfs gives a number that no mount has.
    let number = device::image_file_system(disk).ok();
    let by_number = tracer.table.iter().find(|mount| Some(mount.device) == number);
    let by_path = || {
        let image = PathBuf::from(read(&disk.join("loop/backing_file"))?);
        let holder =
            tracer.table.iter().filter(|mount| image.starts_with(&mount.point)).max_by_key(|mount| &mount.point);
        holder.filter(|mount| mount.fs_type == "btrfs")
    };
    by_number.or_else(by_path).map(|mount| tracer.file_on(mount))
}

/// The device's path is like `host2/session1/target2:0:0/2:0:0:0/block/sda`.
fn iscsi_portals(tracer: &Tracer, disk: &Path) -> Option<Route> {
    let session = disk.ancestors().find(|dir| device::name(dir).starts_with("session"))?;
    let host = tracer.sys.join("class/scsi_host").join(device::name(session.parent()?));
    // Other initiators are hardware, or RDMA.
    read(&host.join("proc_name")).filter(|driver| driver == "iscsi_tcp")?;
    let connections = entries(session).filter(|dir| device::name(dir).starts_with("connection"));
    let portals = connections.flat_map(|connection| {
        let dir = tracer.sys.join("class/iscsi_connection").join(device::name(&connection));
        // A target may redirect from the portal that is configured to another.
        ["persistent_", ""].into_iter().filter_map(move |prefix| {
            let address = parse_address(&read(&dir.join(format!("{prefix}address")))?)?;
            Some(SocketAddr::new(address, read(&dir.join(format!("{prefix}port")))?.parse().ok()?))
        })
    });
    combined(portals.map(|portal| Some(to(portal))))
}

/// A namespace's `device` is its controller, or with multipath a subsystem that holds them.
fn nvme_targets(disk: &Path) -> Option<Route> {
    let device = disk.join("device");
    let candidates = entries(&device).filter(|dir| device::name(dir).starts_with("nvme")).chain([device.clone()]);
    let target = |controller: PathBuf| {
        read(&controller.join("transport")).filter(|transport| transport == "tcp")?;
        let address = read(&controller.join("address"))?;
        let part = |key| address.split(',').find_map(|pair| pair.strip_prefix(key));
        Some(to(SocketAddr::new(parse_address(part("traddr=")?)?, part("trsvcid=")?.parse().ok()?)))
    };
    combined(candidates.filter(|dir| dir.join("transport").exists()).map(target))
}
