//! One run of a task, from its start or adoption until its processes are gone.

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pannier_driver::{Adopted, DriverError, ErrorKind, GroupNetwork, Signal, Task, TaskSpec};
use pannier_linux::mounts;
use pannier_model::{DiskId, Exit, Span, TaskEventKind, Timestamp};
use pannier_node_core::{Event, Launch, PluginTask, Setback, Stop, TaskKey, TaskNews};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::provision::{self, Provision, Site};
use crate::shell::{Shell, blocking, task_id};
use crate::sub_paths::SubPath;
use crate::{csi, fresh_volumes, furnish, launch, logs, memory, migration, network, sub_paths};

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

type Stops = watch::Receiver<Option<Stop>>;

fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::default() + time.duration_since(SystemTime::UNIX_EPOCH).map(Span::from).unwrap_or_default()
}

async fn exited(site: &Site, exit: pannier_driver::Exit) -> TaskNews {
    let status = Exit { code: exit.code, signal: exit.signal.unwrap_or(0), out_of_memory: exit.oom_killed };
    if !status.is_success() {
        site.tell(TaskNews::LastWords(logs::last_words(&site.shell, &site.launch.key).await));
    }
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
    if let Some(Ok(spec)) = Site::new(shell.clone(), launch).map(|site| launch::bare_spec(&site)) {
        let _reported_later = shell.drivers.prepare(spec.driver, &spec.config).await;
    }
}

pub(crate) async fn start(shell: Arc<Shell>, launch: Launch, guard_orders: Option<u64>, mut stops: Stops) {
    let Some(site) = Site::new(shell, launch) else { return };
    site.tell(match begin(&site, guard_orders, &mut stops).await {
        Ok((task, _)) if site.launch.is_guarded && is_killed_as_unguarded(&task).await => {
            let message = "the container is not in its cgroup, so it could not be frozen if the node lost its lease; \
                           the agent and Docker must see the same cgroups";
            TaskNews::Failed { message: message.into(), may_retry: false }
        }
        Ok((task, provision)) => supervise(&site, task, async { provision }, &mut stops).await,
        Err(news) => news,
    });
}

/// A container that has ended at once is not in its cgroup either, and Docker takes a moment to say so.
async fn is_killed_as_unguarded(task: &Task) -> bool {
    !task.is_in_its_cgroup()
        && timeout(Duration::from_secs(1), task.wait()).await.is_err()
        && task.kill().await.signal == Some(Signal::KILL.number())
}

/// All that comes before the driver, in the order in which each needs the last.
async fn provide(site: &Arc<Site>) -> Result<(Option<GroupNetwork>, Provision), TaskNews> {
    let set_back =
        |message, may_retry| TaskNews::SetBack(Setback { kind: TaskEventKind::SetupFailure, message, may_retry });
    site.with_environment(|environment| environment.check()).map_err(|why| set_back(why.to_string(), false))?;
    crate::host_volumes::await_restored(site).await;
    migration::receive(site).await.map_err(|error| set_back(error.to_string(), true))?;
    let own = site.clone();
    let furnished = blocking(move || furnish::furnish(&own.shell, &own.launch)).await;
    furnished.map_err(|error| set_back(error.to_string(), true))?;
    let network = network::join(&site.shell, &site.launch).await;
    let network = network.map_err(|error| set_back(error.message.clone(), error.is_retryable()))?;
    site.set_network(network.as_ref().map(network::status));
    site.announce(None);
    Ok((network, Provision::for_start(site.clone()).await.map_err(TaskNews::SetBack)?))
}

async fn begin(site: &Arc<Site>, guard_orders: Option<u64>, stops: &mut Stops) -> Result<(Task, Provision), TaskNews> {
    let shell = &site.shell;
    let mut parts = Vec::new();
    let ready = async {
        let (network, provision) = provide(site).await?;
        let mut spec =
            launch::spec(site, &mut parts).map_err(|message| TaskNews::Failed { message, may_retry: false })?;
        spec.network = network;
        let report = |progress| site.note(TaskEventKind::Driver, progress);
        shell.drivers.prepare_with_progress(spec.driver, &spec.config, &report).await.map_err(failed)?;
        shell.guard_knows(guard_orders).await;
        Ok((spec, provision))
    };
    let (spec, provision) = tokio::select! {
        biased;
        _ = asked_to(stops, |_| true) => return Err(TaskNews::NotStarted),
        ready = ready => ready?,
    };
    let task = shell.starts.pass(hand_to_driver(site, spec, parts, stops)).await?;
    Ok((task, provision))
}

