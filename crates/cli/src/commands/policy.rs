//! `scaling policy`.

use clap::Subcommand;
use serde_json::Value;

use crate::args::Listing;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::format::{Fields, joined, pairs, row, table};
use crate::terminal::{pretty, say, section};

const POLICIES: &[&str] = &["scaling", "policies"];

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

fn target(policy: &Value) -> String {
    joined(&["Namespace", "Job", "Group"].map(|key| format!("{key}:{}", policy["Target"].str(key))))
}

fn list(client: &Client, policies: &[Value]) -> String {
    let line = |each: &Value| [vec![client.id(each, "ID")], row(each, "Enabled|Type"), vec![target(each)]].concat();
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
                let request = client.get(POLICIES).query("job", job.unwrap_or_default());
                let (found, _) = request.query("type", kind.unwrap_or_default()).page().await?;
                if listing.is_raw() { listing.print(&found) } else { say(list(client, &found)) }
            }
            Self::Policy(Policy::Info { listing, id: None }) => listing.print(&client.get(POLICIES).json().await?),
            Self::Policy(Policy::Info { listing, id: Some(typed) }) => info(client, &typed, &listing).await,
        }
    }
}

async fn info(client: &Client, typed: &str, listing: &Listing) -> Result {
    let policy = match &client.get(POLICIES).query("prefix", typed).page().await?.0[..] {
        [only] => client.get(&["scaling", "policy", only.str("ID")]).json().await?,
        [] => return Err(Error::input(format!("No scaling policies with prefix or ID {typed:?} found"))),
        all => {
            return Err(Error::input(format!("Prefix {typed:?} matched multiple policies\n\n{}", list(client, all))));
        }
    };
    if listing.is_raw() {
        return listing.print(&policy);
    }
    let basics = [("ID", client.id(&policy, "ID")), ("Enabled", policy.text("Enabled")), ("Target", target(&policy))];
    say(pairs(basics.into_iter().chain(["Min", "Max"].map(|key| (key, policy.text(key))))))?;
    section("Policy:", pretty(&policy["Policy"])?)
}
