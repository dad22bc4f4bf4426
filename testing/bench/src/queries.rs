//! Readers: many that wait, and one that asks for a very long list.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::jobs;
use crate::report::{Report, millis};

const QUERIES: usize = 1_000;
const VARIABLES: usize = 200;
const CHANGED: usize = 10;

async fn subjects(cluster: &Cluster, volumes: u32) -> Result<Vec<String>> {
    let variables = (0..VARIABLES).map(|number| format!("var/watched/{number}"));
    cluster.put_all(variables.clone().map(|path| (path, json!({"Items": {"value": "first"}})))).await?;
    let allocs = cluster.api.get("job/bulk-0/allocations").await?;
    let allocs = allocs.as_array().into_iter().flatten().filter_map(|alloc| alloc["ID"].as_str());
    let of_jobs = ["", "/summary", "/allocations"].into_iter().cycle().zip(0..300);
    let paths = variables
        .chain(of_jobs.map(|(part, number)| format!("job/db-{}{part}", number % volumes)))
        .chain((0..100).map(|number| format!("volume/csi/db-{}", number % volumes)))
        .chain((0..100).map(|number| format!("service/absent-{number}")))
        .chain(allocs.map(|id| format!("allocation/{id}")));
    Ok(paths.take(QUERIES).collect())
}

pub async fn wait_in_numbers(cluster: &Cluster, volumes: u32, alone: Duration, report: &mut Report) -> Result<()> {
    let paths = subjects(cluster, volumes).await?;
    let mut waiting = JoinSet::new();
    ensure!(paths.len() == QUERIES, "there are only {} things to wait on", paths.len());
    for path in &paths {
        let api = cluster.api.clone();
        let query = format!("{path}?index={}", cluster.api.index_of(path).await?);
        waiting.spawn(async move { api.get(&query).await });
    }
    let mut answered = async || {
        sleep(Duration::from_secs(2)).await;
        std::iter::from_fn(|| waiting.try_join_next()).map(|answer| answer?.map(|_| 1.0)).sum::<Result<f64>>()
    };
    let early = answered().await?;
    let beside =
        cluster.time_submissions((0..200).map(|number| jobs::service(&format!("beside-{number}"), 10))).await?;
    report.at_most("Of 1,000 blocking queries, woken by 200 other jobs", (early + answered().await?).abs(), 0.0, "");
    report.at_most("A submission beside them, against one without", beside.div_duration_f64(alone), 2.0, "times");
    cluster.put_all(paths[..CHANGED].iter().map(|path| (path.clone(), json!({"Items": {"value": "next"}})))).await?;
    let wrong = (answered().await? - CHANGED as f64).abs();
    report.at_most("Woken too many or too few by 10 changes that concern them", wrong, 0.0, "");
    Ok(())
}

pub async fn list_at_length(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let time = async |path: &str| {
        let began = Instant::now();
        let mut reply = cluster.api.send(Method::GET, path, None).await?;
        while reply.chunk().await?.is_some() {}
        anyhow::Ok(began.elapsed())
    };
    report.note("A page of 100 allocations", millis(time("allocations?per_page=100").await?), "ms");
    for list in ["allocations", "jobs", "nodes", "volumes", "overview"] {
        report.at_most(&format!("The web UI's {list}"), millis(time(&format!("ui/{list}")).await?), 3_000.0, "ms");
    }
    report.note("A scrape of the metrics", millis(time("metrics").await?), "ms");
    let long = "allocations?per_page=100000";
    let (one, other) = tokio::try_join!(time(long), time(long))?;
    report.note("Two lists of 100,000 allocations at once", one.max(other).as_secs_f64(), "s");
    Ok(())
}
