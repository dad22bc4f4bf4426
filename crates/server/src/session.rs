//! The leader's end of a node's stream.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pannier_host::{uptime, wall_clock};
use pannier_model::*;
use pannier_protocol::*;
use pannier_state::{Briefing, Command};
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::delivery::Delivery;
use crate::term::{LONG_LEASE, Term};
use crate::tokens::fingerprint;
use crate::{Server, lock, relay};

const HELLO_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

type Asker = oneshot::Sender<Result<Answer, CallError>>;

pub(crate) struct Session {
    run: RunId,
    fingerprint: Fingerprint,
    /// Boxed, since even an empty channel has room for dozens.
    outbox: mpsc::UnboundedSender<Box<ToNode>>,
    pub assignment_changed: Notify,
    pub closed: CancellationToken,
    offered_terms: AtomicU64,
    /// Sent with every renewal.
    followed_terms: watch::Sender<Index>,
    last_question: AtomicU64,
    askers: Mutex<BTreeMap<u64, Asker>>,
}

impl Session {
    pub fn send(&self, message: ToNode) {
        let _closed = self.outbox.send(message.into());
    }

    /// Returns whether these terms are news to the node.
    pub fn offer_terms(&self, terms: Index) -> bool {
        self.offered_terms.swap(terms, Ordering::Relaxed) != terms
    }

    /// A machine that lost power leaves its stream open, so the agent at the other end is asked. It is asked twice,
    /// since the first answer may be a renewal that was already on its way.
    async fn is_alive(&self) -> bool {
        if !self.renews().await {
            return false;
        }
        sleep(PROBE_TIMEOUT / 4).await;
        self.renews().await
    }

    async fn renews(&self) -> bool {
        let mut renewals = self.followed_terms.subscribe();
        self.send(ToNode::RenewNow);
        matches!(timeout(PROBE_TIMEOUT, self.closed.run_until_cancelled(renewals.changed())).await, Ok(Some(Ok(()))))
    }

    pub async fn follows_terms(&self, terms: Index) {
        let mut followed = self.followed_terms.subscribe();
        self.closed.run_until_cancelled(followed.wait_for(|followed| *followed >= terms)).await;
    }
}

impl Term {
    pub fn session(&self, node: NodeId) -> Option<Arc<Session>> {
        lock(&self.sessions).get(&node).cloned()
    }

    pub async fn ask(&self, node: NodeId, question: Question, patience: Duration) -> Result<Answer, CallError> {
        let absent = || CallError::new(CallErrorKind::NotSent, format!("node {} is not connected", node.short()));
        let session = self.session(node).ok_or_else(absent)?;
        let (id, (asker, answer)) = (session.last_question.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        lock(&session.askers).insert(id, asker);
        session.send(ToNode::Ask { id, question: question.into() });
        let answer = timeout(patience, session.closed.run_until_cancelled(answer)).await;
        lock(&session.askers).remove(&id);
        match answer {
            Ok(Some(Ok(answer))) => answer,
            _ => Err(CallError::new(CallErrorKind::Unanswered, format!("node {} did not answer", node.short()))),
        }
    }
}

impl Server {
    pub(crate) async fn serve_node(&self, stream: Stream) -> io::Result<()> {
        let (mut outbox, mut inbox) = channel(stream);
        let term = self.term().await.ok();
        let is_leader = match &term {
            Some(term) => term.confirm().await.is_ok(),
            None => false,
        };
        let (cluster, region) = (self.cluster(), self.0.config.region.clone());
        let (leader, servers, has_acls) = (self.leader(), self.peers(), self.0.config.has_acls);
        outbox
            .send(&Greeting { cluster, lineage: self.lineage(), region, is_leader, leader, servers, has_acls })
            .await?;
        let Some(term) = term.filter(|_| is_leader) else { return Ok(()) };

        let mut hello: Hello = timeout(HELLO_TIMEOUT, inbox.receive()).await??;
        let shown = fingerprint(&hello.secret);
        let known = self.state().node(hello.facts.id).map(|node| node.facts.fingerprint.clone());
        if known.is_some_and(|known| known != Fingerprint::default() && known != shown) {
            tracing::warn!(node = %NodeLabel::from(&*hello.facts), "refused an agent that lacks this node's secret");
            return refuse(outbox, inbox, ToNode::Refused("this node ID belongs to another secret".into())).await;
        }
        if self.state().is_unsafe_copy(&hello.facts) {
            tracing::warn!(node = %NodeLabel::from(&*hello.facts), "refused another machine with this node ID");
            let why = "this data directory is of another machine, which may still write to its disks; if it is a copy, \
                       empty it, and if that machine is off, run `pannier node fence`";
            return refuse(outbox, inbox, ToNode::Refused(why.into())).await;
        }
        Arc::make_mut(&mut hello.facts).fingerprint = shown;
        // A restarted agent's renewals are read only once it is registered, and its lease must not end meanwhile.
        lock(&term.leases).renew(hello.facts.id, uptime());
        if let Some(earlier) = term.session(hello.facts.id).filter(|earlier| earlier.run != hello.facts.run)
            && earlier.is_alive().await
        {
            tracing::warn!(node = %NodeLabel::from(&*hello.facts), "refused a second agent with this node ID");
            return refuse(outbox, inbox, ToNode::Duplicate).await;
        }
        let (sender, outgoing) = mpsc::unbounded_channel();
        let session = match Box::pin(self.open_session(&term, &hello, sender)).await {
            Ok(session) => session,
            Err(reason) => {
                tracing::warn!(node = %NodeLabel::from(&*hello.facts), reason, "refused a node");
                return refuse(outbox, inbox, ToNode::Refused(reason)).await;
            }
        };
        inbox.allow_bytes(NODE_MESSAGE_BYTES_MAX);
        let node = hello.facts.id;
        let (commands, heard) = relay::queue();
        // The relay ends with the session, so that nothing from this stream comes after what the next one brings.
        let listen = async { tokio::join!(self.hear(&term, &session, node, inbox, commands), term.relay(heard)).0 };
        let ended = tokio::select! {
            biased;
            () = session.closed.cancelled() => Ok(()),
            ended = listen => ended,
            ended = self.tell(&term, &session, &hello, outbox, outgoing) => ended,
        };
        session.closed.cancel();
        let mut sessions = lock(&term.sessions);
        if sessions.get(&node).is_some_and(|present| Arc::ptr_eq(present, &session)) {
            sessions.remove(&node);
        }
        ended
    }

