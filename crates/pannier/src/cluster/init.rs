//! `cluster init`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use pannier_agent_config::AgentConfig;
use pannier_cli::Contexts;
use pannier_hcl::units::parse_duration;
use pannier_host::write_durably;
use pannier_linux::mounts::remove_tree;
use pannier_model::{AgentRole, CERTIFICATE_LIFETIME, JOIN_TOKEN_LIFETIME, Secret, Span};
use pannier_server::{Application, Config, Server};
use pannier_tls::{Applicant, Key};
use pannier_wire::{JoinTokenRequest, endpoint};
use tokio::time::{sleep, timeout};

use super::machine::{Machine, refuse_foreign_state, wallet_of};
use super::{Setup, address, checks, tell};
use crate::agent::certificates::reach_of;
use crate::agent::parts;

const ELECTION_PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    setup: Setup,
    /// How long each agent's certificate lasts. Agents renew theirs after a third of that [default: 168h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    certificate_lifetime: Option<Span>,
    /// The cluster's region [default: global]
    #[arg(long)]
    region: Option<String>,
}

/// What the first machine keeps of the founding.
struct Founded {
    root_token: Option<Secret>,
    join_token: Secret,
}

/// While it is there and the machine is no member, the server's directory is that of an `init` that has not ended.
fn unfinished_mark(config: &AgentConfig) -> PathBuf {
    wallet_of(config).dir().with_file_name("unfinished-init")
}

fn undo_unfinished(config: &AgentConfig) -> anyhow::Result<()> {
    let mark = unfinished_mark(config);
    if !mark.exists() {
        return Ok(());
    }
    for path in [parts::server_dir(config), wallet_of(config).dir().into(), mark] {
        remove_tree(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

impl Init {
    pub async fn run(self) -> anyhow::Result<()> {
        let mut machine = Machine::inspect(&self.setup.places)?;
        if machine.is_member() {
            return self.run_again(&machine).await;
        }
        let interface = self.setup.advertise.map_or_else(address::choose, address::find)?;
        let mut membership = machine.plan(&self.setup, AgentRole::Server, interface)?;
        membership.region = self.region.clone().unwrap_or(membership.region);
        let config = machine.config_with(&membership)?;
        checks::run(&machine, &config)?;
        if !unfinished_mark(&config).exists() {
            refuse_foreign_state(&config)?;
        }
        if self.setup.check {
            return Ok(());
        }
        undo_unfinished(&config)?;
        let made = async {
            let Founded { root_token, join_token } = self.found(&config).await?;
            machine.become_member(&membership, root_token).map(|()| join_token)
        };
        let join_token = match made.await {
            Err(error) if !machine.is_member() => return undo_unfinished(&config).and(Err(error)),
            made => made?,
        };
        remove_tree(&unfinished_mark(&config))?;
        machine.start_agent().await?;
        tell(format_args!(
            "\n{} is the cluster's first server and node, at {}.",
            membership.name, membership.interface.address
        ));
        tell_how_to_join(&join_token);
        Ok(())
    }

    /// The server runs in this process and listens nowhere, so nobody else can take the first token.
    async fn found(&self, config: &AgentConfig) -> anyhow::Result<Founded> {
        let mark = unfinished_mark(config);
        let marked = mark.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| write_durably(&mark, b""));
        marked.with_context(|| format!("cannot write {}", mark.display()))?;
        let own = Config {
            region: config.region.clone(),
            advertise: parts::member(config, parts::http_endpoint(config)?.advertise)?,
            listen: Vec::new(),
            leader: parts::leader_settings(config),
            ..Config::alone(parts::server_dir(config))
        };
        let server = Server::start(own).await?;
        let founded = self.furnish(&server, config).await;
        server.stop().await;
        founded
    }

    async fn furnish(&self, server: &Server, config: &AgentConfig) -> anyhow::Result<Founded> {
        let leads = async {
            while server.confirmed_state().await.is_err() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(ELECTION_PATIENCE, leads).await.context("the new server did not start")?;
        let key = Key::generate()?;
        let founder = Application {
            applicant: Applicant::from_request(&key.request()?)?,
            name: parts::name(config),
            role: AgentRole::Server,
            reach: reach_of(config)?,
            family: None,
        };
        let admitted = server.found(founder, self.certificate_lifetime.unwrap_or(CERTIFICATE_LIFETIME)).await?;
        wallet_of(config).keep(&key, &admitted.issued)?;
        let (_, join_token) = server.create_join_token(AgentRole::Server, JOIN_TOKEN_LIFETIME, None).await?;
        Ok(Founded { root_token: admitted.root_token, join_token })
    }

    async fn run_again(&self, machine: &Machine) -> anyhow::Result<()> {
        ensure!(
            machine.role() == AgentRole::Server,
            "this machine is a node of a cluster; `cluster leave` undoes that"
        );
        checks::run(machine, &machine.config)?;
        tell("\nThis machine is a server of a cluster already, and stays as it is.");
        if self.setup.check {
            return Ok(());
        }
        remove_tree(&unfinished_mark(&machine.config))?;
        machine.start_agent().await?;
        let client = machine.client(Contexts::of_this_user()?.get(Contexts::LOCAL)?.token)?;
        let request = JoinTokenRequest { role: AgentRole::Server, ..JoinTokenRequest::default() };
        match client.call(endpoint::CREATE_JOIN_TOKEN, []).body(&request).read().await {
            Ok(made) => tell_how_to_join(&made.token),
            Err(error) if error.may_pass() && !machine.uses_unit() => {
                tell("Then `cluster token create` makes a join token.")
            }
            Err(error) => return Err(error).context("cannot make a join token"),
        }
        Ok(())
    }
}

fn tell_how_to_join(Secret(token): &Secret) {
    tell(format_args!(
        "To add the second and the third server, run this on each within an hour:\n\n  \
         sudo pannier cluster join -server {token}\n\n\
         Without -server, a machine is only a node. Whoever has this token can take over the cluster;\n\
         `pannier cluster token create` makes one that is only for nodes."
    ));
}
