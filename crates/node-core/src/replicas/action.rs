//! The next thing to do to one copy, given its order and what the kernel shows.

use pannier_model::{
    CopyData, CopyLink, CopyStatus, ErrandId, Index, ReplicaDuty, ReplicaMode, ReplicaOrder, ReplicaPeer,
    ReplicaStanding,
};

/// After this many handshakes in a row that DRBD has refused, a stale copy is filled anew.
const REFUSALS_BEFORE_RESET: u32 = 3;

/// Something that the shell does to a copy. Each does no harm if it is repeated.
#[derive(Clone, Debug, PartialEq)]
pub enum ReplicaAction {
    Attach {
        /// Missing storage is made, blank or from this snapshot. Otherwise that is an error.
        creation: Option<Option<ErrandId>>,
        /// It has every write, so it need not meet its peer before it counts as up to date.
        is_alone: bool,
        /// It first stops looking for this peer. DRBD checks a primary's disk against what has been read only while
        /// no sound peer is connected, and that peer's disk could fail before the two have compared theirs.
        parts_from: Option<ReplicaPeer>,
    },
    /// Makes room for the layout's size.
    Allocate,
    /// From now on a primary that loses an up-to-date peer suspends its writes.
    Connect {
        peer: ReplicaPeer,
        has_disk: bool,
        /// If both have writes that the other lacks, this copy's go.
        discards: bool,
    },
    /// Does not ask the peer, and never connects again by itself.
    Disconnect(ReplicaPeer),
    /// Declares two blank copies alike.
    SkipFirstSync,
    Format,
    /// DRBD refuses it unless the peer is connected, and is not the primary.
    Promote,
    PromoteAlone {
        /// Also a copy that is blank or outdated.
        is_forced: bool,
    },
    Demote,
    /// Lets the suspended writes finish without the peer.
    Resume,
    /// Detaches the disk and ends the suspension. Some writes then succeed, so their tasks must be dead.
    Abandon,
    /// Lets go of the disk. Suspended writes stay so.
    Detach,
    Outdate,
    /// Forgets that the copy has ever been in step with another.
    Reset,
    Resize {
        is_alone: bool,
    },
    Compare(Index),
    /// Stops using the storage, and keeps its data.
    Close,
    Remove,
}

/// All that the choice depends on.
pub(super) struct Situation<'a> {
    pub order: &'a ReplicaOrder,
    pub status: CopyStatus,
    /// Whom it was last told to connect to.
    pub link: Option<&'a ReplicaPeer>,
    /// What its metadata belongs to.
    pub joined: Index,
    pub memory: &'a Memory,
    /// Some task on the disk has not been killed.
    pub may_be_written: bool,
    pub is_mounted: bool,
}

/// What this run of the agent has done to the copy, and the kernel does not show.
#[derive(Debug, Default)]
pub(super) struct Memory {
    pub allocated: i64,
    pub is_formatting: bool,
    pub is_formatted: bool,
    pub is_closed: bool,
    /// Connections in a row that have not come up.
    pub connects: u32,
    pub comparing: Option<Index>,
    pub compared: Option<Index>,
}

