//! What shows that a node no longer writes to a disk, and which of it each fencing mode accepts.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Attachment, FeatureLevel, Fencing, Proof, StorageFence};

/// Why a node is believed not to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Evidence {
    Unstaged,
    NeverStaged,
    LeaseEnded,
    /// Nothing yet: the detach itself is the fence.
    Storage,
    Operator,
    FenceCommand,
    PowerFence,
    /// Nothing until the fence is raised.
    NetworkFence,
    /// The node's writes count until the next holder takes the reservation, which it does before it mounts.
    Reservation,
    /// The disk's other copy has disconnected for good, and no write finishes without it.
    Promotion,
}

impl Evidence {
    /// The level that brought it.
    pub fn level(self) -> FeatureLevel {
        if matches!(self, Self::PowerFence | Self::NetworkFence | Self::Reservation | Self::Promotion) {
            FeatureLevel::PROOFS
        } else {
            FeatureLevel::FIRST
        }
    }

    /// The kind of proof under which users see this evidence.
    pub fn proof(self) -> Proof {
        match self {
            Self::Unstaged | Self::NeverStaged => Proof::Release,
            Self::LeaseEnded => Proof::Lease,
            Self::Storage | Self::NetworkFence | Self::Reservation | Self::Promotion => Proof::Storage,
            Self::Operator => Proof::Manual,
            Self::FenceCommand | Self::PowerFence => Proof::Power,
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unstaged => "the node reported the disk unmounted",
            Self::NeverStaged => "the node was never told to mount the disk",
            Self::LeaseEnded => "the node's lease and the margin ended, so its guard has frozen the tasks",
            Self::Storage => "the node's lease ended, and the provider's detach cuts it off",
            Self::NetworkFence => "the node's lease ended, and the storage's network fence cuts it off",
            Self::Reservation => "the node's lease ended, and the disk's next holder takes its reservation first",
            Self::Promotion => "the other copy has taken over, and no write of this node's finishes without it",
            Self::Operator => "an operator fenced the node",
            Self::FenceCommand => "the fence command succeeded",
            Self::PowerFence => "the fence agent reported the machine off",
        })
    }
}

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
    /// The disk is replicated, so it moves when its other copy takes over.
    AwaitsPromotion,
}

/// What the disk would be taken from its node on, once the node is lost and any margin is over.
pub fn evidence_for(attachment: &Attachment) -> Result<Evidence, NoProof> {
    let follows = |mode| attachment.fencing_modes().any(|each| each == mode);
    let storage = attachment.proofs.and_then(|proofs| proofs.storage);
    if !attachment.exposed {
        Ok(Evidence::NeverStaged)
    } else if storage == Some(StorageFence::Replica) {
        Err(NoProof::AwaitsPromotion)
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
        // The proofs of a disk whose volume was deregistered no longer follow its node's address.
        attachment.network_fence.is_aimed().then_some(Evidence::NetworkFence).ok_or(NoProof::NoDetach)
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

/// Whether the evidence meets every mode that the node may be following. The margin is the leader's to count.
///
/// The state checks each fence with this. It is written apart from [`evidence_for`], so that one mistake is not enough.
pub fn suffices(evidence: Evidence, attachment: &Attachment) -> bool {
    match evidence {
        Evidence::NeverStaged => !attachment.exposed,
        Evidence::LeaseEnded => {
            // A log of release 0.1.0 has fences without proofs.
            attachment.fencing_modes().all(|mode| mode == Fencing::Lease)
                && attachment.proofs.is_none_or(|proofs| proofs.lease.is_some())
                && !attachment.awaits_gate()
        }
        Evidence::Storage => {
            (attachment.owes_detach() || attachment.usage.read_only)
                && attachment.fencing_modes().all(|mode| mode != Fencing::Manual)
        }
        Evidence::NetworkFence => {
            attachment.network_fence.is_aimed()
                && attachment.proofs.is_some_and(|proofs| proofs.storage == Some(StorageFence::Network))
                && attachment.fencing_modes().all(|mode| mode != Fencing::Manual)
        }
        Evidence::Reservation => attachment.reserved_by.is_some() && attachment.fencing != Fencing::Manual,
        Evidence::Unstaged
        | Evidence::Promotion
        | Evidence::Operator
        | Evidence::FenceCommand
        | Evidence::PowerFence => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Proofs;

    #[test]
    fn a_network_fence_without_an_address_is_no_evidence() {
        let proofs = Some(Proofs { storage: Some(StorageFence::Network), lease: None });
        let attachment = Attachment { exposed: true, fencing: Fencing::Storage, proofs, ..Attachment::default() };
        assert!(matches!(evidence_for(&attachment), Err(NoProof::NoDetach)));
    }
}
