//! The address by which Ceph knows a mount of the kernel's client. The monitor told the kernel, and a blocklist
//! matches it.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::Path;
use std::{fs, io};

use pannier_guard::route;
use pannier_linux::mounts::MountInfo;
use pannier_model::FenceUse;
use rustix::fs::CWD;
use rustix::mount::{FsPickFlags, fsconfig_reconfigure, fsconfig_set_flag, fspick};

/// How many device mappers, such as those of an encrypted volume, may lie above an RBD device.
const LAYERS_MAX: u32 = 4;

/// `None` for any other mount, and for an address that is not this machine's: behind NAT, others share it.
pub(super) fn fenceable_address(mount: &MountInfo, fence_use: FenceUse) -> Option<IpAddr> {
    if mount.fs_type != "ceph" {
        let (major, minor) = route::raw_device(mount).unwrap_or(mount.device);
        return of_device(format!("/sys/dev/block/{major}:{minor}").as_ref(), LAYERS_MAX).filter(is_own);
    }
    let address = of_file_system(&mount.point).filter(is_own)?;
    match fence_use {
        FenceUse::Unused => None,
        FenceUse::Chosen => Some(address),
        FenceUse::ByDefault => {
            let warn = |error: &io::Error| tracing::warn!(%error, "cannot make a CephFS mount synchronous");
            make_synchronous(mount).inspect_err(warn).ok().map(|()| address)
        }
    }
}

fn is_own(address: &IpAddr) -> bool {
    !address.is_unspecified() && UdpSocket::bind((*address, 0)).is_ok()
}

/// CephFS's `fsync` drops the error of a write that a fence has refused. On such a mount `write` itself returns it.
fn make_synchronous(mount: &MountInfo) -> io::Result<()> {
    if mount.has_option("sync") {
        return Ok(());
    }
    let settings = fspick(CWD, &mount.point, FsPickFlags::FSPICK_CLOEXEC)?;
    // Ceph resets the second unless it is repeated.
    for flag in ["sync"].into_iter().chain(mount.has_option("wsync").then_some("wsync")) {
        fsconfig_set_flag(&settings, flag)?;
    }
    Ok(fsconfig_reconfigure(&settings)?)
}

fn of_device(dir: &Path, layers: u32) -> Option<IpAddr> {
    let dir = dir.canonicalize().ok()?;
    if let Some(number) = dir.file_name()?.to_str()?.strip_prefix("rbd") {
        return parse(&fs::read_to_string(format!("/sys/bus/rbd/devices/{number}/client_addr")).ok()?);
    }
    // A fence of one among several devices would not stop all writes.
    let lower: Vec<_> = fs::read_dir(dir.join("slaves")).ok()?.flatten().collect();
    let [only] = &lower[..] else { return None };
    of_device(&only.path(), layers.checked_sub(1)?)
}

fn of_file_system(point: &Path) -> Option<IpAddr> {
    let attribute = |name: &str| {
        let mut value = [0; 64];
        let length = rustix::fs::getxattr(point, name, &mut value).ok()?;
        String::from_utf8(value[..length].to_vec()).ok()
    };
    let client = format!("{}.{}", attribute("ceph.cluster_fsid")?, attribute("ceph.client_id")?);
    let status = fs::read_to_string(Path::new("/sys/kernel/debug/ceph").join(client).join("status")).ok()?;
    parse(status.lines().find(|line| line.starts_with("instance:"))?)
}

/// The kernel writes `ADDRESS:PORT/NONCE`, in some files after a name and a type in parentheses.
fn parse(text: &str) -> Option<IpAddr> {
    let (socket, _nonce) = text.rsplit([' ', ')']).next()?.split_once('/')?;
    socket.parse::<SocketAddr>().ok().map(|socket| socket.ip())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_the_kernels_spellings_is_read() {
        for (text, address) in [
            ("192.0.2.7:0/3411258371\n", "192.0.2.7"),
            ("instance: client.4201 (3)192.0.2.7:0/77", "192.0.2.7"),
            ("instance: client.4201 (3)[2001:db8::7]:0/77", "2001:db8::7"),
        ] {
            assert_eq!(parse(text), Some(address.parse().unwrap()), "{text}");
        }
        assert_eq!(parse("instance: client.4201"), None);
    }
}
