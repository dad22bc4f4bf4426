//! Holds effects back until the records that they rely on are on disk. Renewals, kills and a controller's calls do not
//! wait for a slow one.

use crate::{Effect, GuardOrders, Save, TaskKey};

/// Holds effects back until the records that they depend on are stored.
#[derive(Default)]
pub struct WriteBehind {
    /// Set while a write is under way, with the effects that wait for it.
    writing: Option<Vec<Effect>>,
    unwritten: Vec<Save>,
    /// These wait for all of the above.
    waiting: Vec<Effect>,
    /// The last that were let through.
    orders: Option<GuardOrders<TaskKey>>,
}

impl WriteBehind {
    /// Takes one step's work.
    pub fn push(&mut self, mut saves: Vec<Save>, mut effects: Vec<Effect>) {
        self.unwritten.append(&mut saves);
        self.waiting.append(&mut effects);
    }

    /// What to write now. `None` if there is nothing, or an earlier write has not ended.
    pub fn begin_write(&mut self) -> Option<Vec<Save>> {
        if self.writing.is_some() || self.unwritten.is_empty() {
            return None;
        }
        self.writing = Some(std::mem::take(&mut self.waiting));
        Some(std::mem::take(&mut self.unwritten))
    }

    /// Returns the effects that have waited for it.
    pub fn end_write(&mut self) -> Vec<Effect> {
        let ready = self.writing.take().unwrap_or_default();
        self.let_through(ready)
    }

    /// The effects that may begin now, in their order.
    pub fn take_ready(&mut self) -> Vec<Effect> {
        if self.writing.is_none() && self.unwritten.is_empty() {
            let ready = std::mem::take(&mut self.waiting);
            return self.let_through(ready);
        }
        let mut held_tasks = Vec::new();
        let mut ready = Vec::from_iter(self.orders_for_new_lease().map(Effect::Guard));
        for effects in self.writing.iter_mut().chain([&mut self.waiting]) {
            ready.extend(effects.extract_if(.., |effect| is_urgent(effect, &mut held_tasks)));
        }
        self.let_through(ready)
    }

    /// Only a lease goes ahead. If the guard learnt of a route that the next agent does not know, that agent would
    /// open the gate on the writes behind it. An agent's first orders are made from what is saved.
    fn orders_for_new_lease(&mut self) -> Option<GuardOrders<TaskKey>> {
        let effects = self.writing.iter_mut().flatten().chain(&mut self.waiting);
        let mut held: Vec<_> =
            effects.filter_map(|effect| if let Effect::Guard(orders) = effect { Some(orders) } else { None }).collect();
        let lease = held.last()?.lease;
        // Or they would take it back when their turn comes.
        held.iter_mut().for_each(|orders| orders.lease = lease);
        match &self.orders {
            Some(given) => (given.lease != lease).then(|| GuardOrders { lease, ..given.clone() }),
            None => Some(held[0].clone()),
        }
    }

    fn let_through(&mut self, effects: Vec<Effect>) -> Vec<Effect> {
        if let Some(Effect::Guard(orders)) = effects.iter().rfind(|effect| matches!(effect, Effect::Guard(_))) {
            self.orders = Some(orders.clone());
        }
        effects
    }
}

/// Whether it does no harm if the agent dies before its records are saved. `held_tasks` gathers those for which an
/// earlier effect waits: a stop must not overtake a task's start, nor the abort of its FUSE mount.
fn is_urgent(effect: &Effect, held_tasks: &mut Vec<TaskKey>) -> bool {
    match effect {
        Effect::Renew { .. } | Effect::RemoveAllocDir(_) | Effect::EmptyAllocDir(_) => return true,
        // They need no record. If they waited, they could begin after the lease that allowed them has ended.
        Effect::ControllerCall { .. } | Effect::ErrandCall { .. } => return true,
        Effect::Stop { task, .. } => return !held_tasks.contains(task),
        Effect::Start(launch) | Effect::Adopt(launch) => held_tasks.push(launch.key.clone()),
        Effect::CutOff { tasks, .. } => held_tasks.extend_from_slice(tasks),
        _ => {}
    }
    false
}

