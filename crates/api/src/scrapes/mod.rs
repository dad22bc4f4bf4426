//! What is kept from one scrape of the metrics to the next.

mod failovers;

use std::sync::Arc;

use pannier_agent_config::TelemetryConfig;
use pannier_metrics::Sheet;
use pannier_model::Secret;
use tokio::sync::Mutex;

use self::failovers::Failovers;

#[derive(Clone, Default)]
pub struct Metrics {
    pub(crate) config: Arc<TelemetryConfig>,
    /// Scrapes take turns, so that however many come, they keep one thread busy at most.
    pub(crate) kept: Arc<Mutex<Kept>>,
    /// The last few tokens that were shown everything.
    pub(crate) scrapers: Arc<Mutex<Vec<Secret>>>,
}

#[derive(Default)]
pub(crate) struct Kept {
    /// Until the collection interval is over.
    pub(crate) latest: Option<Sheet>,
    pub(crate) failovers: Failovers,
}

impl Metrics {
    pub fn new(config: TelemetryConfig) -> Self {
        Self { config: config.into(), ..Self::default() }
    }
}
