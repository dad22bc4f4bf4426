//! SCSI and NVMe persistent reservations: the disk itself takes writes from one machine only.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{NodeId, Timestamp};

/// Each attachment's key is above all earlier ones, and a node takes a reservation only from a lower key. So one that
/// was paused cannot take it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ReservationKey(pub u64);

impl ReservationKey {
    /// The top byte, which tells Pannier's keys from those of other programs.
    const MARK: u64 = 0x50;
    const MARK_SHIFT: u32 = 56;

    /// It also follows the clock, so that a new cluster can take over from one that is gone.
    pub fn next(self, now: Timestamp) -> Self {
        let micros = (now.0 / 1000).unsigned_abs();
        Self((Self::MARK << Self::MARK_SHIFT | micros).max(self.0 + 1))
    }

    /// The key bears Pannier's mark, and is not another program's.
    pub fn is_panniers(self) -> bool {
        self.0 >> Self::MARK_SHIFT == Self::MARK
    }

    /// Its own key may be left from an earlier session with the storage.
    pub fn may_preempt(self, holder: Self) -> bool {
        holder.is_panniers() && holder <= self
    }
}

impl fmt::Display for ReservationKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A whole SCSI or NVMe disk that holds one volume, and can be reserved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservableDevice {
    /// The same on every machine.
    pub id: String,
    /// Empty for a raw volume.
    pub fs_type: String,
    /// It says that it loses its reservations with its power, after which a stale mount could write again.
    pub is_forgetful: bool,
}

/// The name by which the storage knows a machine. It is empty where hardware gives it, and so no two share it.
pub type Initiator = String;

/// What is known of a disk's reservation, across its attachments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskReservation {
    /// Known from the first mount on. It is committed before any node reserves, so that the next can find it.
    pub device: Option<ReservableDevice>,
    pub last_key: ReservationKey,
    /// A node was given a key, and none has released the disk since.
    pub may_stand: bool,
    /// Nodes that may still have a stale mount, which only a reservation keeps from writing.
    pub shut_out: BTreeMap<NodeId, Initiator>,
}

/// Tells a node to reserve a SCSI or NVMe disk before it writes there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservationOrder {
    pub key: ReservationKey,
    pub device: ReservableDevice,
    /// The servers count on it, so nothing may be mounted without it.
    pub is_relied_on: bool,
    /// While there are any, the reservation outlasts the mount.
    pub shut_out: BTreeSet<Initiator>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Span;

    #[test]
    fn a_key_preempts_only_earlier_ones_although_the_clock_went_back() {
        let at = |hours| Timestamp::default() + Span::hours(hours);
        let first = ReservationKey::default().next(at(500_000));
        let second = first.next(at(1));
        assert!(second.may_preempt(first) && first.may_preempt(first));
        assert!(!first.may_preempt(second));
        assert!(!second.may_preempt(ReservationKey(0xabc)), "that is another program's");
        assert!(ReservationKey::default().next(at(500_001)).may_preempt(second), "a new cluster takes over");
    }
}
