//! A server: feeds requests, reports and the time to the leader's decisions, and carries out what is committed. It
//! holds no policy.

mod arrivals;
mod backlog;
mod backup;
mod backup_store;
mod call_back;
mod certificates;
mod config;
mod delivery;
mod digests;
mod drift;
mod encoded_jobs;
mod enrolment;
mod errands;
mod error;
mod fence_program;
mod host_volumes;
mod identity;
mod keyring;
mod leading;
mod listener;
mod locks;
mod lost_services;
mod membership;
mod one_time_tokens;
mod outgoing;
mod places;
mod power;
mod progress;
mod provider;
mod relay;
mod replicas;
mod session;
mod sign_in;
mod term;
mod tokens;
mod upgrade;
mod variables;
mod vault;
mod volume_secrets;
mod volumes;
mod waiters;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use pannier_leader::Request;
use pannier_model::{AllocId, CallErrorKind, ClusterId, FencePolicy, Index, NodeId, Restart};
use pannier_protocol::{Answer, Question};
use pannier_rpc::Stream;
use pannier_state::{Command, LockChange, State};
use pannier_store::Store;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::term::Term;
pub use pannier_copier::StoredBackup;
pub use pannier_host::new_id;
pub use pannier_leader::{Retention, Settings};
pub use pannier_protocol::{LogChunk, LogPosition, LogQuery, LogStart, LogStream, Page, Paged};
pub use pannier_store::{Compaction, Member, ServerId};
pub use pannier_volumes::Purpose;

pub use self::backlog::{BACKLOG_COMMITS, Cursor, Overrun};
pub use self::config::Config;
pub use self::digests::Digest;
pub use self::enrolment::{Admitted, Application};
pub use self::error::{Error, ErrorKind};
pub use self::identity::Claims;
pub use self::membership::MemberStatus;
pub use self::power::PowerError;
pub use self::waiters::Waiter;

/// How long a request waits for a leader that was just elected to catch up.
const TERM_START_TIMEOUT: Duration = Duration::from_secs(3);
const NODE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    config: Config,
    fence_policy: FencePolicy,
    store: Store,
    /// Set while this server leads and has caught up.
    term: watch::Sender<Option<Arc<Term>>>,
    acquaintances: membership::Acquaintances,
    backlog: watch::Sender<backlog::Backlog>,
    waiters: waiters::Waiters,
    keyring: keyring::Keyring,
    call_backs: call_back::CallBacks,
    one_time_tokens: one_time_tokens::OneTimeTokens,
    /// That of the state's trust.
    generation: watch::Sender<Index>,
    forwarded: tokio::sync::Mutex<mpsc::Receiver<(Stream, SocketAddr)>>,
    /// Of the state after the last entry that asked for one.
    digest: Mutex<Option<Digest>>,
    /// Why the server cannot go on.
    failure: watch::Sender<Option<String>>,
    stopping: CancellationToken,
}

