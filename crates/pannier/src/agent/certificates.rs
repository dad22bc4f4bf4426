//! Keeps the agent's managed certificate fresh.

use std::collections::{BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use pannier_agent_config::AgentConfig;
use pannier_api::Security;
use pannier_host::wall_clock;
use pannier_model::{Holder, Index, Reach, Span, Validity};
use pannier_node::Node;
use pannier_protocol::{CertificateAnswer, CertificateErrand};
use pannier_rpc::{Purpose, Transport, channel};
use pannier_server::Server;
use pannier_tls::{Applicant, Key, Wallet, sign};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{parts, security};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The wall clock may jump, or the machine sleep.
const LOOK_INTERVAL: Span = Span::minutes(1);

#[derive(Debug, thiserror::Error)]
pub enum ErrandError {
    /// The leader has said no.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NoAnswer(String),
}

async fn ask(
    transport: &Transport,
    server: SocketAddr,
    errand: &CertificateErrand,
) -> std::io::Result<CertificateAnswer> {
    let (mut outbox, mut inbox) = channel(transport.dial(server, Purpose::Certificates).await?);
    outbox.send(errand).await?;
    timeout(ANSWER_TIMEOUT, inbox.receive()).await?
}

/// Asks each of the servers once, and whichever they name, until one of them leads.
pub async fn ask_leader(
    transport: &Transport,
    servers: impl IntoIterator<Item = SocketAddr>,
    errand: &CertificateErrand,
) -> Result<CertificateAnswer, ErrandError> {
    let mut unasked = VecDeque::from_iter(servers);
    let mut asked = BTreeSet::new();
    let mut trouble = "no leader is known".to_owned();
    while let Some(server) = unasked.pop_front() {
        if !asked.insert(server) {
            continue;
        }
        match ask(transport, server, errand).await {
            Ok(CertificateAnswer::NotLeader(leader)) => unasked.extend(leader),
            Ok(CertificateAnswer::Refused(why)) => return Err(ErrandError::Refused(why)),
            Ok(CertificateAnswer::Failed(why)) => trouble = why,
            Ok(answer) => return Ok(answer),
            Err(error) => trouble = format!("{server}: {error}"),
        }
    }
    Err(ErrandError::NoAnswer(trouble))
}

/// What the agent's certificate has to hold for.
pub fn reach_of(config: &AgentConfig) -> anyhow::Result<Reach> {
    Ok(Reach { addresses: vec![parts::http_endpoint(config)?.advertise.ip()], names: config.tls.dns_names.clone() })
}

pub struct Keeper {
    wallet: Wallet,
    config: AgentConfig,
    security: Security,
    reach: Reach,
    server: Option<Server>,
    /// The leader, as the node knows it.
    upstream: watch::Receiver<Option<SocketAddr>>,
    generation: watch::Receiver<Index>,
    /// Since the agent started. Its address or its names may have changed before that.
    has_renewed: bool,
    /// The certificate that the leader knows the agent to have.
    confirmed: Option<Holder>,
}

impl Keeper {
    pub fn new(
        wallet: Wallet,
        config: &AgentConfig,
        security: &Security,
        server: Option<Server>,
        node: Option<&Node>,
    ) -> anyhow::Result<Self> {
        let generation = server.as_ref().map(Server::watch_generation).or(node.map(Node::watch_generation));
        Ok(Self {
            wallet,
            config: config.clone(),
            security: security.clone(),
            reach: reach_of(config)?,
            server,
            upstream: node.map_or_else(|| watch::channel(None).1, Node::upstream),
            generation: generation.ok_or_else(|| anyhow::anyhow!("the agent is neither a server nor a node"))?,
            has_renewed: false,
            confirmed: None,
        })
    }

    pub async fn run(mut self) {
        let mut last_complaint = String::new();
        loop {
            match self.step().await {
                Ok(renewal_due_in) => {
                    last_complaint.clear();
                    tokio::select! {
                        () = sleep(renewal_due_in.min(LOOK_INTERVAL).to_std().max(RETRY_INTERVAL)) => {}
                        Ok(()) = self.generation.changed() => {}
                    }
                }
                Err(error) => {
                    if let Some(complaint) = self.fall_back(&error).filter(|complaint| *complaint != last_complaint) {
                        tracing::warn!("{complaint}");
                        last_complaint = complaint;
                    }
                    sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }

    async fn ask(&self, errand: CertificateErrand) -> Result<CertificateAnswer, ErrandError> {
        let leader = self.server.as_ref().map_or_else(|| *self.upstream.borrow(), Server::leader);
        ask_leader(&self.security.transport, leader, &errand).await
    }

    /// Returns how long it is until the next renewal.
    async fn step(&mut self) -> anyhow::Result<Span> {
        let mut held = self.wallet.holder()?;
        let is_outdated = held.generation < *self.generation.borrow_and_update();
        if !self.has_renewed || is_outdated || wall_clock() >= held.validity.renewal_due_at() {
            self.renew().await?;
            held = self.wallet.holder()?;
        }
        if self.confirmed.as_ref() != Some(&held) {
            // Only now may the authority of the last certificate be dropped.
            self.ask(CertificateErrand::Confirm).await?;
            self.confirmed = Some(held.clone());
        }
        Ok(held.validity.renewal_due_at() - wall_clock())
    }

    async fn renew(&mut self) -> anyhow::Result<()> {
        let key = Key::generate()?;
        let errand = CertificateErrand::Renew { request: key.request()?, reach: self.reach.clone() };
        let CertificateAnswer::Renewed(issued) = self.ask(errand).await? else {
            anyhow::bail!("the leader sent no certificate");
        };
        self.install(|wallet| wallet.keep(&key, &issued))?;
        self.has_renewed = true;
        tracing::debug!("renewed the agent's certificate");
        Ok(())
    }

    /// Connections that are open stay, so no lease is at risk.
    fn install(&self, write: impl FnOnce(&Wallet) -> std::io::Result<()>) -> anyhow::Result<()> {
        // A disk that hangs must not hold up the node, which shares these threads.
        tokio::task::block_in_place(|| {
            write(&self.wallet)?;
            security::reload(&self.security, &self.config, &self.config.tls)
        })
    }

    /// Does what can be done without a leader, and returns what the operator should hear.
    fn fall_back(&self, error: &anyhow::Error) -> Option<String> {
        let now = wall_clock();
        let held = self.wallet.holder().ok();
        let overdue = held.filter(|held| now >= held.validity.overdue_at());
        match (error.downcast_ref(), overdue) {
            // A leader is away now and then, and there is time.
            (Some(ErrandError::NoAnswer(_)), None) => None,
            (Some(ErrandError::NoAnswer(_)), Some(held)) if self.server.is_some() => Some(match self.sign_own(held) {
                Ok(()) => "no leader answers, so this server has renewed its certificate by itself".into(),
                Err(error) => format!("cannot renew this server's certificate: {error:#}"),
            }),
            (_, Some(held)) if now >= held.validity.expires_at => {
                Some("the agent's certificate has expired; run `pannier cluster join` with a new token".into())
            }
            _ => Some(format!("cannot renew the agent's certificate: {error:#}")),
        }
    }

    /// Servers that were all off past their expiry could otherwise never elect a leader again.
    fn sign_own(&self, held: Holder) -> anyhow::Result<()> {
        let key = Key::generate()?;
        let holder = Holder { validity: Validity::starting(wall_clock(), held.validity.lifetime()), ..held };
        let applicant = Applicant::from_request(&key.request()?)?;
        let chain = sign(&self.wallet.signer()?, &applicant, &holder, &self.config.region, &self.reach)?;
        self.install(|wallet| wallet.keep_chain(&key, &chain))
    }
}
