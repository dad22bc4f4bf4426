//! `pannier agent`: a server, a node and the API in one process.

pub mod addresses;
pub mod certificates;
mod cloud;
mod discovery;
mod flags;
mod leaving;
mod neighbours;
pub mod parts;
pub mod security;
mod tasks;
mod threads;
mod webhooks;

use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use pannier_agent_config::{AgentConfig, LogLevel, TlsConfig};
use pannier_api::{AgentInfo, DnsListener, Security};
use pannier_host::DirLock;
use pannier_model::Span;
use pannier_node::Node;
use pannier_server::Server;
use pannier_state::Command;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::level_filters::LevelFilter;

use self::addresses::Endpoint;
use self::certificates::Keeper;
use self::discovery::Discovery;
pub use self::flags::{Flags, Validate, read_sources};
use self::webhooks::Poster;
use crate::signals::{Signals, Told};
use crate::{local_plugin, logging};

const ELECTION_PATIENCE: Duration = Duration::from_secs(30);

pub struct Agent {
    config: AgentConfig,
    pub server: Option<Server>,
    node: Option<Node>,
    pub info: AgentInfo,
    discovery: tokio::sync::Mutex<Discovery>,
    security: Security,
    /// The API's.
    listen: SocketAddr,
    _api: JoinSet<()>,
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let mut config = flags.clone().load()?;
    logging::to_stderr(level(config.log_level), log_format(&config));
    let mut signals = Signals::catch()?;
    let scratch = (config.dev_mode && config.data_dir.is_none()).then(scratch_dir).transpose()?;
    config.data_dir = config.data_dir.or(scratch.clone());

    let outcome = async {
        let agent = Agent::start(config).await?;
        let told = tokio::select! {
            told = told_to_stop(&mut signals, || agent.reload(&flags)) => told,
            failure = agent.serve() => {
                if agent.config.dev_mode {
                    agent.dismantle().await?;
                }
                return Err(failure);
            }
        };
        tracing::info!("stopping; another signal ends the agent at once");
        tokio::select! {
            stopped = agent.stop(told) => stopped,
            _ = told_to_stop(&mut signals, || ()) => bail!("told again to stop"),
        }
    };
    let outcome = outcome.await;
    // It refuses a tree with a mount in it.
    let removed = scratch.map_or(Ok(()), |dir| {
        pannier_linux::mounts::remove_tree(&dir).with_context(|| format!("cannot remove {}", dir.display()))
    });
    outcome.and(removed).map(|()| ExitCode::SUCCESS)
}

/// A directory that tasks of any user can pass through. It is not removed when dropped, since it will hold mounts.
pub fn scratch_dir() -> anyhow::Result<std::path::PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let dir = tempfile::Builder::new().prefix("pannier").permissions(PermissionsExt::from_mode(0o711)).tempdir();
    Ok(dir.context("cannot make a temporary directory")?.keep())
}

async fn told_to_stop(signals: &mut Signals, reload: impl Fn()) -> Told {
    loop {
        match signals.next().await {
            Told::HangUp => reload(),
            told => return told,
        }
    }
}

fn level(level: LogLevel) -> LevelFilter {
    match level {
        LogLevel::Trace => LevelFilter::TRACE,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Off => LevelFilter::OFF,
    }
}

fn log_format(config: &AgentConfig) -> pannier_log::Format {
    pannier_log::Format { is_json: config.log_json, has_location: config.log_include_location }
}

/// Whether the tasks are about to end with the agent: systemd is shutting down, or the agent is a container's init.
async fn is_machine_stopping() -> bool {
    if std::process::id() == 1 {
        return true;
    }
    // systemd is at its busiest when a shutdown begins. The node keeps its lease meanwhile.
    const PATIENCE: Duration = Duration::from_secs(30);
    let mut ask = tokio::process::Command::new("systemctl");
    let asked = timeout(PATIENCE, async { ask.arg("is-system-running").kill_on_drop(true).output().await });
    Path::new("/run/systemd/system").exists()
        && matches!(asked.await, Ok(Ok(answer)) if answer.stdout.starts_with(b"stopping"))
}

