//! The `docker` driver. A task's container is named after it, and stays until the next start or the task's end.

mod container;
mod create;
mod image;
mod settings;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error;
use bollard::models::{ContainerInspectResponse, ContainerStateStatusEnum, SystemInfoCgroupDriverEnum};
use bollard::query_parameters::{CreateContainerOptions, RemoveContainerOptions};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio::time::timeout;

pub(crate) use self::container::Container;
pub(crate) use self::settings::Settings;
use crate::cgroup::Tree;
use crate::drivers::Place;
use crate::error::{Context, DriverError, Result};
use crate::helper::{Event, Launcher, Link, LogPlan, Plan, PumpPlan};
use crate::keys::Keys;
use crate::state::{Record, Started, StateFile};
use crate::task::Control;
use crate::{Adopted, ConfigMap, DockerConfig, Driver, Exit, Fingerprint, Signal, Task, TaskSpec};

const REQUEST_SECONDS: u64 = 300;
/// For questions that a healthy daemon answers at once.
const PATIENCE: Duration = Duration::from_secs(5);

/// Kept so that a log pump that has died can be replaced.
#[derive(Serialize, Deserialize)]
struct SavedLogs(LogPlan);

impl StateFile for SavedLogs {
    const NAME: &str = "logs.json";
}

#[derive(Clone, Debug)]
pub(crate) struct Docker(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    config: DockerConfig,
    launcher: Arc<Launcher>,
    daemon: OnceCell<Daemon>,
}

#[derive(Debug)]
struct Daemon {
    client: bollard::Docker,
    uses_systemd: bool,
}

impl Docker {
    pub fn new(config: DockerConfig, launcher: Arc<Launcher>) -> Self {
        Self(Arc::new(Inner { config, launcher, daemon: OnceCell::new() }))
    }

