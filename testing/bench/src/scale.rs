//! A cluster is filled, read and broken, at a tenth of its size and at the whole.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::node::VOLUMES_PER_NODE;
use crate::report::{Report, millis, quantile};
use crate::{Options, failover, jobs, queries, replacement};

const ALLOCS_PER_NODE: u32 = 100;
const ALLOCS_PER_JOB: u32 = 1_000;
/// So many nodes die alone, one after the other. Then one in a hundred die together.
const LONE_DEATHS: u32 = 3;
const RENEWAL_WATCH: Duration = Duration::from_secs(4);
/// Long enough for any lease to run out.
const AFTERMATH: Duration = Duration::from_secs(30);

type Costs = [(&'static str, Duration); 5];

pub async fn run(options: &Options, report: &mut Report) -> Result<()> {
    let tenth = at_size(options, options.nodes / 10, report).await?;
    let whole = at_size(options, options.nodes, report).await?;
    report.heading("From a tenth of the size to the whole");
    for ((name, small), (_, large)) in tenth.into_iter().zip(whole) {
        report.at_most(name, large.div_duration_f64(small), 2.0, "times");
    }
    Ok(())
}

async fn at_size(options: &Options, nodes: u32, report: &mut Report) -> Result<Costs> {
    report.heading(&format!("Nodes: {nodes}. Servers: {}.", options.servers));
    let mut cluster = Cluster::start(options, "").await?;
    let doomed = LONE_DEATHS + nodes / 100;
    let volumes = set_up(&mut cluster, doomed, nodes, report).await?;
    fill(&cluster, nodes * ALLOCS_PER_NODE, report).await?;
    note_renewals(&cluster, "placement", report);
    replace_controller(&cluster).await?;

    let renewal = cost_of_renewal(&cluster).await?;
    let submit = async |name: &str, job: fn(&str, u32) -> serde_json::Value| {
        cluster.time_submissions((0..100).map(|number| job(&format!("{name}-{number}"), 10))).await
    };
    let plain = submit("plain", jobs::service).await?;
    let choosy = submit("choosy", jobs::choosy).await?;
    let mut grants = Vec::new();
    let mut wholes = Vec::new();
    for node in 1..=LONE_DEATHS {
        let failover = failover::kill(&cluster, node..node + 1).await?;
        grants.push(quantile(failover.grants, 1.0));
        wholes.push(failover.whole);
    }
    let costs = [
        ("One renewal, in the leader's CPU time", renewal),
        ("One submission of 10 allocations", plain),
        ("The same with constraints and spread", choosy),
        ("One dead node, until its 10 volumes are granted elsewhere", quantile(grants, 0.5)),
        ("One dead node, until all its work is elsewhere", quantile(wholes, 0.5)),
    ];
    costs.iter().for_each(|(name, cost)| report.note(name, cost.as_secs_f64() * 1e6, "µs"));

    queries::wait_in_numbers(&cluster, volumes, plain, report).await?;
    queries::list_at_length(&cluster, report).await?;
    note_renewals(&cluster, "those queries and lists", report);

    let failover = failover::kill(&cluster, LONE_DEATHS + 1..doomed + 1).await?;
    let name = format!("{} nodes die: 99% of {} volumes are granted within", nodes / 100, failover.grants.len());
    report.at_most(&name, millis(quantile(failover.grants, 0.99)), 1_000.0, "ms");
    report.note(
        &format!("All their {} allocations are elsewhere within", failover.allocs),
        millis(failover.whole),
        "ms",
    );
    note_renewals(&cluster, "that failover", report);
    report.at_most("The leader's peak memory", cluster.leader().peak_mb()?, 1_536.0, "MiB");
    queries::list_in_numbers(&cluster, report).await?;
    report.note("Its data directory", cluster.leader().data_mb()?, "MiB");
    if cluster.servers.len() > 2 {
        lose_leader(&mut cluster, report).await?;
    }
    let longest_use = Duration::from_micros(cluster.seen().longest_lease_use_micros.get());
    report.at_most("The most that a node used of its lease", longest_use.as_secs_f64(), 5.0, "s");
    if options.servers == 1 {
        cluster.servers.push(replacement::add_server(&cluster, report).await?);
    }
    report.at_most("False losses", cluster.seen().losses.get() as f64, 0.0, "");
    if options.servers == 1 {
        replacement::restore(cluster, options, report).await?;
    }
    Ok(costs)
}

/// The nodes that are to die come first, so that the volumes fill them. Returns the number of volumes.
pub async fn set_up(cluster: &mut Cluster, doomed: u32, nodes: u32, report: &Report) -> Result<u32> {
    cluster.grow_to(1 + doomed).await?;
    cluster.run(["controller", "node"].into_iter().map(jobs::plugin), 1 + doomed).await?;
    while cluster.running().await? <= doomed.into() {
        sleep(Duration::from_millis(50)).await;
    }
    let volumes = doomed * VOLUMES_PER_NODE;
    let names = (0..volumes).map(|number| format!("db-{number}"));
    cluster.put_all(names.clone().map(|name| (format!("volume/csi/{name}"), jobs::volume(&name)))).await?;
    cluster.run(names.map(|name| jobs::database(&name)), volumes).await?;
    let began = Instant::now();
    cluster.grow_to(nodes).await?;
    cluster.until("each node runs the plugin", |seen| seen.started.get() >= (nodes + volumes).into()).await?;
    report.note("The nodes join, and are given their plugin", began.elapsed().as_secs_f64(), "s");
    Ok(volumes)
}

pub async fn fill(cluster: &Cluster, allocs: u32, report: &mut Report) -> Result<()> {
    let jobs = allocs / ALLOCS_PER_JOB;
    let began = Instant::now();
    let allocs = jobs * ALLOCS_PER_JOB;
    cluster.run((0..jobs).map(|number| jobs::service(&format!("bulk-{number}"), ALLOCS_PER_JOB)), allocs).await?;
    let limit = if cluster.servers.len() == 1 { 45.0 } else { 75.0 };
    let placed_in = began.elapsed().as_secs_f64();
    report.at_most(&format!("{allocs} allocations are placed, and at their nodes, in"), placed_in, limit, "s");
    while cluster.running().await? < cluster.seen().started.get() {
        sleep(Duration::from_millis(250)).await;
    }
    report.note("The servers list them all as running in", began.elapsed().as_secs_f64(), "s");
    report.note("The leader's memory then", cluster.leader().resident_mb()?, "MiB");
    Ok(())
}

/// After any upgrade the controller is younger than the plugin's nodes, and must not be harder to find for that.
async fn replace_controller(cluster: &Cluster) -> Result<()> {
    let allocs = cluster.api.get("job/plugin-controller/allocations").await?;
    let old = allocs[0]["ID"].as_str().context("no controller runs")?;
    let started = cluster.seen().started.get();
    cluster.api.put(&format!("allocation/{old}/stop"), &serde_json::json!({})).await?;
    cluster.until("the controller is replaced", |seen| seen.started.get() > started).await
}

fn note_renewals(cluster: &Cluster, during: &str, report: &Report) {
    let slowest = Duration::from_micros(cluster.seen().slowest_renewal_micros.take());
    report.note(&format!("The slowest renewal during {during}"), millis(slowest), "ms");
}

/// The least of three, since a snapshot may still be under way.
async fn cost_of_renewal(cluster: &Cluster) -> Result<Duration> {
    let mut least = Duration::MAX;
    for _ in 0..3 {
        let cpu = cluster.leader().cpu_time()?;
        let renewals = cluster.seen().renewals.get();
        sleep(RENEWAL_WATCH).await;
        let renewals = cluster.seen().renewals.get() - renewals;
        least = least.min((cluster.leader().cpu_time()? - cpu).div_f64(renewals.max(1) as f64));
    }
    Ok(least)
}

async fn lose_leader(cluster: &mut Cluster, report: &mut Report) -> Result<()> {
    drop(cluster.servers.remove(0));
    let began = Instant::now();
    cluster.find_leader().await?;
    cluster.run([jobs::service("after", 1)].into_iter(), 1).await?;
    report.at_most("The leader is killed: a new job is at its node after", began.elapsed().as_secs_f64(), 3.0, "s");
    sleep(AFTERMATH).await;
    note_renewals(cluster, "the return of the nodes", report);
    Ok(())
}
