//! One spell as the leader. Everything in it ends when the leadership does, or a batch fails to commit.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pannier_host::{now, random_seed, uptime};
use pannier_leader::{Decision, Leader, Request, Settings};
use pannier_model::*;
use pannier_protocol::ToNode;
use pannier_state::{Batch, Command, State, Step};
use pannier_store::Tenure;
use pannier_volumes::Leases;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::arrivals::brief_in_turn;
use crate::encoded_jobs::EncodedJobs;
use crate::renewals::Unconfirmed;
use crate::session::Session;
use crate::{Error, Server, lock};

/// What an agent or a lone server leaves its nodes with when it stops.
pub(crate) const LONG_LEASE: Span = Span::minutes(1);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(10);
const RESTORE_TIMEOUT: Duration = Duration::from_secs(600);
const SLOW_COMMIT: Duration = Duration::from_secs(1);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(3);
const REQUESTS_QUEUED: usize = 4096;
const REQUESTS_PER_BATCH: usize = REQUESTS_QUEUED;

type Reply<T> = oneshot::Sender<Result<T, Error>>;
type Queued = (Request, Option<Reply<Index>>);

pub(crate) struct Term {
    requests: mpsc::Sender<Queued>,
    confirmations: mpsc::UnboundedSender<Reply<()>>,
    pub renewals: mpsc::UnboundedSender<Unconfirmed>,
    pub arrivals: mpsc::UnboundedSender<Arc<Session>>,
    pub encoded_jobs: EncodedJobs,
    pub leases: Mutex<Leases>,
    pub sessions: Mutex<BTreeMap<NodeId, Arc<Session>>>,
    /// The nodes for which a fence agent or the fence command is running.
    pub powering_off: Mutex<BTreeSet<NodeId>>,
    /// The server is about to stop, so a node that registers gets the long lease.
    pub is_pausing: AtomicBool,
    pub ended: CancellationToken,
}

impl Term {
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.ended.clone().run_until_cancelled_owned(work));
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
    pub async fn lengthen_leases(&self, state: &State) {
        self.is_pausing.store(true, Ordering::Relaxed);
        let sessions: Vec<_> = lock(&self.sessions).iter().map(|(&node, session)| (node, session.clone())).collect();
        let ready = sessions
            .into_iter()
            .filter_map(|(id, session)| Some((state.node(id).filter(|node| node.is_ready())?, session)));
        let deliveries = ready.map(|(node, session)| async move {
            if node.lease.length < LONG_LEASE
                && let Ok(terms) = self.submit(Command::SetLease { node: node.id(), length: LONG_LEASE }).await
            {
                session.follows_terms(terms).await;
            }
        });
        if timeout(DELIVERY_TIMEOUT, futures::future::join_all(deliveries)).await.is_err() {
            tracing::warn!(
                "not every node confirmed the long lease, so some tasks may pause while this server is away"
            );
        }
    }

    async fn revoke_leases(self: Arc<Self>) {
        loop {
            let (ended, next) = {
                let mut leases = lock(&self.leases);
                (leases.revoke_ended(uptime()), leases.next_check())
            };
            for node in ended {
                let _ended = self.queue(Request::Apply(Command::LoseNode(node))).await;
            }
            sleep((next - uptime()).to_std()).await;
        }
    }
}

impl Server {
    pub(crate) async fn lead_when_elected(self) {
        let mut group = self.0.store.watch_group().clone();
        while let Ok(Some(tenure)) = group.wait_for(|group| group.tenure.is_some()).await.map(|group| group.tenure) {
            let deposed = async { group.wait_for(|group| group.tenure != Some(tenure)).await.map(drop) };
            tokio::select! {
                _ = deposed => tracing::info!("no longer the leader"),
                error = self.lead(tenure) => tracing::warn!(%error, "cannot act as the leader"),
            }
            self.0.term.send_replace(None);
            sleep(Duration::from_millis(20)).await;
        }
    }

    async fn lead(&self, tenure: Tenure) -> Error {
        if let Err(error) = self.0.store.confirm(tenure).await {
            return error.into();
        }
        let state = self.state();
        let (requests, queued) = mpsc::channel(REQUESTS_QUEUED);
        let (confirmations, unconfirmed) = mpsc::unbounded_channel();
        let leases = Mutex::new(Leases::new(state.nodes(..), uptime()));
        let (renewals, unanswered) = mpsc::unbounded_channel();
        let (arrivals, unbriefed) = mpsc::unbounded_channel();
        let (encoded_jobs, sessions, is_pausing, ended) = Default::default();
        let term = Arc::new(Term {
            requests,
            confirmations,
            renewals,
            arrivals,
            encoded_jobs,
            leases,
            sessions,
            powering_off: Mutex::default(),
            is_pausing,
            ended,
        });
        let _ends_with_this_call = term.ended.clone().drop_guard();
        term.spawn(self.clone().confirm_in_batches(tenure, unconfirmed));
        term.spawn(self.clone().answer_renewals(tenure, unanswered));
        term.spawn(brief_in_turn(unbriefed));
        term.spawn(term.clone().revoke_leases());
        term.spawn(self.clone().survey_providers(term.clone()));
        term.spawn(self.clone().finish_member_changes());
        term.spawn(self.clone().withdraw_lost_services());
        term.spawn(self.clone().revoke_vault_tokens());
        self.0.term.send_replace(Some(term.clone()));
        tracing::info!(term = tenure.term, "became the leader");
        let Err(error) = self.decide_in_batches(tenure, &term, queued).await;
        error
    }

