//! A full cluster gains a server, and is rebuilt from a snapshot.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::Method;
use tokio::time::{Instant, sleep};

use crate::Options;
use crate::api::Api;
use crate::cluster::Cluster;
use crate::report::Report;
use crate::servers::Server;

const PATIENCE: Duration = Duration::from_secs(600);

/// It has caught up once it can itself answer for the last job.
pub async fn add_server(cluster: &Cluster, report: &Report) -> Result<Server> {
    let began = Instant::now();
    let server = cluster.recipe.start_beside(cluster.leader())?;
    let api = Api::at(server.http, &cluster.recipe.certificates)?;
    while api.get("job/beside-199?stale").await.is_err() {
        ensure!(began.elapsed() < PATIENCE, "the new server has not caught up:\n{}", server.log_tail());
        sleep(Duration::from_millis(100)).await;
    }
    report.note("A new server has the state after", began.elapsed().as_secs_f64(), "s");
    report.note("Its peak memory", server.peak_mb()?, "MiB");
    Ok(server)
}

pub async fn restore(cluster: Cluster, options: &Options, report: &Report) -> Result<()> {
    let running = cluster.running().await?;
    let began = Instant::now();
    let snapshot = cluster.api.send(Method::GET, "operator/snapshot", None).await?.bytes().await?;
    report.note(&format!("A snapshot of {} MiB is saved in", snapshot.len() >> 20), began.elapsed().as_secs_f64(), "s");
    drop(cluster);

    let empty = Cluster::start(options, "").await?;
    let began = Instant::now();
    empty.api.request(Method::PUT, "operator/snapshot").body(snapshot).send().await?.error_for_status()?;
    report.note("It is restored to a new server in", began.elapsed().as_secs_f64(), "s");
    ensure!(empty.running().await? == running, "the restored server has other allocations");
    Ok(())
}
