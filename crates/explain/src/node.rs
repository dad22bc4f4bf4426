//! Nodes: being down, being drained, and the disks that they have.

use pannier_model::{Alarm, Node};
use pannier_scheduler::{DrainStep, drain_step};
use pannier_wire::{Cause, Explanation, Subject, Waiting};

use crate::{Explainer, alloc_name, counted, disk_name, proof_of, stage_of};

impl Explainer<'_> {
    /// Where a node stands, and what waits on it.
    pub fn node(&self, node: &Node) -> Explanation {
        let id = node.id();
        let name = self.node_name(node.id());
        let live = counted(self.state.unfinished_on(id).filter(|alloc| alloc.is_live()).count(), "allocation");
        let summary = match node.loss {
            Some(loss) => format!("{name} is down: its lease ended {} ago.", self.age(loss.at)),
            None if node.purged => format!("{name} was purged, and its lease has not ended yet."),
            None if node.drain.is_some() => format!("{name} is draining, with {live} left."),
            None if !node.eligible => format!("{name} is ready but takes no new work, and has {live}."),
            None => format!("{name} is ready, and has {live}."),
        };
        let mut waits: Vec<_> = self.drain_wait(node).into_iter().collect();
        waits.extend(self.node_lift_wait(id).map(|wait| wait.by(name.clone())));
        let mut facts = Vec::new();
        for (disk, attachment) in self.state.attachments_on(id) {
            let stage = stage_of(attachment);
            let proof = proof_of(self.state, attachment);
            facts.push(format!("Its {} is {stage} (proof for a move: {proof}).", disk_name(disk)));
            waits.extend(
                self.attachment_wait(disk, attachment).map(|wait| wait.by(format!("volume {}", attachment.volume))),
            );
        }
        for disk in &node.stale_mounts {
            if node.is_ready() {
                waits.push(self.stale_mount_wait(disk, id, node.status_at).by(disk_name(disk)));
            } else {
                facts.push(format!("It was fenced from {}, and must unmount it when it returns.", disk_name(disk)));
            }
        }
        if node.is_ready() {
            waits.extend(self.state.unfinished_on(id).flat_map(|alloc| self.alloc_waits(alloc)));
        }
        facts.extend(self.state.unfinished_on(id).flat_map(|alloc| self.holdings(alloc)));
        Explanation::new(Subject::Node, id, summary, waits, facts, self.now)
    }

    pub(crate) fn drain_wait(&self, node: &Node) -> Option<Waiting> {
        let drain = node.drain.as_ref()?;
        let wait = match drain_step(self.state, node.id(), &mut Alarm::new(self.now))? {
            DrainStep::Wait(what) => {
                let deadline = match drain.force_at {
                    Some(at) if at > self.now => {
                        format!("; whatever still runs is stopped in {}", (at - self.now).rounded())
                    }
                    Some(_) => "; the deadline has passed, but plugins stay until their last call".into(),
                    None => "; the drain has no deadline".into(),
                };
                Waiting::new(Cause::Drain, drain.started_at, what, format!("that has happened{deadline}"))
            }
            DrainStep::Evict(allocs, _) => {
                let first = allocs.first().and_then(|&id| self.state.alloc(id)).map(alloc_name).unwrap_or_default();
                self.leader_step(drain.started_at, format!("{first} to be told to leave"))
            }
            DrainStep::Finish => self.leader_step(drain.started_at, "its end to be recorded".into()),
        };
        Some(wait.by("the drain"))
    }
}
