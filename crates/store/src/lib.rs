//! Replicates the state with Raft and keeps it on disk. It knows nothing of what the commands mean.
//!
//! A single server is a group of one, so there is one path.

mod compactor;
mod foreseen;
mod format;
mod identity;
mod line;
mod log;
mod machine;
mod milestones;
mod network;
pub mod progress;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use openraft::{ChangeMembers, Raft, ReadPolicy, ServerState, SnapshotPolicy};
use pannier_host::DirLock;
use pannier_model::{ClusterId, FeatureLevel};
use pannier_rpc::Transport;
use pannier_state::State;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use self::foreseen::Foreseen;
pub use self::format::{FORMAT, Member, ServerId, Tenure};
use self::format::{Part, Proposal, Types};
use self::identity::Identity;
use self::log::Log;
use self::machine::Machine;
pub use self::milestones::Milestone;
use self::milestones::Milestones;

const CONFIRM_TIMEOUT: Duration = Duration::from_secs(2);
/// The most of a batch that one entry has. A follower has to take that between two heartbeats.
///
/// redb rounds a large record up to a power of two, so this leaves room for the rest of the entry.
const PART_BYTES: usize = (2 << 20) - 4096;
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(3);
/// A new server has this long to catch up and become a voter, before it is asked to try again.
const ADMIT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct Compaction {
    pub entries_between_snapshots: u64,
    pub entries_kept: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this server is not the leader")]
    NotLeader,
    #[error("no quorum of servers answers")]
    NoQuorum,
    #[error("{0}")]
    Failed(String),
}

fn failed(error: impl ToString) -> Error {
    Error::Failed(error.to_string())
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// No holder of these locks leaves their data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The group as this server sees it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    pub members: BTreeMap<ServerId, Member>,
    pub voters: BTreeSet<ServerId>,
    /// Both the old voters and the new have to agree.
    pub is_changing: bool,
    pub leader: Option<ServerId>,
    /// Set while this server leads.
    pub tenure: Option<Tenure>,
}

impl Group {
    fn of(metrics: &RaftServerMetrics<Types>) -> Self {
        Self {
            members: metrics.membership_config.nodes().map(|(&id, member)| (id, member.clone())).collect(),
            voters: metrics.membership_config.voter_ids().collect(),
            is_changing: metrics.membership_config.membership().get_joint_config().len() > 1,
            // A server that restarts remembers that it led, but does not.
            leader: metrics
                .current_leader
                .filter(|&leader| leader != metrics.id || metrics.state == ServerState::Leader),
            tenure: (metrics.state == ServerState::Leader).then(|| metrics.vote.leader_id.into()),
        }
    }

    pub fn leader(&self) -> Option<&Member> {
        self.members.get(&self.leader?)
    }
}

pub struct Store {
    raft: Raft<Types, Machine>,
    log: Log,
    snapshot_file: snapshot::SnapshotFile,
    foreseen: Arc<Mutex<Option<Foreseen>>>,
    milestones: Arc<Milestones>,
    identity: Arc<Identity>,
    sightings: network::Sightings,
    multiplier: u32,
    state: watch::Receiver<State>,
    group: watch::Receiver<Group>,
    _compactor: JoinSet<()>,
    _lock: DirLock,
}

