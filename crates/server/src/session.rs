//! The leader's end of a node's stream.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pannier_model::{CallError, CallErrorKind, EnrolmentId, LONG_LEASE, NodeId, NodeLabel};
use pannier_protocol::{Answer, Greeting, Hello, NODE_MESSAGE_BYTES_MAX, Question, ToNode, ToServer};
use pannier_rpc::{Inbox, Outbox, STANDBY_SILENCE_MAX, Stream, channel};
use pannier_server_core::{Event, Rejection, StreamId};
use pannier_state::{Briefing, Command};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::delivery::Delivery;
use crate::outgoing::{Outgoing, SharedOutbox};
use crate::term::Term;
use crate::tokens::fingerprint;
use crate::{Server, lock, relay};

const HELLO_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a node that is refused has to read why.
const REFUSAL_LINGER: Duration = Duration::from_millis(250);

type Asker = oneshot::Sender<Result<Answer, CallError>>;
type Admission = Result<(), Rejection>;

/// How the rest of the server reaches the task that serves one stream.
pub(crate) struct Session {
    admission: Mutex<Option<oneshot::Sender<Admission>>>,
    pub outgoing: Outgoing,
    pub assignment_changed: Notify,
    pub closed: CancellationToken,
    last_question: AtomicU64,
    askers: Mutex<BTreeMap<u64, Asker>>,
}

impl Session {
    pub fn send(&self, message: ToNode) {
        self.outgoing.queue(message);
        self.outgoing.hand_over();
    }

    /// Lets the node in, or turns it away.
    pub fn decide(&self, admission: Admission) {
        let _closed = lock(&self.admission).take().map(|waiting| waiting.send(admission));
    }
}

