//! Making sure that a fenced disk is never written from this node again.

use std::sync::Arc;
use std::time::Duration;

use pannier_drivers::Cgroup;
use pannier_guard::filesystem;
use pannier_model::DiskId;
use pannier_node_core::Event;
use tokio::time::{sleep, timeout};

use crate::shell::{Shell, blocking};

/// A shutdown that hangs with its storage must not keep the rest of the node frozen. The disk stays as it is.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(10);
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) async fn cut_off(
    shell: Arc<Shell>,
    disk: DiskId,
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
    let dirs: Vec<_> = dirs.iter().map(|dir| shell.csi_path(dir)).collect();
    let shutdown = timeout(SHUTDOWN_PATIENCE, blocking(move || filesystem::shut_down(&dirs))).await;
    if let Err(error) = shutdown.unwrap_or_else(|late| Err(late.into())) {
        tracing::error!(%error, "cannot shut down the file system of disk {disk}; if it is frozen, it stays so");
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