impl Store {
    /// The `multiplier`, from 1 up, stretches Raft's timings.
    pub async fn open(dir: &Path, compaction: Compaction, multiplier: u32, transport: Transport) -> io::Result<Self> {
        let lock = DirLock::take(dir)?;
        let located =
            |error: &dyn std::fmt::Display| io::Error::other(format!("cannot open {}: {error}", dir.display()));
        let path = dir.to_owned();
        let parts = blocking(move || {
            let (log, machine) = log::open(&path)?;
            Ok((Arc::new(Identity::load(log.database.clone())?), machine, log))
        });
        let (identity, machine, log) = parts.await.map_err(|error| located(&error))?;
        let stretched = |millis: u64| millis * u64::from(multiplier);
        let config = openraft::Config {
            // Also how long its answer may take. A leader whose followers are slower can renew no lease.
            heartbeat_interval: stretched(400),
            election_timeout_min: stretched(600),
            election_timeout_max: stretched(1000),
            backoff: Some("50ms 100ms 200ms 250ms 250ms".into()),
            enable_pre_vote: Some(true),
            enable_leader_restore: Some(false),
            // A leader that can send but not hear must let the others elect another.
            quorum_loss_probe_interval: Some(stretched(3000)),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(compaction.entries_between_snapshots.max(1)),
            max_in_snapshot_log_to_keep: compaction.entries_kept,
            replication_lag_threshold: compaction.entries_between_snapshots.saturating_add(1),
            ..openraft::Config::default()
        };
        let config = Arc::new(config.validate().map_err(io::Error::other)?);
        let state = machine.watch();
        let sightings = network::Sightings::default();
        let network = network::Network {
            identity: identity.clone(),
            sightings: sightings.clone(),
            spares: Default::default(),
            transport,
            multiplier,
        };
        let file = machine.file.clone();
        let foreseen = machine.foreseen.clone();
        let applied = machine.bytes_applied.clone();
        let milestones = machine.milestones.clone();
        let raft = Raft::new(identity.server, config, network, log.clone(), machine).await;
        let raft = raft.map_err(|error| located(&error))?;
        let mut _compactor = JoinSet::new();
        _compactor.spawn(compactor::compact_by_size(raft.clone(), file.clone(), applied));

        let mut metrics = raft.server_metrics();
        let (publisher, group) = watch::channel(Group::of(&metrics.borrow_watched()));
        tokio::spawn(async move {
            while metrics.changed().await.is_ok() {
                let group = Group::of(&metrics.borrow_watched());
                publisher.send_if_modified(|known| std::mem::replace(known, group) != *known);
            }
        });
        let voters =
            raft.with_raft_state(|raft| raft.membership_state.effective().voter_ids().collect::<Vec<_>>()).await;
        if voters.map_err(|error| located(&error))? == [identity.server] {
            raft.trigger().elect(false).await.map_err(|error| located(&error))?;
        }
        Ok(Self {
            raft,
            log,
            snapshot_file: file,
            foreseen,
            milestones,
            identity,
            sightings,
            multiplier,
            state,
            group,
            _compactor,
            _lock: lock.sign(),
        })
    }

    pub fn id(&self) -> ServerId {
        self.identity.server
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.identity.cluster()
    }

    /// Whether the disk has more room than is kept for recovery.
    pub fn has_room(&self) -> bool {
        self.identity.database.has_room()
    }

    /// What has been applied here, which may be behind the leader.
    pub fn watch_state(&self) -> &watch::Receiver<State> {
        &self.state
    }

    pub fn watch_group(&self) -> &watch::Receiver<Group> {
        &self.group
    }

    /// Whether this server has ever had a log or a vote.
    pub async fn is_initialized(&self) -> Result<bool, Error> {
        self.raft.is_initialized().await.map_err(failed)
    }

    /// Founds a cluster of these servers. Only one of them may do so.
    pub async fn found(&self, members: BTreeMap<ServerId, Member>) -> Result<(), Error> {
        let cluster = self.cluster().unwrap_or_else(|| ClusterId::from_bits(pannier_host::new_id()));
        self.identity.enter(cluster).await.map_err(failed)?;
        self.raft.initialize(members).await.map_err(failed)
    }

    /// Returns once a quorum has confirmed the tenure after this call began, and all that was committed is applied.
    pub async fn confirm(&self, tenure: Tenure) -> Result<(), Error> {
        let asked =
            timeout(CONFIRM_TIMEOUT * self.multiplier, self.raft.get_read_linearizer(ReadPolicy::ReadIndex)).await;
        let linearizer = match asked.map_err(|_| Error::NoQuorum)? {
            Ok(linearizer) => linearizer,
            Err(_) if self.group.borrow().tenure == Some(tenure) => return Err(Error::NoQuorum),
            Err(_) => return Err(Error::NotLeader),
        };
        let applied = timeout(CONFIRM_TIMEOUT * self.multiplier, linearizer.await_ready(&self.raft)).await;
        let read = applied.map_err(|_| Error::NoQuorum)?.map_err(failed)?;
        if Tenure::from(read.read_log_id().log_id().leader_id) == tenure { Ok(()) } else { Err(Error::NotLeader) }
    }

    /// Returns once the batch is committed and applied here. After an error it may still be committed.
    pub async fn commit(&self, tenure: Tenure, foreseen: Foreseen) -> Result<(), Error> {
        let batch = foreseen.batch.clone();
        let has_fellows = self.group.borrow().voters.len() > 1;
        let is_known_to_all = foreseen.outcome.level() == FeatureLevel::KNOWN;
        let is_milestone = has_fellows && is_known_to_all && self.milestones.take_turn(tenure);
        *lock(&self.foreseen) = Some(foreseen);
        let total = batch.len();
        if total <= PART_BYTES || !is_known_to_all {
            return self.propose(Proposal { tenure, batch, is_milestone, part: None }).await;
        }
        for offset in (0..total).step_by(PART_BYTES) {
            let batch = batch.slice(offset..total.min(offset + PART_BYTES));
            self.propose(Proposal { tenure, batch, is_milestone, part: Some(Part { offset, total }) }).await?;
        }
        Ok(())
    }

