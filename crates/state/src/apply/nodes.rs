//! Nodes joining, being lost, and being drained.

use std::sync::Arc;

use pannier_model::{
    Attachment, CallError, CallErrorKind, CallKind, Disk, Drain, DrainOutcome, Evidence, Happening, Index, LeaseTerms,
    Loss, Node, NodeFacts, NodeId, NodeLabel, Proof, Span, Subsystem,
};

use super::Writer;
use crate::Refusal;
use crate::refusal::require;

impl Writer<'_> {
    /// Adds a node, or takes in what a known one now says of itself.
    pub fn register_node(&mut self, facts: &Arc<NodeFacts>, lease: Span) -> Result<(), Refusal> {
        let id = facts.id;
        let known = self.state.node(id).cloned();
        let before = known.as_ref().map(|node| node.facts.clone());
        self.follow_enrolment(before.as_ref().and_then(|before| before.enrolment), facts.enrolment)?;
        let mut node = known.unwrap_or_else(|| Node { create_index: self.index, purged: true, ..Node::default() });
        if node.purged {
            node.purged = false;
            node.eligible = node.drain.is_none() && !facts.starts_ineligible;
            node.status_at = self.at;
            self.note(&mut node, Subsystem::Cluster, "Node registered");
        }
        let has_rebooted = before.as_ref().is_some_and(|before| before.boot != facts.boot);
        let has_restarted = before.as_ref().is_some_and(|before| before.run != facts.run);
        if has_rebooted {
            self.note(&mut node, Subsystem::Cluster, "Node rebooted");
        }
        if has_restarted && !node.eligible {
            let last = node.drain.as_mut().or(node.last_drain.as_mut().map(|outcome| &mut outcome.drain));
            if last.is_some_and(|drain| std::mem::take(&mut drain.until_restart)) {
                (node.drain, node.eligible) = (None, true);
            }
        }
        node.facts = facts.clone();
        self.put_node(node);
        self.set_lease(id, lease)?;
        if has_restarted {
            self.abandon_calls(id, "the agent that ran the call restarted");
        }
        if has_rebooted {
            self.attach_again(id);
        }
        Ok(())
    }

    /// Some providers drop attachments at a reboot, and device names change.
    fn attach_again(&mut self, node: NodeId) {
        // An attach that is still to be reported may have been done before the reboot.
        let attaching = |each: &Attachment| each.call.is_some_and(|call| call.kind == CallKind::Attach);
        for disk in self.disks_on(node).iter().filter(|disk| disk.attachment_on(node).is_some_and(attaching)) {
            let outdated = CallError::new(CallErrorKind::Unanswered, "the node rebooted during the call");
            self.end_call(&disk.id, &Err(outdated));
        }
        for mut disk in self.disks_on(node) {
            for attachment in disk.attachments.iter_mut().filter(|each| each.node.id == node) {
                attachment.network_fence.is_outdated = attachment.network_fence.client.is_some();
                if attachment.needs_calls {
                    attachment.publish_context = None;
                }
            }
            self.put_disk(disk);
        }
    }

    /// Copies to edit, of the disks that have an attachment on this node.
    pub fn disks_on(&self, node: NodeId) -> Vec<Disk> {
        self.state.attachments_on(node).map(|(disk, _)| self.disk(disk)).collect()
    }

    /// Offers a node another length of lease. Until it confirms, the longest that it may hold counts.
    pub fn set_lease(&mut self, id: NodeId, length: Span) -> Result<(), Refusal> {
        let node = self.node(id)?;
        if node.lease.length != length {
            let lease = LeaseTerms {
                length,
                longest: node.lease.longest.max(length),
                index: self.index,
                epoch: self.state.epoch(),
            };
            self.put_node(Node { lease, ..node });
        }
        Ok(())
    }

    /// The node has taken up these terms, so no longer lease of its is left.
    pub fn confirm_lease(&mut self, id: NodeId, terms: Index) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        if node.lease.index == terms {
            node.lease.longest = node.lease.length;
            self.put_node(node);
            self.hear_of(id);
        }
        Ok(())
    }

    /// The node's lease has ended.
    pub fn lose_node(&mut self, id: NodeId) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        require(node.loss.is_none(), "a node lost twice")?;
        (node.loss, node.status_at) = (Some(Loss { index: self.index, at: self.at, is_off: false }), self.at);
        node.power_fence_error = None;
        self.note(&mut node, Subsystem::Cluster, "Node heartbeat missed");
        let label = NodeLabel::from(&*node.facts);
        self.put_node(node);
        self.abandon_calls(id, "the node that ran the call was lost");
        for mut disk in self.disks_on(id) {
            if disk.attachment_on(id).is_some_and(Attachment::is_on_node) {
                disk.record(self.at, label.clone(), Happening::LeaseEnded);
                self.put_disk(disk);
            }
        }
        Ok(())
    }

    /// An operator or a power fence says that the node's machine is off. It counts only for the loss that it names.
    pub fn fence_node(&mut self, id: NodeId, loss: Index, evidence: Evidence) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        require(matches!(evidence.proof(), Proof::Manual | Proof::Power), "a node fenced without authority")?;
        if node.loss.is_none_or(|present| present.index != loss) {
            return Err(Refusal::NodeNotLost((&*node.facts).into()));
        }
        node.power_fence_error = None;
        node.loss = node.loss.map(|loss| Loss { is_off: true, ..loss });
        self.note(&mut node, Subsystem::Storage, format!("Node fenced: {evidence}"));
        node.stale_mounts.iter().for_each(|disk| self.stop_shutting_out(disk, id));
        self.put_node(node);
        self.hear_of(id);
        self.note_machine_off(id);
        for disk in self.disks_on(id) {
            if disk.attachment_on(id).is_some_and(Attachment::may_write) {
                self.fence(disk, id, evidence)?;
            }
        }
        Ok(())
    }

    /// Shows in the node's events why its machine could not be turned off.
    pub fn note_power_fence_error(&mut self, id: NodeId, loss: Index, error: &str) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        if node.loss.is_some_and(|present| present.index == loss) {
            self.note(&mut node, Subsystem::Storage, format!("Node could not be turned off: {error}"));
            self.put_node(Node { power_fence_error: Some(error.into()), ..node });
        }
        Ok(())
    }

    /// The record stays, hidden, until the lease has run out and every disk has been taken from the node.
    pub fn purge_node(&mut self, id: NodeId) -> Result<(), Refusal> {
        let node = self.node(id)?;
        if node.purged {
            return Err(Refusal::UnknownNode(id));
        }
        if let Some(enrolment) = node.facts.enrolment {
            self.revoke(enrolment);
        }
        self.put_node(Node { purged: true, drain: None, ..node });
        Ok(())
    }

    /// A node that drains cannot be made eligible.
    pub fn set_eligible(&mut self, id: NodeId, eligible: bool) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        if eligible && node.drain.is_some() {
            return Err(Refusal::NodeDraining((&*node.facts).into()));
        }
        if node.eligible != eligible {
            let word = if eligible { "eligible" } else { "ineligible" };
            self.note(&mut node, Subsystem::Cluster, format!("Node marked as {word} for scheduling"));
        }
        self.put_node(Node { eligible, ..node });
        Ok(())
    }

    /// Starts a drain, or changes the one that runs.
    pub fn start_drain(&mut self, id: NodeId, drain: &Drain) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        let started_at = node.drain.as_ref().map_or(self.at, |earlier| earlier.started_at);
        // A restart must not undo what an operator decided.
        let until_restart = drain.until_restart && node.eligible;
        let verb = if node.drain.is_some() { "updated" } else { "set" };
        self.note(&mut node, Subsystem::Drain, format!("Node drain strategy {verb}"));
        self.put_node(Node {
            drain: Some(Drain { started_at, until_restart, ..drain.clone() }),
            eligible: false,
            ..node
        });
        Ok(())
    }

    /// Ends a drain, and keeps it as the node's last.
    pub fn end_drain(&mut self, id: NodeId, cancelled: bool, mark_eligible: bool) -> Result<(), Refusal> {
        let mut node = self.node(id)?;
        if let Some(drain) = node.drain.take() {
            node.last_drain = Some(DrainOutcome { drain, ended_at: self.at, cancelled });
            self.note(
                &mut node,
                Subsystem::Drain,
                if cancelled { "Node drain disabled" } else { "Node drain complete" },
            );
        }
        node.eligible |= mark_eligible;
        self.put_node(node);
        Ok(())
    }
}
