//! A node's agent: feeds events to `pannier_node_core`, and carries out its effects. It holds no policy.

mod actor;
mod census;
mod chores;
mod commands;
mod config;
mod consul_tokens;
mod csi;
mod cut;
mod devices;
mod disk_space;
mod facts;
mod files;
mod fresh_volumes;
mod furnish;
mod gate_watch;
mod guard_link;
mod handle;
mod host_volumes;
mod journal;
mod launch;
mod leader;
mod link;
mod link_notes;
mod logs;
mod machine;
mod memory;
mod migration;
mod neighbours;
mod network;
mod overrides;
mod provision;
mod questions;
mod replicas;
mod services;
mod shell;
mod standbys;
mod sub_paths;
mod tasks;
mod turnstile;

use std::fs::{self, DirBuilder};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;
use std::time::Duration;

pub use pannier_drbd::Storage as ReplicaStorage;
use pannier_drivers::Drivers;
use pannier_guard::Instruction;
use pannier_host::{DirLock, new_id, now, uptime};
use pannier_linux::mounts;
use pannier_model::{Index, NodeFacts, NodeId, RunId, Span};
use pannier_node_core::{NodeCore, Records, Settings};
use pannier_protocol::ToServer;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use self::actor::Actor;
pub use self::census::Census;
pub use self::config::{Collection, Config, HostVolumeConfig, ReplicaConfig, TemplateConfig};
pub use self::csi::CallTally;
pub use self::files::Files;
pub use self::handle::Handle;
use self::journal::Journal;
use self::link::Link;
use self::neighbours::Neighbours;
pub use self::overrides::Meta;
use self::overrides::Overrides;
use self::services::Services;
use self::shell::{Shell, Status};

const FINGERPRINT_INTERVAL: Duration = Duration::from_secs(10);
const CALL_PATIENCE: Duration = Duration::from_secs(10);
const BUSY_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_PATIENCE: Duration = Duration::from_secs(3);
/// The servers grant a minute, and this much of it is left once it has been delivered.
const PAUSE_LEASE: Span = Span::secs(55);
/// Beyond a drain's deadline: for tasks to stop, and their disks to be released.
const RELEASE_PATIENCE: Span = Span::secs(60);

pub struct Node {
    shell: Arc<Shell>,
    _lock: DirLock,
}

/// Opens the journal, and returns the node's ID with what it holds.
fn recall(config: &Config) -> io::Result<(Journal, NodeId, Records)> {
    let journal = Journal::open(&config.state_dir)?;
    let id = match journal.0.get("node")? {
        Some(id) => id,
        None => {
            let id = NodeId::from_bits(new_id());
            journal.0.set("node", &id).map(|()| id)?
        }
    };
    Ok((journal.clone(), id, journal.load()?))
}

