//! The agent's side of `exec` and `raw_exec`.

mod session;
mod settings;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::thread::CapabilitySet;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::Mutex;

pub(crate) use self::settings::Settings;
use crate::drivers::Place;
use crate::error::{Context, DriverError, Result, blocking};
use crate::helper::{Event, KILL_ALL, Launcher, Link, Plan};
use crate::keys::Keys;
use crate::state::{Record, Started};
use crate::{
    Adopted, Config, Driver, ExecSpec, Exit, Fingerprint, Session, Signal, Task, TaskSpec, Usage, task, usage,
};

/// A start that takes longer, as into a frozen cgroup, is adopted as running, so that it can be stopped.
const ADOPTION_PATIENCE: Duration = Duration::from_secs(1);

/// Whom an `exec` task runs as, unless it says.
pub(crate) const EXEC_USER: &str = "nobody";

const SUPERVISOR_GONE: &str = "the task's supervisor was killed, or the machine restarted";

pub(crate) fn fingerprint(driver: Driver) -> Fingerprint {
    let may_mount = rustix::thread::capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::SYS_ADMIN));
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
    match driver {
        Driver::Exec if !may_mount => Fingerprint::absent("needs root, or a user namespace"),
        Driver::Exec if version < vec![5, 12] => Fingerprint::absent("needs Linux 5.12 or later"),
        _ => Fingerprint::healthy(driver),
    }
}

pub(crate) async fn start(
    config: &Config,
    launcher: &Launcher,
    place: Place,
    record: Record,
    spec: TaskSpec,
) -> Result<Task> {
    let settings = Keys::read(&spec.config, |keys| Settings::read(spec.driver, keys))?;
    let (config, planned) = (config.clone(), place.clone());
    let plan = blocking(move || {
        match &planned.cgroup {
            Some(cgroup) if spec.driver == Driver::RawExec => cgroup.measure(),
            Some(cgroup) => cgroup.limit(spec.resources).doing("limiting the task's resources")?,
            None => {}
        }
        Ok(Plan::Process(settings.plan(&config, &planned, spec)?.into()))
    })
    .await?;
    // Not on that thread, which would go on after a cancelled start and could erase the next one.
    place.dir.reset(&record).doing("recording the task")?;
    let mut link = launcher.launch(&place.dir, &plan).await.doing("starting the task's supervisor")?;
    match link.next().await {
        Some(Event::Running) => Ok(follow(place, record, link)),
        Some(Event::Failed(error)) => Err(error),
        Some(Event::Exited(_)) | None => {
            place.clear().await;
            Err(DriverError::system("the task's supervisor ended during the start"))
        }
    }
}

pub(crate) async fn adopt(place: Place, record: Record) -> Result<Adopted> {
    if place.dir.read::<Exit>().is_none()
        && let Some(mut link) = Link::connect(&place.dir).doing("reaching the task's supervisor")?
    {
        match tokio::time::timeout(ADOPTION_PATIENCE, link.next()).await {
            Ok(Some(Event::Running)) | Err(_) => return Ok(Adopted::Running(follow(place, record, link))),
            Ok(Some(Event::Exited(exit))) => return Ok(Adopted::exited(&record, exit)),
            Ok(Some(Event::Failed(_))) => return Ok(Adopted::NotStarted),
            Ok(None) => {}
        }
    }
    let exit = aftermath(&place).await;
    let has_run = exit.lost.is_none() || place.dir.read::<Started>().is_some();
    Ok(if has_run { Adopted::exited(&record, exit) } else { Adopted::NotStarted })
}

pub(crate) async fn exec(place: &Place, spec: &ExecSpec) -> Result<Session> {
    session::open(&place.dir, spec).await
}

fn follow(place: Place, record: Record, mut link: Link) -> Task {
    let control = task::Control::Process(Control { orders: link.orders.clone(), supervisor: link.helper_pid.clone() });
    Task::new(place.clone(), record.clone(), Started::default(), control, async move {
        loop {
            match link.next().await {
                Some(Event::Running) => {}
                Some(Event::Exited(exit)) => return exit,
                Some(Event::Failed(error)) => return Exit::lost(error.message),
                None if place.dir.is_past(&record) => return Exit::lost(SUPERVISOR_GONE),
                None => return aftermath(&place).await,
            }
        }
    })
}

/// What is known once the supervisor is gone.
async fn aftermath(place: &Place) -> Exit {
    place.clear().await;
    place.dir.read().unwrap_or_else(|| Exit::lost(SUPERVISOR_GONE))
}

#[derive(Clone, Debug)]
pub(crate) struct Control {
    orders: Arc<Mutex<OwnedWriteHalf>>,
    supervisor: Arc<OnceLock<i32>>,
}

impl Control {
    pub async fn signal(&self, signal: Signal) {
        self.order(u8::try_from(signal.number()).unwrap_or(u8::MAX)).await;
    }

    pub async fn kill(&self) {
        self.order(KILL_ALL).await;
    }

    pub async fn usage(&self) -> Result<Usage> {
        let supervisor = *self.supervisor.get().ok_or_else(DriverError::not_running)?;
        blocking(move || Ok(usage::processes::below(supervisor))).await
    }

    /// It fails only if the supervisor is gone, and then the task is ending anyway.
    async fn order(&self, byte: u8) {
        let _ = self.orders.lock().await.write_u8(byte).await;
    }
}
