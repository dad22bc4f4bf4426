//! Creating, registering and deleting volumes, each of which asks a controller before it changes the state.

use std::sync::Arc;
use std::time::Duration;

use pannier_model::*;
use pannier_protocol::{Answer, CreateOptions, Question};
use pannier_state::{Command, Refusal};
use pannier_volumes::controller_for;
use tokio::time::{Instant, sleep};

use crate::term::Term;
use crate::{Error, Server};

/// A cloud may take five minutes.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const CALL_ATTEMPTS: u32 = 8;
/// How long a delete waits for a volume that is already being released.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(60);

impl Server {
    /// Registers a disk that exists. If a controller is healthy, it is asked whether the disk can be used like this.
    pub async fn register_volume(&self, volume: Volume) -> Result<Index, Error> {
        let term = self.term_with_room().await?;
        let command = Command::PutVolume(volume.clone().into());
        self.confirmed_state().await?.apply(Timestamp::default(), &command)?;
        let action = format!("validate volume {}", volume.key);
        match self.call(&term, &volume.disk.plugin, &action, Question::Validate(volume.clone())).await {
            Ok(_) | Err(Error::NoController(_)) => {}
            Err(Error::Plugin { error, .. }) if error.kind == CallErrorKind::Unimplemented => {}
            Err(error) => return Err(error),
        }
        term.submit(command).await
    }

    /// Has the plugin make a disk, and registers it. For a volume that exists, only the user's settings change.
    pub async fn create_volume(&self, mut volume: Volume, options: CreateOptions) -> Result<Volume, Error> {
        let (term, state) = (self.term_with_room().await?, self.confirmed_state().await?);
        let (key, plugin) = (volume.key.clone(), volume.disk.plugin.clone());
        let abilities = state.plugin(&plugin).ok_or_else(|| Refusal::UnknownPlugin(plugin.clone()))?.controller;
        let existing = state.volume(&key).cloned();
        if let Some(existing) = &existing {
            let capacity = existing.provided.as_ref().map_or(0, |provided| provided.capacity);
            if volume.capacity_min > capacity.max(existing.capacity_min) {
                return Err(Error::Invalid(format!(
                    "volume {key} exists, and raising capacity_min to expand it is not supported"
                )));
            }
            volume.disk.external_id = existing.disk.external_id.clone();
        } else if abilities.is_some_and(|abilities| !abilities.creates) {
            return Err(Error::Invalid(format!("plugin {plugin:?} does not create volumes; use `volume register`")));
        }
        self.despite_hang_up(|server| async move {
            if existing.is_none() {
                let question = Question::Create { name: create_name(&key), volume: volume.clone(), options };
                let answer = server.call(&term, &plugin, &format!("create volume {key}"), question).await?;
                let Answer::Created { external_id, provided } = answer else {
                    return Err(Error::Failed("the node answered another question".into()));
                };
                (volume.disk.external_id, volume.provided) = (external_id, Some(provided));
            }
            term.submit(Command::PutVolume(volume.clone().into())).await?;
            Ok(server.state().volume(&key).cloned().unwrap_or(volume))
        })
        .await
    }

    /// Destroys the disk and deregisters the volume. `secrets` are added to the volume's own.
    pub async fn delete_volume(&self, key: VolumeKey, secrets: Secrets) -> Result<Index, Error> {
        let (term, state) = (self.term().await?, self.confirmed_state().await?);
        let mut volume = state.volume(&key).cloned().ok_or_else(|| Refusal::UnknownVolume(key.clone()))?;
        volume.secrets.0.extend(secrets.0);
        if controller_for(&state, &volume.disk.plugin, None, None).is_none() {
            return Err(Error::NoController(volume.disk.plugin));
        }
        let deadline = Instant::now() + RELEASE_TIMEOUT;
        let mut changes = self.watch();
        let mark = Command::MarkDeleting { volume: key, deleting: true };
        loop {
            let mut state = changes.borrow_and_update().clone();
            let is_wanted = state.claims_on(&volume.disk).any(|(alloc, _)| alloc.is_live());
            let is_leaving = matches!(
                state.apply(Timestamp::default(), &mark),
                Err(Refusal::VolumeInUse { .. } | Refusal::VolumeAttached { .. })
            );
            if is_wanted || !is_leaving || tokio::time::timeout_at(deadline, changes.changed()).await.is_err() {
                break;
            }
        }
        self.despite_hang_up(|server| async move {
            term.submit(mark).await?;
            let outcome = server.destroy(&term, &volume).await;
            if outcome.is_err() && server.is_deleting(&volume) {
                term.spawn(server.resume_delete(term.clone(), volume));
            }
            outcome
        })
        .await
    }

