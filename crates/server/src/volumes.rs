//! Creating and registering volumes, each of which asks a controller before it changes the state.

use std::time::Duration;

use pannier_model::*;
use pannier_protocol::{Answer, CreateOptions, Question};
use pannier_state::{Command, Refusal};
use pannier_volumes::controller_for;
use tokio::time::sleep;

use crate::term::Term;
use crate::{Error, Server};

/// A cloud may take five minutes.
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const CALL_ATTEMPTS: u32 = 8;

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

    /// Work between a plugin and the state must not stop halfway because the user stopped waiting.
    pub(crate) async fn despite_hang_up<T: Send + 'static, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        tokio::spawn(work(self.clone())).await.map_err(|panic| Error::Failed(panic.to_string()))?
    }

    async fn call(&self, term: &Term, plugin: &PluginId, action: &str, question: Question) -> Result<Answer, Error> {
        self.call_and_note(term, plugin, action, question, |_| {}).await
    }

    /// `note` sees the error of each attempt.
    pub(crate) async fn call_and_note(
        &self,
        term: &Term,
        plugin: &PluginId,
        action: &str,
        question: Question,
        mut note: impl FnMut(&CallError),
    ) -> Result<Answer, Error> {
        let (mut failures, mut unreachable) = (0, None);
        loop {
            let controller = controller_for(&self.state(), plugin, None, unreachable);
            let controller = controller.ok_or_else(|| Error::NoController(plugin.clone()))?;
            let error = match term.ask(controller, question.clone(), CALL_TIMEOUT).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            note(&error);
            failures += 1;
            if failures == CALL_ATTEMPTS || !is_worth_repeating(&error) || term.ended.is_cancelled() {
                return Err(Error::Plugin { plugin: plugin.clone(), action: action.into(), error });
            }
            unreachable = (error.kind == CallErrorKind::NotSent).then_some(controller);
            sleep(retry_delay(failures).to_std()).await;
        }
    }
}

pub(crate) fn is_worth_repeating(error: &CallError) -> bool {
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
