//! Jobs come and go, and what the leader uses has to level off.

use std::time::Duration;

use anyhow::Result;
use reqwest::Method;
use tokio::time::{Instant, MissedTickBehavior, interval};

use crate::cluster::Cluster;
use crate::report::Report;
use crate::{Options, jobs};

const NODES: u32 = 1_000;
const JOB_INTERVAL: Duration = Duration::from_millis(50);
const JOBS_ALIVE: u32 = 200;
const ALLOCS_PER_JOB: u32 = 20;
/// By default records are kept for hours, and nothing would level off within the run.
const SETTINGS: &str = r#"
    job_gc_interval         = "5s"
    job_gc_threshold        = "10s"
    eval_gc_threshold       = "10s"
    deployment_gc_threshold = "10s""#;

pub async fn run(options: &Options, length: Duration, report: &mut Report) -> Result<()> {
    report.heading(&format!("Churn on {NODES} nodes, for {} minutes", options.minutes));
    let mut cluster = Cluster::start(options, SETTINGS).await?;
    cluster.grow_to(NODES).await?;
    let began = Instant::now();
    let mut ticks = interval(JOB_INTERVAL);
    let mut number = 0_u32;
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut peaks = [[0.0_f64; 3]; 5];
    while let Some(peaks) = peaks.get_mut((began.elapsed().div_duration_f64(length) * 5.0) as usize) {
        ticks.tick().await;
        cluster.api.put("jobs", &jobs::service(&format!("churn-{number}"), ALLOCS_PER_JOB)).await?;
        if let Some(old) = number.checked_sub(JOBS_ALIVE) {
            let path = format!("job/churn-{old}?purge={}", old.is_multiple_of(2));
            cluster.api.send(Method::DELETE, &path, None).await?.bytes().await?;
        }
        if number.is_multiple_of(20) {
            let leader = cluster.leader();
            let used = [leader.resident_mb()?, leader.descriptors()?, leader.data_mb()?];
            peaks.iter_mut().zip(used).for_each(|(peak, now)| *peak = peak.max(now));
        }
        number += 1;
    }
    report.note("Jobs run and stopped", number.into(), "");
    report.note("Allocations started", cluster.seen().started.get() as f64, "");
    let [_warming_up, early, .., late] = peaks;
    for (at, (name, unit)) in [("Memory", "MiB"), ("Descriptors", ""), ("Data directory", "MiB")].iter().enumerate() {
        report.note(&format!("{name}, at most, in the second fifth"), early[at], unit);
        report.at_most(&format!("{name} in the last fifth, against that"), late[at] / early[at], 1.1, "times");
    }
    report.at_most("False losses", cluster.seen().losses.get() as f64, 0.0, "");
    Ok(())
}
