//! Finds how a disk's writes leave the machine. It asks the kernel's own records, and never the storage.

mod block;
mod ceph;
mod fuse;

use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use pannier_linux::Cgroup;
use pannier_linux::mounts::{self, MountInfo};
use pannier_node_core::{Endpoint, Route};

use crate::filesystem;

/// Only one kernel at a time can have these mounted.
const ONE_MACHINE_TYPES: [&str; 11] =
    ["bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "ramfs", "tmpfs", "xfs", "zfs"];
const NFS_PORT: u16 = 2049;
const SMB_PORT: u16 = 445;

/// Who made the mounts that are traced.
pub enum Origin {
    /// A plugin has, just now. It has this cgroup, if the node has cgroups.
    Plugin(Option<Cgroup>),
    /// They have been traced before. A FUSE mount keeps its daemon, so that is not looked for again.
    Earlier,
}

/// Of all that is mounted in a disk's directories.
pub fn of(dirs: &[PathBuf], origin: Origin) -> io::Result<Route> {
    let points = filesystem::mount_points(dirs)?;
    let tracer = Tracer::new(origin)?;
    let mut route = Route::default();
    for mount in tracer.table.iter().filter(|mount| points.contains(&mount.point)) {
        route.add(tracer.mount(mount));
    }
    Ok(route)
}

/// Every mount of the machine outside `dirs` that needs one of a route's endpoints.
pub fn other_users(route: &Route, dirs: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let own = filesystem::mount_points(dirs)?;
    let tracer = Tracer::new(Origin::Earlier)?;
    let is_hit = |mount: &&MountInfo| {
        let found = if mount.device.0 == 0 { tracer.mount(mount) } else { block::trace(&tracer, mount.device) };
        found.meets(&route.endpoints)
    };
    let others = tracer.table.iter().filter(|mount| !own.contains(&mount.point));
    Ok(others.filter(is_hit).map(|mount| mount.point.clone()).collect())
}

/// The number of the block device that a raw volume has at this mount.
pub fn raw_device(mount: &MountInfo) -> Option<(u32, u32)> {
    let is_of_dev = ["devtmpfs", "tmpfs"].contains(&mount.fs_type.as_str());
    device_at(Some(&mount.point).filter(|_| is_of_dev)?)
}

fn device_at(path: &Path) -> Option<(u32, u32)> {
    let number = fs::metadata(path).ok().filter(|found| found.file_type().is_block_device())?.rdev();
    Some((rustix::fs::major(number), rustix::fs::minor(number)))
}

struct Tracer {
    table: Vec<MountInfo>,
    /// Where the kernel's `/sys` is.
    sys: PathBuf,
    origin: Origin,
}

impl Tracer {
    fn new(origin: Origin) -> io::Result<Self> {
        Ok(Self { table: mounts::table()?, sys: "/sys".into(), origin })
    }

    fn mount(&self, mount: &MountInfo) -> Route {
        if let Some(device) = raw_device(mount) {
            return block::trace(self, device);
        }
        let is_machines_own =
            self.table.iter().any(|other| other.device == mount.device && other.point == Path::new("/"));
        let is_whole = mount.root == Path::new("/") && !is_machines_own;
        if !(is_whole && ONE_MACHINE_TYPES.contains(&mount.fs_type.as_str())) {
            return self.file_on(mount);
        }
        // btrfs hides its device behind a number of its own.
        let device = Some(mount.device).filter(|device| device.0 != 0).or_else(|| device_at(mount.source.as_ref()));
        device.map_or_else(Route::default, |device| block::trace(self, device))
    }

    /// Of a file or a directory in a file system that is not the disk's own.
    fn file_on(&self, mount: &MountInfo) -> Route {
        let on_share = |route: Route| Route { shares: [mount.device].into(), ..route };
        match mount.fs_type.as_str() {
            // No other machine can take over what is in it.
            kind if ONE_MACHINE_TYPES.contains(&kind) => Route::default(),
            "nfs" | "nfs4" if mount.option("proto").is_some_and(|proto| proto.starts_with("rdma")) => {
                unseen("NFS over RDMA")
            }
            "nfs" | "nfs4" if mount.option("max_connect").is_some() || has_pnfs(mount) => {
                unseen("NFS with several servers")
            }
            "nfs" | "nfs4" => on_share(server_of(mount, NFS_PORT)),
            "cifs" | "smb3" if mount.has_option("multichannel") || mount.has_option("rdma") => {
                unseen("SMB with several channels")
            }
            "cifs" | "smb3" => on_share(server_of(mount, SMB_PORT)),
            "ceph" => on_share(ceph::of_mount(self, mount)),
            _ if mount.is_fuse() => match &self.origin {
                Origin::Plugin(cgroup) => fuse::of_mount(mount, cgroup.as_ref()),
                Origin::Earlier => Route::default(),
            },
            kind => unseen(format!("a file system of type {kind}")),
        }
    }
}

fn unseen(way: impl Into<String>) -> Route {
    Route { unseen: Some(way.into()), ..Route::default() }
}

fn to(address: SocketAddr) -> Route {
    if address.ip().is_loopback() {
        return unseen("a proxy on this machine");
    }
    Route { endpoints: [Endpoint::from(address)].into(), ..Route::default() }
}

/// An IPv6 address may name its interface.
fn parse_address(text: &str) -> Option<IpAddr> {
    text.split('%').next()?.parse().ok()
}

fn server_of(mount: &MountInfo, usual_port: u16) -> Route {
    let port = mount.option("port").and_then(|port| port.parse().ok()).filter(|port| *port != 0);
    match mount.option("addr").and_then(parse_address) {
        Some(address) => to(SocketAddr::new(address, port.unwrap_or(usual_port))),
        None => unseen(format!("a mount of type {} that names no address", mount.fs_type)),
    }
}

/// With pNFS, data goes to other servers than the one that was mounted.
fn has_pnfs(mount: &MountInfo) -> bool {
    let statistics = fs::read_to_string("/proc/thread-self/mountstats").unwrap_or_default();
    let mut sections =
        statistics.split("\ndevice ").filter(|section| section.starts_with(&format!("{} ", mount.source)));
    sections.any(|section| section.contains(",pnfs=") && !section.contains(",pnfs=not configured"))
}

#[cfg(test)]
mod tests;