    async fn open_session(
        &self,
        term: &Term,
        Hello { facts, cluster, .. }: &Hello,
        outbox: mpsc::UnboundedSender<Box<ToNode>>,
    ) -> Result<Arc<Session>, String> {
        if !self.lineage().contains(cluster) {
            return Err(format!("the node is in cluster {cluster}, and this server is not"));
        }
        if let Some(earlier) = term.session(facts.id) {
            earlier.closed.cancel();
        }
        let lease = self.lease_length(term);
        let is_known = |node: &Node| !node.purged && node.facts == *facts && node.lease.length == lease;
        if !self.state().node(facts.id).is_some_and(is_known) {
            term.submit(Command::RegisterNode { facts: facts.clone(), lease })
                .await
                .map_err(|error| error.to_string())?;
        }
        let session = Arc::new(Session {
            run: facts.run,
            fingerprint: facts.fingerprint.clone(),
            outbox,
            assignment_changed: Notify::new(),
            closed: term.ended.child_token(),
            offered_terms: self.state().node(facts.id).map_or(0, |node| node.lease.index).into(),
            followed_terms: watch::Sender::new(0),
            last_question: AtomicU64::new(0),
            askers: Mutex::default(),
        });
        if let Some(rival) = lock(&term.sessions).insert(facts.id, session.clone()) {
            rival.closed.cancel();
        }
        let _ended = term.arrivals.send(session.clone());
        Ok(session)
    }

    fn lease_length(&self, term: &Term) -> Span {
        let usual = self.0.config.node_lease;
        if term.is_pausing.load(Ordering::Relaxed) { usual.max(LONG_LEASE) } else { usual }
    }

