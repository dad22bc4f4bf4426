//! What a running task undergoes when a file or a token of its has changed.

use std::collections::BTreeSet;

use pannier_driver::Task;
use pannier_model::{ChangeMode, ChangeScript, TaskEventKind};
use pannier_node_core::TaskNews;
use serde::{Deserialize, Serialize};

use super::Site;
use crate::commands;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Change {
    pub mode: ChangeMode,
    /// A restart waits for the allocation's turn.
    #[serde(default)]
    pub is_rolling: bool,
    pub signal: String,
    pub script: Option<ChangeScript>,
    /// Such as "Template re-rendered".
    pub why: String,
}

impl Change {
    /// Notes it where the next agent finds it, since that one would see nothing left to change.
    pub fn owed(self, site: &Site) -> Self {
        if self.mode != ChangeMode::Noop {
            site.memo.edit(|memo| memo.owed.push(self.clone()));
        }
        self
    }

    pub fn settle(&self, site: &Site) {
        if site.memo.contents.borrow().owed.contains(self) {
            site.memo.edit(|memo| memo.owed.extract_if(.., |owed| owed == self).take(1).for_each(drop));
        }
    }
}

/// A restart stays owed until the task starts again. It makes the rest needless, and each signal is sent once.
pub(super) async fn apply(site: &Site, task: &Task, changes: Vec<Change>) {
    if let Some(change) = changes.iter().find(|change| change.mode == ChangeMode::Restart && !change.is_rolling) {
        return site.tell(TaskNews::NeedsRestart(change.why.clone()));
    }
    let mut sent = BTreeSet::new();
    for change in changes {
        let Change { mode, signal, script, why, .. } = change.clone();
        match (mode, script) {
            // The core remembers it from here on.
            (ChangeMode::Restart, _) => site.tell(TaskNews::NeedsTurn(why)),
            (ChangeMode::Signal, _) if sent.insert(signal.clone()) => {
                let outcome = match signal.parse() {
                    Ok(parsed) => task.signal(parsed).await.map_err(|error| error.message),
                    Err(_) => Err("there is no such signal".into()),
                };
                let end = outcome.map_or_else(|error| format!("could not be sent: {error}"), |()| "was sent".into());
                site.note(TaskEventKind::Signaling, format!("{why}, and {signal} {end}"));
            }
            (ChangeMode::Script, Some(script)) => run_script(site, task, &script).await,
            _ => {}
        }
        change.settle(site);
    }
}

async fn run_script(site: &Site, task: &Task, script: &ChangeScript) {
    let (command, args): (_, Vec<_>) = site
        .with_environment(|it| (it.expand(&script.command), script.args.iter().map(|arg| it.expand(arg)).collect()));
    let name = &script.command;
    let failure = match commands::run(task, &command, &args, script.timeout).await {
        Ok((0, _)) => return site.note(TaskEventKind::Template, format!("The change script {name} succeeded")),
        Ok((code, _)) => format!("The change script {name} ended with exit code {code}"),
        Err(why) => format!("The change script {name} failed: {why}"),
    };
    if script.fail_on_error {
        site.tell(TaskNews::MustFail(failure))
    } else {
        site.note(TaskEventKind::Template, failure)
    }
}
