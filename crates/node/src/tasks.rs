//! One run of a task, from its start or adoption until its processes are gone.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pannier_drivers::{Adopted, DriverError, ErrorKind, Signal, Task, mounts};
use pannier_model::{DiskId, Exit, Span, Timestamp};
use pannier_node_core::{Event, Launch, PluginTask, Stop, TaskKey, TaskNews};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::shell::{Shell, blocking, task_id};
use crate::{csi, furnish, launch, sub_paths};

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

type Stops = watch::Receiver<Option<Stop>>;

fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::default() + time.duration_since(SystemTime::UNIX_EPOCH).map(Span::from).unwrap_or_default()
}

fn exited(exit: pannier_drivers::Exit) -> TaskNews {
    let status = Exit { code: exit.code, signal: exit.signal.unwrap_or(0), out_of_memory: exit.oom_killed };
    TaskNews::Exited { exit: status, at: timestamp(exit.finished_at), lost: exit.lost }
}

fn failed(error: DriverError) -> TaskNews {
    match error.kind {
        ErrorKind::Frozen => TaskNews::NotStarted,
        _ => TaskNews::Failed { may_retry: error.is_retryable(), message: error.message },
    }
}

async fn asked_to(stops: &mut Stops, is_wanted: impl Fn(&Stop) -> bool) -> Stop {
    let asked = stops.wait_for(|stop| stop.as_ref().is_some_and(&is_wanted)).await.ok().and_then(|stop| stop.clone());
    match asked {
        Some(stop) => stop,
        None => std::future::pending().await,
    }
}

/// A failure shows again, and is reported, when the task starts.
pub(crate) async fn prepare(shell: Arc<Shell>, launch: Launch) {
    if let Ok(spec) = launch::bare_spec(&shell, &launch) {
        let _reported_later = shell.drivers.prepare(spec.driver, &spec.config).await;
    }
}

pub(crate) async fn start(shell: Arc<Shell>, launch: Launch, guard_orders: Option<u64>, mut stops: Stops) {
    let news = match begin(&shell, &launch, guard_orders, &mut stops).await {
        Ok(task) if launch.is_guarded && is_killed_as_unguarded(&task).await => {
            let message = "the container is not in its cgroup, so it could not be frozen if the node lost its lease; \
                           the agent and Docker must see the same cgroups";
            TaskNews::Failed { message: message.into(), may_retry: false }
        }
        Ok(task) => supervise(&shell, &launch.key, task, launch.plugin.as_ref(), &mut stops).await,
        Err(news) => news,
    };
    shell.tell(Event::Task(launch.key, news));
}

/// A container that has ended at once is not in its cgroup either, and Docker takes a moment to say so.
async fn is_killed_as_unguarded(task: &Task) -> bool {
    !task.is_in_its_cgroup()
        && timeout(Duration::from_secs(1), task.wait()).await.is_err()
        && task.kill().await.signal == Some(Signal::KILL.number())
}

async fn begin(
    shell: &Arc<Shell>,
    launch: &Launch,
    guard_orders: Option<u64>,
    stops: &mut Stops,
) -> Result<Task, TaskNews> {
    let mut parts = Vec::new();
    let spec =
        launch::spec(shell, launch, &mut parts).map_err(|message| TaskNews::Failed { message, may_retry: false })?;
    let ready = async {
        shell.drivers.prepare(spec.driver, &spec.config).await?;
        shell.guard_knows(guard_orders).await;
        Ok(())
    };
    tokio::select! {
        biased;
        _ = asked_to(stops, |_| true) => return Err(TaskNews::NotStarted),
        ready = ready => ready.map_err(failed)?,
    }
    let (checker, checked) = (shell.clone(), launch.clone());
    match blocking(move || last_check(&checker, &checked)).await {
        Ok(Check::Clear) => {}
        Ok(Check::NoLease) => return Err(TaskNews::NotStarted),
        Ok(Check::NotMounted(disk)) => {
            tracing::warn!("disk {disk} is not mounted where it was published, and will be mounted again");
            shell.tell(Event::MountLost(disk));
            return Err(TaskNews::NotStarted);
        }
        Err(error) => return Err(TaskNews::Failed { message: error.to_string(), may_retry: true }),
    }
    sub_paths::pin(parts).await.map_err(|error| TaskNews::Failed { message: error.to_string(), may_retry: true })?;
    let started = tokio::select! {
        started = shell.drivers.start(spec) => started.map_err(failed),
        _ = asked_to(stops, |stop| *stop == Stop::Kill) => Err(TaskNews::NotStarted),
    };
    if started.is_err() {
        // Whatever the answer was, it may be reported only once no process is left.
        if let Adopted::Running(task) = find(shell, &launch.key).await {
            return Ok(task);
        }
    }
    started
}

