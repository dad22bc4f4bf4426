//! Making sure that a fenced disk is never written from this node again.

use std::sync::Arc;
use std::time::Duration;

use pannier_drivers::Cgroup;
use pannier_guard::filesystem;
use pannier_model::{AttachmentId, DiskId};
use pannier_node_core::Event;
use rustix::io::Errno;
use tokio::time::{sleep, timeout};

use crate::shell::{Shell, blocking};

/// A shutdown that hangs with its storage must not keep the rest of the node frozen.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);
const GUARD_PATIENCE: Duration = Duration::from_secs(2);
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) async fn cut_off(
    shell: Arc<Shell>,
    disk: DiskId,
    attachment: AttachmentId,
    tasks: Vec<Cgroup>,
    dirs: Vec<String>,
    orders: Option<u64>,
) {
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
    shell.cutting.send_modify(|cutting| _ = cutting.insert(disk.clone()));
    shell.spawn(shut_down(shell.clone(), disk.clone(), attachment, dirs));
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

async fn shut_down(shell: Arc<Shell>, disk: DiskId, attachment: AttachmentId, dirs: Vec<String>) {
    // A guard that is still in a hung flush will not go on to freeze, and the shutdown ends that flush.
    let _still_flushing = timeout(GUARD_PATIENCE, shell.guard_lets_go(attachment)).await;
    loop {
        let dirs: Vec<_> = dirs.iter().map(|dir| shell.csi_path(dir)).collect();
        let Err(error) = blocking(move || filesystem::shut_down(&dirs)).await else { break };
        tracing::error!(%error, "cannot shut down the file system of disk {disk}; if it is frozen, it stays so");
        let is_for_want_of_resources = [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::AGAIN];
        if !Errno::from_io_error(&error).is_some_and(|errno| is_for_want_of_resources.contains(&errno)) {
            break;
        }
        sleep(Duration::from_secs(1)).await;
    }
    shell.cutting.send_modify(|cutting| _ = cutting.remove(&disk));
}