async fn hand_to_driver(
    site: &Arc<Site>,
    spec: TaskSpec,
    parts: Vec<SubPath>,
    stops: &mut Stops,
) -> Result<Task, TaskNews> {
    let shell = &site.shell;
    let launch = &site.launch;
    if stops.borrow().is_some() {
        return Err(TaskNews::NotStarted);
    }
    let checker = shell.clone();
    let checked = launch.clone();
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
    fresh_volumes::open(site).await;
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

pub(crate) async fn adopt(shell: Arc<Shell>, launch: Launch, mut stops: Stops) {
    let Some(site) = Site::new(shell, launch) else { return };
    site.set_network(site.launch.record.report.network.as_deref().cloned());
    site.tell(match find(&site.shell, &site.launch.key).await {
        Adopted::Running(task) => supervise(&site, task, Provision::for_adopted(site.clone()), &mut stops).await,
        Adopted::Exited { run, started_at, exit } if run == site.launch.run => {
            site.announce(None);
            site.tell(TaskNews::Running { since: timestamp(started_at) });
            exited(&site, exit).await
        }
        Adopted::Exited { .. } | Adopted::NotStarted => TaskNews::NotStarted,
    });
}

async fn supervise(site: &Site, task: Task, provision: impl Future<Output = Provision>, stops: &mut Stops) -> TaskNews {
    let shell = &site.shell;
    let key = &site.launch.key;
    shell.running.send_modify(|running| drop(running.insert(key.clone(), task.clone())));
    site.announce(Some(&task));
    site.tell(TaskNews::Running { since: timestamp(task.started_at()) });
    // A sidecar needs its sockets, and a task its token, until it has ended.
    let exit = tokio::select! {
        exit = see_out(site, &task, stops) => exit,
        never = async { provision.await.keep(&task).await } => match never {},
    };
    shell.running.send_modify(|running| drop(running.remove(key)));
    exited(site, exit).await
}

async fn see_out(site: &Site, task: &Task, stops: &mut Stops) -> pannier_driver::Exit {
    let watch_plugin = async {
        match &site.launch.plugin {
            Some(plugin) => csi::watch(&site.shell, plugin).await,
            None => std::future::pending().await,
        }
    };
    let stop = tokio::select! {
        exit = task.wait() => return exit,
        stop = asked_to(stops, |_| true) => stop,
        never = watch_plugin => match never {},
    };
    if let Stop::Gently { signal, grace } = stop {
        tokio::select! {
            exit = task.stop(signal.parse().ok(), grace.to_std()) => return exit,
            _ = asked_to(stops, |stop| *stop == Stop::Kill) => {}
        }
    }
    task.kill().await
}

pub(crate) async fn destroy(shell: Arc<Shell>, key: TaskKey, plugin: Option<PluginTask>, is_last: bool) {
    let remove = async || {
        shell.drivers.destroy(&task_id(&key)).await?;
        if is_last { shell.drivers.destroy_network(&key.alloc.to_string()).await } else { Ok(()) }
    };
    while let Err(error) = remove().await {
        tracing::warn!(alloc = %key.alloc, task = %key.task, %error, "cannot clean up after a task");
        sleep(RETRY_INTERVAL * 5).await;
    }
    provision::revoke(&shell, &key);
    if is_last {
        crate::consul_tokens::sign_out(&shell, key.alloc);
    }
    let secrets = shell.alloc_dir(key.alloc).join(key.task.as_str()).join("secrets");
    let socket_dir = plugin.map(|plugin| shell.csi_path(&plugin.socket_dir));
    let arrivals = is_last.then(|| migration::arrival_dir(&shell, key.alloc));
    let remove = move || {
        socket_dir.iter().chain(&arrivals).try_for_each(|dir| mounts::remove_tree(dir)).and(memory::remove(&secrets))
    };
    if let Err(error) = blocking(remove).await {
        tracing::warn!(alloc = %key.alloc, task = %key.task, %error, "cannot remove a task's socket or secrets");
    }
    let pins = sub_paths::pins_of_host_volumes(&shell, key.alloc, &key.task);
    if let Err(error) = blocking(move || sub_paths::unpin(&pins)).await {
        tracing::warn!(alloc = %key.alloc, task = %key.task, %error, "cannot unmount a task's sub-paths");
    }
    shell.tell(Event::Task(key, TaskNews::Destroyed));
}
