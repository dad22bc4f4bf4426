//! `cluster leave`.

use anyhow::{Context, ensure};
use pannier_agent_config::AgentConfig;
use pannier_cli::Contexts;
use pannier_hcl::units::parse_duration;
use pannier_linux::mounts::remove_tree;
use pannier_model::Span;

use super::machine::{Machine, Places, wallet_of};
use super::{tell, unit};
use crate::agent::{Agent, parts};

#[derive(clap::Args)]
pub struct Leave {
    /// How long its allocations have to move, before they are stopped
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "5m")]
    deadline: Span,
    /// Stop its tasks at once, and go on if no leader answers. On the last server, this destroys the cluster
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    places: Places,
}

impl Leave {
    pub async fn run(self) -> anyhow::Result<()> {
        let machine = Machine::inspect(&self.places)?;
        if !machine.is_member() {
            tell("This machine is in no cluster that `cluster init` or `cluster join` has set up.");
            return Ok(());
        }
        if machine.uses_unit() {
            unit::stop()?;
        }
        // Without a certificate, this is a leave that was interrupted once it had ended all else.
        if wallet_of(&machine.config).identity_file().exists()
            && let Err(error) = self.withdraw(machine.config.clone()).await
        {
            if machine.uses_unit() {
                unit::start()?;
            }
            return Err(error);
        }
        remove_state(&machine.config)?;
        Contexts::of_this_user()?.remove(Contexts::LOCAL)?;
        if machine.uses_unit() {
            unit::disable()?;
        }
        machine.remove_own_file()?;
        tell("This machine has left its cluster. Volumes' data and your own configuration files are untouched.");
        Ok(())
    }

    /// This process becomes the agent, and adopts the tasks. So it needs no token, and can say what goes wrong.
    async fn withdraw(&self, config: AgentConfig) -> anyhow::Result<()> {
        let agent = Agent::start(config).await.context("cannot take over from the agent, which has to be stopped")?;
        match self.take_leave(&agent).await {
            Ok(()) => {}
            Err(error) if self.force => tell(format_args!("{error:#}; so purge this node from a server")),
            Err(error) => {
                agent.pause().await;
                return Err(error.context("this machine stays in its cluster; -force leaves all the same"));
            }
        }
        agent.clear_out().await
    }

    async fn take_leave(&self, agent: &Agent) -> anyhow::Result<()> {
        agent.await_leader().await?;
        let is_last_server = agent.is_last_server();
        ensure!(
            self.force || !is_last_server,
            "it is the last server, so the cluster's jobs and secrets would be lost"
        );
        tell("Draining the node...");
        agent.drain(if self.force { Span::ZERO } else { self.deadline }).await?;
        if is_last_server { Ok(()) } else { agent.sign_off().await }
    }
}

fn remove_state(config: &AgentConfig) -> anyhow::Result<()> {
    let dirs =
        [wallet_of(config).dir().into(), parts::server_dir(config), parts::state_dir(config), parts::alloc_dir(config)];
    dirs.iter().try_for_each(|dir| remove_tree(dir).with_context(|| format!("cannot remove {}", dir.display())))
}
