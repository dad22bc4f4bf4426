//! The node's dynamic host volumes. It keeps its own record of each, so they come back without a server.

mod mkdir;
mod plugin;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use pannier_database::Database;
use pannier_model::{
    CallError, CallErrorKind, HostPath, HostSource, HostVolumeHealth, HostVolumeId, HostVolumeSpec, HostVolumeWork,
    MKDIR_PLUGIN, NodeFacts, TaskEventKind, VolumeId, host_plugin_attribute,
};
use pannier_protocol::Answer;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};
use tokio::time::sleep;

pub(crate) use self::plugin::watch_plugins;
use crate::provision::Site;
use crate::shell::{Shell, blocking};

const KEY: &str = "host-volumes";
const RESTORE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    spec: HostVolumeSpec,
    made: HostPath,
}

#[derive(Default)]
pub(crate) struct Standing {
    records: BTreeMap<HostVolumeId, Record>,
    health: BTreeMap<HostVolumeId, HostVolumeHealth>,
    /// The external plugins, with their versions.
    plugins: BTreeMap<String, String>,
}

pub(crate) struct HostVolumes {
    database: Database,
    pub standing: watch::Sender<Standing>,
    /// Held while the records are written.
    saving: Mutex<()>,
    turns: Mutex<BTreeMap<VolumeId, Weak<Mutex<()>>>>,
}

impl HostVolumes {
    pub fn recall(database: Database) -> io::Result<Self> {
        let records: Vec<Record> = database.get(KEY)?.unwrap_or_default();
        let health = records.iter().map(|record| (record.spec.id, HostVolumeHealth::Restoring)).collect();
        let records = records.into_iter().map(|record| (record.spec.id, record)).collect();
        let standing = watch::Sender::new(Standing { records, health, plugins: BTreeMap::new() });
        Ok(Self { database, standing, saving: Mutex::default(), turns: Mutex::default() })
    }

    pub fn add_to(&self, facts: &mut NodeFacts) {
        let standing = self.standing.borrow();
        facts.dynamic_volumes.clone_from(&standing.health);
        let external = standing.plugins.iter().map(|(name, version)| (host_plugin_attribute(name), version.clone()));
        facts.add_attributes(external);
        facts.add_attributes([(host_plugin_attribute(MKDIR_PLUGIN), env!("CARGO_PKG_VERSION"))]);
    }

    pub fn path_of(&self, id: HostVolumeId) -> Option<PathBuf> {
        self.record(id).map(|record| record.made.path.into())
    }

    fn record(&self, id: HostVolumeId) -> Option<Record> {
        self.standing.borrow().records.get(&id).cloned()
    }

    /// Plugins are promised one call at a time for each name.
    async fn turn_of(&self, name: &VolumeId) -> OwnedMutexGuard<()> {
        let mut turns = self.turns.lock().await;
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(name).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(name.clone(), Arc::downgrade(&turn));
        drop(turns);
        turn.lock_owned().await
    }

    /// Stores a volume as ready, or with `None` forgets it.
    async fn save(&self, id: HostVolumeId, record: Option<Record>) -> Result<(), String> {
        let _alone = self.saving.lock().await;
        let mut records = self.standing.borrow().records.clone();
        records.remove(&id);
        let health = record.as_ref().map(|_| (id, HostVolumeHealth::Ready));
        records.extend(record.map(|record| (id, record)));
        let database = self.database.clone();
        let saved = blocking(move || database.set(KEY, &Vec::from_iter(records.values())).map(|()| records)).await;
        let records = saved.map_err(|error| format!("the agent cannot write it down: {error}"))?;
        self.standing.send_modify(|standing| {
            standing.records = records;
            standing.health.remove(&id);
            standing.health.extend(health);
        });
        Ok(())
    }
}

/// Does what the leader asks. Doing it again changes nothing.
pub(crate) async fn work(shell: Arc<Shell>, work: HostVolumeWork) -> Result<Answer, CallError> {
    let outcome = match work {
        HostVolumeWork::Provide(spec) => provide(&shell, *spec).await.map(Answer::HostPath),
        HostVolumeWork::Delete(id) => delete(&shell, id).await.map(|()| Answer::Done),
    };
    outcome.map_err(|why| CallError::new(CallErrorKind::Refused, why))
}

