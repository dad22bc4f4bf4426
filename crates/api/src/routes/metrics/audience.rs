//! Who is shown the metrics that name jobs, volumes and nodes.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use pannier_metrics::{Labels, Sheet};
use pannier_model::{Area, Level, push_bounded};

use crate::agent::Agent;
use crate::error::{Error, Result};
use crate::gate::{identify, secret_in};

const PRIVATE_LABELS: [&str; 5] = ["namespace", "job", "volume", "alloc_id", "node_id"];
const SCRAPERS_KEPT: usize = 8;

/// A token that is not valid is refused, so that its scraper's target shows as down.
pub async fn is_shown_all(agent: &Arc<Agent>, headers: &HeaderMap) -> Result<bool> {
    if !agent.has_acls() || agent.metrics.config.public_metrics {
        return Ok(true);
    }
    let secret = secret_in(headers);
    let rights = identify(agent, &secret).await;
    let mut scrapers = agent.metrics.scrapers.lock().await;
    // A node that has lost its servers is when its metrics matter most.
    if let Err(Error::Status(StatusCode::SERVICE_UNAVAILABLE, _)) = rights {
        return Ok(scrapers.contains(&secret));
    }
    scrapers.retain(|known| *known != secret);
    let may_read = rights?.in_area(Area::Operator, Level::Read);
    if may_read {
        push_bounded(&mut scrapers, secret, SCRAPERS_KEPT);
    }
    Ok(may_read)
}

/// It says that it is only a part, since alerts on the rest would otherwise fall silent unnoticed.
pub fn public_part(sheet: &Sheet) -> Sheet {
    let mut part = sheet.without(&PRIVATE_LABELS, "host");
    let help = "Present if the scrape had no token with operator:read, and so lacks what names jobs, volumes or nodes.";
    part.gauge("pannier.metrics_withheld", help, &Labels::default(), true);
    part
}
