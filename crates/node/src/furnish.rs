//! What a task finds in its directories when it first starts: a sticky disk's data, and a dispatch's payload.

use std::path::Path;
use std::{fs, io};

use pannier_node_core::Launch;

use crate::shell::Shell;
use crate::{memory, migration};

const SECRETS_MEBIBYTES: u32 = 1;

/// Makes the task's directories too.
pub(crate) fn furnish(shell: &Shell, launch: &Launch) -> io::Result<()> {
    bring_in(shell, launch)?;
    let dir = shell.alloc_dir(launch.key.alloc);
    let own = dir.join(launch.key.task.as_str());
    pannier_driver::create_task_dirs(&dir, &own)?;
    memory::mount(&own.join("secrets"), SECRETS_MEBIBYTES, 0o777)
}

fn bring_in(shell: &Shell, launch: &Launch) -> io::Result<()> {
    let order = &launch.record.order;
    let name = &launch.key.task;
    let has_started = launch.record.report.tasks.get(name).is_some_and(|state| state.started_at.is_some());
    let Some(group) = launch.job.spec.group(&order.group).filter(|_| !has_started) else { return Ok(()) };
    let dir = shell.alloc_dir(order.id);
    let local = Path::new(name.as_str()).join("local");
    for part in [Path::new("alloc/data"), &local] {
        // A task may have left a link in the directory's place.
        let forebears = launch.record.forebears.iter().map(|forebear| shell.alloc_dir(*forebear));
        let mut left = forebears.chain([migration::arrival_dir(shell, order.id)]).map(|dir| dir.join(part));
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
        pannier_driver::create_task_dirs(&dir, &dir.join(name.as_str()))?;
        let file = Path::new(config.file.trim_start_matches('/'));
        pannier_artifact::write_atomically(&dir.join(&local), file, &dispatch.payload, 0o644, (None, None)).map_err(
            |error| io::Error::other(format!("cannot write the dispatch payload to {:?}: {error}", config.file)),
        )?;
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
