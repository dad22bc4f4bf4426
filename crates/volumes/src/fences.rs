//! Whether a disk is to be taken from a lost node, and on what proof.

use pannier_model::{
    Alarm, Allocation, Attachment, DiskId, Evidence, Failure, Fencing, Proofs, Span, StorageFence, Volume,
};
use pannier_state::State;

/// How long the storage has to cut a node off, before its machine is turned off instead.
const STORAGE_PATIENCE: Span = Span::minutes(1);
/// Or how often it may refuse.
const STORAGE_REFUSALS: u32 = 3;

/// Why only the node, a power fence or an operator can free a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoProof {
    /// The node was told to run on without a lease, and the storage cannot stop it.
    RunsOn,
    /// The mode has changed from `manual`, and the node may not have heard.
    MayRunOn,
    /// The node was told to freeze, but may be paused or may not be able to.
    LeaseDoesNotCount,
    /// The node was lost before it had put the disk behind its gate.
    NotGatedYet,
    NoDetach,
}

/// What the disk would be taken from its node on, once the node is lost and any margin is over.
pub fn evidence_for(attachment: &Attachment) -> Result<Evidence, NoProof> {
    let follows = |mode| attachment.fencing_modes().any(|each| each == mode);
    let storage = attachment.proofs.and_then(|proofs| proofs.storage);
    if !attachment.exposed {
        Ok(Evidence::NeverStaged)
    } else if attachment.fencing == Fencing::Manual {
        Err(NoProof::RunsOn)
    } else if storage == Some(StorageFence::Reservation) && follows(Fencing::Storage) {
        // It stops the node whatever that has heard.
        Ok(Evidence::Reservation)
    } else if follows(Fencing::Manual) {
        Err(NoProof::MayRunOn)
    } else if !follows(Fencing::Storage) {
        lease_evidence(attachment)
    } else if attachment.usage.read_only {
        Ok(Evidence::Storage)
    } else if storage == Some(StorageFence::Network) {
        Ok(Evidence::NetworkFence)
    } else if attachment.owes_detach() && (storage.is_some() || attachment.network_fence.client.is_none()) {
        // Not if it was a network fence that made the mode `storage`, and that has gone since.
        Ok(Evidence::Storage)
    } else {
        Err(NoProof::NoDetach)
    }
}

fn lease_evidence(attachment: &Attachment) -> Result<Evidence, NoProof> {
    match attachment.proofs.and_then(|proofs| proofs.lease) {
        None => Err(NoProof::LeaseDoesNotCount),
        Some(_) if attachment.awaits_gate() => Err(NoProof::NotGatedYet),
        Some(_) => Ok(Evidence::LeaseEnded),
    }
}

/// The proofs that the attachment should have, if it has others. One whose volume is gone keeps those that it has.
pub(crate) fn new_proofs(state: &State, disk: &DiskId, attachment: &Attachment) -> Option<Proofs> {
    let nameless = Volume { disk: disk.clone(), ..Volume::default() };
    let volume = state.volume(&attachment.volume).filter(|volume| volume.disk == *disk);
    let volume = volume.or(attachment.proofs.is_none().then_some(&nameless))?;
    Some(state.situation_of(volume, attachment).proofs()).filter(|proofs| attachment.proofs != Some(*proofs))
}

/// The oldest waiter on another node that the attachment keeps from the disk.
fn shut_out<'a>(state: &'a State, disk: &DiskId, attachment: &Attachment) -> Option<&'a Allocation> {
    let mut elsewhere = state.waiters_for(disk).filter(|(waiter, _)| waiter.node != attachment.node.id);
    elsewhere.find(|(_, claim)| attachment.usage.excludes(&claim.usage, false)).map(|(waiter, _)| waiter)
}

/// A lost node keeps a disk while an allocation there may still come back and nobody else needs it.
pub fn is_fence_wanted(state: &State, disk: &DiskId, attachment: &Attachment) -> bool {
    let node = attachment.node.id;
    let is_kept = || state.holders_of(disk).any(|(holder, _)| holder.node == node && holder.is_live());
    state.is_node_lost(node) && (!is_kept() || shut_out(state, disk, attachment).is_some())
}

/// Turning a machine off hits all that it runs, so it is for a disk that someone waits for and nothing else frees.
pub fn is_power_fence_due(state: &State, disk: &DiskId, attachment: &Attachment, alarm: &mut Alarm) -> bool {
    let node = attachment.node.id;
    let loss = state.node(node).and_then(|node| node.loss).filter(|_| state.can_power_off(node));
    let (Some(loss), Some(waiter)) = (loss, shut_out(state, disk, attachment)) else { return false };
    if !attachment.awaits_storage() {
        return attachment.is_on_node() && evidence_for(attachment).is_err();
    }
    let is_hopeless = |failure: &Failure| failure.count >= STORAGE_REFUSALS && !failure.error.kind.may_pass();
    attachment.failure.as_ref().is_some_and(is_hopeless)
        || alarm.has_reached(loss.at.max(waiter.created_at) + STORAGE_PATIENCE)
}
