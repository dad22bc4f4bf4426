//! Readers: many that wait, and some that ask for very long lists.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::api::Api;
use crate::cluster::Cluster;
use crate::jobs;
use crate::report::{Report, millis, quantile};

const QUERIES: usize = 1_000;
const VARIABLES: usize = 200;
const CHANGED: usize = 10;
const TRIES: usize = 5;
const WHOLE_LISTS: usize = 20;
const LIST_WATCH: Duration = Duration::from_secs(15);

/// Each path, and its target in milliseconds.
const TIMED: [(&str, f64); 10] = [
    ("allocations?per_page=100", 50.0),
    ("metrics", 50.0),
    ("ui/overview", 50.0),
    ("volume/csi/db-0", 5.0),
    ("plugins?type=csi", 5.0),
    ("plugin/csi/disk", 5.0),
    ("ui/allocations", 3_000.0),
    ("ui/jobs", 3_000.0),
    ("ui/nodes", 3_000.0),
    ("ui/volumes", 3_000.0),
];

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

async fn time(api: &Api, path: &str) -> Result<Duration> {
    let began = Instant::now();
    let mut reply = api.send(Method::GET, path, None).await?;
    while reply.chunk().await?.is_some() {}
    Ok(began.elapsed())
}

pub async fn list_at_length(cluster: &Cluster, report: &mut Report) -> Result<()> {
    for (path, limit) in TIMED {
        let mut times = Vec::new();
        for _ in 0..TRIES {
            times.push(time(&cluster.api, path).await?);
        }
        report.at_most(&format!("/v1/{path}"), millis(quantile(times, 0.5)), limit, "ms");
    }
    Ok(())
}

/// Each reader takes what it is sent for a while, and then leaves: twenty lists of a million are 20 GB.
pub async fn list_in_numbers(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let leader = cluster.leader();
    let before = leader.resident_mb()?;
    leader.reset_peak()?;
    let lists = futures::future::try_join_all((0..WHOLE_LISTS).map(|_| time(&cluster.api, "allocations")));
    if let Ok(ended) = timeout(LIST_WATCH, lists).await {
        ended?;
    }
    report.at_most(&format!("{WHOLE_LISTS} whole lists at once add"), leader.peak_mb()? - before, 200.0, "MiB");
    report.note("One whole list takes", time(&cluster.api, "allocations").await?.as_secs_f64(), "s");
    Ok(())
}