    fn is_deleting(&self, volume: &Volume) -> bool {
        self.state().volume(&volume.key).is_some_and(|now| now.deleting && now.create_index == volume.create_index)
    }

    /// Unless the plugin refuses, the volume stays closed to claims: a delete that was not answered may still land.
    async fn destroy(&self, term: &Term, volume: &Volume) -> Result<Index, Error> {
        let question = Question::Delete { disk: volume.disk.clone(), secrets: volume.secrets.clone() };
        match self.call(term, &volume.disk.plugin, &format!("delete volume {}", volume.key), question).await {
            Ok(_) => {}
            Err(Error::Plugin { error, .. }) if error.kind == CallErrorKind::NotFound => {}
            Err(failure) => {
                if matches!(&failure, Error::Plugin { error, .. } if !is_worth_repeating(error)) {
                    term.submit(Command::MarkDeleting { volume: volume.key.clone(), deleting: false }).await?;
                }
                return Err(failure);
            }
        }
        match self.is_deleting(volume) {
            true => term.submit(Command::DeregisterVolume { volume: volume.key.clone(), force: false }).await,
            false => Ok(self.state().index()),
        }
    }

    pub(crate) async fn resume_delete(self, term: Arc<Term>, volume: Volume) {
        while self.is_deleting(&volume)
            && let Err(error) = self.destroy(&term, &volume).await
        {
            tracing::info!(%error, "volume {} is not deleted yet", volume.key);
            sleep(retry_delay(u32::MAX).to_std()).await;
        }
    }

    /// Work between a plugin and the state must not stop halfway because the user stopped waiting.
    async fn despite_hang_up<T: Send + 'static, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        tokio::spawn(work(self.clone())).await.map_err(|panic| Error::Failed(panic.to_string()))?
    }

    async fn call(&self, term: &Term, plugin: &PluginId, action: &str, question: Question) -> Result<Answer, Error> {
        let (mut failures, mut unreachable) = (0, None);
        loop {
            let controller = controller_for(&self.state(), plugin, None, unreachable);
            let controller = controller.ok_or_else(|| Error::NoController(plugin.clone()))?;
            let error = match term.ask(controller, question.clone(), CALL_TIMEOUT).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            failures += 1;
            if failures == CALL_ATTEMPTS || !is_worth_repeating(&error) || term.ended.is_cancelled() {
                return Err(Error::Plugin { plugin: plugin.clone(), action: action.into(), error });
            }
            unreachable = (error.kind == CallErrorKind::NotSent).then_some(controller);
            sleep(retry_delay(failures).to_std()).await;
        }
    }
}

fn is_worth_repeating(error: &CallError) -> bool {
    matches!(error.kind, CallErrorKind::NotSent | CallErrorKind::Unanswered | CallErrorKind::Busy)
}

/// A plugin returns the same disk for the same name, so volumes of one ID in two namespaces must not share it.
fn create_name(key: &VolumeKey) -> String {
    if key.namespace == Namespace::standard() {
        return key.id.to_string();
    }
    // FNV-1a, since the name must be the same in every release.
    let bytes = key.namespace.bytes().chain([0]).chain(key.id.bytes());
    let hash = bytes.fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{}-{}-{hash:08x}", key.namespace, key.id)
}
