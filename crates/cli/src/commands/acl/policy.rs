//! `acl policy`.

use std::path::PathBuf;

use clap::Subcommand;
use pannier_jobspec::parse_policy;
use pannier_model::Rules;
use serde_json::json;

use crate::args::Listing;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::read_source;
use crate::format::{Fields, fields, row};
use crate::terminal::{say, section};

#[derive(Subcommand)]
pub enum Policy {
    /// Create or replace a policy
    Apply {
        #[arg(long, default_value = "", hide_default_value = true)]
        description: String,
        /// Give it to the identities of this job's tasks
        #[arg(long)]
        job: Option<String>,
        /// Only to those of this group
        #[arg(long, requires = "job")]
        group: Option<String>,
        /// Only to that of this task
        #[arg(long, requires = "group")]
        task: Option<String>,
        name: String,
        /// Its rules, or - for standard input
        file: PathBuf,
    },
    /// Delete a policy
    Delete { name: String },
    /// Show a policy
    Info { name: String },
    /// List the policies
    List(Listing),
}

impl Policy {
    pub async fn run(self, client: &Client) -> Result {
        match self {
            Self::Apply { description, job, group, task, name, file } => {
                let source = read_source(&file)?;
                // A failed download would otherwise wipe a policy, with its `deny`.
                if parse_policy(&source)? == Rules::default() {
                    return Err(Error::input(format!("Error: {} has no rules", source.name())));
                }
                let (namespace, [group, task]) =
                    (client.namespace().unwrap_or("default"), [group, task].map(Option::unwrap_or_default));
                let of_job = job.map(|job| json!({"Namespace": namespace, "JobID": job, "Group": group, "Task": task}));
                let body = json!({"Description": description, "Rules": source.text(), "JobACL": of_job});
                client.put(&["acl", "policy", &name]).body(body).send().await?;
                say(format_args!("Successfully wrote {name:?} ACL policy!"))
            }
            Self::Delete { name } => {
                client.delete(&["acl", "policy", &name]).send().await?;
                say(format_args!("Successfully deleted {name} policy!"))
            }
            Self::Info { name } => {
                let policy = client.get(&["acl", "policy", &name]).json().await?;
                say(fields(&policy, "Name|Description|CreateIndex|ModifyIndex"))?;
                if policy["JobACL"].is_object() {
                    section("Associated Workload", fields(&policy["JobACL"], "Namespace|JobID|Group|Task"))?;
                }
                section("Rules", format_args!("\n{}", policy.str("Rules").trim_end()))
            }
            Self::List(listing) => {
                super::list(client, "policies", &listing, "Name|Description", |each| row(each, "Name|Description"))
                    .await
            }
        }
    }
}
