//! The attaches and detaches that this node's controllers run for the leader. Each runs once, to its end.

use std::collections::BTreeMap;

use pannier_model::*;

use crate::plugins::Plugins;
use crate::{Effect, TaskKey, Turn};

#[derive(Debug, Default)]
pub(crate) struct Calls(BTreeMap<CallId, (DiskId, Progress)>);

#[derive(Debug)]
enum Progress {
    Running(TaskKey),
    Ended(Result<Properties, CallError>),
}

impl Calls {
    pub fn end(&mut self, call: CallId, outcome: Result<Properties, CallError>) {
        if let Some((_, progress)) = self.0.get_mut(&call) {
            *progress = Progress::Ended(outcome);
        }
    }

    pub fn busy_plugins(&self) -> impl Iterator<Item = &TaskKey> {
        self.0.values().filter_map(|(_, progress)| match progress {
            Progress::Running(plugin) => Some(plugin),
            Progress::Ended(_) => None,
        })
    }

    pub fn step(&mut self, turn: &mut Turn, orders: &[CallOrder], plugins: &Plugins) {
        let is_running = |progress: &Progress| matches!(progress, Progress::Running(_));
        self.0.retain(|id, (_, progress)| is_running(progress) || orders.iter().any(|order| order.id == *id));
        for order in orders {
            // A call that the servers gave up on may still be running here.
            let is_disk_busy = self.0.values().any(|(disk, progress)| *disk == order.disk && is_running(progress));
            if turn.has_lease && !is_disk_busy && !self.0.contains_key(&order.id) {
                let progress = match plugins.controller(&order.disk.plugin) {
                    Some((plugin, abilities)) => {
                        let (order, may_be_read_only) = (order.clone().into(), abilities.attaches_read_only);
                        turn.effects.push(Effect::ControllerCall { order, plugin: plugin.clone(), may_be_read_only });
                        Progress::Running(plugin.key.clone())
                    }
                    None => {
                        Progress::Ended(Err(CallError::new(CallErrorKind::NotSent, "the controller is not healthy")))
                    }
                };
                self.0.insert(order.id, (order.disk.clone(), progress));
            }
            if let Some((disk, Progress::Ended(outcome))) = self.0.get(&order.id) {
                turn.facts.push(Observation::CallEnded {
                    disk: disk.clone(),
                    call: order.id,
                    outcome: outcome.clone(),
                });
            }
        }
    }
}