#[cfg(test)]
mod tests {
    use pannier_model::{AllocId, AttachmentId, DiskId, Span, Uptime};

    use super::*;
    use crate::{HeldLease, PluginTask, Progress, Stop};

    fn names(effects: Vec<Effect>) -> Vec<String> {
        let name = |effect| match effect {
            Effect::Renew { .. } => "renew".into(),
            Effect::Stop { task, .. } => format!("kill {}", task.task),
            Effect::CutOff { .. } => "cut".into(),
            _ => "report".into(),
        };
        effects.into_iter().map(name).collect()
    }

    #[test]
    fn the_guard_gets_a_new_lease_at_once_and_news_of_its_disks_once_that_is_saved() {
        let orders = |number, seconds| {
            let lease = Some(HeldLease { from: Uptime(0), length: Span::secs(seconds), terms: 0 });
            vec![Effect::Guard(GuardOrders { number, lease, disks: Vec::new() })]
        };
        let given = |effects: Vec<Effect>| match &effects[..] {
            [] => None,
            [Effect::Guard(orders)] => Some((orders.number, orders.lease?.length)),
            _ => panic!("more than one effect"),
        };
        let mut behind = WriteBehind::default();
        behind.push(Vec::new(), orders(1, 10));
        assert_eq!(given(behind.take_ready()), Some((1, Span::secs(10))));
        behind.push(vec![Save::Progress(Progress::default())], orders(2, 10));
        behind.begin_write();
        assert_eq!(given(behind.take_ready()), None);
        behind.push(Vec::new(), orders(3, 20));
        assert_eq!(given(behind.take_ready()), Some((1, Span::secs(20))));
        assert_eq!(given(behind.end_write()), Some((2, Span::secs(20))));
        assert_eq!(given(behind.take_ready()), Some((3, Span::secs(20))));
    }

    #[test]
    fn a_controllers_call_does_not_wait_for_a_write_that_may_outlast_the_lease() {
        let key = TaskKey { alloc: AllocId::MIN, task: "plugin".into() };
        let plugin = PluginTask { key, config: Default::default(), socket_dir: String::new(), shares_root: false };
        let abilities = Default::default();
        let calls = vec![
            Effect::ControllerCall { order: Default::default(), plugin: plugin.clone(), abilities },
            Effect::ErrandCall { order: Default::default(), plugin, abilities },
        ];
        let mut behind = WriteBehind::default();
        behind.push(vec![Save::Progress(Progress::default())], calls);
        behind.begin_write();
        assert_eq!(behind.take_ready().len(), 2);
    }

    #[test]
    fn renewals_and_kills_overtake_a_write_and_all_else_keeps_its_order() {
        let key = |task: &str| TaskKey { alloc: AllocId::MIN, task: task.into() };
        let kill = |task| Effect::Stop { task: key(task), how: Stop::Kill };
        let cut = Effect::CutOff {
            disk: DiskId::default(),
            attachment: AttachmentId::MIN,
            tasks: vec![key("db")],
            dirs: Vec::new(),
            is_guarded: false,
            is_purged: false,
        };
        let saves = || vec![Save::Progress(Progress::default())];
        let mut behind = WriteBehind::default();
        behind.push(saves(), vec![cut, kill("db")]);
        assert!(behind.begin_write().is_some());
        let renew = Effect::Renew { sent: Uptime(0), terms: 0 };
        behind.push(saves(), vec![Effect::Report(Vec::new()), kill("hog"), renew]);
        assert!(behind.begin_write().is_none());
        assert_eq!(names(behind.take_ready()), ["kill hog", "renew"]);
        assert_eq!(names(behind.end_write()), ["cut", "kill db"]);
        assert!(behind.take_ready().is_empty() && behind.begin_write().is_some());
        assert_eq!(names(behind.end_write()), ["report"]);
    }
}
