//! The metrics of this agent. Nothing is collected, and next to nothing is kept, unless someone scrapes.

mod audience;
mod cluster;
mod node;
mod raft;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::IntoResponse;
use pannier_host::wall_clock;
use pannier_metrics::{Labels, Sheet};
use tokio::sync::OwnedMutexGuard;
use tokio::task::{JoinError, spawn_blocking};
use tokio::time::sleep;

use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::params::Params;
use crate::scrapes::{Kept, Metrics};

pub async fn scrape(State(agent): State<Arc<Agent>>, uri: Uri, headers: HeaderMap) -> Result {
    let (content_type, write): (_, fn(&Sheet) -> String) = match Params::of(&uri)?.text("format") {
        None | Some("json") => ("application/json", |sheet| {
            sheet.to_json(&jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S +0000 UTC").to_string())
        }),
        Some("prometheus") if agent.metrics.config.prometheus_metrics => {
            ("text/plain; version=0.0.4; charset=utf-8", Sheet::to_prometheus)
        }
        Some("prometheus") => {
            let why = "Prometheus is not enabled; set `prometheus_metrics` in the agent's `telemetry` block";
            return Err(Error::Status(StatusCode::UNSUPPORTED_MEDIA_TYPE, why.into()));
        }
        Some(other) => return Err(Error::invalid(format_args!("format must be prometheus or json, not {other:?}"))),
    };
    let is_shown_all = audience::is_shown_all(&agent, &headers).await?;
    let write = move |sheet: &Sheet| if is_shown_all { write(sheet) } else { write(&audience::public_part(sheet)) };
    let mut kept = agent.metrics.kept.clone().lock_owned().await;
    // The work goes on if its caller hangs up, and so it keeps its turn.
    let written = tokio::spawn(async move {
        if kept.latest.is_none() {
            kept = collect(agent, kept).await?;
        }
        spawn_blocking(move || kept.latest.as_ref().map(write).unwrap_or_default()).await
    });
    let failed = |error| Error::Status(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot collect metrics: {error}"));
    Ok(([(header::CONTENT_TYPE, content_type)], written.await.flatten().map_err(failed)?).into_response())
}

async fn collect(agent: Arc<Agent>, mut kept: OwnedMutexGuard<Kept>) -> Result<OwnedMutexGuard<Kept>, JoinError> {
    let Metrics { config, kept: shared, .. } = agent.metrics.clone();
    let mut sheet = Sheet::default();
    let host = host_label(&agent);
    let interval = config.collection_interval;
    sheet.gauge("pannier.build_info", "Always 1.", &host.with("version", &agent.info.version), true);
    collect_certificate(&mut sheet, &host, &agent);
    if let Some(node) = &agent.node {
        node::collect(&mut sheet, &host, node, &config).await;
    }
    if let Some(server) = &agent.server {
        raft::collect(&mut sheet, &host, server).await;
    }
    let of_the_state = spawn_blocking(move || {
        if let Some(server) = &agent.server {
            let state = server.state();
            let now = wall_clock();
            kept.failovers.collect(&mut sheet, &host, &state, now);
            if server.is_leader() {
                cluster::collect(&mut sheet, &host, &state, now, &config);
            }
        }
        sheet.retain(|name| config.publishes(name));
        kept.latest = Some(sheet);
        kept
    });
    let kept = of_the_state.await?;
    tokio::spawn(async move {
        sleep(interval.to_std()).await;
        let stale = shared.lock().await.latest.take();
        spawn_blocking(move || drop(stale));
    });
    Ok(kept)
}

fn collect_certificate(sheet: &mut Sheet, host: &Labels, agent: &Agent) {
    let for_users = || agent.security.https.borrow().as_ref()?.validity();
    let Some(validity) = agent.security.transport.validity().or_else(for_users) else { return };
    let now = wall_clock();
    let left = (validity.expires_at - now).to_std().as_secs();
    sheet.gauge(
        "pannier.certificate.seconds_left",
        "Until the agent's certificate or its authority expires.",
        host,
        left,
    );
    let help = "1 in the last third of its life, and at most its last 30 days.";
    sheet.gauge("pannier.certificate.overdue", help, host, now >= validity.overdue_at());
}

fn host_label(agent: &Agent) -> Labels {
    let config = &agent.metrics.config;
    let none = Labels::default();
    match (config.use_node_name, config.disable_hostname) {
        (true, _) => none.with("host", &agent.info.name),
        (false, true) => none,
        (false, false) => none.with("host", rustix::system::uname().nodename().to_string_lossy()),
    }
}

/// Nomad tells a launch's parent from its name.
fn with_launch(labels: Labels, job: &str) -> Labels {
    let kinds = [("/dispatch-", "dispatch_id"), ("/periodic-", "periodic_id")];
    match kinds.into_iter().find_map(|(mark, label)| Some((job.split_once(mark)?, label))) {
        Some(((parent, own), label)) => labels.with("parent_id", parent).with(label, own),
        None => labels,
    }
}