    async fn hear(
        &self,
        term: &Term,
        session: &Arc<Session>,
        node: NodeId,
        mut inbox: Inbox,
        commands: mpsc::Sender<Box<Command>>,
    ) -> io::Result<()> {
        let silence_limit = self.0.config.node_lease.max(LONG_LEASE).times(2).to_std();
        let mut has_reported = false;
        loop {
            let command = match timeout(silence_limit, inbox.receive()).await?? {
                ToServer::Renew { sent, terms } => {
                    session.followed_terms.send_replace(terms);
                    term.renew(session, node, sent);
                    lock(&term.leases).is_shortened_by(node, terms).then_some(Command::ConfirmLease { node, terms })
                }
                ToServer::Observed(mut seen) => {
                    // A new stream begins with all that the node has said before, and that needs no new commit.
                    if !std::mem::replace(&mut has_reported, true) {
                        let state = self.state();
                        let is_known = |id, report| state.alloc(id).is_some_and(|alloc| alloc.report == report);
                        seen.retain(
                            |it| !matches!(it, Observation::Alloc(id, report) if is_known(*id, report.clone())),
                        );
                    }
                    (!seen.is_empty()).then_some(Command::Observe { node, seen })
                }
                ToServer::Facts(mut facts) => {
                    Arc::make_mut(&mut facts).fingerprint = session.fingerprint.clone();
                    (facts.id == node).then(|| Command::RegisterNode { facts, lease: self.lease_length(term) })
                }
                ToServer::Answer { id, answer } => {
                    let _gone = lock(&session.askers).remove(&id).map(|asker| asker.send(answer));
                    None
                }
                ToServer::Petition { id, petition } => {
                    let (server, session) = (self.clone(), session.clone());
                    term.spawn(async move {
                        let reply = server.grant(node, petition).await.map_err(|error| error.to_string());
                        session.send(ToNode::Reply { id, reply });
                    });
                    None
                }
                ToServer::ReadSecrets { id, variable } => {
                    let (server, session) = (self.clone(), session.clone());
                    term.spawn(async move {
                        let secrets = server.secrets_for(node, &variable).await.map_err(|error| error.to_string());
                        session.send(ToNode::Secrets { id, secrets });
                    });
                    None
                }
                ToServer::OpenSecrets { id, sealed } => {
                    let (server, session) = (self.clone(), session.clone());
                    term.spawn(async move {
                        let opened = server.open_for(node, sealed).await.map_err(|error| error.to_string());
                        session.send(ToNode::Secrets { id, secrets: opened.map(Some) });
                    });
                    None
                }
                ToServer::Pausing => Some(Command::SetLease { node, length: self.0.config.node_lease.max(LONG_LEASE) }),
                ToServer::Drain { deadline, ignore_system_jobs } => {
                    let force_at = deadline.map(|deadline| wall_clock() + deadline);
                    let drain = Drain { force_at, ignore_system_jobs, until_restart: true, ..Drain::default() };
                    Some(Command::StartDrain { node, drain })
                }
            };
            if let Some(command) = command {
                commands.send(command.into()).await.map_err(|_| io::Error::other("the term has ended"))?;
            }
        }
    }

    async fn tell(
        &self,
        term: &Term,
        session: &Session,
        hello: &Hello,
        mut outbox: Outbox,
        mut outgoing: mpsc::UnboundedReceiver<Box<ToNode>>,
    ) -> io::Result<()> {
        let mut group = self.0.store.watch_group().clone();
        group.mark_unchanged();
        let (node, mut briefing) = (hello.facts.id, Briefing::default());
        let mut kept = hello.jobs_kept.clone();
        let mut delivery: Option<Delivery> = None;
        loop {
            let message = tokio::select! {
                biased;
                Some(message) = outgoing.recv() => *message,
                Ok(()) = group.changed() => ToNode::Servers(self.peers()),
                () = std::future::ready(()), if delivery.is_some() => {
                    let Some(unfinished) = delivery.take() else { continue };
                    let message;
                    (message, delivery) = unfinished.next_message(&term.encoded_jobs, hello.takes_jobs_ahead)?;
                    message
                }
                () = session.assignment_changed.notified() => {
                    let state = self.state();
                    let Some((amendment, jobs)) = briefing.update(&state, node) else { return Ok(()) };
                    if hello.takes_amendments {
                        let kept = std::mem::take(&mut kept);
                        let jobs = jobs.into_iter().filter(|job| !kept.contains(&job.index)).collect();
                        delivery = Some(Delivery { amendment, jobs });
                        continue;
                    }
                    let Some(assignment) = state.assignment(node) else { return Ok(()) };
                    ToNode::Assignment { assignment, jobs }
                }
            };
            outbox.send(&message).await?;
        }
    }
}

/// Closing a stream with unread messages resets it, and the refusal could be lost.
async fn refuse(mut outbox: Outbox, mut inbox: Inbox, refusal: ToNode) -> io::Result<()> {
    outbox.send(&refusal).await?;
    let _still_open = timeout(PROBE_TIMEOUT / 4, async { while inbox.receive::<ToServer>().await.is_ok() {} }).await;
    Ok(())
}
