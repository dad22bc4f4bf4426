//! What a run dwells on. Some rules matter only where one kind of storage, machine and fault meet, which chance alone
//! brings about too seldom.

use pannier_model::{FencePolicy, MachineKind};

use crate::Rare;
use crate::chance::Chance;
use crate::late_writes::Hazards;
use crate::provider::{Detach, Habits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Focus {
    /// Everything is left to chance.
    Broad,
    /// Disks that a provider's detach cuts off.
    Cloud,
    /// Disks that only the guard and the operator's word protect.
    Lease,
    /// Bare metal, whose kernel's gate is all that stops its writes.
    Gate,
    NetworkFence,
    Reservation,
    /// Virtual machines whose disks wait for a person, until users change that in the middle of an outage.
    ChangedFencing,
    PowerFence,
    RestoreOnLeases,
    RestoreOnVirtualMachines,
    DeadMounts,
    /// No plugin runs.
    Replicas,
}

impl Focus {
    /// The kinds take turns, so that any stretch of seeds has them all.
    pub fn of(seed: u64) -> Self {
        const TURNS: [Focus; 14] = [
            Focus::Broad,
            Focus::Gate,
            Focus::NetworkFence,
            Focus::RestoreOnLeases,
            Focus::Cloud,
            Focus::Broad,
            Focus::Reservation,
            Focus::PowerFence,
            Focus::Gate,
            Focus::Broad,
            Focus::ChangedFencing,
            Focus::RestoreOnVirtualMachines,
            Focus::Lease,
            Focus::DeadMounts,
        ];
        TURNS[seed as usize % TURNS.len()]
    }

    pub fn suits(self, driver: &Habits) -> bool {
        let has_no_fence = driver.detach != Detach::CutsOff && !driver.fences_networks && !driver.reserves;
        match self {
            Self::Broad => true,
            Self::Replicas => has_no_fence,
            Self::Cloud => driver.detach == Detach::CutsOff,
            Self::Lease => has_no_fence && !driver.is_on_network,
            Self::Gate => has_no_fence && driver.is_on_network,
            Self::NetworkFence => driver.fences_networks,
            Self::Reservation => driver.reserves,
            Self::ChangedFencing | Self::PowerFence | Self::RestoreOnLeases | Self::RestoreOnVirtualMachines => {
                has_no_fence
            }
            Self::DeadMounts => driver.has_fuse_mounts(),
        }
    }

    pub fn is_on_restores(self) -> bool {
        matches!(self, Self::RestoreOnLeases | Self::RestoreOnVirtualMachines)
    }

    /// The kinds from which each machine is drawn.
    pub fn machines(self) -> &'static [MachineKind] {
        use MachineKind::{Physical, Unknown, Virtual};
        match self {
            Self::Gate => &[Physical],
            Self::ChangedFencing | Self::PowerFence | Self::RestoreOnVirtualMachines => &[Virtual, Unknown],
            _ => &[Physical, Physical, Virtual, Unknown],
        }
    }

    pub fn hazards(self, chance: &mut Chance) -> Hazards {
        match self {
            Self::Gate => Hazards { has_late_writes: true, is_ungated: chance.percent(30) },
            Self::RestoreOnVirtualMachines | Self::PowerFence | Self::Replicas => {
                Hazards { has_late_writes: true, is_ungated: false }
            }
            Self::ChangedFencing | Self::Reservation | Self::Lease | Self::RestoreOnLeases => {
                Hazards { has_late_writes: false, is_ungated: false }
            }
            _ => Hazards { has_late_writes: chance.percent(45), is_ungated: chance.percent(30) },
        }
    }

    pub fn policy(self, chance: &mut Chance, hazards: Hazards) -> FencePolicy {
        let trusts_leases = match self {
            Self::Lease | Self::RestoreOnLeases => true,
            Self::ChangedFencing | Self::PowerFence => false,
            _ => !hazards.has_late_writes && chance.percent(60),
        };
        let has_command = match self {
            Self::PowerFence => true,
            Self::ChangedFencing | Self::RestoreOnVirtualMachines => false,
            _ => chance.percent(20),
        };
        FencePolicy { trusts_leases, has_command, ..FencePolicy::default() }
    }

    /// The faults that strike beside those that the run draws.
    pub fn faults(self) -> &'static [Rare] {
        match self {
            Self::Broad | Self::RestoreOnLeases | Self::RestoreOnVirtualMachines | Self::Replicas => &[],
            Self::Cloud => &[Rare::PowerLoss, Rare::PowerLoss, Rare::LeaderAndNodeCutOff],
            Self::Lease => {
                &[Rare::Partition, Rare::Flicker, Rare::Flicker, Rare::LeaderAndNodeCutOff, Rare::LeaderDeposed]
            }
            Self::Gate => &[Rare::AgentAndGuardKilled, Rare::AgentAndGuardKilled, Rare::PowerLoss, Rare::Partition],
            Self::DeadMounts => &[Rare::MountDied; 4],
            Self::PowerFence => &[Rare::Partition, Rare::Partition, Rare::MachinePaused, Rare::MachinePaused],
            Self::NetworkFence | Self::Reservation | Self::ChangedFencing => &[Rare::Partition; 3],
        }
    }

    /// The chance in a hundred that a user changes the fencing of a disk whose node has just been cut off.
    pub fn changes_in_outages(self) -> usize {
        if matches!(self, Self::ChangedFencing | Self::Reservation) { 60 } else { 5 }
    }
}