enum Check {
    Clear,
    NoLease,
    NotMounted(DiskId),
}

fn last_check(shell: &Shell, launch: &Launch) -> io::Result<Check> {
    for (disk, dir) in launch.targets.values() {
        if !mounts::is_mount_point(&shell.csi_path(dir).join(csi::MOUNT_NAME))? {
            return Ok(Check::NotMounted(disk.clone()));
        }
    }
    if let Some(plugin) = &launch.plugin {
        csi::make_plugin_dirs(shell, plugin)?;
    }
    furnish::furnish(shell, launch)?;
    // The cgroup exists before the lease is looked at, so the guard's freeze cannot miss it.
    let cgroup = shell.drivers.cgroup(&task_id(&launch.key)).map_err(io::Error::other)?;
    if launch.is_guarded && !shell.has_lease() {
        return Ok(Check::NoLease);
    }
    // Killing the last run left it frozen.
    if let Some(cgroup) = cgroup
        && cgroup.is_freezing()?
        && cgroup.is_empty()?
    {
        cgroup.thaw()?;
    }
    Ok(Check::Clear)
}

/// Until the driver answers, the task may be running.
async fn find(shell: &Shell, key: &TaskKey) -> Adopted {
    loop {
        match shell.drivers.adopt(&task_id(key)).await {
            Ok(found) => return found,
            Err(error) => {
                tracing::warn!(alloc = %key.alloc, task = %key.task, %error, "cannot tell whether a task runs")
            }
        }
        sleep(RETRY_INTERVAL).await;
    }
}

pub(crate) async fn adopt(shell: Arc<Shell>, key: TaskKey, run: u64, plugin: Option<PluginTask>, mut stops: Stops) {
    let news = match find(&shell, &key).await {
        Adopted::Running(task) => supervise(&shell, &key, task, plugin.as_ref(), &mut stops).await,
        Adopted::Exited { run: found, started_at, exit } if found == run => {
            shell.tell(Event::Task(key.clone(), TaskNews::Running { since: timestamp(started_at) }));
            exited(exit)
        }
        Adopted::Exited { .. } | Adopted::NotStarted => TaskNews::NotStarted,
    };
    shell.tell(Event::Task(key, news));
}

async fn supervise(
    shell: &Shell,
    key: &TaskKey,
    task: Task,
    plugin: Option<&PluginTask>,
    stops: &mut Stops,
) -> TaskNews {
    shell.tell(Event::Task(key.clone(), TaskNews::Running { since: timestamp(task.started_at()) }));
    let watch_plugin = async {
        match plugin {
            Some(plugin) => csi::watch(shell, plugin).await,
            None => std::future::pending().await,
        }
    };
    let stop = tokio::select! {
        exit = task.wait() => return exited(exit),
        stop = asked_to(stops, |_| true) => stop,
        never = watch_plugin => match never {},
    };
    if let Stop::Gently { signal, grace } = stop {
        tokio::select! {
            exit = task.stop(signal.parse().ok(), grace.to_std()) => return exited(exit),
            _ = asked_to(stops, |stop| *stop == Stop::Kill) => {}
        }
    }
    exited(task.kill().await)
}

pub(crate) async fn destroy(shell: Arc<Shell>, key: TaskKey, plugin: Option<PluginTask>) {
    let socket_dir = plugin.map(|plugin| shell.csi_path(&plugin.socket_dir));
    let secrets = shell.alloc_dir(key.alloc).join(key.task.as_str()).join("secrets");
    while let Err(error) = shell.drivers.destroy(&task_id(&key)).await {
        tracing::warn!(alloc = %key.alloc, task = %key.task, %error, "cannot clean up after a task");
        sleep(RETRY_INTERVAL * 5).await;
    }
    if let Err(error) =
        blocking(move || socket_dir.iter().chain([&secrets]).try_for_each(|dir| mounts::remove_tree(dir))).await
    {
        tracing::warn!(alloc = %key.alloc, task = %key.task, %error, "cannot remove a task's socket or secrets");
    }
    let pins = sub_paths::pins_of_host_volumes(&shell, key.alloc, &key.task);
    if let Err(error) = blocking(move || sub_paths::unpin(&pins)).await {
        tracing::warn!(alloc = %key.alloc, task = %key.task, %error, "cannot unmount a task's sub-paths");
    }
    shell.tell(Event::Task(key, TaskNews::Destroyed));
}