impl Term {
    pub async fn ask(&self, node: NodeId, question: Question, patience: Duration) -> Result<Answer, CallError> {
        let absent = || CallError::new(CallErrorKind::NotSent, format!("node {} is not connected", node.short()));
        let session = self.session(node).ok_or_else(absent)?;
        let id = session.last_question.fetch_add(1, Ordering::Relaxed);
        let (asker, answer) = oneshot::channel();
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
    async fn confirmed_term(&self) -> Option<Arc<Term>> {
        let term = self.term().await.ok()?;
        term.confirm().await.ok().map(|()| term)
    }

    fn greeting(&self, term: Option<&Term>) -> Greeting {
        Greeting {
            cluster: self.cluster(),
            lineage: self.lineage(),
            region: self.0.config.region.clone(),
            is_leader: term.is_some(),
            leader: self.leader(),
            servers: self.peers(),
            has_acls: self.0.config.has_acls,
            level: term.map(|term| term.level).unwrap_or_default(),
        }
    }

    /// A node stands by at a server that does not lead, unless it closes the stream.
    async fn greet_until_leading(&self, outbox: &mut Outbox, inbox: &mut Inbox) -> io::Result<Arc<Term>> {
        let mut terms = self.0.term.subscribe();
        let mut patience = HELLO_TIMEOUT;
        let mut is_asked = true;
        loop {
            let term = self.confirmed_term().await;
            if is_asked || term.is_some() {
                outbox.send(&self.greeting(term.as_deref())).await?;
            }
            if let Some(term) = term {
                return Ok(term);
            }
            is_asked = tokio::select! {
                question = timeout(patience, inbox.receive::<()>()) => question?.map(|()| true)?,
                Ok(()) = terms.changed() => false,
            };
            patience = STANDBY_SILENCE_MAX;
        }
    }

    pub(crate) async fn serve_node(&self, stream: Stream, enrolment: Option<EnrolmentId>) -> io::Result<()> {
        let (mut outbox, mut inbox) = channel(stream);
        let term = self.greet_until_leading(&mut outbox, &mut inbox).await?;
        let first_hello = async {
            loop {
                // A node that stood by may have asked once more meanwhile.
                if let Some(hello) = inbox.receive::<Option<Hello>>().await? {
                    return io::Result::Ok(hello);
                }
            }
        };
        let mut hello = timeout(HELLO_TIMEOUT, first_hello).await??;
        let vouched = Arc::make_mut(&mut hello.facts);
        vouched.fingerprint = fingerprint(&hello.secret);
        vouched.enrolment = enrolment;
        let (decide, admission) = oneshot::channel();
        let outbox = Arc::new(SharedOutbox::new(outbox));
        let session = Arc::new(Session {
            admission: Mutex::new(Some(decide)),
            outgoing: Outgoing::new(&outbox),
            assignment_changed: Notify::new(),
            closed: term.ended.child_token(),
            last_question: AtomicU64::new(0),
            askers: Mutex::default(),
        });
        let stream = term.connect(session.clone());
        term.handle(Event::Hello { stream, facts: hello.facts.clone(), cluster: hello.cluster });
        let serve = async {
            if let Err(why) = admission.await.map_err(io::Error::other)? {
                tracing::warn!(node = %NodeLabel::from(&*hello.facts), reason = %why, "refused a node");
                return refuse(&outbox, inbox, why.into()).await;
            }
            inbox.allow_bytes(NODE_MESSAGE_BYTES_MAX);
            let (commands, heard) = relay::queue();
            let node = hello.facts.id;
            // In a task of its own, so that a renewal does not wake all the rest.
            let hearing = AbortOnDropHandle::new(tokio::spawn(self.clone().hear(
                term.clone(),
                stream,
                session.clone(),
                node,
                inbox,
                commands,
            )));
            // The relay ends with the session, so that nothing from this stream comes after what the next one brings.
            let listen = async { tokio::join!(hearing, term.relay(heard)).0? };
            let is_managed = enrolment.is_some();
            tokio::select! {
                biased;
                ended = listen => ended,
                () = self.announce(&session, is_managed) => Ok(()),
                ended = self.tell(&term, &session, hello) => ended,
            }
        };
        let ended = tokio::select! {
            biased;
            () = session.closed.cancelled() => Ok(()),
            ended = serve => ended,
        };
        term.disconnect(stream);
        ended
    }

    async fn hear(
        self,
        term: Arc<Term>,
        stream: StreamId,
        session: Arc<Session>,
        node: NodeId,
        mut inbox: Inbox,
        commands: mpsc::Sender<Box<Command>>,
    ) -> io::Result<()> {
        let silence_limit = self.0.config.node_lease.max(LONG_LEASE).times(2).to_std();
        // Putting one timer off costs less than a new one for each message.
        let mut silence = pin!(sleep(silence_limit));
        loop {
            silence.as_mut().reset(Instant::now() + silence_limit);
            let message = tokio::select! {
                biased;
                message = inbox.receive() => message?,
                () = &mut silence => return Err(io::ErrorKind::TimedOut.into()),
            };
            match message {
                ToServer::Answer { id, answer } => {
                    let _gone = lock(&session.askers).remove(&id).map(|asker| asker.send(answer));
                }
                ToServer::Petition { id, petition } => self.reply(&term, &session, move |server| async move {
                    ToNode::Reply { id, reply: server.grant(node, petition).await.map_err(|error| error.to_string()) }
                }),
                ToServer::ReadSecrets { id, variable } => self.reply(&term, &session, move |server| async move {
                    let secrets = server.secrets_for(node, &variable).await;
                    ToNode::Secrets { id, secrets: secrets.map_err(|error| error.to_string()) }
                }),
                ToServer::OpenSecrets { id, sealed } => self.reply(&term, &session, move |server| async move {
                    let opened = server.open_for(node, sealed).await;
                    ToNode::Secrets { id, secrets: opened.map(Some).map_err(|error| error.to_string()) }
                }),
                message => {
                    for command in term.handle_but_keep_commands(Event::Heard { stream, message }) {
                        commands.send(command.into()).await.map_err(|_| io::Error::other("the term has ended"))?;
                    }
                }
            }
        }
    }

    /// In a task of its own, so that no renewal waits for it.
    fn reply<F>(&self, term: &Term, session: &Arc<Session>, work: impl FnOnce(Self) -> F)
    where
        F: Future<Output = ToNode> + Send + 'static,
    {
        let reply = work(self.clone());
        let session = session.clone();
        term.spawn(async move { session.send(reply.await) });
    }

    /// Tells the node of each change to the servers, and to the certificate authorities if its certificate is managed.
    async fn announce(&self, session: &Session, is_managed: bool) {
        let mut group = self.0.store.watch_group().clone();
        group.mark_unchanged();
        let mut generation = self.watch_generation();
        generation.mark_changed();
        loop {
            session.send(tokio::select! {
                biased;
                Ok(()) = group.changed() => ToNode::Servers(self.peers()),
                Ok(()) = generation.changed(), if is_managed => ToNode::Generation(*generation.borrow()),
                else => return,
            });
        }
    }

    async fn tell(&self, term: &Term, session: &Session, hello: Hello) -> io::Result<()> {
        let node = hello.facts.id;
        let Hello { recollection, jobs_kept: mut kept, takes_jobs_ahead, facts, .. } = hello;
        // The state has them too, and there are thousands of sessions.
        drop(facts);
        let mut briefing = Briefing::after(recollection);
        let mut delivery: Option<Delivery> = None;
        loop {
            tokio::select! {
                biased;
                () = session.outgoing.handed_over() => {}
                () = std::future::ready(()), if delivery.is_some() => {
                    let Some(unfinished) = delivery.take() else { continue };
                    let message;
                    (message, delivery) = unfinished.next_message(&term.encoded_jobs, takes_jobs_ahead)?;
                    session.outgoing.queue(message);
                }
                () = session.assignment_changed.notified() => {
                    let state = self.state();
                    let Some((amendment, jobs)) = briefing.update(&state, node) else { return Ok(()) };
                    let kept = std::mem::take(&mut kept);
                    let jobs = jobs.into_iter().filter(|job| !kept.contains(&job.index)).collect();
                    delivery = Some(Delivery { amendment, jobs });
                    continue;
                }
            }
            session.outgoing.write().await?;
        }
    }
}

/// Closing a stream with unread messages resets it, and the refusal could be lost.
async fn refuse(outbox: &SharedOutbox, mut inbox: Inbox, refusal: ToNode) -> io::Result<()> {
    outbox.lock().await.send(&refusal).await?;
    let _still_open = timeout(REFUSAL_LINGER, async { while inbox.receive::<ToServer>().await.is_ok() {} }).await;
    Ok(())
}
