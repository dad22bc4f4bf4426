//! The one place that decides what happens to a disk next.

use pannier_model::{
    Alarm, Attachment, AttachmentId, CallId, CallKind, Claim, Dice, DiskId, Fencing, NodeId, Phase, Plugin, Span,
    StorageFence, evidence_for,
};
use pannier_state::{Command, Offer, State, Step};

use crate::controller::call_hold;
use crate::fences::{is_fence_wanted, is_power_fence_due, new_proofs};
use crate::network_fence;
use crate::obstacle::{could_be_granted, due_expansion, is_staged_for, obstacles};
use crate::replicas::Arbiter;

/// How long an unanswered attach is remembered once it has been swept.
const SWEPT_KEPT: Span = Span::hours(24);

/// Decides what happens next to each disk.
pub struct Planner<'a> {
    pub state: &'a State,
    pub alarm: &'a mut Alarm,
    pub dice: &'a mut Dice,
    /// What is left of the margin after a lost node's lease, on the leader's own clock.
    pub margin_left: &'a dyn Fn(NodeId) -> Span,
}

/// What it has decided for one.
#[derive(Clone, Debug, PartialEq)]
pub enum DiskPlan {
    Do(Command),
    /// Something is still to happen. `to_power_off` are lost nodes that keep a waiter from the disk.
    Stalled {
        to_power_off: Vec<NodeId>,
    },
    Settled,
}

