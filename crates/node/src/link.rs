//! The node's stream to the leader, and the search for one.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use pannier_database::Database;
use pannier_model::{Amendment, ClusterId, Correspondence, FeatureLevel, Index, JobVersion, Secret};
use pannier_node_core::Event;
use pannier_protocol::{Hello, NODE_MESSAGE_BYTES_MAX, ToNode, ToServer, decode};
use pannier_rpc::{DEFAULT_RPC_PORT, Inbox, Purpose, Transport, channel, resolve};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::leader::call_back;
use crate::link_notes::{self, Notes};
use crate::shell::{Input, Shell, blocking};
use crate::standbys::{Offer, Standbys};

/// A server that thousands of nodes dial at once is slow. To give up on it and dial again would make it slower.
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
/// An election is usually over within this time, so the servers are asked more often until then.
const EAGER_SEARCH: Duration = Duration::from_secs(5);
const EAGER_INTERVAL: Duration = Duration::from_millis(100);
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const TOP_UP_INTERVAL: Duration = Duration::from_secs(10);
/// How long a new stream has before the core's opinion of it counts.
const SETTLING: Duration = Duration::from_millis(500);

struct Stream {
    inbox: Inbox,
    /// That of the leader at the other end.
    level: FeatureLevel,
    outgoing: mpsc::UnboundedSender<ToServer>,
    /// Apart from the reading, so that a stalled write holds up nothing.
    _writer: AbortOnDropHandle<io::Result<()>>,
}

pub(crate) struct Link {
    shell: Arc<Shell>,
    database: Database,
    notes: watch::Sender<Notes>,
    cluster: Option<ClusterId>,
    secret: Secret,
    /// The servers that the cluster itself has named.
    learnt: BTreeSet<SocketAddr>,
    stream: Option<Stream>,
    correspondence: Correspondence,
    standbys: Standbys,
    /// When to dial the servers at which it does not stand by, or all of them if it has no leader.
    next_top_up: Instant,
    /// Those of the last assignment, which a new leader need not send again.
    jobs: BTreeMap<Index, Arc<JobVersion>>,
    dials: JoinSet<(String, io::Result<Offer>)>,
    dialling: BTreeSet<String>,
    /// The last complaint about each server, so that none is logged twice in a row.
    complaints: BTreeMap<String, String>,
    searching_since: Option<Instant>,
    next_dial: Instant,
}

impl Link {
    pub fn new(shell: Arc<Shell>, database: Database, jobs: BTreeMap<Index, Arc<JobVersion>>) -> io::Result<Self> {
        let cluster = database.get("cluster")?;
        let learnt = database.get("servers")?.unwrap_or_default();
        let secret = match database.get("secret")? {
            Some(secret) => secret,
            None => {
                let secret = Secret(format!("{:032x}", pannier_host::random_seed()));
                database.set("secret", &secret).map(|()| secret)?
            }
        };
        shell.leader.has_acls.send_replace(database.get("acls")?.unwrap_or(false));
        let (stream, dials, dialling, complaints, searching_since) = Default::default();
        let (notes, unwritten) = watch::channel(Notes::default());
        shell.spawn(link_notes::write_down(database.clone(), unwritten));
        Ok(Self {
            shell,
            database,
            notes,
            cluster,
            secret,
            learnt,
            stream,
            correspondence: Correspondence::default(),
            standbys: Standbys::default(),
            next_top_up: Instant::now(),
            jobs,
            dials,
            dialling,
            complaints,
            searching_since,
            next_dial: Instant::now(),
        })
    }

