//! What a task finds in its directories when it first starts: a sticky disk's data, and a dispatch's payload.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path};

use pannier_node_core::Launch;
use rustix::fs::{Mode, OFlags, mkdirat, openat};

use crate::shell::Shell;

pub(crate) fn furnish(shell: &Shell, launch: &Launch) -> io::Result<()> {
    let (order, name) = (&launch.record.order, &launch.key.task);
    let has_started = launch.record.report.tasks.get(name).is_some_and(|state| state.started_at.is_some());
    let Some(group) = launch.job.spec.group(&order.group).filter(|_| !has_started) else { return Ok(()) };
    let (dir, local) = (shell.alloc_dir(order.id), Path::new(name.as_str()).join("local"));
    for part in [Path::new("alloc/data"), &local] {
        // A task may have left a link in the directory's place.
        let mut left = launch.record.forebears.iter().map(|forebear| shell.alloc_dir(*forebear).join(part));
        if let Some(old) = left.find(|old| old.symlink_metadata().is_ok_and(|old| old.is_dir())) {
            take_over(&old, &dir.join(part)).map_err(|error| {
                io::Error::other(format!("cannot take over the sticky {}: {error}", part.display()))
            })?;
        }
    }
    let dispatch = launch.job.origin.as_ref().and_then(|origin| origin.dispatch.as_ref());
    if let Some((config, dispatch)) = group.task(name).and_then(|task| task.dispatch_payload.as_ref()).zip(dispatch)
        && !dispatch.payload.is_empty()
    {
        write_below(&dir.join(&local), Path::new(&config.file), &dispatch.payload).map_err(|error| {
            io::Error::other(format!("cannot write the dispatch payload to {:?}: {error}", config.file))
        })?;
    }
    Ok(())
}

/// A sibling may be doing the same.
fn take_over(old: &Path, new: &Path) -> io::Result<()> {
    if new.exists() {
        return Ok(());
    }
    new.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::rename(old, new).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Follows no link, so that nothing left in a sticky directory can lead the write out of it.
fn write_below(root: &Path, file: &Path, content: &[u8]) -> io::Result<()> {
    let outside = || io::Error::other("the path leaves the task's directory");
    let mut names = Vec::new();
    for part in file.components() {
        match part {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => _ = names.pop().ok_or_else(outside)?,
            _ => {}
        }
    }
    let (name, mode) = (names.pop().ok_or_else(outside)?, Mode::from_raw_mode);
    fs::create_dir_all(root)?;
    let (mut dir, plain) = (File::open(root)?, OFlags::NOFOLLOW | OFlags::CLOEXEC);
    for below in names {
        let _may_exist = mkdirat(&dir, below, mode(0o777));
        dir = openat(&dir, below, plain | OFlags::DIRECTORY, Mode::empty())?.into();
    }
    let flags = plain | OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::NONBLOCK;
    File::from(openat(&dir, name, flags, mode(0o666))?).write_all(content)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_stays_below_its_root() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("local");
        write_below(&root, "/a/../b/in".as_ref(), b"hello").unwrap();
        assert_eq!(fs::read(root.join("b/in")).unwrap(), b"hello");
        std::os::unix::fs::symlink(scratch.path(), root.join("link")).unwrap();
        for escape in ["link/out", "../out", "link", ""] {
            assert!(write_below(&root, escape.as_ref(), b"x").is_err(), "{escape}");
        }
        assert!(!scratch.path().join("out").exists());
    }
}