    pub async fn fingerprint(&self, cgroups: Option<&Tree>) -> Fingerprint {
        let asked = async {
            let daemon = self.daemon().await?;
            Ok::<_, DriverError>((daemon, daemon.client.version().await.map_err(|it| explain("asking Docker", &it))?))
        };
        let unhealthy = |description| Fingerprint { detected: true, description, ..Fingerprint::default() };
        let (daemon, version) = match timeout(PATIENCE, asked).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) if !self.0.daemon.initialized() => return Fingerprint::absent(error.message),
            Ok(Err(error)) => return unhealthy(error.message),
            Err(_) => return unhealthy("Docker does not answer".into()),
        };
        if daemon.uses_systemd && cgroups.is_some_and(|tree| tree.slice().is_none()) {
            return unhealthy("Docker uses systemd's cgroups, so cgroup_parent must be like \"pannier.slice\"".into());
        }
        let mut found = Fingerprint::healthy(Driver::Docker);
        let attributes = [
            ("version", version.version),
            ("os_type", version.os),
            ("privileged.enabled", self.0.config.allow_privileged.then(|| "true".into())),
            ("volumes.enabled", self.0.config.volumes_enabled.then(|| "true".into())),
        ];
        found
            .attributes
            .extend(attributes.into_iter().filter_map(|(name, it)| Some((format!("driver.docker.{name}"), it?))));
        found
    }

    pub async fn prepare(&self, config: &ConfigMap) -> Result<()> {
        let settings = Keys::read(config, Settings::read)?;
        image::refresh(self.client().await?, &settings.image).await
    }

    pub async fn start(&self, place: Place, record: Record, spec: TaskSpec) -> Result<Task> {
        let settings = Keys::read(&spec.config, Settings::read)?;
        let Daemon { client, uses_systemd } = self.daemon().await?;
        image::ensure(client, &settings.image).await?;
        let parent = place.cgroup.as_ref().map(|cgroup| match cgroup.path().file_name() {
            Some(slice) if *uses_systemd => slice.display().to_string(),
            _ => format!("/{}", cgroup.path().display()),
        });
        let body = create::describe(settings, &spec, &self.0.config, parent)?;

        // The old container goes first, so that adoption cannot take it for this run's.
        self.remove(&place).await?;
        place
            .dir
            .reset(&record)
            .and_then(|()| place.dir.write(&SavedLogs(LogPlan::of(&spec))))
            .doing("recording the task")?;
        let options = CreateContainerOptions { name: Some(place.id.to_string()), ..Default::default() };
        let run = async {
            let created = client.create_container(Some(options), body).await;
            let id = created.map_err(|error| explain("creating the container", &error))?.id;
            let pump = self.pump(&place, &id).await?;
            client.start_container(&id, None).await.map_err(|error| explain("starting the container", &error))?;
            let found = client.inspect_container(&id, None).await;
            Ok((found.map_err(|error| explain("inspecting the container", &error))?, pump))
        };
        match run.await {
            Ok((found, pump)) => {
                let started = note_start(&place, found);
                Ok(self.follow(place, record, started, pump))
            }
            Err(error) => {
                // If this fails too, the record stays, and adoption or destruction finishes the job.
                let _ = self.remove(&place).await;
                Err(error)
            }
        }
    }

    pub async fn adopt(&self, place: Place, record: Record) -> Result<Adopted> {
        if let Some(exit) = place.dir.read::<Exit>() {
            return Ok(Adopted::exited(&record, exit));
        }
        let started = place.dir.read::<Started>();
        let asked = timeout(PATIENCE, self.inspect(&place)).await;
        let started = match (asked.unwrap_or_else(|_| Err(DriverError::system("Docker does not answer"))), started) {
            // The handle waits for the daemon to come back, and meanwhile can still kill.
            (Err(_), Some(started)) => started,
            (Err(error), None) => return Err(error),
            (Ok(None), started) => {
                place.clear().await;
                return Ok(started.map_or(Adopted::NotStarted, |_| Adopted::exited(&record, container::removed())));
            }
            (Ok(Some(found)), started) => {
                let state = found.state.clone().unwrap_or_default();
                if state.status == Some(ContainerStateStatusEnum::CREATED) {
                    self.remove(&place).await?;
                    return Ok(Adopted::NotStarted);
                }
                if let Some(exit) = container::exit_of(&state) {
                    place.clear().await;
                    return Ok(Adopted::exited(&record, exit));
                }
                started.unwrap_or_else(|| note_start(&place, found))
            }
        };
        let pump = match (Link::connect(&place.dir), &started.container) {
            (Ok(None), Some(id)) => timeout(PATIENCE, self.pump(&place, id)).await.ok().and_then(Result::ok).flatten(),
            (link, _) => link.ok().flatten(),
        };
        Ok(Adopted::Running(self.follow(place, record, started, pump)))
    }

    pub async fn remove(&self, place: &Place) -> Result<()> {
        place.clear().await;
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        match self.client().await?.remove_container(place.id.as_str(), Some(options)).await {
            Err(error) if status(&error) != Some(404) => Err(explain("removing the container", &error)),
            _ => Ok(()),
        }
    }

    fn follow(&self, place: Place, record: Record, started: Started, pump: Option<Link>) -> Task {
        let id = started.container.clone().unwrap_or_else(|| place.id.to_string());
        let container = Container::new(self.clone(), place, record.clone(), id, started.seen_in_cgroup);
        Task::new(record, started, Control::Container(container.clone().into()), container.ending(pump))
    }

    async fn pump(&self, place: &Place, container: &str) -> Result<Option<Link>> {
        let Some(SavedLogs(logs)) = place.dir.read().filter(|SavedLogs(logs)| !logs.settings.disabled) else {
            return Ok(None);
        };
        let plan = PumpPlan { dir: place.dir.clone(), logs, daemon: self.socket()?, container: container.into() };
        let mut link = self.0.launcher.launch(&place.dir, &Plan::Pump(plan)).await.doing("capturing output")?;
        match link.next().await {
            Some(Event::Running) => Ok(Some(link)),
            Some(Event::Failed(error)) => Err(error),
            _ => Err(DriverError::system("the log capture ended during the start")),
        }
    }

    async fn inspect(&self, place: &Place) -> Result<Option<ContainerInspectResponse>> {
        match self.client().await?.inspect_container(place.id.as_str(), None).await {
            Err(error) if status(&error) == Some(404) => Ok(None),
            other => other.map(Some).map_err(|error| explain("inspecting the container", &error)),
        }
    }

    fn socket(&self) -> Result<PathBuf> {
        let path = self.0.config.endpoint.strip_prefix("unix://").map(PathBuf::from);
        path.ok_or_else(|| DriverError::invalid("Docker's endpoint must be a unix:// address"))
    }

    async fn client(&self) -> Result<&bollard::Docker> {
        Ok(&self.daemon().await?.client)
    }

    async fn daemon(&self) -> Result<&Daemon> {
        let connect = async |socket: PathBuf| {
            let version = bollard::API_DEFAULT_VERSION;
            let client = bollard::Docker::connect_with_unix(&socket.to_string_lossy(), REQUEST_SECONDS, version)?;
            let client = client.negotiate_version().await?;
            let uses_systemd = client.info().await?.cgroup_driver == Some(SystemInfoCgroupDriverEnum::SYSTEMD);
            Ok(Daemon { client, uses_systemd })
        };
        let socket = self.socket()?;
        let daemon = self.0.daemon.get_or_try_init(|| connect(socket)).await;
        daemon.map_err(|error| explain(&format!("reaching Docker at {}", self.0.config.endpoint), &error))
    }
}

fn note_start(place: &Place, found: ContainerInspectResponse) -> Started {
    let networks = found.network_settings.and_then(|settings| settings.networks).unwrap_or_default();
    let started = Started {
        container: found.id,
        address: networks.into_values().find_map(|network| network.ip_address?.parse().ok()),
        stop_signal: found.config.and_then(|config| config.stop_signal?.parse().ok()).or(Some(Signal::TERM)),
        seen_in_cgroup: place.cgroup.as_ref().is_some_and(|cgroup| cgroup.is_empty().is_ok_and(|empty| !empty)),
    };
    // Docker has all of this, so adoption can do without the file.
    let _ = place.dir.write(&started);
    started
}

fn status(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

fn explain(step: &str, error: &Error) -> DriverError {
    match error {
        Error::DockerResponseServerError { status_code: 400 | 401 | 403 | 404, message } => {
            DriverError::invalid(format!("{step}: {message}"))
        }
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            DriverError::system(format!("{step}: {message}"))
        }
        // Its text may quote a container's environment.
        Error::JsonDataError { .. } => DriverError::system(format!("{step}: Docker's answer could not be read")),
        _ => DriverError::system(format!("{step}: {error}")),
    }
}
