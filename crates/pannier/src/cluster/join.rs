//! `cluster join`.

use std::io::Read;

use anyhow::{Context, ensure};
use pannier_model::AgentRole;
use pannier_protocol::CertificateErrand;
use pannier_tls::Invitation;
use pannier_wire::EnrolRequest;

use super::introduction::Introduction;
use super::machine::{Machine, refuse_foreign_state, wallet_of};
use super::{Setup, address, checks, tell, unit};
use crate::agent::certificates::{ask_leader, reach_of};
use crate::agent::{parts, security};

/// Far more than a token has.
const INPUT_BYTES_MAX: u64 = 4096;

#[derive(clap::Args)]
pub struct Join {
    /// Be a server as well as a node
    #[arg(long)]
    server: bool,
    #[command(flatten)]
    setup: Setup,
    /// A join token, or - to read it from standard input
    token: String,
}

impl Join {
    fn invitation(&self) -> anyhow::Result<Invitation> {
        if self.token != "-" {
            return Ok(self.token.parse()?);
        }
        let mut bytes = Vec::new();
        std::io::stdin().take(INPUT_BYTES_MAX).read_to_end(&mut bytes).context("cannot read the token")?;
        Ok(pannier_text::decode(&bytes).context("cannot read the token")?.parse()?)
    }

    pub async fn run(self) -> anyhow::Result<()> {
        let invitation = self.invitation()?;
        let mut machine = Machine::inspect(&self.setup.places)?;
        let role = if self.server { AgentRole::Server } else { AgentRole::Node };
        ensure!(
            !machine.is_member() || machine.role() == role,
            "this machine is a {} of a cluster; join it as that again, or run `pannier cluster leave` first",
            machine.role()
        );
        let introduction = Introduction::by(&invitation).await?;
        let interface = self.setup.advertise.map_or_else(|| address::towards(introduction.server), address::find)?;
        let mut membership = machine.plan(&self.setup, role, interface)?;
        let config = machine.config_with(&membership)?;
        checks::run(&machine, &config)?;
        introduction.check_rpc().await?;
        if !machine.is_member() {
            refuse_foreign_state(&config)?;
        }
        if self.setup.check {
            return Ok(());
        }
        if machine.is_member() && is_in_good_standing(&machine, &introduction).await {
            tell("\nThis machine is in that cluster already, and stays as it is.");
            return machine.start_agent().await;
        }

        let wallet = wallet_of(&config);
        let key = wallet.joining_key()?;
        let request = EnrolRequest {
            secret: invitation.secret(),
            signing_request: key.request()?,
            name: parts::name(&config),
            role,
            reach: reach_of(&config)?,
            family: wallet.holder().ok().filter(|_| machine.is_member()).map(|holder| holder.family),
        };
        let enrolled = match introduction.enrol(&request).await {
            Ok(enrolled) => enrolled,
            // The servers may have let this key in.
            Err(error) if error.may_pass() => return Err(error).context("the join was cut off; run it again"),
            Err(error) => {
                wallet.drop_joining_key()?;
                return Err(error).context("the cluster refuses this machine, so nothing was changed");
            }
        };
        if machine.is_member() && machine.uses_unit() {
            unit::stop()?;
        }
        wallet.keep(&key, &enrolled.issued)?;
        membership.region = enrolled.region;
        membership.servers = enrolled.servers;
        machine.become_member(&membership, enrolled.root_token)?;
        wallet.drop_joining_key()?;
        machine.start_agent().await?;
        tell(format_args!("\n{} has joined as a {role}, at {}.", membership.name, membership.interface.address));
        if role == AgentRole::Server && membership.servers.len() == 1 {
            tell("Two servers cannot do without either, so add a third.");
        }
        Ok(())
    }
}

/// Whether those servers take the certificate that the machine has.
async fn is_in_good_standing(machine: &Machine, introduction: &Introduction) -> bool {
    let Ok(security) = security::of(&machine.config) else { return false };
    ask_leader(&security.transport, introduction.servers.clone(), &CertificateErrand::Confirm).await.is_ok()
}
