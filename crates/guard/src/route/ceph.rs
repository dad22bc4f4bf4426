//! The daemons that the kernel's Ceph client may write to. It lists them only in debugfs.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use pannier_linux::mounts::MountInfo;
use pannier_model::StorageAddress;
use pannier_node_core::{Endpoint, Route};

use super::{Tracer, unseen};
use crate::device::read;

/// A daemon takes another of these each time it starts.
const FIRST_DAEMON_PORT: u16 = 6800;
const LAST_DAEMON_PORT: u16 = 7568;

pub(super) fn of_image(tracer: &Tracer, disk: &Path) -> Option<Route> {
    let cluster = read(&disk.join("device/cluster_fsid"))?;
    let client = read(&disk.join("device/client_id"))?;
    Some(daemons(tracer, |dir| dir.ends_with(format!("{cluster}.{client}"))))
}

/// A mount names its cluster's ID, or else its monitors.
pub(super) fn of_mount(tracer: &Tracer, mount: &MountInfo) -> Route {
    daemons(tracer, |dir| {
        let name = crate::device::name(dir);
        let cluster = name.split('.').next().unwrap_or_default();
        let is_named = |monitor: &SocketAddr| mount.source.contains(&monitor.to_string());
        mount.source.contains(&format!("@{cluster}.")) || addresses_in(&dir.join("monmap")).iter().any(is_named)
    })
}

fn daemons(tracer: &Tracer, is_client: impl Fn(&Path) -> bool) -> Route {
    let clients = fs::read_dir(tracer.sys.join("kernel/debug/ceph")).into_iter().flatten().flatten();
    let clients = clients.map(|entry| entry.path()).filter(|dir| is_client(dir));
    let maps = clients.flat_map(|dir| ["monmap", "osdmap", "mdsmap"].map(|map| dir.join(map)));
    let endpoint = |address: SocketAddr| match address.port() {
        FIRST_DAEMON_PORT..=LAST_DAEMON_PORT => Endpoint::Server(StorageAddress {
            first_port: FIRST_DAEMON_PORT,
            last_port: LAST_DAEMON_PORT,
            ..address.into()
        }),
        _ => address.into(),
    };
    let route =
        Route { endpoints: maps.flat_map(|map| addresses_in(&map)).map(endpoint).collect(), ..Route::default() };
    if route.endpoints.is_empty() { unseen("Ceph, since /sys/kernel/debug/ceph cannot be read") } else { route }
}

/// Each is written as `(TYPE)ADDRESS:PORT`, and one that is not in use has port 0.
fn addresses_in(map: &Path) -> Vec<SocketAddr> {
    let text = read(map).unwrap_or_default();
    let addresses = text.split_whitespace().filter_map(|word| word.rsplit(')').next()?.parse::<SocketAddr>().ok());
    addresses.filter(|address| address.port() != 0).collect()
}
