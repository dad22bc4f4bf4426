//! Questions for a node's plugins that leave no trace in the state.

use pannier_model::{DiskId, DiskSnapshot, ListedDisk, Measurement, PluginId, Secrets, SnapshotId, Volume};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StorageQuestion {
    Validate(Box<Volume>),
    /// Without a page, all of them.
    ListDisks {
        plugin: PluginId,
        page: Option<Page>,
    },
    ListSnapshots {
        plugin: PluginId,
        page: Page,
        secrets: Secrets,
    },
    DeleteSnapshot {
        plugin: PluginId,
        snapshot: SnapshotId,
        secrets: Secrets,
    },
    /// For a controller.
    Condition(DiskId),
    /// For a node that has the disk published.
    Measure(DiskId),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StorageAnswer {
    Done,
    Disks(Paged<ListedDisk>),
    Snapshots(Paged<DiskSnapshot>),
    Measured(Measurement),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Page {
    /// Zero leaves it to the plugin.
    pub entries_max: u32,
    pub token: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Paged<T> {
    pub entries: Vec<T>,
    /// Empty after the last page.
    pub next_token: String,
}
