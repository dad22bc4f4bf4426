//! The shell of a [`pannier_server_core::Term`]: hands it events, and carries out its effects. Everything here ends when
//! the leadership does, or a batch fails to commit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use pannier_host::now;
use pannier_leader::Request;
use pannier_model::{FeatureLevel, Index, NodeId};
use pannier_server_core::{Effect, Event, LockClocks, Settings, StreamId};
use pannier_state::{Command, State};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::encoded_jobs::EncodedJobs;
use crate::session::Session;
use crate::{Error, lock};

const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);
const RESTORE_TIMEOUT: Duration = Duration::from_secs(600);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(3);
const DELIVERY_CHECK_INTERVAL: Duration = Duration::from_millis(10);
/// To how many streams the caller of one event writes, which takes it a few milliseconds. Their own tasks do the rest.
const WRITES_AT_ONCE: usize = 256;
/// Also the most that one batch takes.
pub(crate) const REQUESTS_QUEUED: usize = 4096;

pub(crate) type Reply<T> = oneshot::Sender<Result<T, Error>>;
pub(crate) type Queued = (Request, Option<Reply<Index>>);

pub(crate) struct Term {
    /// The highest that every server knew when the term began.
    pub level: FeatureLevel,
    pub encoded_jobs: EncodedJobs,
    pub ended: CancellationToken,
    pub lock_clocks: Mutex<LockClocks>,
    pub host_volumes: crate::host_volumes::InHand,
    nodes: Mutex<Nodes>,
    requests: mpsc::Sender<Queued>,
    confirmations: mpsc::UnboundedSender<Reply<()>>,
    quorum_questions: mpsc::UnboundedSender<()>,
    power_offs: mpsc::UnboundedSender<(NodeId, Index)>,
    arrivals: mpsc::UnboundedSender<Arc<Session>>,
}

/// Under one lock, so that effects reach each stream in the order in which they were decided.
struct Nodes {
    core: pannier_server_core::Term,
    streams: HashMap<StreamId, Arc<Session>>,
    streams_ever: usize,
}

/// What is left of an event's effects until the lock is free.
#[derive(Default)]
struct Remainder {
    commands: Vec<Command>,
    /// Those for which a message has been queued.
    addressed: Vec<Arc<Session>>,
}

/// The other ends of a term's channels, each for a task of its own.
pub(crate) struct Chores {
    pub requests: mpsc::Receiver<Queued>,
    pub confirmations: mpsc::UnboundedReceiver<Reply<()>>,
    pub quorum_questions: mpsc::UnboundedReceiver<()>,
    pub power_offs: mpsc::UnboundedReceiver<(NodeId, Index)>,
    pub arrivals: mpsc::UnboundedReceiver<Arc<Session>>,
}

impl Term {
    pub fn begin(state: State, settings: Settings, level: FeatureLevel) -> (Arc<Self>, Chores) {
        let lock_clocks = Mutex::new(LockClocks::new(&state, now().up));
        let (core, first_check) = pannier_server_core::Term::begin(state, settings, now());
        let requests = mpsc::channel(REQUESTS_QUEUED);
        let confirmations = mpsc::unbounded_channel();
        let quorum_questions = mpsc::unbounded_channel();
        let power_offs = mpsc::unbounded_channel();
        let arrivals = mpsc::unbounded_channel();
        let term = Arc::new(Self {
            level,
            encoded_jobs: EncodedJobs::default(),
            ended: CancellationToken::new(),
            lock_clocks,
            host_volumes: Default::default(),
            nodes: Mutex::new(Nodes { core, streams: HashMap::new(), streams_ever: 0 }),
            requests: requests.0,
            confirmations: confirmations.0,
            quorum_questions: quorum_questions.0,
            power_offs: power_offs.0,
            arrivals: arrivals.0,
        });
        term.carry_out(&HashMap::new(), first_check, &mut Remainder::default());
        let chores = Chores {
            requests: requests.1,
            confirmations: confirmations.1,
            quorum_questions: quorum_questions.1,
            power_offs: power_offs.1,
            arrivals: arrivals.1,
        };
        (term, chores)
    }

    /// Carries out the event's effects, and queues its commands in the background.
    pub fn handle(self: &Arc<Self>, event: Event) {
        let commands = self.handle_but_keep_commands(event);
        if commands.is_empty() {
            return;
        }
        let term = self.clone();
        self.spawn(async move {
            for command in commands {
                let _ended = term.queue(Request::Apply(command)).await;
            }
        });
    }

    /// For the events of a stream, whose commands have to keep their order and may have to hold it up.
    pub fn handle_but_keep_commands(self: &Arc<Self>, event: Event) -> Vec<Command> {
        let mut remainder = Remainder::default();
        let mut nodes = lock(&self.nodes);
        for effect in nodes.core.handle(now(), event) {
            self.carry_out(&nodes.streams, effect, &mut remainder);
        }
        drop(nodes);
        self.write_to(&remainder.addressed);
        remainder.commands
    }