impl Agent {
    pub async fn start(config: AgentConfig) -> anyhow::Result<Self> {
        // All that can be wrong with the set-up shows before anything is changed.
        let mut http = parts::http_endpoint(&config)?;
        security::check_closed(&config)?;
        let security = security::of(&config)?;
        let transport = &security.transport;
        let mut discovery = Discovery::start(neighbours::consul(&config.consul)?, &config)?;
        let server_config =
            config.server.enabled.then(|| parts::server(&config, http.advertise, &discovery, transport)).transpose()?;
        let own_server = server_config.as_ref().map(|server| server.advertise.rpc);
        config
            .client
            .enabled
            .then(|| parts::node(&config, http.advertise, own_server, &discovery, transport))
            .transpose()?;
        for dir in [parts::server_dir(&config), parts::state_dir(&config)].iter().filter(|dir| dir.exists()) {
            DirLock::take(dir)?;
        }
        let posters = config.server.webhooks.iter().map(|(name, webhook)| Poster::new(name, webhook));
        let posters = posters.collect::<anyhow::Result<Vec<_>>>()?;
        let mut dns = Vec::new();
        for &address in &config.dns.listen {
            let bound = DnsListener::bind(address, config.dns.token.clone()).await;
            dns.push(bound.with_context(|| format!("cannot answer DNS on {address}"))?);
        }
        let listener =
            TcpListener::bind(http.listen).await.with_context(|| format!("cannot listen on {}", http.listen))?;
        if http.advertise.port() == 0 {
            http.advertise.set_port(listener.local_addr()?.port());
        }

        let mut server = None;
        let mut node = None;
        if config.server.enabled {
            let files = getrlimit(Resource::Nofile);
            setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
            server = Some(threads::start_server(parts::server(&config, http.advertise, &discovery, transport)?).await?);
        }
        if config.client.enabled {
            let own_server = server.as_ref().map(|server| server.config().advertise.rpc);
            let node_config = parts::node(&config, http.advertise, own_server, &discovery, transport)?;
            if node_config.servers.is_empty() && parts::servers_of_node(&config).next().is_none() {
                tracing::warn!("the client's block names no servers, so it waits to find them in Consul");
            }
            node = Some(Node::start(node_config).await?);
        }
        if config.consul.auto_advertise {
            let [rpc, serf] = parts::server_endpoints(&config)?;
            let own = server.as_ref().map(|server| &server.config().advertise);
            let endpoints =
                own.map(|own| [Endpoint { advertise: own.rpc, ..rpc }, Endpoint { advertise: own.serf, ..serf }]);
            discovery.advertise(&config, http, endpoints);
        }
        let info = AgentInfo {
            name: parts::name(&config),
            region: config.region.clone(),
            datacenter: config.datacenter.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            http: http.advertise,
            node: node.as_ref().map(Node::id),
        };
        let upstream = node.as_ref().map_or_else(|| watch::channel(None).1, Node::upstream);
        let mut api = JoinSet::new();
        for (poster, server) in posters.into_iter().zip(server.iter().cycle()) {
            api.spawn(poster.run(server.clone()));
        }
        api.spawn(pannier_api::serve_with_dns(
            listener,
            dns,
            pannier_api::Agent {
                info: info.clone(),
                server: server.clone(),
                node: node.as_ref().map(Node::handle),
                upstream,
                security: security.clone(),
                ui: config.ui.clone(),
                metrics: pannier_api::Metrics::new(config.telemetry.clone()),
            },
        ));
        if let Some(wallet) = security::wallet(&config) {
            let keeper = Keeper::new(wallet, &config, &security, server.clone(), node.as_ref())?;
            api.spawn(keeper.run());
        }
        tracing::info!(
            name = info.name,
            server = server.is_some(),
            client = node.is_some(),
            "Pannier {} is serving {}://{}",
            info.version,
            if config.tls.http { "https" } else { "http" },
            info.http
        );
        let agent =
            Self { config, server, node, info, discovery: discovery.into(), security, listen: http.listen, _api: api };
        agent.warn_if_open(&agent.config.tls);
        Ok(agent)
    }