    async fn propose(&self, proposal: Proposal) -> Result<(), Error> {
        match self.raft.client_write(proposal).await {
            Ok(response) => response.data.0.map_or(Ok(()), |refusal| Err(Error::Failed(refusal))),
            Err(error) if error.api_error().is_some() => Err(Error::NotLeader),
            Err(error) => Err(failed(error)),
        }
    }

    /// Waits for a state that is to be compared with the other servers', and for `settling` in case a later one comes.
    pub async fn next_milestone(&self, settling: Duration) -> Milestone {
        self.milestones.next(settling).await
    }

    /// Makes a server a voter once it has caught up, or updates what is known of it.
    pub async fn admit(&self, id: ServerId, member: Member) -> Result<(), Error> {
        let group = self.group.borrow().clone();
        let steps = async {
            if group.members.get(&id).is_some_and(|known| *known != member) {
                self.raft.change_membership(ChangeMembers::SetNodes([(id, member.clone())].into()), false).await?;
            }
            if !group.voters.contains(&id) {
                self.raft.add_learner(id, member, true).await?;
                self.raft.change_membership(ChangeMembers::AddVoterIds([id].into()), false).await?;
            }
            Ok::<_, openraft::errors::RaftError<Types, _>>(())
        };
        timeout(ADMIT_TIMEOUT, steps).await.map_err(|_| Error::NoQuorum)?.map_err(failed)
    }

    pub async fn remove(&self, id: ServerId) -> Result<(), Error> {
        let is_voter = self.group.borrow().voters.contains(&id);
        let change = if is_voter { ChangeMembers::RemoveVoters } else { ChangeMembers::RemoveNodes };
        let changed = timeout(ADMIT_TIMEOUT, self.raft.change_membership(change([id].into()), false)).await;
        changed.map_err(|_| Error::NoQuorum)?.map(drop).map_err(failed)
    }

    pub async fn finish_change(&self) -> Result<(), Error> {
        if self.group.borrow().is_changing {
            self.raft.change_membership(ChangeMembers::AddVoterIds([].into()), false).await.map_err(failed)?;
        }
        Ok(())
    }

    /// Notes where a server was seen. If most have moved, there is no leader to record their new addresses.
    pub fn locate(&self, id: ServerId, address: SocketAddr) {
        if self.group.borrow().members.contains_key(&id) {
            self.sightings.note(id, address);
        }
    }

    /// If this server leads, has the voter that it heard from last take over, and stands for no election again.
    pub async fn resign(&self) {
        let voters = self.group.borrow().voters.clone();
        let metrics = self.raft.metrics().borrow_watched().clone();
        let others = metrics.heartbeat.into_iter().flatten().filter(|(id, _)| *id != self.id() && voters.contains(id));
        let Some((successor, _)) = others.max_by_key(|(_, heard_at)| heard_at.map(|heard_at| *heard_at)) else {
            return;
        };
        self.raft.runtime_config().elect(false);
        self.hand_over_to(successor).await;
    }

    /// Returns once another server leads, or has had the time to.
    pub async fn hand_over_to(&self, successor: ServerId) {
        if self.raft.trigger().transfer_leader(successor).await.is_ok() {
            let mut group = self.group.clone();
            let taken = group.wait_for(|group| group.leader.is_some_and(|leader| leader != self.id()));
            if timeout(HANDOVER_TIMEOUT * self.multiplier, taken).await.is_err() {
                tracing::warn!("no other server took over the leadership in time");
            }
        }
    }

    /// Returns when Raft has stopped, as it does if the disk fails, with the reason.
    pub async fn stopped(&self) -> String {
        let mut group = self.group.clone();
        while group.changed().await.is_ok() {}
        self.raft.is_initialized().await.err().map_or_else(|| "Raft stopped".into(), |error| error.to_string())
    }

    pub async fn close(&self) {
        if let Err(error) = self.raft.shutdown().await {
            tracing::warn!(%error, "Raft did not stop cleanly");
        }
        let _reported_by_raft = self.log.after_earlier(|_| Ok(())).await;
    }
}
