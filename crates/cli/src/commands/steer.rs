//! Promoting, failing, pausing and resuming deployments.

use clap::Args;
use serde_json::{Value, json};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::follow::Detach;
use crate::format::Fields;
use crate::lookup::{Kind, find_job};
use crate::terminal::say;

/// Returns the deployment's whole ID, and the reply.
async fn steer(client: &Client, action: &str, typed: &str, body: Value) -> Result<(String, Value)> {
    let id = Kind::Deployment.find(client, typed).await?.text("ID");
    let reply = client.put(&["deployment", action, &id]).body(body).json().await?;
    Ok((id, reply))
}

#[derive(Args)]
pub struct Promote {
    /// Promote only this group. It can be repeated
    #[arg(long)]
    group: Vec<String>,
    #[command(flatten)]
    detach: Detach,
    id: String,
}

impl Promote {
    pub async fn job(self, client: &Client) -> Result {
        let (client, job) = find_job(client, &self.id).await?;
        match client.get(&["job", &job, "deployment"]).json().await? {
            Value::Null => Err(Error::input(format!("Job {job:?} has no deployment to promote"))),
            latest => Self { id: latest.text("ID"), ..self }.deployment(&client).await,
        }
    }

    pub async fn deployment(self, client: &Client) -> Result {
        let body = json!({"All": self.group.is_empty(), "Groups": self.group});
        let (_, reply) = steer(client, "promote", &self.id, body).await?;
        self.detach.or_follow(client, &reply).await
    }
}

#[derive(Args)]
pub struct Steer {
    #[command(flatten)]
    detach: Detach,
    deployment: String,
}

impl Steer {
    pub async fn fail(self, client: &Client) -> Result {
        let (id, reply) = steer(client, "fail", &self.deployment, json!({})).await?;
        let reverted = reply["RevertedJobVersion"].as_u64().map(|it| format!(". Auto-reverted to job version {it}."));
        say(format_args!("Deployment {id:?} failed{}", reverted.unwrap_or_default()))?;
        self.detach.or_follow(client, &reply).await
    }

    pub async fn unblock(self, client: &Client) -> Result {
        let (_, reply) = steer(client, "unblock", &self.deployment, json!({})).await?;
        self.detach.or_follow(client, &reply).await
    }

    pub async fn resume(self, client: &Client) -> Result {
        let (id, reply) = steer(client, "pause", &self.deployment, json!({"Pause": false})).await?;
        say(format_args!("Deployment {id:?} resumed"))?;
        self.detach.or_follow(client, &reply).await
    }
}

pub async fn pause(client: &Client, typed: &str) -> Result {
    let (id, _) = steer(client, "pause", typed, json!({"Pause": true})).await?;
    say(format_args!("Deployment {id:?} paused"))
}
