//! Promoting, failing, pausing and resuming deployments.

use clap::Args;
use pannier_wire::{Deployment, Endpoint, SteerRequest, Steered, endpoint};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::follow::Detach;
use crate::lookup::{find_id, find_job};
use crate::terminal::say;

/// Returns the deployment's whole ID, and the reply.
async fn steer(
    client: &Client,
    action: Endpoint<SteerRequest, Steered, 1>,
    typed: &str,
    body: SteerRequest,
) -> Result<(String, Steered)> {
    let id = find_id::<Deployment>(client, typed).await?;
    let reply = client.call(action, [&id]).body(&body).read().await?;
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
        match client.call(endpoint::LATEST_DEPLOYMENT, [&job]).read().await? {
            None => Err(Error::input(format!("Job {job:?} has no deployment to promote"))),
            Some(latest) => Self { id: latest.id.to_string(), ..self }.deployment(&client).await,
        }
    }

    pub async fn deployment(self, client: &Client) -> Result {
        let groups: Vec<_> = self.group.into_iter().map(Into::into).collect();
        let body = SteerRequest { all: groups.is_empty(), groups, ..SteerRequest::default() };
        let (_, reply) = steer(client, endpoint::PROMOTE_DEPLOYMENT, &self.id, body).await?;
        self.detach.or_follow(client, Some(reply.eval)).await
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
        let (id, reply) = steer(client, endpoint::FAIL_DEPLOYMENT, &self.deployment, SteerRequest::default()).await?;
        let reverted = reply.reverted_job_version.map(|it| format!(". Auto-reverted to job version {it}."));
        say(format_args!("Deployment {id:?} failed{}", reverted.unwrap_or_default()))?;
        self.detach.or_follow(client, Some(reply.eval)).await
    }

    pub async fn unblock(self, client: &Client) -> Result {
        let (_, reply) = steer(client, endpoint::UNBLOCK_DEPLOYMENT, &self.deployment, SteerRequest::default()).await?;
        self.detach.or_follow(client, Some(reply.eval)).await
    }

    pub async fn resume(self, client: &Client) -> Result {
        let (id, reply) = steer(client, endpoint::PAUSE_DEPLOYMENT, &self.deployment, pausing(false)).await?;
        say(format_args!("Deployment {id:?} resumed"))?;
        self.detach.or_follow(client, Some(reply.eval)).await
    }
}

fn pausing(pause: bool) -> SteerRequest {
    SteerRequest { pause, ..SteerRequest::default() }
}

pub async fn pause(client: &Client, typed: &str) -> Result {
    let (id, _) = steer(client, endpoint::PAUSE_DEPLOYMENT, typed, pausing(true)).await?;
    say(format_args!("Deployment {id:?} paused"))
}
