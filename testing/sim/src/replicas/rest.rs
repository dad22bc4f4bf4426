//! After the faults every job must write again, on whole copies. Then one machine or disk is lost for good.

use pannier_explain::Explainer;
use pannier_model::{CopyData, ReplicaSet, Span};
use pannier_state::Command;

use crate::world::{World, note};
use crate::{Breach, Rare};

/// The last faults may take 100 s of this to end.
const RECOVERY_WITHIN: Span = Span::minutes(5);
/// Five seconds for the promotion, and one for the mount and the start.
const FAILOVER_WITHIN: Span = Span::secs(6);
const LOOK_INTERVAL: Span = Span::secs(3);
/// For this long all must stay right, with nothing written to the log.
const REST: Span = Span::secs(12);
const FOR_GOOD: Span = Span::hours(1);

impl World {
    pub(super) fn await_recovery(&mut self) {
        note!(self, "the faults stop");
        let mut copies = self.replication.hosts.iter().flat_map(|kernel| kernel.copies.values());
        let is_served_by_peer = copies.any(|copy| copy.device.is_primary && copy.device.data != CopyData::UpToDate);
        let until_moved = if is_served_by_peer { ReplicaSet::REBUILD_AFTER } else { Span::ZERO };
        self.await_rest(self.now + until_moved + RECOVERY_WITHIN, self.now, 0, Self::lose_something_for_good);
    }

    fn await_rest(&mut self, deadline: Span, still_since: Span, index: u64, then: fn(&mut Self)) {
        self.undo_wishes();
        let trouble = self
            .trouble_with_copies()
            .or_else(|| (self.servers.state.index() != index).then(|| "the log goes on".into()));
        let still_since = if trouble.is_some() || self.is_trouble_pending() { self.now } else { still_since };
        match trouble {
            _ if still_since + REST <= self.now => then(self),
            Some(what) if self.now > deadline => {
                let state = self.servers.state.clone();
                let explainer = Explainer::new(&state, self.time_on(0).wall);
                state.jobs().for_each(|job| note!(self, "explain: {:?}", explainer.job(job).waits));
                self.fail(Breach::Stuck, what);
            }
            _ => {
                let index = self.servers.state.index();
                self.after(LOOK_INTERVAL, move |world| world.await_rest(deadline, still_since, index, then));
            }
        }
    }

    /// Ends the drains, and lets each job run anywhere.
    fn undo_wishes(&mut self) {
        let state = self.servers.state.clone();
        self.tidy_after_restore();
        self.choose_again();
        for node in state.nodes(..).filter(|node| !node.eligible) {
            self.submit(Command::CancelDrain { node: node.id(), mark_eligible: true });
        }
        for at in 0..self.workloads.len() {
            let wanted = self.workloads[at].job.clone();
            if state
                .job(&wanted.key())
                .is_none_or(|job| job.current.stopped || !job.current.spec.constraints.is_empty())
            {
                self.register(wanted.into());
            }
        }
    }

    fn trouble_with_copies(&mut self) -> Option<String> {
        let state = self.servers.state.clone();
        if state.volumes().count() != self.workloads.len() {
            return Some("a volume has not been made".into());
        }
        if let Some(errand) = state.errands().find(|errand| errand.is_open()) {
            return Some(format!("errand {:?} does not end", errand.id));
        }
        let trouble = state.replica_sets().find_map(|set| self.trouble_with(set));
        trouble.or_else(|| self.left_over_copy())
    }

    fn trouble_with(&mut self, set: &ReplicaSet) -> Option<String> {
        let id = set.layout.id;
        if set.is_deleted() {
            return None;
        }
        if self.ledger(id).last_acknowledged_at + LOOK_INTERVAL < self.now {
            return Some(format!("nothing writes to {id:?}"));
        }
        for copy in &set.layout.copies {
            let host = self.host_of(copy.node.id);
            let found = self.copy(host, id).clone();
            let is_sound = found.device.data == CopyData::UpToDate && copy.is_current();
            let acknowledged = &self.ledger(id).acknowledged;
            if !is_sound || !found.store.is_some_and(|store| store.writes.includes(acknowledged)) {
                return Some(format!("the copy of {id:?} on n{host} is not up to date"));
            }
        }
        (set.layout.copies.len() != set.layout.wanted).then(|| format!("{id:?} has the wrong number of copies"))
    }

    fn left_over_copy(&self) -> Option<String> {
        let mut hosts = self.machines.iter().zip(&self.replication.hosts).enumerate();
        hosts.find_map(|(host, (machine, kernel))| {
            let layout = |id| self.servers.state.replica_sets().map(|set| &set.layout).find(|layout| layout.id == id);
            let mut kept = kernel.copies.iter().filter(|(_, copy)| machine.is_on && copy.store.is_some());
            let (id, _) =
                kept.find(|(id, _)| layout(**id).is_none_or(|layout| layout.copy_on(machine.id).is_none()))?;
            Some(format!("n{host} still has a copy of {id:?}"))
        })
    }

    /// No one steps in. A rebuild waits ten minutes, so only some runs see it.
    fn lose_something_for_good(&mut self) {
        let are_all_paired = self.servers.state.replica_sets().all(|set| set.layout.wanted == 2);
        let Some(pair) = self.any_pair().filter(|_| are_all_paired) else { return self.is_over = true };
        let host = self.chance.pick(&pair);
        if self.chance.percent(25) {
            note!(self, "the disk of n{host} fails for good");
            self.fail_disk(host, FOR_GOOD);
        } else {
            note!(self, "n{host} is dead for good");
            self.machines[host].stays_dead = true;
            self.power_cycle(host, Span::ZERO);
        }
        // By then no earlier write is still on its way.
        let since = self.now + Span::millis(500);
        self.after(FAILOVER_WITHIN, move |world| {
            let state = world.servers.state.clone();
            let mut ids = state.replica_sets().filter(|set| !set.is_deleted()).map(|set| set.layout.id);
            if let Some(id) = ids.find(|id| world.ledger(*id).last_acknowledged_at < since) {
                world.fail(Breach::Stuck, format!("nothing writes to {id:?}, {FAILOVER_WITHIN} after the loss"));
            } else if world.chance.percent(20) {
                world.await_rest(world.now + ReplicaSet::REBUILD_AFTER + Span::minutes(2), world.now, 0, |world| {
                    world.tally.add(Rare::CopyRebuilt);
                    world.is_over = true;
                });
            } else {
                world.is_over = true;
            }
        });
    }
}
