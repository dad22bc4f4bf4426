//! Has nodes provide and delete dynamic host volumes. The work is committed first, so it outlasts its caller and the term.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pannier_model::{CallErrorKind, HostVolumeId, HostVolumeSpec, HostVolumeWork};
use pannier_protocol::{Answer, Question};
use pannier_state::{Command, HostVolumeChange, HostVolumeHold, HostVolumeOutcome, HostVolumeRefusal, Refusal, State};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::term::Term;
use crate::{Error, NODE_TIMEOUT, Server, lock};

/// A plugin has a minute, and may have to wait for another call about the same name.
const WORK_TIMEOUT: Duration = Duration::from_secs(150);
const LOOK_INTERVAL: Duration = Duration::from_secs(2);

/// The volumes that this term is asking a node about.
#[derive(Default)]
pub(crate) struct InHand(Mutex<BTreeSet<HostVolumeId>>);

/// The right to ask about one volume.
struct Turn(Arc<Term>, HostVolumeId);

impl Turn {
    fn take(term: &Arc<Term>, id: HostVolumeId) -> Option<Self> {
        let is_free = lock(&term.host_volumes.0).insert(id);
        is_free.then(|| Self(term.clone(), id))
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        lock(&self.0.host_volumes.0).remove(&self.1);
    }
}

impl Server {
    /// Returns once the node has made or found the volume, and jobs can have it.
    pub async fn provide_host_volume(&self, spec: HostVolumeSpec, is_new: bool) -> Result<(), Error> {
        let term = self.term_with_room().await?;
        let change = if is_new { HostVolumeChange::Create } else { HostVolumeChange::Update };
        self.order(&term, &spec, change(spec.clone())).await?;
        // The node's facts come apart from its answer.
        let is_listed = |state: &State| {
            let hold = state.host_volume(spec.id).and_then(|volume| state.host_volume_hold(volume));
            !matches!(hold, Some(HostVolumeHold::Unknown | HostVolumeHold::Restoring | HostVolumeHold::Failed(_)))
        };
        let _shown_as_unavailable = timeout(NODE_TIMEOUT, self.watch().wait_for(is_listed)).await.is_err();
        Ok(())
    }

    /// Returns once the node has let go of it.
    pub async fn delete_host_volume(&self, spec: &HostVolumeSpec) -> Result<(), Error> {
        self.order(&self.term().await?, spec, HostVolumeChange::Delete(spec.id)).await
    }

    async fn order(&self, term: &Arc<Term>, spec: &HostVolumeSpec, change: HostVolumeChange) -> Result<(), Error> {
        // Nobody expects a delete that has failed to happen days later, when the node is back.
        if term.session(spec.node).is_none() {
            return Err(Error::NodeUnreachable(spec.node));
        }
        let busy = || Refusal::from(HostVolumeRefusal::Busy(spec.name.clone()));
        let turn = Turn::take(term, spec.id).ok_or_else(busy)?;
        let (reply, outcome) = oneshot::channel();
        let server = self.clone();
        term.spawn(async move {
            let ordered = async {
                turn.0.submit(Command::HostVolume(change.into())).await?;
                server.settle(&turn).await
            };
            let outcome = ordered.await;
            drop(turn);
            let _caller_left = reply.send(outcome);
        });
        outcome.await.unwrap_or(Err(Error::OutcomeUnknown))
    }

    /// Asks the node to do the volume's work, and commits what it answers.
    async fn settle(&self, Turn(term, id): &Turn) -> Result<(), Error> {
        let Some(volume) = self.state().host_volume(*id).cloned() else { return Ok(()) };
        let Some(work) = volume.work else { return Ok(()) };
        let node = volume.spec.node;
        let verb = if matches!(work, HostVolumeWork::Delete(_)) { "delete" } else { "provide" };
        let (outcome, reply) = match term.ask(node, Question::HostVolume(work), WORK_TIMEOUT).await {
            Ok(Answer::HostPath(made)) => (HostVolumeOutcome::Provided(made), Ok(())),
            Ok(Answer::Done) => (HostVolumeOutcome::Deleted, Ok(())),
            Ok(_) => return Err(Error::Mismatch),
            Err(error) if matches!(error.kind, CallErrorKind::NotSent | CallErrorKind::Unanswered) => {
                return Err(Error::HostVolumeUnanswered(*id));
            }
            Err(error) => {
                let name = &volume.spec.name;
                let why = format!("node {} could not {verb} host volume {name:?}: {}", node.short(), error.message);
                (HostVolumeOutcome::Failed, Err(Error::Invalid(why)))
            }
        };
        let end = HostVolumeChange::End { volume: *id, ordered: volume.stamp.modified, outcome };
        term.submit(Command::HostVolume(end.into())).await?;
        reply
    }

    /// Takes up the work that an earlier leader, or a broken stream, has left without an answer.
    pub(crate) async fn settle_host_volumes(self, term: Arc<Term>) {
        loop {
            sleep(LOOK_INTERVAL).await;
            let state = self.state();
            let in_reach = state.unsettled_host_volumes().filter(|volume| term.session(volume.spec.node).is_some());
            for turn in in_reach.filter_map(|volume| Turn::take(&term, volume.spec.id)) {
                let server = self.clone();
                term.spawn(async move {
                    if let Err(error) = server.settle(&turn).await {
                        tracing::warn!("{error}");
                    }
                });
            }
        }
    }
}