async fn provide(shell: &Shell, spec: HostVolumeSpec) -> Result<HostPath, String> {
    let volumes = &shell.host_volumes;
    let _turn = volumes.turn_of(&spec.name).await;
    let made = match &spec.source {
        HostSource::Registered(at) => find(at.clone()).await?,
        HostSource::Plugin(name) if name == MKDIR_PLUGIN => {
            let earlier = volumes.record(spec.id).filter(|earlier| earlier.spec.source == spec.source);
            mkdir::create(&shell.config.host_volumes.dir, &spec, earlier).await?
        }
        HostSource::Plugin(name) => find(plugin::create(shell, name, &spec).await?).await?,
    };
    volumes.save(spec.id, Some(Record { spec, made: made.clone() })).await?;
    Ok(made)
}

async fn find(at: HostPath) -> Result<HostPath, String> {
    tokio::fs::metadata(&at.path).await.map_err(|error| format!("{}: {error}", at.path))?;
    Ok(at)
}

async fn delete(shell: &Shell, id: HostVolumeId) -> Result<(), String> {
    let volumes = &shell.host_volumes;
    let Some(Record { spec, .. }) = volumes.record(id) else { return Ok(()) };
    let _turn = volumes.turn_of(&spec.name).await;
    // Without a path of its own making, a plugin could destroy something else.
    let Some(record) = volumes.record(id) else { return Ok(()) };
    match record.spec.plugin() {
        None => {}
        Some(MKDIR_PLUGIN) => mkdir::delete(&record).await?,
        Some(name) => plugin::delete(shell, name, &record).await?,
    }
    volumes.save(id, None).await
}

/// Brings back each volume that an earlier agent had.
pub(crate) fn restore_all(shell: &Arc<Shell>) {
    for id in shell.host_volumes.standing.borrow().records.keys() {
        shell.spawn(keep_restoring(shell.clone(), *id));
    }
}

async fn keep_restoring(shell: Arc<Shell>, id: HostVolumeId) {
    let volumes = &shell.host_volumes;
    while let Some(Record { spec, .. }) = volumes.record(id) {
        let turn = volumes.turn_of(&spec.name).await;
        let is_ready = volumes.standing.borrow().health.get(&id) == Some(&HostVolumeHealth::Ready);
        let Some(record) = volumes.record(id).filter(|_| !is_ready) else { return };
        let Err(why) = restore(&shell, record).await else { return };
        let health = HostVolumeHealth::Failed(why.clone());
        if volumes.standing.send_if_modified(|it| it.health.insert(id, health.clone()).as_ref() != Some(&health)) {
            tracing::warn!("host volume {:?} cannot be brought back: {why}", spec.name);
        }
        drop(turn);
        sleep(RESTORE_INTERVAL).await;
    }
}

async fn restore(shell: &Shell, record: Record) -> Result<(), String> {
    let id = record.spec.id;
    let made = match record.spec.plugin() {
        // A directory that is missing may be on a disk that is not mounted yet. An empty one would hide that.
        None | Some(MKDIR_PLUGIN) => record.made.clone(),
        Some(name) => plugin::create(shell, name, &record.spec).await?,
    };
    let made = find(made).await?;
    if made != record.made {
        return shell.host_volumes.save(id, Some(Record { made, ..record })).await;
    }
    shell.host_volumes.standing.send_modify(|standing| _ = standing.health.insert(id, HostVolumeHealth::Ready));
    Ok(())
}

/// Holds a task back until its group's volumes have been brought back.
pub(crate) async fn await_restored(site: &Site) {
    let mut standing = site.shell.host_volumes.standing.subscribe();
    for (name, id) in &site.placed().order.host_volumes {
        let mut has_waited = false;
        loop {
            let last_error = match standing.borrow_and_update().health.get(id) {
                None | Some(HostVolumeHealth::Ready) => break,
                Some(HostVolumeHealth::Restoring) => None,
                Some(HostVolumeHealth::Failed(why)) => Some(why.clone()),
            };
            site.awaits(
                TaskEventKind::Setup,
                format!("host volume {name:?}"),
                "the node has brought it back",
                last_error,
            );
            has_waited = true;
            let _sender_is_ours = standing.changed().await;
        }
        if has_waited {
            site.stop_awaiting();
        }
    }
}
