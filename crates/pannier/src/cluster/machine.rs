//! What this machine has of Pannier: its files, root's context and its agent.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use pannier_agent_config::AgentConfig;
use pannier_cli::{Context, Contexts};
use pannier_client::{Client, Credentials, parse_address};
use pannier_hcl::Source;
use pannier_host::write_durably;
use pannier_https::Tls;
use pannier_model::{AgentRole, Interface, Secret};
use pannier_tls::{Role, Wallet};
use pannier_wire::{AgentHealth, endpoint};
use tokio::time::{Instant, sleep};

use super::membership::Membership;
use super::{Setup, tell, unit};
use crate::agent::{parts, read_sources};

/// It sorts first, so that any file of the operator's overrides it.
const OWN_FILE: &str = "00-cluster.hcl";
const DATA_DIR: &str = "/var/lib/pannier";
const NAME_BYTES_MAX: usize = 64;
const START_PATIENCE: Duration = Duration::from_secs(120);
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, clap::Args)]
pub struct Places {
    /// Leave systemd alone. Run `pannier agent -config DIR` yourself
    #[arg(long)]
    no_unit: bool,
    /// Where the agent's files are, with -no-unit
    #[arg(long, value_name = "DIR", default_value = unit::CONFIG_DIR)]
    config_dir: PathBuf,
}

pub struct Machine {
    places: Places,
    /// The operator's files.
    others: Vec<Source>,
    /// What all the files say together.
    pub config: AgentConfig,
    is_member: bool,
}

impl Machine {
    pub fn inspect(places: &Places) -> anyhow::Result<Self> {
        let dir = &places.config_dir;
        ensure!(places.no_unit || dir == Path::new(unit::CONFIG_DIR), "the unit reads only {}", unit::CONFIG_DIR);
        let own_file = dir.join(OWN_FILE);
        let mut sources = if dir.exists() { read_sources(dir)? } else { Vec::new() };
        let config = AgentConfig::default().load(&sources)?.value;
        sources.retain(|source| Path::new(source.name()) != own_file);
        let is_member = own_file.exists();
        let has_servers = !config.client.servers.is_empty() || !config.client.server_join.retry_join.is_empty();
        ensure!(
            is_member || !(config.server.enabled || has_servers || config.tls.http || config.tls.rpc),
            "the files in {} set up an agent already, and not by `pannier cluster`; docs/security.md says how to close \
             such a cluster",
            dir.display()
        );
        Ok(Self { places: places.clone(), others: sources, config, is_member })
    }

    /// Whether `init` or `join` has ended here.
    pub fn is_member(&self) -> bool {
        self.is_member
    }

    pub fn uses_unit(&self) -> bool {
        !self.places.no_unit
    }

    pub fn role(&self) -> AgentRole {
        if self.config.server.enabled { AgentRole::Server } else { AgentRole::Node }
    }

    /// What the flags leave open is as the files have it.
    pub fn plan(&self, setup: &Setup, role: AgentRole, interface: Interface) -> anyhow::Result<Membership> {
        let name = setup.name.clone().unwrap_or_else(|| parts::name(&self.config));
        let is_plain = name.chars().all(|each| each.is_ascii_alphanumeric() || "-_.".contains(each));
        ensure!(
            is_plain && (1..=NAME_BYTES_MAX).contains(&name.len()),
            "a machine's name has 1 to {NAME_BYTES_MAX} letters, digits, dots, - and _, unlike {name:?}; give -name"
        );
        let flagged_dir = setup.data_dir.as_ref().map(std::path::absolute).transpose().context("bad -data-dir")?;
        let data_dir = flagged_dir.or(self.config.data_dir.clone()).unwrap_or(DATA_DIR.into());
        let has_moved = self.is_member && Some(&data_dir) != self.config.data_dir.as_ref();
        ensure!(!has_moved, "this machine has another data directory; leave out -data-dir");
        let kept_names = self.config.tls.dns_names.iter().filter(|_| self.is_member && setup.dns_name.is_empty());
        Ok(Membership {
            name,
            region: self.config.region.clone(),
            datacenter: setup.dc.clone().unwrap_or(self.config.datacenter.clone()),
            data_dir,
            interface,
            role,
            dns_names: setup.dns_name.iter().chain(kept_names).cloned().collect(),
            servers: Vec::new(),
        })
    }

