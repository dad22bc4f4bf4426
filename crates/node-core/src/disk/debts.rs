//! The calls that a plugin is still owed after the node has unmounted by itself.
//!
//! Only the plugin can undo the rest of its work, such as an open LUKS mapping or an iSCSI session.

use pannier_model::{CallError, CallErrorKind, CallKind, Span, Uptime};

use super::mounts::Disk;
use crate::{PluginTask, Turn};

const FAILURES_BEFORE_PUT_OFF: u32 = 3;
const RETRY_DELAY_MAX: Span = Span::minutes(1);

/// The tries at these calls. They are apart from the disk's other failures, so that they hold nothing up for long.
#[derive(Debug, Default)]
pub(super) struct Debts {
    failures: u32,
    retry_at: Option<Uptime>,
    /// The plugin hangs or keeps failing, so other calls no longer wait for these.
    pub is_put_off: bool,
}

impl Disk {
    /// In CSI's order: every unpublish, and then the unstage.
    fn next_debt(&self) -> Option<(CallKind, String)> {
        if let Some(dir) = self.record.owed_unpublishes.first() {
            return Some((CallKind::Unpublish, dir.clone()));
        }
        let staging = self.record.staging.as_ref().filter(|_| self.record.owes_unstage)?;
        Some((CallKind::Unstage, staging.dir.clone()))
    }

    /// A new mount must not land on what the last one left, such as a mapping of a device that is gone.
    pub fn must_pay_first(&self) -> bool {
        !self.debts.is_put_off && self.next_debt().is_some()
    }

    /// Makes the next call that the plugin is still owed, unless it is too soon after a failure.
    pub fn pay_debt(&mut self, turn: &mut Turn, plugin: &PluginTask) {
        let is_backing_off = self.debts.retry_at.is_some_and(|at| !turn.alarm.has_waited(at - turn.now.up));
        if let Some((kind, dir)) = self.next_debt().filter(|_| !is_backing_off) {
            self.call(turn, kind, Some(plugin), dir, None);
        }
    }

    /// This call is the next that is owed.
    pub fn is_debt(&self, kind: CallKind, dir: &str) -> bool {
        self.next_debt().is_some_and(|(owed, owed_dir)| owed == kind && owed_dir == dir)
    }

    /// Takes in how such a call ended.
    pub fn end_payment(&mut self, now: Uptime, kind: CallKind, error: Option<CallError>) {
        // No later try would get another answer.
        let is_final = |error: &CallError| matches!(error.kind, CallErrorKind::NotFound | CallErrorKind::Unimplemented);
        if let Some(error) = error.filter(|error| !is_final(error)) {
            let debts = &mut self.debts;
            debts.failures = debts.failures.saturating_add(1);
            debts.is_put_off |= debts.failures >= FAILURES_BEFORE_PUT_OFF || error.kind == CallErrorKind::Unanswered;
            debts.retry_at = Some(now + Span::millis(50).times(1 << debts.failures.min(16)).min(RETRY_DELAY_MAX));
            return;
        }
        self.debts = Debts::default();
        if kind == CallKind::Unpublish {
            self.record.edit().owed_unpublishes.remove(0);
        }
        self.is_gone = kind == CallKind::Unstage || (self.record.owes_unstage && self.next_debt().is_none());
    }
}
