//! How long this node's calls to plugins took, and how many failed.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use pannier_metrics::Histogram;
use pannier_model::{CallError, CallKind, DiskId, PluginId};

#[derive(Clone, Debug, Default)]
pub struct CallTally {
    pub took: Histogram,
    pub errors: u64,
}

#[derive(Default)]
pub(crate) struct Meter(Mutex<BTreeMap<(PluginId, CallKind), CallTally>>);

impl Meter {
    pub fn tallies(&self) -> MutexGuard<'_, BTreeMap<(PluginId, CallKind), CallTally>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn time<T>(
        &self,
        disk: &DiskId,
        kind: CallKind,
        call: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let began = Instant::now();
        let outcome = call.await;
        let took = began.elapsed();
        let error = outcome.as_ref().err().map(tracing::field::display);
        tracing::debug!(%disk, call = kind.as_str(), ?took, error, "a call to a plugin ended");
        let mut tallies = self.tallies();
        let tally = tallies.entry((disk.plugin.clone(), kind)).or_default();
        tally.took.observe(took);
        tally.errors += u64::from(outcome.is_err());
        outcome
    }
}