    /// What the agent will make of all its files.
    pub fn config_with(&self, membership: &Membership) -> anyhow::Result<AgentConfig> {
        let own = AgentConfig::default().load(&[Source::new(OWN_FILE, &membership.text())])?.value;
        let config = own.load(&self.others)?.value;
        config.validate()?;
        Ok(config)
    }

    /// The agent's file comes last: until it is there, the machine is no member.
    pub fn become_member(&mut self, membership: &Membership, root_token: Option<Secret>) -> anyhow::Result<()> {
        self.config = self.config_with(membership)?;
        let contexts = Contexts::of_this_user()?;
        contexts.put(Contexts::LOCAL, &self.context(root_token)?)?;
        let file = self.places.config_dir.join(OWN_FILE);
        let written = fs::create_dir_all(&self.places.config_dir);
        let written = written.and_then(|()| write_durably(&file, membership.text().as_bytes()));
        written.with_context(|| format!("cannot write {}", file.display()))?;
        self.is_member = true;
        Ok(contexts.select(Contexts::LOCAL)?)
    }

    pub fn remove_own_file(&self) -> anyhow::Result<()> {
        let file = self.places.config_dir.join(OWN_FILE);
        fs::remove_file(&file).with_context(|| format!("cannot remove {}", file.display()))
    }

    fn context(&self, token: Option<Secret>) -> anyhow::Result<Context> {
        let listen = parts::http_endpoint(&self.config)?.listen;
        let host: IpAddr = if listen.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { listen.ip() };
        Ok(Context {
            address: format!("https://{}", SocketAddr::new(host, listen.port())),
            token,
            authority: Some(wallet_of(&self.config).authorities_file()),
            server_name: Some(Role::from(self.role()).name_in("global")),
        })
    }

    /// Of this machine's own agent.
    pub fn client(&self, token: Option<Secret>) -> anyhow::Result<Client> {
        let Context { address, authority, server_name, .. } = self.context(None)?;
        let tls = Tls { authorities: Vec::from_iter(authority), server_name, ..Tls::default() };
        let credentials = Credentials { token: token.map(|secret| secret.0), basic: None };
        Ok(Client::new(parse_address(&address)?, &tls, credentials)?)
    }

    /// Returns once the agent does its work, or has been left to the user.
    pub async fn start_agent(&self) -> anyhow::Result<()> {
        if !self.uses_unit() {
            tell(format_args!("Start the agent with `pannier agent -config {}`.", self.places.config_dir.display()));
            return Ok(());
        }
        unit::start()?;
        let give_up_at = Instant::now() + START_PATIENCE;
        loop {
            let Err(ailment) = self.check_agent().await else { return Ok(()) };
            if Instant::now() > give_up_at {
                bail!(
                    "the machine is set up, but its agent is not ready: {ailment:#}. It goes on trying. See `journalctl \
                     -u pannier`, and that the servers reach each other's ports 4647 and 4648"
                );
            }
            sleep(LOOK_INTERVAL).await;
        }
    }

    async fn check_agent(&self) -> anyhow::Result<()> {
        let request = self.client(None)?.call(endpoint::AGENT_HEALTH, []).adjust(|it| it.timeout(START_PATIENCE / 6));
        let health: AgentHealth = request.send_for_any_status().await?.json().await?;
        match health.server.or(health.client) {
            Some(verdict) if !verdict.ok => bail!("{}", verdict.message),
            _ => Ok(()),
        }
    }
}

pub fn wallet_of(config: &AgentConfig) -> Wallet {
    Wallet::under(config.data_dir.as_deref().unwrap_or(Path::new(DATA_DIR)))
}

/// An agent's state, which `init` and `join` must not take for their own.
pub fn refuse_foreign_state(config: &AgentConfig) -> anyhow::Result<()> {
    match [parts::server_dir(config), parts::state_dir(config)].iter().find(|dir| dir.exists()) {
        Some(dir) => bail!("{} is from an earlier agent; move it away, or choose another -data-dir", dir.display()),
        None => Ok(()),
    }
}