impl Planner<'_> {
    /// One step at a time: apply it, and ask again.
    pub fn next_step(&mut self, disk: &DiskId) -> DiskPlan {
        let attachments = self.state.attachments_of(disk);
        let step =
            |attachment: &Attachment, step| Command::Step { disk: disk.clone(), attachment: attachment.id, step };
        let command = attachments
            .iter()
            .find_map(|each| Some(step(each, self.change_for(disk, each)?)))
            .or_else(|| self.step_of_copies(disk))
            .or_else(|| self.grant(disk))
            .or_else(|| self.call(disk).map(|(each, call)| step(&attachments[each], call)));
        if let Some(command) = command {
            return DiskPlan::Do(command);
        }
        let is_at_rest = |each: &Attachment| each.phase == Phase::InUse && each.publish_context.is_some();
        let awaits_trial = self.state.fences_networks(&disk.plugin) && !self.state.has_passed_fence_trial(disk);
        if attachments.iter().all(is_at_rest)
            && (attachments.is_empty() || !awaits_trial)
            && self.state.waiters_for(disk).next().is_none()
            && !self.arbiter(disk).is_some_and(|mut arbiter| arbiter.is_stalled())
        {
            return DiskPlan::Settled;
        }
        let in_the_way = attachments.iter().filter(|each| is_power_fence_due(self.state, disk, each, self.alarm));
        DiskPlan::Stalled { to_power_off: in_the_way.map(|each| each.node.id).collect() }
    }

    fn arbiter(&mut self, disk: &DiskId) -> Option<Arbiter<'_>> {
        Some(Arbiter { state: self.state, set: self.state.replicas(disk)?, alarm: self.alarm })
    }

    fn step_of_copies(&mut self, disk: &DiskId) -> Option<Command> {
        let mut arbiter = self.arbiter(disk)?;
        Some(Command::StepReplicas { step: arbiter.next_step()?, set: arbiter.set.layout.id })
    }

    fn change_for(&mut self, disk: &DiskId, attachment: &Attachment) -> Option<Step> {
        // First, so that no fence relies on a proof that has been withdrawn.
        if attachment.is_on_node()
            && let Some(proofs) = new_proofs(self.state, disk, attachment)
        {
            return Some(Step::SetProofs(proofs));
        }
        let is_idle = attachment.call.is_none();
        match attachment.phase {
            Phase::InUse if !attachment.is_doubted => {
                self.fence(disk, attachment).or_else(|| self.while_in_use(disk, attachment))
            }
            Phase::InUse | Phase::Releasing => self.fence(disk, attachment),
            Phase::Detaching(_) => {
                (is_idle && !attachment.owes_detach() && !attachment.owes_network_fence()).then_some(Step::Forget)
            }
            Phase::Remembered { swept, .. } => (is_idle
                && swept
                && !attachment.network_fence.stands()
                && self.alarm.has_reached(attachment.phase_since + SWEPT_KEPT))
            .then_some(Step::Forget),
        }
    }

    fn while_in_use(&self, disk: &DiskId, attachment: &Attachment) -> Option<Step> {
        let state = self.state;
        let node = attachment.node.id;
        if !state.holders_of(disk).any(|(holder, _)| holder.node == node) {
            let is_wanted = state
                .waiters_for(disk)
                .any(|(each, claim)| each.node == node && is_staged_for(state, attachment, claim));
            let first = state.waiters_for(disk).find(|(waiter, _)| could_be_granted(state, waiter));
            let yields = first.is_some_and(|(waiter, claim)| match waiter.node == node {
                true => !is_staged_for(state, attachment, claim),
                false => attachment.usage.excludes(&claim.usage, false),
            });
            let yields = yields || due_expansion(state, disk).is_some();
            if !is_wanted || yields {
                return Some(Step::Release);
            }
        }
        let plugin = state.plugin(&disk.plugin);
        if !attachment.needs_calls && plugin.is_some_and(Plugin::attaches) {
            return Some(Step::RequireCalls);
        }
        if !attachment.needs_calls && self.may_be_attached(attachment) {
            return Some(Step::Resume);
        }
        let volume = state.volume(&attachment.volume).filter(|volume| volume.disk == *disk)?;
        let situation = state.situation_of(volume, attachment);
        if attachment.reservation_key.is_none() && state.expects_reservation(disk, situation) {
            return Some(Step::Reserve);
        }
        let mode = situation.mode();
        let release_after_frozen = volume.release_after_frozen;
        let is_current = (mode, release_after_frozen) == (attachment.fencing, attachment.release_after_frozen);
        // A detach fences only what an attach has put there, and this disk was mounted before its plugin had one.
        let may_write = attachment.exposed && !attachment.usage.read_only;
        let relies_on_detach = situation.proofs().storage.is_none_or(|fence| fence == StorageFence::Detach);
        let is_early = mode == Fencing::Storage && may_write && relies_on_detach && !attachment.owes_detach();
        (!is_current && !is_early).then_some(Step::SetFencing { mode, release_after_frozen })
    }

    fn fence(&mut self, disk: &DiskId, attachment: &Attachment) -> Option<Step> {
        if !is_fence_wanted(self.state, disk, attachment) {
            return None;
        }
        let evidence = evidence_for(attachment).ok()?;
        let may_be_freezing = attachment.exposed && attachment.fencing_modes().any(Fencing::freezes);
        if may_be_freezing && !self.alarm.has_waited((self.margin_left)(attachment.node.id)) {
            return None;
        }
        Some(Step::Fence(evidence))
    }

    fn grant(&mut self, disk: &DiskId) -> Option<Command> {
        let state = self.state;
        let (waiter, _) = state.waiters_for(disk).find(|(waiter, _)| obstacles(state, waiter).next().is_none())?;
        let mut offer = |claim: &Claim| {
            let plugin = state.plugin(&claim.disk.plugin);
            let abilities = state.node_plugin(&claim.disk.plugin, waiter.node);
            let situation =
                state.situation_on(state.volume(&claim.volume)?, claim.usage.capability.access, waiter.node);
            Some(Offer {
                disk: claim.disk.clone(),
                attachment: AttachmentId::from_bits(self.dice.id()),
                // Without a healthy plugin the disk is attached already, and the offer goes unused.
                external_node: abilities.map(|abilities| abilities.external_id.clone()).unwrap_or_default(),
                needs_calls: plugin.is_some_and(Plugin::attaches),
                fencing: situation.mode(),
                proofs: Some(situation.proofs()),
            })
        };
        Some(Command::Grant { alloc: waiter.id, offers: waiter.claims.iter().map(&mut offer).collect::<Option<_>>()? })
    }

    /// The position of the attachment whose call is next, and that call. Detaches come before attaches.
    fn call(&mut self, disk: &DiskId) -> Option<(usize, Step)> {
        let state = self.state;
        let attachments = state.attachments_of(disk);
        if state.is_calling(disk) || state.holds_calls_for(disk) {
            return None;
        }
        let owed = attachments.iter().enumerate().filter_map(|(at, each)| Some((self.owed_call(disk, each)?, at)));
        let mut owed: Vec<_> = owed.collect();
        owed.sort_by_key(|&(kind, _)| {
            (matches!(kind, CallKind::FenceTrial | CallKind::Unblock), kind == CallKind::Attach)
        });
        owed.into_iter().find_map(|(kind, at)| {
            let runner = call_hold(state, disk, &attachments[at], self.alarm).ok()?;
            let runner =
                if kind.is_of_network_fence() { network_fence::runner(state, &disk.plugin, runner)? } else { runner };
            Some((at, Step::Call { id: CallId::from_bits(self.dice.id()), kind, runner }))
        })
    }

    /// Whether the node is to have the disk, and has not been told that it can mount it.
    fn may_be_attached(&self, attachment: &Attachment) -> bool {
        let node = attachment.node.id;
        let is_owed = attachment.publish_context.is_none() && !self.state.is_node_lost(node);
        // Never under a stale mount, nor behind a fence that has cut one.
        let is_fenced_off = || attachment.exposed && self.state.standing_fences(node).next().is_some();
        is_owed && !attachment.is_doubted && attachment.severed.is_none() && !is_fenced_off()
    }

    fn owed_call(&mut self, disk: &DiskId, attachment: &Attachment) -> Option<CallKind> {
        let of_fence = network_fence::owed_call(self.state, disk, attachment, self.alarm);
        let is_owed = match attachment.phase {
            Phase::InUse if attachment.needs_calls && self.may_be_attached(attachment) => {
                return Some(CallKind::Attach);
            }
            Phase::InUse => false,
            Phase::Releasing => false,
            Phase::Detaching(_) => attachment.owes_detach() && !attachment.owes_network_fence(),
            Phase::Remembered { suspect, swept } => {
                suspect || (!swept && self.alarm.has_reached(attachment.phase_since + Attachment::LATE_LANDING))
            }
        };
        is_owed.then_some(CallKind::Detach).or(of_fence)
    }
}