    /// A commit outlasts the loss of the quorum, and the term must not: it would take its own isolation for the nodes'.
    async fn commit(&self, tenure: Tenure, term: &Term, batch: Batch, outcome: State) -> Result<(), Error> {
        let mut commit = pin!(self.0.store.commit(tenure, batch, outcome));
        let quorum_lost = async {
            loop {
                sleep(SLOW_COMMIT).await;
                if let Err(error) = term.confirm().await {
                    return error;
                }
            }
        };
        let error = tokio::select! {
            outcome = &mut commit => return Ok(outcome?),
            error = quorum_lost => error,
        };
        term.ended.cancel();
        self.0.term.send_replace(None);
        // The next term has to start from a state that this batch can no longer change.
        commit.await?;
        Err(error)
    }

    async fn confirm_in_batches(self, tenure: Tenure, mut unconfirmed: mpsc::UnboundedReceiver<Reply<()>>) {
        let mut waiting = Vec::new();
        while unconfirmed.recv_many(&mut waiting, usize::MAX).await > 0 {
            let outcome = self.0.store.confirm(tenure).await.map_err(Error::from);
            for reply in waiting.drain(..) {
                let _gone = reply.send(outcome.clone());
            }
        }
    }

    /// One batch is in flight at a time, so each is decided from exactly the state that it is applied to.
    async fn decide_in_batches(
        &self,
        tenure: Tenure,
        term: &Arc<Term>,
        mut queued: mpsc::Receiver<Queued>,
    ) -> Result<std::convert::Infallible, Error> {
        let settings = Settings { fences: self.0.fence_policy.clone(), ..self.0.config.leader.clone() };
        let mut leader = Leader::new(&self.state(), settings, now(), random_seed());
        loop {
            let mut received = Vec::new();
            let idle = (leader.next_wake(uptime()) - uptime()).to_std();
            let _woken_by_timer = timeout(idle, queued.recv_many(&mut received, REQUESTS_PER_BATCH)).await;
            let (requests, replies): (Vec<_>, Vec<_>) = received.into_iter().unzip();
            let state = self.state();
            let epoch = state.epoch();
            let deciding = tokio::task::spawn_blocking(move || (leader.decide(&state, now(), requests), leader));
            let decision;
            (decision, leader) = deciding.await.map_err(|panic| Error::Failed(panic.to_string()))?;
            let Decision { batch, state: outcome, results, changes, to_power_off, faults } = decision;
            for (subject, refusal) in faults {
                tracing::error!(subject, %refusal, "the state refused a planned step, which is a bug in Pannier");
            }
            let news: Vec<_> = batch.commands.iter().filter_map(news_of).collect();
            if !batch.commands.is_empty() {
                self.commit(tenure, term, batch, outcome).await?;
            }

            let state = self.state();
            for &id in &changes.nodes {
                lock(&term.leases).follow(id, state.node(id), uptime());
            }
            for (id, session) in
                changes.assignments.union(&changes.nodes).filter_map(|id| Some((id, term.session(*id)?)))
            {
                session.follow(state.node(*id));
            }
            for (reply, result) in replies.into_iter().zip(results) {
                let _gone = reply.map(|reply| reply.send(result.map_err(Error::from)));
            }
            news.iter().for_each(|line| tracing::info!("{line}"));
            if state.epoch() != epoch {
                return Err(Error::Failed("a backup was restored, so the term starts again".into()));
            }
            for (node, loss) in to_power_off {
                term.spawn(self.clone().power_off(term.clone(), node, loss));
            }
        }
    }
}

impl Session {
    /// Tells the node of a change to its record or its work.
    fn follow(&self, node: Option<&Node>) {
        match node.filter(|node| !node.purged) {
            Some(node) if self.offer_terms(node.lease.index) => self.send(ToNode::RenewNow),
            Some(_) => {}
            // It registers again if it is alive.
            None => self.closed.cancel(),
        }
        self.assignment_changed.notify_one();
    }
}

/// What an operator would look for in the log.
fn news_of(command: &Command) -> Option<String> {
    Some(match command {
        Command::RegisterNode { facts, .. } => format!("node {} registered", NodeLabel::from(&**facts)),
        Command::LoseNode(node) => format!("node {} is lost: its lease ended", node.short()),
        Command::FenceNode { node, evidence, .. } => format!("node {} is fenced: {evidence}", node.short()),
        Command::Restore(_) => "a backup is restored; no disk is granted until every earlier lease has ended".into(),
        Command::EndHold(_) => "every lease from before the restore has ended".into(),
        Command::FinishDrain(node) => format!("node {} is drained", node.short()),
        Command::Step { disk, step: Step::Fence(evidence), .. } => format!("disk {disk} is fenced: {evidence}"),
        Command::NoteDrift { disk, severed, .. } if !severed.is_empty() => {
            format!("disk {disk} was detached at the provider, so its tasks are restarted on a new mount")
        }
        Command::NoteDrift { disk, strangers, .. } if !strangers.is_empty() => {
            format!("disk {disk} is attached to {strangers:?}, which Pannier did not ask for")
        }
        Command::Grant { alloc, .. } => format!("allocation {} is granted its disks", alloc.short()),
        _ => return None,
    })
}