impl Situation<'_> {
    pub fn next_action(&self) -> Option<ReplicaAction> {
        let status = self.status;
        if status.link != CopyLink::Off && !self.is_link_wanted() {
            return self.disconnect();
        }
        let is_member = self.order.duty == ReplicaDuty::Serve;
        let is_deposed = !is_member || (self.mode() == ReplicaMode::Alone && !self.is_chosen());
        if is_deposed && status.is_suspended {
            return (!self.may_be_written).then_some(ReplicaAction::Abandon);
        }
        if is_deposed && status.is_primary {
            return self.demote();
        }
        match self.order.duty {
            ReplicaDuty::Serve => self.serve(),
            ReplicaDuty::Keep => (!self.memory.is_closed).then_some(ReplicaAction::Close),
            ReplicaDuty::Remove => Some(ReplicaAction::Remove),
            ReplicaDuty::Recall => None,
        }
    }

    fn mode(&self) -> ReplicaMode {
        self.order.layout.mode
    }

    /// The layout has this copy as its primary.
    fn is_chosen(&self) -> bool {
        self.order.layout.primary == self.order.node
    }

    fn is_link_wanted(&self) -> bool {
        let connects = matches!(self.mode(), ReplicaMode::Founding | ReplicaMode::Paired);
        let wanted = self.order.layout.peer_of(self.order.node).map(|peer| (peer.node.id, peer.slot));
        self.order.duty == ReplicaDuty::Serve && connects && wanted == self.link.map(|peer| (peer.node, peer.slot))
    }

    /// A copy that may be about to get a resync must not count as up to date with the servers meanwhile.
    fn may_meet_peer(&self) -> bool {
        self.status.data == CopyData::UpToDate || self.is_stale()
    }

    fn is_stale(&self) -> bool {
        self.order.layout.copy_on(self.order.node).is_some_and(|copy| copy.standing == ReplicaStanding::Stale)
    }

    fn is_peer_current(&self) -> bool {
        self.order.layout.peer_of(self.order.node).is_some_and(|peer| peer.is_current())
    }

    /// DRBD calls any whole disk up to date that meets a secondary without one. Only a primary is checked against
    /// what it has read.
    fn must_part_without_disk(&self) -> bool {
        let is_awaited = self.status.is_peer_primary && !self.may_meet_peer();
        !self.status.is_primary && self.status.link != CopyLink::Off && !is_awaited
    }

    fn disconnect(&self) -> Option<ReplicaAction> {
        self.link.cloned().map(ReplicaAction::Disconnect)
    }

    fn demote(&self) -> Option<ReplicaAction> {
        (!self.is_mounted).then_some(ReplicaAction::Demote)
    }

    fn serve(&self) -> Option<ReplicaAction> {
        let status = self.status;
        if self.joined != self.order.joined() {
            return self.start_anew();
        }
        match status.data {
            CopyData::Unknown => return None,
            CopyData::Absent if self.must_part_without_disk() => return self.disconnect(),
            CopyData::Absent if let Some(attach) = self.attach() => return Some(attach),
            _ => {}
        }
        let next = match self.mode() {
            ReplicaMode::Founding => self.while_founding(),
            ReplicaMode::Paired => self.while_paired(),
            ReplicaMode::Parted => None,
            ReplicaMode::Alone if self.is_chosen() => self.while_alone(),
            ReplicaMode::Alone => {
                matches!(status.data, CopyData::Consistent | CopyData::UpToDate).then_some(ReplicaAction::Outdate)
            }
        };
        let lacks_room = self.memory.allocated < self.order.layout.size && status.data != CopyData::Absent;
        next.or(lacks_room.then_some(ReplicaAction::Allocate))
    }

    fn start_anew(&self) -> Option<ReplicaAction> {
        match self.mode() {
            // An earlier format may hold the device open.
            ReplicaMode::Founding if self.status.is_suspended => Some(ReplicaAction::Resume),
            _ if self.status.is_primary => self.demote(),
            _ => Some(ReplicaAction::Reset),
        }
    }

    fn attach(&self) -> Option<ReplicaAction> {
        // A primary whose disk has failed may have gone on writing to its peer. DRBD knows whether it has, and refuses
        // whichever of the two lacks those writes, so they are tried in turn.
        let is_turn = !self.status.is_primary || self.status.link.is_up() || self.memory.connects > 0;
        let (may_attach, creation) = match self.mode() {
            ReplicaMode::Founding if self.order.peer.is_none() => (true, Some(self.order.layout.seed)),
            ReplicaMode::Founding => (is_turn && !self.is_served_by_peer(), Some(self.order.layout.seed)),
            ReplicaMode::Alone => (true, (!self.is_chosen()).then_some(None)),
            ReplicaMode::Paired => (self.may_meet_peer() && is_turn && !self.is_served_by_peer(), None),
            ReplicaMode::Parted => (!self.status.is_primary, None),
        };
        let is_alone = self.mode() == ReplicaMode::Alone && self.is_chosen();
        let may_meet = self.status.is_primary && self.status.link == CopyLink::Connecting;
        let parts_from = self.link.filter(|_| may_meet).cloned();
        may_attach.then_some(ReplicaAction::Attach { creation, is_alone, parts_from })
    }

    /// Such a primary gets no resync. If its peer's disk failed meanwhile, a write could finish on its own unfinished
    /// disk alone, and the rest of the resync would undo it.
    fn is_served_by_peer(&self) -> bool {
        self.status.is_primary && self.status.link.is_up() && !self.status.peer_data.is_behind()
    }

    fn connect(&self) -> Option<ReplicaAction> {
        let data = self.status.data;
        let discards = data.is_behind() && !self.is_chosen() && self.mode() == ReplicaMode::Paired;
        if discards && self.is_peer_current() && self.memory.connects >= REFUSALS_BEFORE_RESET {
            return Some(ReplicaAction::Reset);
        }
        let peer = self.order.peer.clone().filter(|_| self.may_meet_peer())?;
        Some(ReplicaAction::Connect { peer, has_disk: data != CopyData::Absent, discards })
    }

    fn while_founding(&self) -> Option<ReplicaAction> {
        let status = self.status;
        let has_peer = self.order.layout.copies.len() > 1;
        if has_peer && status.link == CopyLink::Off {
            return self.connect();
        }
        if status.is_suspended {
            return Some(ReplicaAction::Resume);
        }
        match (self.is_chosen(), status.is_primary) {
            (false, true) => self.demote(),
            (false, false) => None,
            // As a secondary it can take its disk back, and be brought up to date.
            (true, true) if status.data == CopyData::Absent => self.demote().filter(|_| self.is_served_by_peer()),
            (true, true) => (!self.memory.is_formatted && !self.memory.is_formatting).then_some(ReplicaAction::Format),
            (true, false) if !has_peer => Some(ReplicaAction::PromoteAlone { is_forced: true }),
            (true, false) => match [status.data, status.peer_data] {
                _ if status.link != CopyLink::Connected || status.is_peer_primary => None,
                [CopyData::Inconsistent, CopyData::Inconsistent] => Some(ReplicaAction::SkipFirstSync),
                [CopyData::UpToDate, CopyData::UpToDate] => Some(ReplicaAction::Promote),
                _ => None,
            },
        }
    }

    fn while_paired(&self) -> Option<ReplicaAction> {
        let status = self.status;
        let layout = &self.order.layout;
        if status.link == CopyLink::Off {
            return self.connect();
        }
        match (self.is_chosen(), status.is_primary) {
            (false, true) => self.demote(),
            (false, false) => None,
            (true, false) => {
                // It would write on without a peer that is not up to date, which the servers must then know.
                let is_peer_known = status.peer_data == CopyData::UpToDate || !self.is_peer_current();
                let is_free = status.link.is_up() && !status.is_peer_primary && status.data == CopyData::UpToDate;
                (is_free && is_peer_known && !self.is_stale()).then_some(ReplicaAction::Promote)
            }
            (true, true) if status.data == CopyData::Inconsistent => Some(ReplicaAction::Detach),
            (true, true) if status.link != CopyLink::Connected => None,
            (true, true) if self.must_resize() => Some(ReplicaAction::Resize { is_alone: false }),
            (true, true) => {
                let has_begun = [self.memory.comparing, self.memory.compared].contains(&layout.comparison);
                layout.comparison.filter(|_| !has_begun).map(ReplicaAction::Compare)
            }
        }
    }

    fn must_resize(&self) -> bool {
        let wanted = self.order.layout.served_size;
        self.status.size < wanted && self.memory.allocated >= wanted && self.status.data == CopyData::UpToDate
    }

    fn while_alone(&self) -> Option<ReplicaAction> {
        let status = self.status;
        match status.data {
            CopyData::Outdated if self.order.layout.accepts_loss => {
                Some(ReplicaAction::PromoteAlone { is_forced: true })
            }
            CopyData::Consistent | CopyData::UpToDate if !status.is_primary => {
                Some(ReplicaAction::PromoteAlone { is_forced: false })
            }
            // For a primary, only a new attach makes such a disk count as up to date.
            CopyData::Consistent => Some(ReplicaAction::Detach),
            CopyData::UpToDate if status.is_suspended => Some(ReplicaAction::Resume),
            _ => self.must_resize().then_some(ReplicaAction::Resize { is_alone: true }),
        }
    }
}