    fn warn_if_open(&self, tls: &TlsConfig) {
        let of_server = self.server.iter().flat_map(|server| &server.config().listen);
        for warning in security::warnings(&self.config, tls, self.listen, of_server.copied()) {
            tracing::warn!("{warning}");
        }
    }

    fn reload(&self, flags: &Flags) {
        let apply = |new: AgentConfig| {
            security::check_closed(&AgentConfig { tls: new.tls.clone(), ..self.config.clone() })?;
            security::reload(&self.security, &self.config, &new.tls).map(|()| new)
        };
        match flags.clone().load().and_then(apply) {
            Ok(new) => {
                pannier_log::set_level(level(new.log_level));
                self.warn_if_open(&new.tls);
                tracing::info!(
                    "reloaded the `tls` block and `log_level`; other settings need a restart, which tasks outlive"
                );
            }
            Err(error) => tracing::error!("cannot reload, so nothing has changed: {error:#}"),
        }
    }

    /// Returns only if the agent cannot go on.
    async fn serve(&self) -> anyhow::Error {
        if let (true, Some(dir)) = (self.config.dev_mode, &self.config.data_dir)
            && let Err(error) = async { self.submit(local_plugin::registration(&dir.join("volumes"))?).await }.await
        {
            return error.context("cannot start the local plugin");
        }
        let server = self.server.as_ref().map(Server::failed);
        let node = self.node.as_ref().map(Node::failed);
        tokio::select! {
            Some(reason) = async { Some(server?.await) } => anyhow::anyhow!("the server cannot go on: {reason}"),
            Some(reason) = async { Some(node?.await) } => anyhow::anyhow!("the node cannot go on: {reason}"),
        }
    }

    /// Waits for this agent's own server to lead.
    async fn submit(&self, command: Command) -> anyhow::Result<()> {
        let server = self.server.as_ref().context("the agent has no server")?;
        let elected = async {
            while !server.is_leader() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(ELECTION_PATIENCE, elected).await.context("the server did not become the leader")?;
        Ok(server.submit(command).await.map(drop)?)
    }

    async fn stop(&self, told: Told) -> anyhow::Result<()> {
        if self.config.dev_mode {
            return self.dismantle().await;
        }
        let leaves =
            if told == Told::Interrupt { self.config.leave_on_interrupt } else { self.config.leave_on_terminate };
        if let Some(node) = &self.node {
            let drain = self.config.client.drain_on_shutdown.filter(|_| leaves);
            let is_clean = match drain {
                _ if is_machine_stopping().await => node.vacate(Some(Span::ZERO), false).await,
                Some(drain) => {
                    let deadline = if drain.force {
                        Some(Span::ZERO)
                    } else {
                        Some(drain.deadline).filter(|deadline| *deadline != Span::ZERO)
                    };
                    node.vacate(deadline, drain.ignore_system_jobs).await
                        && (!drain.ignore_system_jobs || node.pause().await)
                }
                None => node.pause().await,
            };
            if !is_clean {
                tracing::warn!(
                    "the servers did not confirm the stop, so this node will be taken for lost when its lease ends"
                );
            }
            node.stop();
        }
        if let Some(server) = &self.server {
            if leaves && let Err(error) = server.leave().await {
                tracing::warn!(%error, "could not leave the cluster");
            }
            server.stop().await;
        }
        self.discovery.lock().await.withdraw().await;
        Ok(())
    }

    /// Stops every task, and leaves nothing mounted or running.
    pub async fn dismantle(&self) -> anyhow::Result<()> {
        if let Some(node) = &self.node {
            node.vacate(Some(Span::ZERO), false).await;
        }
        self.clear_out().await
    }
}
