//! `scaling policy`.

use clap::Subcommand;
use pannier_wire::{ScalingEntry, ScalingPolicy, ScalingTarget, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::{fields, row, table};
use crate::options::Listing;
use crate::terminal::{pretty, say, section};

#[derive(Subcommand)]
pub enum Scaling {
    /// Look at the `scaling` blocks of jobs
    #[command(subcommand)]
    Policy(Policy),
}

#[derive(Subcommand)]
pub enum Policy {
    /// List the policies
    List {
        /// Only this job's
        #[arg(long)]
        job: Option<String>,
        /// Only those of this type
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show a policy
    Info {
        #[command(flatten)]
        listing: Listing,
        /// An ID or the start of one. Without it, -json and -t are given the list
        #[arg(required_unless_present_any = ["json", "template"])]
        id: Option<String>,
    },
}

fn target(ScalingTarget { namespace, job, group }: &ScalingTarget) -> String {
    format!("Namespace:{namespace},Job:{job},Group:{group}")
}

fn list(client: &Client, policies: &[ScalingEntry]) -> String {
    let line = |it: &ScalingEntry| row![client.id(it.id), it.enabled, it.policy_type, target(&it.target)];
    if policies.is_empty() {
        "No policies found".into()
    } else {
        table("ID|Enabled|Type|Target", policies.iter().map(line))
    }
}

impl Scaling {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Policy(Policy::List { job, kind, listing }) => {
                let request = client.call(endpoint::SCALING_POLICIES, []).query("job", job.unwrap_or_default());
                let found = request.query("type", kind.unwrap_or_default()).read().await?;
                if listing.is_raw() { listing.print(&found) } else { say(list(client, &found)) }
            }
            Self::Policy(Policy::Info { listing, id: None }) => {
                listing.print(&client.call(endpoint::SCALING_POLICIES, []).json().await?)
            }
            Self::Policy(Policy::Info { listing, id: Some(typed) }) => info(client, &typed, &listing).await,
        }
    }
}

async fn info(client: &Client, typed: &str, listing: &Listing) -> Result {
    let policy = match &client.call(endpoint::SCALING_POLICIES, []).query("prefix", typed).read().await?[..] {
        [only] => client.call(endpoint::SCALING_POLICY, [&only.id.to_string()]).read().await?,
        [] => return Err(Error::input(format!("No scaling policies with prefix or ID {typed:?} found"))),
        all => {
            return Err(Error::input(format!("Prefix {typed:?} matched multiple policies\n\n{}", list(client, all))));
        }
    };
    if listing.is_raw() {
        return listing.print(&policy);
    }
    let ScalingPolicy { entry, min, max, policy } = policy;
    say(
        fields! { "ID" => client.id(entry.id), "Enabled" => entry.enabled, "Target" => target(&entry.target), "Min" => min, "Max" => max },
    )?;
    section("Policy:", pretty(&policy)?)
}