#[cfg(test)]
mod tests {
    use pannier_model::{NodeId, NodeLabel, Replica, ReplicaLayout};

    use super::*;

    #[test]
    fn a_new_primary_whose_disk_has_failed_steps_down_before_it_takes_that_back() {
        let peer = ReplicaPeer { node: NodeId::MAX, slot: 0, key: Default::default(), endpoint: ([0; 4], 0).into() };
        let copy = |id| Replica { node: NodeLabel { id, ..NodeLabel::default() }, ..Replica::default() };
        let copies = vec![copy(NodeId::MIN), copy(NodeId::MAX)];
        let layout = ReplicaLayout { mode: ReplicaMode::Founding, copies, ..ReplicaLayout::default() };
        let order = ReplicaOrder { layout, duty: ReplicaDuty::Serve, peer: Some(peer.clone()), ..Default::default() };
        let status = CopyStatus {
            data: CopyData::Absent,
            peer_data: CopyData::UpToDate,
            link: CopyLink::Connected,
            is_primary: true,
            ..CopyStatus::default()
        };
        let memory = &Memory::default();
        let link = Some(&peer);
        let situation =
            Situation { order: &order, status, link, joined: 0, memory, may_be_written: false, is_mounted: false };
        assert_eq!(situation.next_action(), Some(ReplicaAction::Demote));
    }
}
