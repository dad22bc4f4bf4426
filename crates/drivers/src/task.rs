//! The handle of one run of a task.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::drivers::Place;
use crate::error::{Context, DriverError, Result, blocking};
use crate::state::{Record, Started};
use crate::{ExecSpec, Session, Signal, Usage, docker, process};

const KILL_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// How a run ended. By the time anyone sees this, all its processes are gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// 128 plus the signal if one ended it, and -1 if the status was lost.
    pub code: i32,
    pub signal: Option<i32>,
    pub oom_killed: bool,
    /// Why there is no real status, such as a reboot.
    pub lost: Option<String>,
    pub finished_at: SystemTime,
}

impl Exit {
    pub fn success(&self) -> bool {
        self.code == 0
    }

    pub(crate) fn new(code: i32, signal: Option<i32>, oom_killed: bool) -> Self {
        Self { code, signal, oom_killed: oom_killed && code != 0, lost: None, finished_at: SystemTime::now() }
    }

    pub(crate) fn of_process(status: ExitStatus, oom_killed: bool) -> Self {
        Self::new(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)), status.signal(), oom_killed)
    }

    pub(crate) fn lost(why: impl Into<String>) -> Self {
        Self { lost: Some(why.into()), ..Self::new(-1, None, false) }
    }
}

#[derive(Debug)]
pub enum Adopted {
    Running(Task),
    Exited {
        run: u64,
        started_at: SystemTime,
        exit: Exit,
    },
    /// The task is unknown, or its start was cut short. Nothing of it runs.
    NotStarted,
}

impl Adopted {
    pub(crate) fn exited(record: &Record, exit: Exit) -> Self {
        Self::Exited { run: record.run, started_at: record.started_at, exit }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Control {
    Process(process::Control),
    Container(Box<docker::Container>),
}

/// Dropping it leaves the task running.
#[derive(Clone, Debug)]
pub struct Task(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    place: Place,
    record: Record,
    started: Started,
    control: Control,
    exit: watch::Receiver<Option<Exit>>,
}

impl Task {
    pub(crate) fn new(
        place: Place,
        record: Record,
        started: Started,
        control: Control,
        ending: impl Future<Output = Exit> + Send + 'static,
    ) -> Self {
        let (sender, exit) = watch::channel(None);
        tokio::spawn(async move {
            tokio::select! {
                exit = ending => drop(sender.send(Some(exit))),
                () = sender.closed() => {}
            }
        });
        Self(Arc::new(Inner { place, record, started, control, exit }))
    }

    /// The [`crate::TaskSpec::run`] that it was started with.
    pub fn run(&self) -> u64 {
        self.0.record.run
    }

    pub fn started_at(&self) -> SystemTime {
        self.0.record.started_at
    }

    /// False for a container that a daemon with another view of the cgroups has started, or that ended at once.
    pub fn is_in_its_cgroup(&self) -> bool {
        matches!(self.0.control, Control::Process(_)) || self.0.started.seen_in_cgroup
    }

    /// A container's address on its own network.
    pub fn address(&self) -> Option<IpAddr> {
        self.0.started.address
    }

    /// Whether services reach it at [`Self::address`] when their `address_mode` is `auto`.
    pub fn advertises_address(&self) -> bool {
        self.0.started.advertises_address
    }

    /// The port inside the container for each label that its `ports` or `port_map` names.
    pub fn port_map(&self) -> BTreeMap<String, u16> {
        self.0.started.port_map.clone()
    }

    /// Runs a command as the task's own processes run: in its root, namespaces and cgroup, as its user, and with its
    /// environment. A frozen task is refused. Docker reports a command that it cannot start by the exit code 126 or 127.
    pub async fn exec(&self, spec: ExecSpec) -> Result<Session> {
        if spec.argv.first().is_none_or(String::is_empty) || spec.argv.iter().any(|word| word.contains('\0')) {
            return Err(DriverError::invalid("a command needs a program's name, and no NUL character"));
        }
        self.check_running()?;
        self.0.place.check_thawed()?;
        match &self.0.control {
            Control::Process(_) => process::exec(&self.0.place, &spec).await,
            Control::Container(container) => container.exec(spec).await,
        }
    }

    pub async fn usage(&self) -> Result<Usage> {
        self.check_running()?;
        match (self.0.place.cgroup.clone().filter(|_| self.is_in_its_cgroup()), &self.0.control) {
            (Some(cgroup), _) => blocking(move || cgroup.usage().doing("reading the task's cgroup")).await,
            (None, Control::Process(process)) => process.usage().await,
            (None, Control::Container(container)) => container.usage().await,
        }
    }

    /// A handle that has ended must not reach a later run.
    fn check_running(&self) -> Result<()> {
        let has_ended = self.0.exit.borrow().is_some() || self.0.place.dir.is_past(&self.0.record);
        if has_ended { Err(DriverError::not_running()) } else { Ok(()) }
    }

    /// Waits until the main process has ended and the others are killed and gone. It is safe to cancel and repeat.
    pub async fn wait(&self) -> Exit {
        let exit = self.0.exit.clone().wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        match exit {
            Some(exit) => exit,
            // The runtime is shutting down. Any answer would claim that the processes are gone.
            None => std::future::pending().await,
        }
    }

    /// Signals the main process, if it has not ended.
    pub async fn signal(&self, signal: Signal) -> Result<()> {
        match &self.0.control {
            Control::Process(process) => {
                process.signal(signal).await;
                Ok(())
            }
            Control::Container(container) => container.signal(signal).await,
        }
    }

    /// Signals the main process, kills all after `grace`, and returns only once every process is gone.
    ///
    /// The default signal is `SIGINT`, or for a container its image's stop signal. A frozen task never runs again,
    /// and its cgroup stays frozen.
    pub async fn stop(&self, signal: Option<Signal>, grace: Duration) -> Exit {
        let gently = async {
            if let Err(error) = self.signal(signal.or(self.0.started.stop_signal).unwrap_or(Signal::INT)).await {
                tracing::warn!(%error, "could not ask a task to stop");
            }
            self.wait().await
        };
        match timeout(grace, gently).await {
            Ok(exit) => exit,
            Err(_) => self.kill().await,
        }
    }

    /// Kills every process at once, and returns when they are gone.
    pub async fn kill(&self) -> Exit {
        loop {
            let killing = async {
                match &self.0.control {
                    Control::Process(process) => process.kill().await,
                    Control::Container(container) => container.kill().await,
                }
                self.wait().await
            };
            // A handle that has ended must not reach a later run through the cgroup that they share.
            if let Some(exit) = self.0.exit.borrow().clone() {
                return exit;
            }
            if let Ok(exit) = timeout(KILL_AGAIN_AFTER, killing).await {
                return exit;
            }
        }
    }
}
