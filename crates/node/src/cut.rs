//! Making sure that a fenced disk is never written from this node again.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use pannier_guard::filesystem::{self, Barrier};
use pannier_linux::Cgroup;
use pannier_model::{AttachmentId, DiskId};
use pannier_node_core::Event;
use rustix::io::Errno;
use tokio::time::{sleep, timeout};

use crate::shell::{Shell, blocking};

/// A shutdown that hangs with its storage must not keep the rest of the node frozen.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);
const GUARD_PATIENCE: Duration = Duration::from_secs(2);
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Stale {
    pub disk: DiskId,
    pub attachment: AttachmentId,
    pub tasks: Vec<Cgroup>,
    pub dirs: Vec<PathBuf>,
    /// The guard's orders that doom it, if it is guarded.
    pub orders: Option<u64>,
    /// The guard does all but the killing, behind the shut gate.
    pub is_purged: bool,
}

/// Returns only once nothing on FUSE can be flushed, since the effects that follow may kill the tasks too.
pub(crate) fn begin(shell: Arc<Shell>, stale: Stale) -> io::Result<()> {
    filesystem::abort_fuse(&stale.dirs)?;
    shell.spawn(cut_off(shell.clone(), stale));
    Ok(())
}

async fn cut_off(shell: Arc<Shell>, Stale { disk, attachment, tasks, dirs, orders, is_purged }: Stale) {
    tracing::warn!("cutting off disk {disk}: its tasks are killed, and its file system is shut down");
    let kill = || {
        let tasks = tasks.clone();
        blocking(move || {
            tasks
                .iter()
                .try_fold(true, |all_gone, task| task.kill_frozen().and_then(|()| Ok(task.is_empty()? && all_gone)))
        })
    };
    while let Err(error) = kill().await {
        tracing::error!(%error, "cannot kill the tasks of disk {disk}");
        sleep(Duration::from_secs(1)).await;
    }
    shell.guard_knows(orders).await;
    if is_purged {
        return shell.tell(Event::CutOff(disk));
    }
    let barrier = if orders.is_some() { Barrier::Device } else { Barrier::Storage };
    shell.cutting.send_modify(|cutting| _ = cutting.insert(disk.clone()));
    shell.spawn(shut_down(shell.clone(), disk.clone(), attachment, dirs, barrier));
    let mut cutting = shell.cutting.subscribe();
    if timeout(SHUTDOWN_PATIENCE, cutting.wait_for(|cutting| !cutting.contains(&disk))).await.is_err() {
        tracing::error!("the file system of disk {disk} is not shut down yet, and stays mounted until it is");
    }
    // One that is stuck in the kernel has its signal, and will not run again.
    let _stuck = timeout(EXIT_PATIENCE, async {
        while !kill().await.unwrap_or(false) {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
    shell.tell(Event::CutOff(disk));
}

async fn shut_down(shell: Arc<Shell>, disk: DiskId, attachment: AttachmentId, dirs: Vec<PathBuf>, barrier: Barrier) {
    // A guard that is still in a hung flush will not go on to freeze, and the shutdown ends that flush.
    let _still_flushing = timeout(GUARD_PATIENCE, shell.guard_lets_go(attachment)).await;
    loop {
        let dirs = dirs.clone();
        let Err(error) = blocking(move || filesystem::shut_down(&dirs, barrier)).await else { break };
        tracing::error!(%error, "cannot shut down the file system of disk {disk}; if it is frozen, it stays so");
        let is_for_want_of_resources = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::AGAIN];
        if !Errno::from_io_error(&error).is_some_and(|errno| is_for_want_of_resources.contains(&errno)) {
            break;
        }
        sleep(Duration::from_secs(1)).await;
    }
    shell.cutting.send_modify(|cutting| _ = cutting.remove(&disk));
}
