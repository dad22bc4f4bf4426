//! Work that a user waits for: creating, validating and deleting volumes, reading logs, and restarts.

use std::collections::BTreeMap;
use std::sync::Arc;

use pannier_model::{CallError, CallErrorKind, DiskId, PluginId};
use pannier_node_core::{NodeCore, PluginTask, TaskKey};
use pannier_protocol::{Answer, Question, ToServer};
use tokio::sync::watch;

use crate::shell::Shell;
use crate::{csi, logs};

type Outcome = Result<Answer, CallError>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Creating(PluginId, String),
    Deleting(DiskId),
}

/// The calls in flight. A question that is asked again, as after a broken stream, joins its call.
#[derive(Default)]
pub(crate) struct Questions(BTreeMap<Subject, watch::Receiver<Option<Outcome>>>);

impl Questions {
    pub fn answer(&mut self, shell: &Arc<Shell>, core: &mut NodeCore, id: u64, question: Question) {
        let own = shell.clone();
        match question {
            Question::Create { name, volume, options } => {
                let subject = Subject::Creating(volume.disk.plugin.clone(), name.clone());
                let plugin = controller(shell, core, &volume.disk.plugin);
                self.join(shell, id, subject, async move { csi::create(&own, &plugin?, name, &volume, options).await });
            }
            Question::Validate(volume) => {
                let plugin = controller(shell, core, &volume.disk.plugin);
                reply(shell, id, async move { csi::validate(&own, &plugin?, &volume).await });
            }
            Question::Delete { disk, secrets } => {
                let (subject, plugin) = (Subject::Deleting(disk.clone()), controller(shell, core, &disk.plugin));
                self.join(shell, id, subject, async move { csi::delete(&own, &plugin?, &disk, &secrets).await });
            }
            Question::Restart { alloc, which } => {
                let answer = core.restart(pannier_host::now(), alloc, &which).map(|()| Answer::Done);
                shell.send(ToServer::Answer {
                    id,
                    answer: answer.map_err(|why| CallError::new(CallErrorKind::Refused, why)),
                });
            }
            Question::ReadLog(query) => {
                let has_ended = core.has_task_ended(&TaskKey { alloc: query.alloc, task: query.task.clone() });
                reply(shell, id, async move { logs::read(&own, query, has_ended).await.map(Answer::Log) });
            }
        }
    }

    fn join(
        &mut self,
        shell: &Arc<Shell>,
        id: u64,
        subject: Subject,
        call: impl Future<Output = Outcome> + Send + 'static,
    ) {
        self.0.retain(|_, outcome| outcome.borrow().is_none());
        let mut outcome = self
            .0
            .entry(subject)
            .or_insert_with(|| {
                let (ended, outcome) = watch::channel(None);
                shell.spawn(async move { drop(ended.send(Some(call.await))) });
                outcome
            })
            .clone();
        reply(shell, id, async move {
            let outcome = outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
            outcome.unwrap_or_else(|| Err(CallError::new(CallErrorKind::Unanswered, "the agent is stopping")))
        });
    }
}

fn controller(shell: &Shell, core: &NodeCore, plugin: &PluginId) -> Result<PluginTask, CallError> {
    let not_sent = |why| CallError::new(CallErrorKind::NotSent, why);
    let task = core.controller(plugin).ok_or_else(|| not_sent("the controller is not healthy"))?;
    if shell.has_lease() { Ok(task) } else { Err(not_sent("the controller's node has no lease")) }
}

fn reply(shell: &Arc<Shell>, id: u64, answer: impl Future<Output = Outcome> + Send + 'static) {
    let own = shell.clone();
    shell.spawn(async move { own.send(ToServer::Answer { id, answer: answer.await }) });
}