impl Node {
    /// Adopts what an earlier agent left running, without waiting for a server or a plugin.
    pub async fn start(mut config: Config) -> io::Result<Self> {
        let lock = DirLock::take(&config.state_dir)?;
        let located =
            |dir: &std::path::Path, error| io::Error::other(format!("cannot open {}: {error}", dir.display()));
        // Tasks of any user pass through it, but none may list it.
        let made = DirBuilder::new().recursive(true).mode(0o711).create(&config.alloc_dir);
        config.alloc_dir =
            made.and_then(|()| config.alloc_dir.canonicalize()).map_err(|error| located(&config.alloc_dir, error))?;
        config.state_dir = config.state_dir.canonicalize()?;
        let (journal, id, records) = recall(&config).map_err(|error| located(&config.state_dir, error))?;
        mounts::keep_table()?;
        let csi_dir = config.state_dir.join("csi");
        if let Err(error) = fs::create_dir_all(&csi_dir).and_then(|()| mounts::make_shared(&csi_dir)) {
            tracing::warn!(%error, "cannot share {} with plugins, so volumes may not mount", csi_dir.display());
        }
        config.drivers.state_dir = config.state_dir.join("tasks");
        let drivers = Drivers::new(config.drivers.clone()).map_err(io::Error::other)?;

        let boot = pannier_host::boot()?;
        config.facts = NodeFacts { id, boot: boot.clone(), run: RunId::from_bits(new_id()), ..config.facts };
        facts::measure(&mut config.facts, &config.alloc_dir);
        let mut neighbours = Neighbours::recall(journal.0.clone())?;
        let overrides = Overrides::recall(journal.0.clone())?;
        let facts = watch::Sender::default();
        let mut offer = replicas::Offer::new(drivers.helper_cgroup("guard").is_some());
        config.facts.replication = Some(offer.present(&config).await);
        let host_volumes = host_volumes::HostVolumes::recall(journal.0.clone())?;
        let mut first_facts = facts::present(&config, &drivers, &mut neighbours).await;
        host_volumes.add_to(&mut first_facts);
        overrides.publish(first_facts, &facts).await;
        let home = drivers.helper_cgroup("guard");
        let reboots_when_late = config.reboots_when_flush_is_late;
        let max_kill_timeout = config.max_kill_timeout;
        let finished_kept = config.finished_kept;
        let settings = Settings { boot: boot.clone(), can_freeze: home.is_some(), max_kill_timeout, finished_kept };
        let has_rebooted = records.progress.boot != boot;
        let (guard, instructions) =
            watch::channel(Instruction { boot, home, reboots_when_late, ..Instruction::default() });

        let (inputs, received) = mpsc::unbounded_channel();
        let (to_server, unsent) = mpsc::unbounded_channel();
        let (status, receipt, cutting, secret_reads, failure, stopping) = Default::default();
        let leader = leader::Leader::new(config.transport.clone());
        let (running, turns) = Default::default();
        let (task_calls, taken_calls) = mpsc::channel(1);
        let shell = Arc::new(Shell {
            config,
            drivers,
            facts,
            overrides,
            host_volumes,
            inputs,
            to_server,
            leader,
            task_calls: (task_calls, taken_calls.into()),
            running,
            turns,
            status,
            receipt,
            cutting,
            gate_attributes: watch::Sender::default(),
            disk_room: watch::Sender::default(),
            removed_dirs: watch::Sender::default(),
            secret_reads,
            consul_sign_ins: Default::default(),
            meter: csi::Meter::default(),
            copies: replicas::Copies::default(),
            starts: Default::default(),
            failure,
            stopping,
        });
        provision::Memo::make_room(&shell)?;
        let services = Services::start(shell.clone(), &records, has_rebooted);
        let link = Link::new(shell.clone(), journal.0.clone(), records.jobs.clone())?;
        let core = NodeCore::new(settings, records, now());
        let (stops, chores, cgroups, questions) = Default::default();
        let actor = Actor { shell: shell.clone(), core, journal, guard, stops, chores, cgroups, questions, services };
        let failing = shell.clone();
        shell.spawn(async move {
            let Err(error) = actor.run(received).await;
            failing.fail(error.to_string());
        });
        shell.spawn(disk_space::watch(shell.clone()));
        shell.spawn(gate_watch::watch_routes(shell.clone(), instructions.clone()));
        shell.spawn(guard_link::keep_guard(shell.clone(), instructions));
        shell.spawn(link.run(unsent));
        shell.spawn(replicas::watch_statuses(shell.clone()));
        shell.spawn(replicas::keep_tunnels(shell.clone()));
        shell.spawn(host_volumes::watch_plugins(shell.clone()));
        host_volumes::restore_all(&shell);
        shell.spawn(refresh_facts(shell.clone(), neighbours, offer));
        Ok(Self { shell, _lock: lock.sign() })
    }

    pub fn id(&self) -> NodeId {
        self.shell.config.facts.id
    }

    /// The leader's RPC address, as last known.
    pub fn upstream(&self) -> watch::Receiver<Option<SocketAddr>> {
        self.shell.leader.address.subscribe()
    }

    /// It changes when every agent is to renew its managed certificate.
    pub fn watch_generation(&self) -> watch::Receiver<Index> {
        self.shell.leader.generation.subscribe()
    }

    pub fn handle(&self) -> Handle {
        Handle(self.shell.clone())
    }

    /// Returns if the node cannot go on, with the reason.
    pub async fn failed(&self) -> String {
        let mut failure = self.shell.failure.subscribe();
        let reason = failure.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.unwrap_or_else(|| "the node's main task ended".into())
    }

