//! Servers and nodes that have found each other.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::api::Api;
use crate::fleet::{Fleet, Seen};
use crate::protection::{Certificates, TOKEN};
use crate::servers::{Recipe, Server};
use crate::{Options, report};

const PATIENCE: Duration = Duration::from_secs(600);
const ELECTION_PATIENCE: Duration = Duration::from_secs(30);
const SUBMITTERS: usize = 8;

pub struct Cluster {
    pub fleet: Fleet,
    /// The leader comes first.
    pub servers: Vec<Server>,
    pub api: Api,
    pub recipe: Recipe,
}

impl Cluster {
    pub async fn start(options: &Options, settings: &str) -> Result<Self> {
        let certificates = Certificates::make(&options.binary)?;
        let binary = options.binary.clone();
        let recipe = Recipe { binary, certificates, count: options.servers, settings: settings.into() };
        let servers = recipe.start_all()?;
        let addresses = servers.iter().map(|it| it.rpc).collect();
        let fleet = Fleet::new(addresses, recipe.certificates.dir())?;
        let api = Api::at(servers[0].http, &recipe.certificates)?;
        let mut cluster = Self { fleet, servers, api, recipe };
        cluster.find_leader().await?;
        let first_token = serde_json::json!({"BootstrapSecret": TOKEN});
        cluster.api.put("acl/bootstrap", &first_token).await?;
        Ok(cluster)
    }

    pub async fn find_leader(&mut self) -> Result<()> {
        let api = Api::at(self.servers[0].http, &self.recipe.certificates)?;
        let began = Instant::now();
        while began.elapsed() < ELECTION_PATIENCE {
            let named = api.get("status/leader").await.unwrap_or_default();
            if let Some(at) = self.servers.iter().position(|server| named == server.rpc.to_string()) {
                self.servers.swap(0, at);
                self.api = Api::at(self.servers[0].http, &self.recipe.certificates)?;
                return Ok(());
            }
            sleep(Duration::from_millis(100)).await;
        }
        bail!("no leader was elected:\n{}", self.leader().log_tail())
    }

    pub fn leader(&self) -> &Server {
        &self.servers[0]
    }

    pub fn seen(&self) -> &Seen {
        self.fleet.seen()
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Seen) -> bool) -> Result<()> {
        let began = Instant::now();
        while !holds(self.seen()) {
            if began.elapsed() > PATIENCE {
                bail!("not within {PATIENCE:?}: {what}\n{}", self.leader().log_tail());
            }
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    pub async fn grow_to(&mut self, nodes: u32) -> Result<()> {
        self.fleet.grow_to(nodes);
        self.until("the nodes have leases", |seen| seen.joined.get() >= nodes.into()).await
    }

    pub async fn put_all(&self, requests: impl Iterator<Item = (String, Value)>) -> Result<()> {
        let put = async |(path, body): (String, Value)| self.api.put(&path, &body).await;
        stream::iter(requests).map(put).buffer_unordered(SUBMITTERS).try_collect().await
    }

    /// Returns once nodes have begun this many allocations more.
    pub async fn run(&self, jobs: impl Iterator<Item = Value>, allocs: u32) -> Result<()> {
        let wanted = self.seen().started.get() + u64::from(allocs);
        self.put_all(jobs.map(|job| ("jobs".into(), job))).await?;
        self.until("the allocations have reached their nodes", |seen| seen.started.get() >= wanted).await
    }

    /// How many the servers list as running.
    pub async fn running(&self) -> Result<u64> {
        let jobs = self.api.get("jobs").await?;
        let of_job = |job: &Value| job["JobSummary"]["Summary"]["main"]["Running"].as_u64();
        Ok(jobs.as_array().into_iter().flatten().filter_map(of_job).sum())
    }

    /// The median time of a submission, which includes its placement and its sync to disk.
    pub async fn time_submissions(&self, jobs: impl Iterator<Item = Value>) -> Result<Duration> {
        let mut times = Vec::new();
        for job in jobs {
            let began = Instant::now();
            self.api.put("jobs", &job).await?;
            times.push(began.elapsed());
            // The nodes' reports are a commit of their own, which the next should not wait for.
            sleep(Duration::from_millis(15)).await;
        }
        Ok(report::quantile(times, 0.5))
    }
}