/// No holder of these locks leaves their data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Server {
    pub async fn start(mut config: Config) -> io::Result<Self> {
        let store =
            Store::open(&config.dir, config.compaction, config.raft_multiplier, config.transport.clone()).await?;
        let mut listeners = Vec::new();
        for address in &config.listen {
            let located = |error| io::Error::other(format!("cannot listen on {address}: {error}"));
            let listener = TcpListener::bind(address).await.map_err(located)?;
            for advertised in
                [&mut config.advertise.rpc, &mut config.advertise.serf].into_iter().filter(|each| each.port() == 0)
            {
                advertised.set_port(listener.local_addr()?.port());
            }
            listeners.push(listener);
        }
        let (forward, forwarded) = mpsc::channel(64);
        let keyring = keyring::Keyring::open(&config.dir)?;
        let forwarded = forwarded.into();
        let (term, waiters, acquaintances, call_backs, failure, stopping) = Default::default();
        let backlog = watch::Sender::new(backlog::Backlog::starting_at(store.watch_state().borrow().clone()));
        let shared = Shared {
            backlog,
            waiters,
            fence_policy: config.fence_policy(),
            config,
            store,
            term,
            acquaintances,
            keyring,
            call_backs,
            one_time_tokens: Default::default(),
            generation: Default::default(),
            forwarded,
            digest: Mutex::default(),
            failure,
            stopping,
        };
        let server = Self(Arc::new(shared));
        for listener in listeners {
            server.spawn(server.clone().listen(listener, forward.clone()));
        }
        server.spawn(server.clone().lead_when_elected());
        server.spawn(server.clone().find_cluster());
        server.spawn(server.clone().compare_digests());
        server.spawn(server.clone().gather_keys());
        server.spawn(server.clone().follow_generation());
        server.spawn(server.clone().keep_backlog());
        server.spawn(server.clone().wake_waiters(server.state()));
        server.spawn(server.clone().keep_vault_token());
        Ok(server)
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        // Unboxed, the task would have room for three copies of the work.
        tokio::spawn(self.0.stopping.clone().run_until_cancelled_owned(work.boxed()));
    }

    pub fn config(&self) -> &Config {
        &self.0.config
    }

    pub fn id(&self) -> ServerId {
        self.0.store.id()
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.0.store.cluster()
    }

    /// What has been applied here, which may be stale.
    pub fn state(&self) -> State {
        self.0.store.watch_state().borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<State> {
        self.0.store.watch_state().clone()
    }

    /// The state with every write that was acknowledged before this call. Only the leader has it.
    pub async fn confirmed_state(&self) -> Result<State, Error> {
        self.term().await?.confirm().await?;
        Ok(self.state())
    }

    pub fn is_leader(&self) -> bool {
        self.0.store.watch_group().borrow().tenure.is_some()
    }

    pub fn is_voter(&self) -> bool {
        self.0.store.watch_group().borrow().voters.contains(&self.id())
    }

    /// The leader's RPC address.
    pub fn leader(&self) -> Option<SocketAddr> {
        self.0.store.watch_group().borrow().leader().map(|leader| leader.rpc)
    }

    /// The RPC addresses of the servers that vote.
    pub fn peers(&self) -> Vec<SocketAddr> {
        let group = self.0.store.watch_group().borrow();
        group.voters.iter().filter_map(|id| group.members.get(id)).map(|member| member.rpc).collect()
    }

    async fn term(&self) -> Result<Arc<Term>, Error> {
        let mut term = self.0.term.subscribe();
        let mut group = self.0.store.watch_group().clone();
        let started = async {
            tokio::select! {
                biased;
                _ = group.wait_for(|group| group.tenure.is_none()) => None,
                term = term.wait_for(Option::is_some) => term.ok().and_then(|term| term.clone()),
            }
        };
        timeout(TERM_START_TIMEOUT, started).await.map_err(|_| Error::NoQuorum)?.ok_or(Error::NotLeader)
    }

    /// Returns the command's index once it is on a quorum's disks, with the plans and grants that follow from it.
    pub async fn submit(&self, command: Command) -> Result<Index, Error> {
        // What room is left goes to stopping, draining and fencing.
        let adds_work = matches!(
            command,
            Command::SetVariable { items: Some(_), .. }
                | Command::UseLock { change: LockChange::Write(_), .. }
                | Command::RegisterJob { .. }
                | Command::KeepSource { .. }
                | Command::Launch { .. }
                | Command::Evaluate { .. }
                | Command::PutVolume(_)
                | Command::NoteScaling { .. }
        );
        let term = if adds_work { self.term_with_room().await? } else { self.term().await? };
        // A commit that waits for room looks like one that waits for a quorum.
        term.submit(command).await.map_err(|error| match error {
            Error::NoQuorum | Error::OutcomeUnknown if !self.has_room() => Error::DiskFilledUp,
            other => other,
        })
    }

    /// Whether its disk has more room than is kept for recovery.
    pub fn has_room(&self) -> bool {
        self.0.store.has_room()
    }

    async fn term_with_room(&self) -> Result<Arc<Term>, Error> {
        let term = self.term().await?;
        if self.0.store.has_room() { Ok(term) } else { Err(Error::DiskFull) }
    }

    /// Drops every record that is over, however young.
    pub async fn collect_now(&self) -> Result<Index, Error> {
        self.term().await?.request(Request::CollectNow).await
    }

    pub async fn read_log(&self, node: NodeId, query: LogQuery) -> Result<LogChunk, Error> {
        match self.term().await?.ask(node, Question::ReadLog(query), NODE_TIMEOUT).await {
            Ok(Answer::Log(chunk)) => Ok(chunk),
            Ok(_) => Err(Error::Mismatch),
            Err(error) => Err(match error.kind {
                CallErrorKind::NotSent | CallErrorKind::Unanswered => Error::NodeUnreachable(node),
                CallErrorKind::NotFound => Error::NotFound(error.message),
                _ => Error::Failed(error.message),
            }),
        }
    }

    /// Returns once the node has taken the request.
    pub async fn restart(&self, node: NodeId, alloc: AllocId, which: Restart) -> Result<(), Error> {
        match self.term().await?.ask(node, Question::Restart { alloc, which }, NODE_TIMEOUT).await {
            Ok(_) => Ok(()),
            Err(error) if error.kind == CallErrorKind::Refused => Err(Error::Invalid(error.message)),
            Err(_) => Err(Error::NodeUnreachable(node)),
        }
    }

    /// The next connection on which another agent sends API requests, with its address. `None` once the server has stopped.
    pub async fn next_forwarded(&self) -> Option<(Stream, SocketAddr)> {
        self.0.forwarded.lock().await.recv().await
    }

    /// Returns if the server cannot go on, with the reason.
    pub async fn failed(&self) -> String {
        let mut failure = self.0.failure.subscribe();
        let reported = async { failure.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone()) };
        tokio::select! {
            reason = self.0.store.stopped() => reason,
            Some(reason) = reported => reason,
        }
    }

    /// Stops so that no node notices: a lone server first lengthens the leases, and any other hands over.
    pub async fn stop(&self) {
        let term = self.0.term.borrow().clone();
        match term {
            Some(term) if self.peers().len() == 1 => term.lengthen_leases().await,
            _ => self.0.store.resign().await,
        }
        self.0.stopping.cancel();
        self.0.store.close().await;
    }
}