    fn write_to(&self, sessions: &[Arc<Session>]) {
        if sessions.is_empty() || self.ended.is_cancelled() {
            return;
        }
        let (first, rest) = sessions.split_at(sessions.len().min(WRITES_AT_ONCE));
        for session in rest {
            session.outgoing.hand_over();
        }
        for session in first {
            if session.outgoing.write_without_waiting().is_err() {
                session.closed.cancel();
            }
        }
    }

    /// It never waits. Returns `None` if the effect's stream has gone.
    fn carry_out(
        self: &Arc<Self>,
        streams: &HashMap<StreamId, Arc<Session>>,
        effect: Effect,
        remainder: &mut Remainder,
    ) -> Option<()> {
        match effect {
            Effect::Commit(command) => remainder.commands.push(*command),
            Effect::Register { stream, command } => {
                let term = self.clone();
                self.spawn(async move {
                    let failure = term.submit(*command).await.err().map(|error| error.to_string());
                    term.handle(Event::Registered { stream, failure });
                });
            }
            Effect::Open(stream) => {
                let session = streams.get(&stream)?;
                session.decide(Ok(()));
                let _ended = self.arrivals.send(session.clone());
            }
            Effect::Reject { stream, why } => streams.get(&stream)?.decide(Err(why)),
            Effect::Close(stream) => streams.get(&stream)?.closed.cancel(),
            Effect::Send { stream, message } => {
                let session = streams.get(&stream)?;
                session.outgoing.queue(message);
                remainder.addressed.push(session.clone());
            }
            Effect::Brief(stream) => streams.get(&stream)?.assignment_changed.notify_one(),
            Effect::AskQuorum => _ = self.quorum_questions.send(()),
            Effect::PowerOff { node, loss } => _ = self.power_offs.send((node, loss)),
            Effect::Remind { after, timer } => {
                let term = self.clone();
                self.spawn(async move {
                    sleep(after.to_std()).await;
                    term.handle(Event::Due(timer));
                });
            }
            Effect::End => self.ended.cancel(),
        }
        Some(())
    }

    /// From now on the core's effects for the returned stream reach the session.
    pub fn connect(&self, session: Arc<Session>) -> StreamId {
        let mut nodes = lock(&self.nodes);
        let stream = StreamId(nodes.streams_ever);
        nodes.streams_ever += 1;
        nodes.streams.insert(stream, session);
        stream
    }

    pub fn disconnect(self: &Arc<Self>, stream: StreamId) {
        self.handle(Event::Closed(stream));
        if let Some(session) = lock(&self.nodes).streams.remove(&stream) {
            session.closed.cancel();
        }
    }

    pub fn session(&self, node: NodeId) -> Option<Arc<Session>> {
        let nodes = lock(&self.nodes);
        nodes.streams.get(&nodes.core.stream_of(node)?).cloned()
    }

    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(work.boxed()));
    }

    /// Returns once a quorum has confirmed this leader after the call.
    pub fn confirm(&self) -> impl Future<Output = Result<(), Error>> + use<> {
        let (reply, confirmed) = oneshot::channel();
        let _ended = self.confirmations.send(reply);
        async { confirmed.await.unwrap_or(Err(Error::NotLeader)) }
    }

    /// A place in the queue. Requests are applied in the order in which they take theirs.
    pub async fn reserve(&self) -> Result<mpsc::Permit<'_, Queued>, Error> {
        self.requests.reserve().await.map_err(|_| Error::NotLeader)
    }

    pub async fn queue(&self, request: Request) -> Result<oneshot::Receiver<Result<Index, Error>>, Error> {
        let (reply, outcome) = oneshot::channel();
        self.reserve().await?.send((request, Some(reply)));
        Ok(outcome)
    }

    /// Without a quorum it fails before anything is in the log.
    pub async fn request(&self, request: Request) -> Result<Index, Error> {
        self.confirm().await?;
        let is_restore = matches!(request, Request::Apply(Command::Restore(_)));
        let patience = if is_restore { RESTORE_TIMEOUT } else { COMMIT_TIMEOUT };
        let outcome = timeout(patience, async { self.queue(request).await?.await.map_err(|_| Error::OutcomeUnknown)? });
        outcome.await.unwrap_or(Err(Error::OutcomeUnknown))
    }

    pub async fn submit(&self, command: Command) -> Result<Index, Error> {
        self.request(Request::Apply(command)).await
    }

    /// Commits a long lease for each connected node, and sees it delivered.
    pub async fn lengthen_leases(self: &Arc<Self>) {
        self.handle(Event::Stopping);
        let delivered = async {
            while !lock(&self.nodes).core.are_long_leases_delivered() {
                sleep(DELIVERY_CHECK_INTERVAL).await;
            }
        };
        if timeout(DELIVERY_TIMEOUT, delivered).await.is_err() {
            tracing::warn!(
                "not every node confirmed the long lease, so some tasks may pause while this server is away"
            );
        }
    }
}
