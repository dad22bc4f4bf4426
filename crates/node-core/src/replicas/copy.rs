//! One copy on this node. One action is in flight at a time, and each is chosen from a reading made after the last.

use pannier_model::{
    CopyData, CopyLink, CopyStatus, DiskId, Index, ReplicaDuty, ReplicaMode, ReplicaOrder, ReplicaReport, Span, Uptime,
    retry_delay,
};

use super::action::{Memory, ReplicaAction, Situation};
use crate::disk::Disks;
use crate::records::{ReplicaRecord, Tracked};
use crate::{Effect, Turn};

/// Fewer are taken for a race with the peer or the kernel.
const FAILURES_BEFORE_REPORT: u32 = 4;
/// Before a disk that has failed is tried again.
const DISK_REST: Span = Span::secs(30);
/// Before DRBD is asked again to connect, after it has given up.
const CONNECT_REST: Span = Span::secs(1);
/// For a primary without a disk to find its peer, before its own disk is tried.
const MEETING_PATIENCE: Span = Span::secs(5);
/// Each report is a commit, so mere progress is told this seldom.
const PROGRESS_INTERVAL: Span = Span::secs(5);

#[derive(Debug)]
pub(super) struct Copy {
    pub record: Tracked<ReplicaRecord>,
    /// The last that was read.
    pub status: CopyStatus,
    /// Set until a reading of at least this number has come.
    pub awaited_reading: Option<u64>,
    pub is_removed: bool,
    memory: Memory,
    flight: Option<ReplicaAction>,
    failures: u32,
    error: Option<String>,
    retry_at: Option<Uptime>,
    /// Set from a failure of its disk until it is up to date again.
    disk_failed_at: Option<Uptime>,
    connected_at: Option<Uptime>,
    reported: Option<(ReplicaReport, Uptime)>,
}

impl Copy {
    pub fn new(record: Tracked<ReplicaRecord>) -> Self {
        Self {
            record,
            status: CopyStatus::default(),
            awaited_reading: Some(u64::MAX),
            is_removed: false,
            memory: Memory::default(),
            flight: None,
            failures: 0,
            error: None,
            retry_at: None,
            disk_failed_at: None,
            connected_at: None,
            reported: None,
        }
    }

    pub fn disk(&self) -> DiskId {
        self.record.order.layout.id.disk()
    }

    /// Takes up an order. `reading` is the next that the shell will be asked for.
    pub fn follow(&mut self, order: ReplicaOrder, reading: u64) {
        let earlier = &self.record.order;
        if (earlier.layout.epoch, earlier.duty) != (order.layout.epoch, order.duty) || self.awaited_reading.is_some() {
            self.awaited_reading = Some(reading);
        }
        // What has failed may not be what this order needs, and writes may wait for that.
        if earlier.layout.mode != order.layout.mode {
            self.retry_at = None;
            self.memory.connects = 0;
        }
        let is_new = *earlier != order;
        // The primary is the one that fills the other, once there is any data.
        let is_source = order.layout.primary == order.node && order.layout.mode != ReplicaMode::Founding;
        if is_source && order.joined() != self.record.joined {
            self.record.edit().joined = order.joined();
        }
        if is_new {
            self.is_removed = false;
            self.record.edit().order = order;
        }
    }

    pub fn read(&mut self, now: Uptime, number: u64, status: CopyStatus) {
        if self.flight.is_some() || self.awaited_reading.is_some_and(|awaited| number < awaited) {
            return;
        }
        let has_lost_disk = self.status.data != CopyData::Absent && status.data == CopyData::Absent;
        if has_lost_disk {
            self.disk_failed_at = Some(now);
        } else if status.data == CopyData::UpToDate {
            self.disk_failed_at = None;
        }
        match status.link {
            CopyLink::Off | CopyLink::Connecting => self.memory.comparing = None,
            CopyLink::Connected => self.memory.compared = self.memory.comparing.take().or(self.memory.compared),
            CopyLink::Resyncing | CopyLink::Comparing => {}
        }
        if status.link.is_up() {
            self.memory.connects = 0;
        }
        self.status = status;
        self.awaited_reading = None;
    }

    /// Whether its disk can be mounted.
    pub fn is_serving(&self) -> bool {
        let order = &self.record.order;
        let is_usable = matches!(order.layout.mode, ReplicaMode::Paired | ReplicaMode::Alone);
        order.duty == ReplicaDuty::Serve && order.layout.primary == order.node && is_usable && self.status.is_primary
    }

