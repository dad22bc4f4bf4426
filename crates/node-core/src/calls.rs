//! The calls that this node's controllers run for the leader. Each runs once, to its end.

use std::collections::BTreeMap;

use pannier_model::{
    Assignment, CallError, CallErrorKind, CallId, CallOrder, ControllerAbilities, DiskId, Done, ErrandOrder,
    Observation, Properties,
};

use crate::plugins::Plugins;
use crate::{Effect, PluginTask, TaskKey, Turn};

#[derive(Debug, Default)]
pub(crate) struct Calls(BTreeMap<CallId, (DiskId, Progress)>);

#[derive(Debug)]
enum Progress {
    Running(TaskKey),
    Ended(Observation),
}

#[derive(Clone, Copy)]
enum Order<'a> {
    Attachment(&'a CallOrder),
    Errand(&'a ErrandOrder),
}

impl<'a> Order<'a> {
    fn subject(self) -> (CallId, &'a DiskId) {
        match self {
            Self::Attachment(order) => (order.id, &order.disk),
            Self::Errand(order) => (order.id, &order.disk),
        }
    }

    fn run(self, plugin: PluginTask, abilities: ControllerAbilities) -> Effect {
        match self {
            Self::Attachment(order) => Effect::ControllerCall { order: order.clone().into(), plugin, abilities },
            Self::Errand(order) => Effect::ErrandCall { order: order.clone().into(), plugin, abilities },
        }
    }

    fn fail(self, error: CallError) -> Observation {
        match self {
            Self::Attachment(it) => Observation::CallEnded { disk: it.disk.clone(), call: it.id, outcome: Err(error) },
            Self::Errand(it) => Observation::ErrandEnded { call: it.id, outcome: Err(error) },
        }
    }
}

impl Calls {
    /// Keeps the outcome of a call for an attachment, to report it.
    pub fn end(&mut self, call: CallId, outcome: Result<Properties, CallError>) {
        if let Some((disk, progress)) = self.0.get_mut(&call) {
            *progress = Progress::Ended(Observation::CallEnded { disk: disk.clone(), call, outcome });
        }
    }

    /// Keeps the outcome of a call for an errand, to report it.
    pub fn end_errand(&mut self, call: CallId, outcome: Result<Done, CallError>) {
        if let Some((_, progress)) = self.0.get_mut(&call) {
            *progress = Progress::Ended(Observation::ErrandEnded { call, outcome });
        }
    }

    /// The plugin tasks that a call is running at, which must not be stopped yet.
    pub fn busy_plugins(&self) -> impl Iterator<Item = &TaskKey> {
        self.0.values().filter_map(|(_, progress)| match progress {
            Progress::Running(plugin) => Some(plugin),
            Progress::Ended(_) => None,
        })
    }

    /// Starts the controller calls that the leader asks for, and reports those that have ended.
    pub fn step(&mut self, turn: &mut Turn, assignment: &Assignment, plugins: &Plugins) {
        let orders =
            || assignment.calls.iter().map(Order::Attachment).chain(assignment.errands.iter().map(Order::Errand));
        let is_running = |progress: &Progress| matches!(progress, Progress::Running(_));
        self.0.retain(|id, (_, progress)| is_running(progress) || orders().any(|order| order.subject().0 == *id));
        for order in orders() {
            let (id, disk) = order.subject();
            // A call that the servers gave up on may still be running here.
            let is_disk_busy = || self.0.values().any(|(other, progress)| other == disk && is_running(progress));
            if turn.has_lease && !self.0.contains_key(&id) && !is_disk_busy() {
                let progress = match plugins.controller(&disk.plugin) {
                    Some((plugin, abilities)) => {
                        turn.effects.push(order.run(plugin.clone(), abilities));
                        Progress::Running(plugin.key.clone())
                    }
                    None => {
                        let error = CallError::new(CallErrorKind::NotSent, "the controller is not healthy");
                        Progress::Ended(order.fail(error))
                    }
                };
                self.0.insert(id, (disk.clone(), progress));
            }
            if let Some((_, Progress::Ended(ended))) = self.0.get(&id) {
                turn.facts.push(ended.clone());
            }
        }
    }
}