    /// Says `message` to the leader, and again on each new stream, until the node's status is as wanted.
    async fn request(&self, message: ToServer, patience: Duration, is_met: impl Fn(&Status) -> bool) -> bool {
        let mut status = self.shell.status.subscribe();
        let mut upstream = self.upstream();
        let asking = async {
            loop {
                upstream.mark_unchanged();
                self.shell.send(message.clone());
                if upstream.changed().await.is_err() {
                    std::future::pending::<()>().await;
                }
            }
        };
        tokio::select! {
            biased;
            () = asking => false,
            met = timeout(patience, status.wait_for(is_met)) => met.is_ok(),
        }
    }

    /// Gets a long lease and sees the guard take it, so that the tasks run on while the agent is away.
    pub async fn pause(&self) -> bool {
        // The next agent could not tell how a call had ended, and would repeat it while it may still run.
        let _still_calling =
            timeout(CALL_PATIENCE, self.shell.status.subscribe().wait_for(|status| !status.is_calling)).await.is_err();
        self.request(ToServer::Pausing, PAUSE_PATIENCE, |status| status.enforced_until > uptime() + PAUSE_LEASE).await
    }

    /// Has the node drained until the agent's next start, and waits until its disks are released.
    pub async fn vacate(&self, deadline: Option<Span>, ignore_system_jobs: bool) -> bool {
        let patience = deadline.map_or(Duration::MAX, |deadline| (deadline + RELEASE_PATIENCE).to_std());
        let is_vacated = |status: &Status| {
            if ignore_system_jobs { status.is_vacated_but_for_system_jobs } else { status.is_vacated }
        };
        // Without a lease no drain can be heard of, and the guard has the disks in hand.
        let is_over = |status: &Status| is_vacated(status) || (status.seeks_leader && status.lease_until < uptime());
        self.request(ToServer::Drain { deadline, ignore_system_jobs }, patience, is_over).await
            && is_vacated(&self.shell.status.borrow())
    }

    /// Tasks and the guard run on.
    pub fn stop(&self) {
        self.shell.stopping.cancel();
    }

    /// Kills every task, and removes every mount and cgroup, for an agent that is not coming back.
    pub async fn dismantle(&self) -> io::Result<()> {
        self.stop();
        let drivers = &self.shell.drivers;
        for task in drivers.tasks().map_err(io::Error::other)? {
            drivers.destroy(&task).await.map_err(io::Error::other)?;
        }
        for alloc in drivers.networks().map_err(io::Error::other)? {
            drivers.destroy_network(&alloc).await.map_err(io::Error::other)?;
        }
        if let Some(mut registry) = services::registry(&self.shell) {
            registry.sync(&Default::default(), false).await;
        }
        guard_link::dismiss(&self.shell).await;
        drivers.shut_down().await;
        // A connection to a plugin's socket keeps its mount busy until the task that had it has been dropped.
        let deadline = Instant::now() + BUSY_PATIENCE;
        loop {
            match pannier_guard::filesystem::unmount(&[&self.shell.config.state_dir, &self.shell.config.alloc_dir]) {
                Err(error) if error.kind() == io::ErrorKind::ResourceBusy && Instant::now() < deadline => {
                    sleep(Duration::from_millis(20)).await;
                }
                outcome => return outcome,
            }
        }
    }
}

async fn refresh_facts(shell: Arc<Shell>, mut neighbours: Neighbours, mut offer: replicas::Offer) {
    let mut disk_room = shell.disk_room.subscribe();
    let mut host_volumes = shell.host_volumes.standing.subscribe();
    // One may have come back before this began.
    host_volumes.mark_changed();
    loop {
        tokio::select! {
            _ = timeout(FINGERPRINT_INTERVAL, disk_room.changed()) => {}
            _ = host_volumes.changed() => {}
        }
        let mut facts = facts::present(&shell.config, &shell.drivers, &mut neighbours).await;
        facts.add_attributes(shell.gate_attributes.borrow().clone());
        facts.replication = Some(offer.present(&shell.config).await);
        facts.disk_room = *disk_room.borrow_and_update();
        shell.host_volumes.add_to(&mut facts);
        shell.overrides.publish(facts, &shell.facts).await;
    }
}
