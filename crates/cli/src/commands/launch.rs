//! `job dispatch` and `job periodic force`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::{Args, Subcommand};
use serde_json::json;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::read_bytes;
use crate::follow::{self, Detach};
use crate::format::{Fields, pairs};
use crate::lookup::find_parent;
use crate::terminal::say;

#[derive(Args)]
pub struct Dispatch {
    /// Set a metadata key that the job allows
    #[arg(long, value_name = "KEY=VALUE")]
    meta: Vec<String>,
    /// A second dispatch with this token launches nothing, and names the first
    #[arg(long, value_name = "TOKEN")]
    idempotency_token: Option<String>,
    /// Text to put into the new job's ID
    #[arg(long, value_name = "TEXT")]
    id_prefix_template: Option<String>,
    /// Return once the job is dispatched
    #[arg(long)]
    detach: bool,
    job: String,
    /// A file with the payload, or - for standard input
    payload: Option<PathBuf>,
}

impl Dispatch {
    pub async fn run(self, client: &Client) -> Result {
        let mut meta = BTreeMap::new();
        for pair in &self.meta {
            let malformed = || Error::input(format!("Error: -meta takes KEY=VALUE, not {pair:?}"));
            meta.extend([pair.split_once('=').ok_or_else(malformed)?]);
        }
        let payload = self.payload.as_deref().map(read_bytes).transpose()?;
        let payload = payload.map(|(_, bytes)| BASE64_STANDARD.encode(bytes));
        let (client, id) = find_parent(client, &self.job, "ParameterizedJob", "parameterized").await?;
        let body = json!({"Meta": meta, "Payload": payload, "IdPrefixTemplate": self.id_prefix_template});
        let request = client.put(&["job", &id, "dispatch"]).body(body);
        let reply = request.query("idempotency_token", self.idempotency_token.unwrap_or_default()).json().await?;
        let facts =
            [("Dispatched Job ID", reply.text("DispatchedJobID")), ("Evaluation ID", client.id(&reply, "EvalID"))];
        say(pairs(facts.into_iter().filter(|(_, value)| !value.is_empty())))?;
        if self.detach || reply.str("EvalID").is_empty() {
            return Ok(());
        }
        say("")?;
        follow::evaluation(&client, reply.str("EvalID")).await
    }
}

#[derive(Subcommand)]
pub enum Periodic {
    /// Launch a periodic job now, even if it prohibits overlap
    Force {
        #[command(flatten)]
        detach: Detach,
        job: String,
    },
}

impl Periodic {
    pub async fn run(self, client: &Client) -> Result {
        let Self::Force { detach, job } = self;
        let (client, id) = find_parent(client, &job, "Periodic", "periodic").await?;
        let reply = client.put(&["job", &id, "periodic", "force"]).json().await?;
        if detach.detach {
            say("Force periodic successful")?;
        }
        detach.or_follow(&client, &reply).await
    }
}