    pub async fn run(mut self, mut to_server: mpsc::UnboundedReceiver<ToServer>) {
        let mut status = self.shell.status.subscribe();
        let mut facts = self.shell.facts.subscribe();
        loop {
            let is_searching = self.stream.is_none() || status.borrow_and_update().seeks_leader;
            self.searching_since = is_searching.then(|| self.searching_since.unwrap_or_else(Instant::now));
            let incoming = async {
                match &mut self.stream {
                    Some(stream) => stream.inbox.receive::<ToNode>().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                message = incoming => self.hear(message).await,
                Some(message) = to_server.recv() => self.send(message),
                Ok(()) = facts.changed() => self.send(ToServer::Facts(facts.borrow_and_update().clone())),
                Ok(()) = status.changed() => {}
                () = sleep_until(self.next_dial), if is_searching => self.dial_all(),
                () = sleep_until(self.next_top_up), if !is_searching => self.top_up_standbys(),
                Some(Ok((name, offer))) = self.dials.join_next() => {
                    self.dialling.remove(&name);
                    let outcome = async { self.consider(&name, offer?, is_searching).await }.await;
                    outcome.unwrap_or_else(|error| self.complain(name, &error));
                }
                // The leader at the other end of its stream is deposed, even if the node has not noticed yet.
                offer = self.standbys.next_leader() => {
                    let name = offer.address.to_string();
                    self.consider(&name, offer, true).await.unwrap_or_else(|error| self.complain(name, &error));
                }
            }
        }
    }

    fn send(&mut self, mut message: ToServer) {
        let Some(stream) = &self.stream else { return };
        // The stream ends when the level is raised, and all is said again on the next.
        if let ToServer::Observed(seen) = &mut message {
            seen.retain(|observation| observation.level() <= stream.level);
            self.correspondence.send(seen);
        }
        let _broken = stream.outgoing.send(message);
    }

    fn complain(&mut self, about: String, error: &dyn std::fmt::Display) {
        if self.complaints.insert(about.clone(), error.to_string()) != Some(error.to_string()) {
            tracing::warn!(server = about, %error, "cannot use a server");
        }
    }

    fn dial_all(&mut self) {
        let is_eager = self.searching_since.is_some_and(|since| since.elapsed() < EAGER_SEARCH);
        self.next_dial = Instant::now() + if is_eager { EAGER_INTERVAL } else { SEARCH_INTERVAL };
        let written = self.shell.config.servers.clone();
        let discovered = self.shell.config.discovered.borrow().clone();
        let written = written.into_iter().chain(self.shell.overrides.servers.borrow().clone());
        let names = written.chain(discovered).chain(self.learnt.iter().map(SocketAddr::to_string));
        self.standbys.doubt();
        // A handshake a second from every node would keep the servers that are left from electing a leader. But only
        // a new greeting names the servers that have joined since.
        let asks_all = !is_eager && Instant::now() >= self.next_top_up;
        if asks_all {
            self.next_top_up = next_top_up();
        }
        self.dial(names.filter(|name| asks_all || !self.standbys.has(name)).collect());
    }

    fn top_up_standbys(&mut self) {
        self.next_top_up = next_top_up();
        let leader = *self.shell.leader.address.borrow();
        let followers = self.learnt.iter().filter(|server| Some(**server) != leader).map(SocketAddr::to_string);
        self.dial(followers.filter(|name| self.learnt.len() > 1 && !self.standbys.has(name)).collect());
    }

    fn dial(&mut self, names: Vec<String>) {
        for name in names.into_iter().filter(|name| self.dialling.insert(name.clone())) {
            let transport = self.shell.config.transport.clone();
            self.dials.spawn(async move {
                let offer =
                    timeout(GREETING_TIMEOUT, greet(&transport, &name)).await.unwrap_or_else(|late| Err(late.into()));
                (name, offer)
            });
        }
    }

    async fn consider(&mut self, name: &str, offer: Offer, is_searching: bool) -> io::Result<()> {
        let greeting = &offer.greeting;
        let region = &self.shell.config.region;
        if greeting.region != *region {
            return Err(io::Error::other(format!(
                "it is in region {:?}, and this node in {region:?}",
                greeting.region
            )));
        }
        let Some(cluster) = greeting.cluster else { return Ok(()) };
        if let Some(own) = self.cluster.filter(|own| *own != cluster && !greeting.lineage.contains(own)) {
            let advice = "if the servers lost their data, use `pannier operator snapshot restore`; to move a node, stop \
                          its work and empty its data directory";
            return Err(io::Error::other(format!(
                "it is in another cluster ({cluster}) than this node ({own}); {advice}"
            )));
        }
        if !greeting.is_leader {
            self.learnt.extend(greeting.servers.iter().copied().chain(greeting.leader));
            self.standbys.add(name, offer);
            return Ok(());
        }
        if !is_searching {
            return Ok(());
        }
        let Offer { address, greeting, mut outbox, inbox } = offer;
        if self.cluster.is_none() {
            let database = self.database.clone();
            blocking(move || database.set("cluster", &cluster)).await?;
            self.cluster = Some(cluster);
        }
        if self.shell.leader.has_acls.send_replace(greeting.has_acls) != greeting.has_acls {
            self.note(|notes| notes.has_acls = Some(greeting.has_acls));
        }
        let hello = Hello {
            facts: self.shell.facts.borrow().clone(),
            cluster,
            secret: self.secret.clone(),
            takes_amendments: true,
            takes_jobs_ahead: true,
            jobs_kept: self.jobs.keys().copied().collect(),
            recollection: self.correspondence.reopen(),
        };
        let (outgoing, mut queued) = mpsc::unbounded_channel::<ToServer>();
        let writer = tokio::spawn(async move {
            outbox.send(&hello).await?;
            while let Some(message) = queued.recv().await {
                outbox.send(&message).await?;
            }
            Ok(())
        });
        self.next_top_up = next_top_up();
        let _writer = AbortOnDropHandle::new(writer);
        let stream = self.stream.insert(Stream { inbox, level: greeting.level, outgoing, _writer });
        stream.inbox.allow_bytes(NODE_MESSAGE_BYTES_MAX);
        (self.dials, self.dialling, self.next_dial) = (JoinSet::new(), BTreeSet::new(), Instant::now() + SETTLING);
        if self.shell.leader.address.send_replace(Some(address)) != Some(address) {
            tracing::info!(leader = %address, "connected to the leader");
        }
        self.shell.tell(Event::Connected);
        self.learn(greeting.servers);
        Ok(())
    }

    fn learn(&mut self, servers: Vec<SocketAddr>) {
        self.learnt = servers.into_iter().collect();
        self.note(|notes| notes.servers = Some(self.learnt.clone()));
    }

    fn note(&self, change: impl FnOnce(&mut Notes)) {
        self.notes.send_modify(change);
    }

    async fn hear(&mut self, message: io::Result<ToNode>) {
        match message {
            Ok(ToNode::Amendment { amendment, jobs }) => {
                self.amend(*amendment, &jobs).unwrap_or_else(|error| self.disconnect(&error));
            }
            Ok(ToNode::Jobs(jobs)) => self.keep_jobs(&jobs).unwrap_or_else(|error| self.disconnect(&error)),
            Ok(ToNode::Renewed { sent, lease }) => self.shell.tell(Event::Renewed { sent, lease }),
            Ok(ToNode::RenewNow) => self.shell.tell(Event::RenewNow),
            Ok(ToNode::Servers(servers)) => self.learn(servers),
            Ok(ToNode::Generation(generation)) => _ = self.shell.leader.generation.send_replace(generation),
            Ok(ToNode::Ask { id, question }) => drop(self.shell.inputs.send(Input::Ask(id, question))),
            Ok(ToNode::Reply { id, reply }) => self.shell.leader.hear_reply(id, reply),
            Ok(ToNode::CallBack(ticket)) => self.shell.spawn(call_back(self.shell.clone(), ticket)),
            Ok(ToNode::Secrets { id, secrets }) => self.shell.secret_reads.answer(id, secrets),
            Ok(ToNode::Refused(reason)) => self.complain("the leader".into(), &reason),
            // If it went on dialling, it could reach the next leader first, and mount the other's disks.
            Ok(ToNode::Duplicate) => self.shell.fail(format!(
                "another agent is renewing the lease of this node ID; was a data directory copied? If so, empty {}",
                self.shell.config.state_dir.display()
            )),
            Err(error) => self.disconnect(&error),
        }
    }

    fn keep_jobs(&mut self, jobs: &[(Index, Bytes)]) -> io::Result<()> {
        for (index, job) in jobs {
            self.jobs.insert(*index, decode(job)?);
        }
        Ok(())
    }

    fn amend(&mut self, amendment: Amendment, jobs: &[(Index, Bytes)]) -> io::Result<()> {
        self.keep_jobs(jobs)?;
        let assignment = self.correspondence.amend(amendment);
        let needed: BTreeSet<_> = assignment.allocs.iter().map(|order| order.job_index).collect();
        self.jobs.retain(|index, _| needed.contains(index));
        self.shell
            .tell(Event::Assigned { assignment: assignment.clone(), jobs: self.jobs.values().cloned().collect() });
        Ok(())
    }

    fn disconnect(&mut self, error: &io::Error) {
        tracing::debug!(%error, "the stream to the leader ended");
        self.stream = None;
        self.shell.tell(Event::Disconnected);
    }
}

/// At random, so that the nodes do not all dial together.
fn next_top_up() -> Instant {
    Instant::now() + TOP_UP_INTERVAL.mul_f64(1.0 + f64::from(pannier_host::random_seed() as u8) / 128.0)
}

/// A name with several addresses is reached at the first that answers, which then names the rest.
async fn greet(transport: &Transport, name: &str) -> io::Result<Offer> {
    let mut dials = JoinSet::new();
    for address in resolve(name, DEFAULT_RPC_PORT).await? {
        let transport = transport.clone();
        dials.spawn(async move {
            let (outbox, mut inbox) = channel(transport.dial(address, Purpose::Node).await?);
            Ok(Offer { address, greeting: inbox.receive().await?, outbox, inbox })
        });
    }
    let mut offer = Err(io::Error::other("it has no address"));
    while offer.is_err()
        && let Some(next) = dials.join_next().await
    {
        offer = next?;
    }
    offer
}