    /// Starts the next action, if there is one and none is in flight.
    pub fn step(&mut self, turn: &mut Turn, disks: &Disks) {
        if self.flight.is_some() || self.awaited_reading.is_some() || self.is_removed {
            return;
        }
        let disk = self.disk();
        let situation = Situation {
            order: &self.record.order,
            status: self.status,
            link: self.record.link.as_ref(),
            joined: self.record.joined,
            memory: &self.memory,
            may_be_written: disks.may_be_written(&disk),
            is_mounted: disks.is_mounted(&disk),
        };
        let Some(action) = situation.next_action() else {
            self.failures = 0;
            return;
        };
        let rest_until = match &action {
            ReplicaAction::Attach { parts_from, .. } => {
                let connecting_since = self.connected_at.filter(|_| parts_from.is_some());
                self.disk_failed_at.map(|at| at + DISK_REST).max(connecting_since.map(|at| at + MEETING_PATIENCE))
            }
            ReplicaAction::Connect { .. } => {
                self.connected_at.filter(|_| self.memory.connects > 0).map(|at| at + CONNECT_REST)
            }
            _ => None,
        };
        if rest_until.max(self.retry_at).is_some_and(|until| !turn.alarm.has_waited(until - turn.now.up)) {
            return;
        }
        if let ReplicaAction::Connect { peer, .. } = &action {
            self.record.edit().link = Some(peer.clone());
        }
        // A format waits for its writes, which may need other actions before they can end.
        if action == ReplicaAction::Format {
            self.memory.is_formatting = true;
        } else {
            self.flight = Some(action.clone());
        }
        turn.effects.push(Effect::Replica { order: self.record.order.clone().into(), action });
    }

    /// `order` is the one that the action was for.
    pub fn end_action(
        &mut self,
        now: Uptime,
        action: &ReplicaAction,
        order: &ReplicaOrder,
        outcome: Result<(), String>,
    ) {
        if *action == ReplicaAction::Format {
            self.memory.is_formatting = false;
        } else {
            self.flight = None;
        }
        if matches!(action, ReplicaAction::Attach { .. }) {
            self.memory.connects = 0;
        }
        if let Err(error) = outcome {
            self.failures = self.failures.saturating_add(1);
            self.error = Some(error);
            self.retry_at = Some(now + retry_delay(self.failures));
            return;
        }
        self.failures = 0;
        if *action == ReplicaAction::Reset {
            self.record.edit().joined = order.joined();
        }
        match action {
            ReplicaAction::Attach { .. } => {
                self.memory.is_closed = false;
                // So that a disk which fails at once is seen to.
                self.status.data = CopyData::Unknown;
            }
            ReplicaAction::Allocate => self.memory.allocated = order.layout.size,
            ReplicaAction::Format => self.memory.is_formatted = true,
            ReplicaAction::Compare(number) => self.memory.comparing = Some(*number),
            ReplicaAction::Connect { .. } => {
                self.memory.connects += 1;
                self.connected_at = Some(now);
            }
            ReplicaAction::Abandon | ReplicaAction::Detach => self.status.data = CopyData::Absent,
            ReplicaAction::Reset | ReplicaAction::Close | ReplicaAction::Remove => {
                self.memory = Memory { is_closed: true, ..Memory::default() };
                self.status = CopyStatus::default();
                self.is_removed = *action == ReplicaAction::Remove && self.record.order.duty == ReplicaDuty::Remove;
            }
            _ => {}
        }
    }

    /// Why it does not get on.
    pub fn trouble(&self) -> Option<String> {
        let order = &self.record.order;
        let is_sole = order.layout.mode == ReplicaMode::Alone && order.layout.primary == order.node;
        let is_usable = !self.status.data.is_behind() || (order.layout.accepts_loss && self.status.data.is_whole());
        let lacks_disk = self.status.is_primary && self.status.data == CopyData::Absent;
        if self.failures >= FAILURES_BEFORE_REPORT {
            self.error.clone()
        } else if self.disk_failed_at.is_some() || lacks_disk {
            Some("its disk has failed; see the kernel's log".into())
        } else {
            (is_sole && !is_usable).then(|| "DRBD has marked the only copy as damaged or outdated".into())
        }
    }

    /// What the servers are to know. It stands until there is a new reading.
    pub fn report(&mut self, now: Uptime, assignment: Index) -> Option<&ReplicaReport> {
        if self.awaited_reading.is_none() && self.flight.is_none() {
            let serial = self.reported.as_ref().map(|(earlier, _)| earlier.serial).unwrap_or_default();
            let report = ReplicaReport {
                serial,
                epoch: self.record.order.layout.epoch,
                status: self.status,
                allocated: self.memory.allocated,
                is_formatted: self.memory.is_formatted && self.record.joined == self.record.order.joined(),
                compared: self.memory.compared,
                error: self.trouble(),
            };
            let is_known = |(earlier, at): &(ReplicaReport, Uptime)| {
                let CopyStatus { differing, time_left, .. } = earlier.status;
                let without_progress =
                    ReplicaReport { status: CopyStatus { differing, time_left, ..report.status }, ..report.clone() };
                *earlier == report || (*earlier == without_progress && now < *at + PROGRESS_INTERVAL)
            };
            if !self.reported.as_ref().is_some_and(is_known) {
                self.reported = Some((ReplicaReport { serial: (assignment, serial.1 + 1), ..report }, now));
            }
        }
        self.reported.as_ref().map(|(report, _)| report)
    }
}
