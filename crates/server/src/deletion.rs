//! Deleting a volume. It is closed to claims first, and stays so for as long as a delete may land.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use pannier_model::*;
use pannier_protocol::Question;
use pannier_state::{Command, Refusal};
use pannier_volumes::controller_for;
use tokio::time::{Instant, sleep, timeout_at};

use crate::term::Term;
use crate::volumes::{CALL_TIMEOUT, is_worth_repeating};
use crate::{Error, Server, lock};

/// How long a delete waits for a volume that is already being released.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Deletion {
    /// From the user's command. They are not stored, so a new leader has only the volume's own.
    secrets: Secrets,
    /// Until when an unanswered call may still destroy the disk.
    in_doubt_until: Option<Instant>,
    is_pursued: bool,
}

type SharedDeletion = Arc<tokio::sync::Mutex<Deletion>>;

/// Those who delete one volume take turns, and share what they know.
#[derive(Default)]
pub(crate) struct Deletions(Mutex<BTreeMap<VolumeKey, Weak<tokio::sync::Mutex<Deletion>>>>);

impl Deletions {
    fn of(&self, volume: &VolumeKey, fresh: Deletion) -> SharedDeletion {
        let mut known = lock(&self.0);
        known.retain(|_, deletion| deletion.strong_count() > 0);
        let deletion = known.get(volume).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(fresh.into()));
        known.insert(volume.clone(), Arc::downgrade(&deletion));
        deletion
    }
}

impl Server {
    /// Destroys the disk and deregisters the volume. `secrets` are added to the volume's own.
    pub async fn delete_volume(&self, key: VolumeKey, secrets: Secrets) -> Result<Index, Error> {
        let (term, state) = (self.term().await?, self.confirmed_state().await?);
        let volume = state.volume(&key).cloned().ok_or_else(|| Refusal::UnknownVolume(key.clone()))?;
        if controller_for(&state, &volume.disk.plugin, None, None).is_none() {
            return Err(Error::NoController(volume.disk.plugin));
        }
        let (shared, mark) =
            (term.deletions.of(&key, Deletion::default()), Command::MarkDeleting { volume: key, deleting: true });
        self.await_release(&volume, &mark).await;
        self.despite_hang_up(|server| async move {
            let mut deletion = shared.lock().await;
            if server.state().volume(&volume.key).is_none_or(|now| now.create_index != volume.create_index) {
                return Err(Refusal::UnknownVolume(volume.key).into());
            }
            term.submit_patiently(mark).await?;
            deletion.secrets = secrets;
            let outcome = server.destroy(&term, &volume, &mut deletion).await;
            if server.is_deleting(&volume) && !std::mem::replace(&mut deletion.is_pursued, true) {
                term.spawn(server.pursue(term.clone(), volume, shared.clone()));
            }
            outcome
        })
        .await
    }

    /// Carries on where the last leader left off. Its call may still be running.
    pub(crate) fn resume_deletion(&self, term: &Arc<Term>, volume: &Volume) {
        let in_doubt_until = Some(Instant::now() + CALL_TIMEOUT);
        let shared =
            term.deletions.of(&volume.key, Deletion { in_doubt_until, is_pursued: true, ..Deletion::default() });
        term.spawn(self.clone().pursue(term.clone(), volume.clone(), shared));
    }

    async fn await_release(&self, volume: &Volume, mark: &Command) {
        let (deadline, mut changes) = (Instant::now() + RELEASE_TIMEOUT, self.watch());
        loop {
            let mut state = changes.borrow_and_update().clone();
            let is_wanted = state.claims_on(&volume.disk).any(|(alloc, _)| alloc.is_live());
            let is_leaving = matches!(
                state.apply(Timestamp::default(), mark),
                Err(Refusal::VolumeInUse { .. } | Refusal::VolumeAttached { .. })
            );
            if is_wanted || !is_leaving || timeout_at(deadline, changes.changed()).await.is_err() {
                return;
            }
        }
    }

    fn is_deleting(&self, volume: &Volume) -> bool {
        self.state().volume(&volume.key).is_some_and(|now| now.deleting && now.create_index == volume.create_index)
    }

    async fn pursue(self, term: Arc<Term>, volume: Volume, shared: SharedDeletion) {
        loop {
            let mut deletion = shared.lock().await;
            deletion.is_pursued = self.is_deleting(&volume);
            if !deletion.is_pursued {
                return;
            }
            let outcome = self.destroy(&term, &volume, &mut deletion).await;
            drop(deletion);
            if let Err(error) = outcome {
                tracing::info!(%error, "volume {} is not deleted yet", volume.key);
                sleep(retry_delay(u32::MAX).to_std()).await;
            }
        }
    }

    async fn destroy(&self, term: &Term, volume: &Volume, deletion: &mut Deletion) -> Result<Index, Error> {
        let (key, mut secrets) = (&volume.key, volume.secrets.clone());
        secrets.0.extend(deletion.secrets.0.clone());
        let (action, question) =
            (format!("delete volume {key}"), Question::Delete { disk: volume.disk.clone(), secrets });
        let note = |error: &CallError| {
            if error.kind == CallErrorKind::Unanswered {
                deletion.in_doubt_until = Some(Instant::now() + CALL_TIMEOUT);
            }
        };
        match self.call_and_note(term, &volume.disk.plugin, &action, question, note).await {
            Ok(_) => {}
            Err(Error::Plugin { error, .. }) if error.kind == CallErrorKind::NotFound => {}
            Err(failure) => {
                let is_refused = matches!(&failure, Error::Plugin { error, .. } if !is_worth_repeating(error));
                if is_refused && deletion.in_doubt_until.is_none_or(|until| until < Instant::now()) {
                    term.submit_patiently(Command::MarkDeleting { volume: key.clone(), deleting: false }).await?;
                }
                return Err(failure);
            }
        }
        match self.is_deleting(volume) {
            true => term.submit(Command::DeregisterVolume { volume: key.clone(), force: true }).await,
            false => Ok(self.state().index()),
        }
    }
}
