//! The daemons that serve a plugin's FUSE mounts.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use pannier_linux::Cgroup;
use pannier_linux::mounts::MountInfo;
use pannier_node_core::{Endpoint, Route};
use rustix::process::Pid;

use super::unseen;

/// These write through sockets of their own. Others may write to another mount, which their gate would not stop.
const NETWORK_CLIENTS: [&str; 9] =
    ["ceph-fuse", "gcsfuse", "geesefs", "glusterfs", "juicefs", "mfs", "s3fs", "seaweedfs", "sshfs"];

/// The kernel does not say which process serves a mount, so each of the plugin's that serves any counts.
pub(super) fn of_mount(mount: &MountInfo, plugin: Option<&Cgroup>) -> Route {
    if !mount.fs_type.strip_prefix("fuse.").is_some_and(|kind| NETWORK_CLIENTS.contains(&kind)) {
        return unseen(format!("a FUSE daemon of type {}", mount.fs_type));
    }
    let members = plugin.and_then(|plugin| plugin.members_by_v2_dir().ok()).unwrap_or_default();
    let serving = members.into_iter().filter(|(_, pids)| pids.iter().copied().any(serves_fuse));
    let endpoints = serving.map(|(dir, _)| {
        let id = fs::metadata(&dir).ok()?.ino();
        Some(Endpoint::Daemon { cgroup: dir.into_os_string().into_string().ok()?, id })
    });
    let route = endpoints.collect::<Option<_>>().map(|endpoints| Route { endpoints, ..Route::default() });
    route.filter(Route::has_daemon).unwrap_or_else(|| unseen("a FUSE daemon that is not in its plugin's v2 cgroup"))
}

fn serves_fuse(pid: Pid) -> bool {
    let files = fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero())).into_iter().flatten().flatten();
    files.filter_map(|file| fs::read_link(file.path()).ok()).any(|target| target == Path::new("/dev/fuse"))
}
