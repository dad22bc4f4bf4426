//! Gives an `exec` task its own root.
//!
//! Sources are taken first, as detached mounts, and attached only after the pivot. So whatever links a task left in
//! its directory, every destination resolves inside it.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use pannier_driver::error::{Context, Result};
use pannier_driver::{Mount, Propagation};
use pannier_linux::{mounts, sys};
use rustix::fs::{CWD, FileType};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};
use rustix::thread::UnshareFlags;

use crate::plan::{Bind, Isolation};

const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// Through these, root could change the host without any capability.
const READ_ONLY_IN_PROC: [&str; 5] = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"];

pub fn enter(task_dir: &Path, isolation: &Isolation) -> Result<()> {
    // Taken in the host's namespace, so that those which propagate are the peers of the host's mounts.
    let mut trees = Vec::new();
    for bind in &isolation.binds {
        let tree = take(bind).doing(format_args!("mounting {}", bind.mount.host_path.display()))?;
        trees.push((bind.mount.task_path.clone(), tree));
    }
    let root = take(&same_path(task_dir, false)).doing("mounting the task's directory")?;

    let ipc = if isolation.own_ipc { UnshareFlags::NEWIPC } else { UnshareFlags::empty() };
    sys::unshare(UnshareFlags::NEWNS | ipc).doing("making a mount namespace")?;
    if let Some(hostname) = &isolation.hostname {
        sys::unshare(UnshareFlags::NEWUTS).doing("making a namespace for the hostname")?;
        rustix::system::sethostname(hostname.as_bytes()).doing("setting the hostname")?;
    }
    let follow_only = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", follow_only).doing("keeping mounts from the host")?;
    let proc = if isolation.own_pids { fresh("proc", &[], false) } else { take(&same_path("/proc", false)) };
    let proc = proc.doing("mounting /proc")?;
    let mut system = system_trees().doing("making /dev")?;
    pivot(&root, task_dir).doing("entering the task's root")?;

    // Parents come first. Among equals the task's own mounts come last, and so lie on top.
    system.append(&mut trees);
    system.sort_by_key(|(path, _)| path.components().count());
    for (path, tree) in system {
        attach(&tree, &path).doing(format_args!("mounting at {}", path.display()))?;
    }
    for (target, name) in [("fd", "fd"), ("fd/0", "stdin"), ("fd/1", "stdout"), ("fd/2", "stderr")] {
        let _ = symlink(format!("/proc/self/{target}"), format!("/dev/{name}"));
    }
    let _ = symlink("pts/ptmx", "/dev/ptmx");
    // Last, because links in /proc lead out of the root.
    attach(&proc, Path::new("/proc")).doing("mounting /proc")?;
    for path in READ_ONLY_IN_PROC.into_iter().map(Path::new).filter(|path| path.exists()) {
        take(&same_path(path, true)).and_then(|tree| attach(&tree, path)).doing("protecting /proc")?;
    }
    Ok(())
}

fn system_trees() -> io::Result<Vec<(PathBuf, OwnedFd)>> {
    let mut trees = vec![
        ("/dev".into(), fresh("tmpfs", &[("mode", "755"), ("size", "1m")], false)?),
        ("/dev/shm".into(), fresh("tmpfs", &[("mode", "1777")], false)?),
        ("/dev/pts".into(), fresh("devpts", &[("ptmxmode", "666"), ("mode", "620")], true)?),
    ];
    for path in DEVICES.into_iter().filter(|path| Path::new(path).exists()) {
        trees.push((path.into(), take(&same_path(path, false))?));
    }
    trees.extend(take(&same_path("/sys", true)).map(|tree| ("/sys".into(), tree)));
    Ok(trees)
}

/// Afterwards the namespace holds none of the host's mounts, and so no other task's volume.
fn pivot(root: &OwnedFd, task_dir: &Path) -> io::Result<()> {
    attach(root, task_dir)?;
    rustix::process::fchdir(root)?;
    rustix::process::pivot_root(".", ".")?;
    rustix::mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(rustix::process::chdir("/")?)
}

fn same_path(path: impl AsRef<Path>, read_only: bool) -> Bind {
    let host_path = path.as_ref().into();
    let task_path = path.as_ref().into();
    Bind { mount: Mount { host_path, task_path, read_only, propagation: Propagation::Private }, recursive: false }
}

fn take(Bind { mount, recursive }: &Bind) -> io::Result<OwnedFd> {
    let clone = |more| {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | more;
        rustix::mount::open_tree(CWD, &mount.host_path, flags)
    };
    let tree = match clone(if *recursive { OpenTreeFlags::AT_RECURSIVE } else { OpenTreeFlags::empty() }) {
        // A user namespace may not uncover what an inherited mount hides.
        Err(Errno::INVAL) => clone(OpenTreeFlags::AT_RECURSIVE),
        other => other,
    }?;
    // Root in a task can make device nodes, so only those that it was given may work.
    let is_device = matches!(file_type(&tree)?, FileType::BlockDevice | FileType::CharacterDevice);
    let no_devices = if is_device || mount.host_path == Path::new("/dev") { 0 } else { MOUNT_ATTR_NODEV };
    let read_only = if mount.read_only { MOUNT_ATTR_RDONLY } else { 0 };
    let propagation = match mount.propagation {
        Propagation::Private => MountPropagationFlags::PRIVATE,
        Propagation::HostToTask => MountPropagationFlags::DOWNSTREAM,
        Propagation::Bidirectional => MountPropagationFlags::SHARED,
    };
    mounts::set_attributes(tree.as_fd(), MOUNT_ATTR_NOSUID | no_devices | read_only, propagation.bits().into())?;
    Ok(tree)
}

fn fresh(fs_type: &str, options: &[(&str, &str)], has_devices: bool) -> io::Result<OwnedFd> {
    let context = rustix::mount::fsopen(fs_type, FsOpenFlags::FSOPEN_CLOEXEC)?;
    options.iter().try_for_each(|(key, value)| rustix::mount::fsconfig_set_string(&context, *key, *value))?;
    rustix::mount::fsconfig_create(&context)?;
    let mut attributes = MountAttrFlags::MOUNT_ATTR_NOSUID;
    attributes.set(MountAttrFlags::MOUNT_ATTR_NODEV, !has_devices);
    Ok(rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

fn attach(tree: &OwnedFd, path: &Path) -> io::Result<()> {
    if file_type(tree)? == FileType::Directory {
        fs::create_dir_all(path)?;
    } else if !path.exists() {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        OpenOptions::new().append(true).create(true).mode(0o644).open(path)?;
    }
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
    Ok(rustix::mount::move_mount(tree, "", CWD, path, flags)?)
}

fn file_type(tree: &OwnedFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode))
}
