//! Snapshots of disks, and the schedules that take them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ExternalId, PeriodicConfig, Properties, SnapshotId, Timestamp};

/// As the plugin describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskSnapshot {
    pub id: SnapshotId,
    pub source: ExternalId,
    pub size: i64,
    pub taken_at: Timestamp,
    /// A disk can be made from it.
    pub is_ready: bool,
}

/// When snapshots of a volume are taken, and how many are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "PascalCase")]
pub struct SnapshotSchedule {
    pub cron: String,
    pub time_zone: String,
    pub keep: u32,
    #[serde(skip_serializing_if = "Properties::is_empty")]
    pub parameters: Properties,
}

impl SnapshotSchedule {
    /// Each one that is kept is part of the volume's record.
    const KEEP_MAX: u32 = 1000;

    fn periodic(&self) -> PeriodicConfig {
        PeriodicConfig { spec: self.cron.clone(), time_zone: self.time_zone.clone(), ..PeriodicConfig::default() }
    }

    /// When the next snapshot is due.
    pub fn next_after(&self, after: Timestamp) -> Option<Timestamp> {
        self.periodic().next_after(after)
    }

    /// Why the schedule cannot be followed.
    pub fn problem(&self) -> Option<String> {
        if self.cron.is_empty() {
            return Some("cron is required".into());
        }
        if !(1..=Self::KEEP_MAX).contains(&self.keep) {
            return Some(format!("keep must be from 1 to {}", Self::KEEP_MAX));
        }
        self.periodic().problems().into_iter().next()
    }
}

/// What a volume's schedule has done. Nothing else is ever pruned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScheduledSnapshots {
    /// The next is due at the schedule's first moment after this.
    pub taken_until: Timestamp,
    /// Oldest first.
    pub kept: Vec<DiskSnapshot>,
}

impl ScheduledSnapshots {
    /// Those that are older than the newest `keep` that can be restored.
    pub fn surplus(&self, keep: u32) -> &[DiskSnapshot] {
        let mut ready = self.kept.iter().enumerate().rev().filter(|(_, each)| each.is_ready);
        let oldest_kept = ready.nth((keep as usize).saturating_sub(1)).map_or(0, |(at, _)| at);
        &self.kept[..oldest_kept]
    }
}
