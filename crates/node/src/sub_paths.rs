//! Mounts of a part of a volume. Each is pinned at a path of the agent's own, since a driver would follow links.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pannier_guard::filesystem;
use pannier_linux::mounts;
use pannier_model::AllocId;
use tokio::time::timeout;

use crate::shell::{Shell, blocking};

const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct SubPath {
    pub volume: String,
    pub root: PathBuf,
    pub part: String,
    pub is_read_only: bool,
    pub pin: PathBuf,
}

/// Beside its target, so that the guard counts it among the disk's own mounts, and the unpublish removes it.
pub(crate) fn pins_in(target_dir: &Path) -> PathBuf {
    target_dir.join("parts")
}

pub(crate) fn pins_of_host_volumes(shell: &Shell, alloc: AllocId, task: &str) -> PathBuf {
    shell.csi_path(&format!("parts/{alloc}-{task}"))
}

/// Looks each one up afresh.
pub(crate) async fn pin(sub_paths: Vec<SubPath>) -> io::Result<()> {
    for SubPath { volume, root, part, is_read_only, pin } in sub_paths {
        let place = format!("cannot mount sub_path {part:?} of volume {volume:?}");
        let pinned =
            blocking(move || unpin(&pin).and_then(|()| mounts::bind_part(&root, part.as_ref(), !is_read_only, &pin)));
        let pinned = timeout(PATIENCE, pinned).await.unwrap_or(Err(io::Error::other("the volume does not answer")));
        pinned.map_err(|error| io::Error::other(format!("{place}: {error}")))?;
    }
    Ok(())
}

pub(crate) fn unpin(pins: &Path) -> io::Result<()> {
    filesystem::unmount(&[pins]).and_then(|()| mounts::remove_tree(pins))
}
