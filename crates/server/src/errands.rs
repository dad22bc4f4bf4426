//! Waiting for an errand on a user's behalf. It goes on whether or not anyone waits.

use std::time::Duration;

use pannier_host::wall_clock;
use pannier_model::{Alarm, Attachment, CallError, DiskId, Done, Errand, ErrandId};
use pannier_state::State;
use pannier_volumes::{ErrandHold, errand_hold};
use tokio::time::{Instant, timeout};

use crate::term::Term;
use crate::{Error, Server};

/// Long enough for a controller to be restarted.
const CONTROLLER_PATIENCE: Duration = Duration::from_secs(30);
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

fn failed(errand: &Errand, error: &CallError) -> Error {
    let action = format!("{} volume {}", errand.work.kind(), errand.volume);
    Error::Plugin { plugin: errand.disk.plugin.clone(), action, error: error.clone() }
}

impl Server {
    /// `None` if it is an expansion that waits for the disk to be free. Failures that `before` shows are not reported.
    pub(crate) async fn await_errand(&self, term: &Term, before: &State, id: ErrandId) -> Result<Option<Done>, Error> {
        let known_failures = before.errand(id).map_or(0, Errand::failures);
        let mut changes = self.watch();
        let mut served_at = Instant::now();
        loop {
            let state = changes.borrow_and_update().clone();
            let errand = state.errand(id).ok_or(Error::OutcomeUnknown)?;
            if let Some(outcome) = &errand.outcome {
                return outcome.clone().map(Some).map_err(|error| failed(errand, &error));
            }
            let is_hopeless = errand.refusal().is_some() || errand.failures() >= Errand::PATIENCE;
            if let Some(failure) = errand.failure.as_ref().filter(|it| is_hopeless && it.count > known_failures) {
                return Err(Error::StillTrying(failed(errand, &failure.error).into()));
            }
            match errand_hold(&state, errand, &mut Alarm::new(wall_clock())) {
                Err(ErrandHold::InUse) if is_kept(&state, &errand.disk) => return Ok(None),
                Err(ErrandHold::EarlierDelete(until)) => {
                    let volume = &errand.volume;
                    let left = (until - wall_clock()).rounded();
                    let why =
                        format!("volume {volume} is made in {left}, when an unanswered delete can no longer land");
                    return Err(Error::StillTrying(Error::Invalid(why).into()));
                }
                Err(ErrandHold::Restored(_)) => {
                    let volume = &errand.volume;
                    let why = format!(
                        "volume {volume} may have a writer that the restored backup does not know of; `pannier explain \
                         volume {}` says what its deletion waits for",
                        volume.id
                    );
                    return Err(Error::StillTrying(Error::Invalid(why).into()));
                }
                Err(ErrandHold::NoController) if served_at.elapsed() > CONTROLLER_PATIENCE => {
                    return Err(Error::StillTrying(Error::NoController(errand.disk.plugin.clone()).into()));
                }
                Err(ErrandHold::NoController) => {}
                _ => served_at = Instant::now(),
            }
            let changed = timeout(LOOK_INTERVAL, changes.changed());
            let _timed_out = term.ended.run_until_cancelled(changed).await.ok_or(Error::OutcomeUnknown)?;
        }
    }
}

/// Whether the disk stays on a node, or fails to leave it.
fn is_kept(state: &State, disk: &DiskId) -> bool {
    let is_stuck = |each: &Attachment| each.failure.is_some() || state.is_node_lost(each.node.id);
    state.holders_of(disk).any(|(holder, _)| holder.is_live() || holder.report.waiting.is_some())
        || state.attachments_of(disk).iter().any(is_stuck)
}
