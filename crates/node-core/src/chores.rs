//! The chores of transfers. Nothing of them is written down: each dies with the agent, and is then begun again.

use std::collections::{BTreeMap, BTreeSet};

use pannier_model::{AllocId, AttachmentMode, BorrowedMount, ChoreId, ChoreNews, ChoreOrder, Observation};

use crate::alloc::Allocs;
use crate::disk::Disks;
use crate::{Effect, Turn};

/// Where a chore finds a volume.
#[derive(Clone, Debug)]
pub struct LentMount {
    /// That of the target, relative to the node's CSI directory.
    pub dir: String,
    pub attachment: AttachmentMode,
}

#[derive(Debug, Default)]
pub(crate) struct Chores(BTreeMap<ChoreId, Begun>);

#[derive(Debug)]
struct Begun {
    order: ChoreOrder,
    news: Option<ChoreNews>,
    is_stopping: bool,
}

impl Begun {
    fn is_running(&self) -> bool {
        matches!(self.news, None | Some(ChoreNews::Running(_)))
    }
}

/// `None` unless all of its allocations may go on, and have sound mounts.
fn mounts_for(turn: &Turn, order: &ChoreOrder, allocs: &Allocs, disks: &Disks) -> Option<Vec<LentMount>> {
    let may_go_on = |id| allocs.running_order(id).is_some_and(|alloc| turn.has_lease || !disks.is_guarded(alloc));
    let lend = |mount: &BorrowedMount| {
        let (_, dir) = disks.targets_of(allocs.running_order(mount.alloc)?)?.remove(&mount.claim)?;
        Some(LentMount { dir, attachment: allocs.claim(mount.alloc, &mount.claim)?.usage.capability.attachment })
    };
    order.work.allocs().into_iter().all(may_go_on).then_some(())?;
    order.work.mounts().into_iter().map(lend).collect()
}

impl Chores {
    /// A chore that was stopped has not failed, whatever its program says.
    pub fn hear(&mut self, id: ChoreId, news: ChoreNews) {
        if let Some(begun) = self.0.get_mut(&id) {
            let is_cut_short = begun.is_stopping && !matches!(news, ChoreNews::Running(_));
            begun.news = Some(if is_cut_short { ChoreNews::Interrupted } else { news });
        }
    }

    /// The allocations whose mounts must stay until a chore has let go of them.
    pub fn lenders(&self) -> BTreeSet<AllocId> {
        let running = self.0.values().filter(|begun| begun.is_running());
        running.flat_map(|begun| begun.order.work.mounts()).map(|mount| mount.alloc).collect()
    }

    /// Starts what is ordered and can run, and stops what is not or cannot. So no chore holds up a failover.
    pub fn step(&mut self, turn: &mut Turn, orders: &[ChoreOrder], allocs: &Allocs, disks: &Disks) {
        let is_ordered = |id: &ChoreId| orders.iter().any(|order| order.id == *id);
        self.0.retain(|id, begun| begun.is_running() || is_ordered(id));
        for (id, begun) in self.0.iter_mut().filter(|(_, begun)| begun.is_running() && !begun.is_stopping) {
            if !is_ordered(id) || mounts_for(turn, &begun.order, allocs, disks).is_none() {
                begun.is_stopping = true;
                turn.effects.push(Effect::StopChore(*id));
            }
        }
        for order in orders {
            let is_in_the_way =
                |(id, begun): (&ChoreId, &Begun)| id.transfer == order.id.transfer && begun.is_running();
            if turn.has_lease
                && !self.0.contains_key(&order.id)
                && !self.0.iter().any(is_in_the_way)
                && let Some(mounts) = mounts_for(turn, order, allocs, disks)
            {
                self.0.insert(order.id, Begun { order: order.clone(), news: None, is_stopping: false });
                turn.effects.push(Effect::StartChore { order: order.clone().into(), mounts });
            }
            let news = self.0.get(&order.id).and_then(|begun| begun.news.clone());
            turn.facts.extend(news.map(|news| Observation::Chore(order.id, news)));
        }
    }
}
