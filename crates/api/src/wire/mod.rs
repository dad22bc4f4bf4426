//! Records as Nomad's JSON. Nomad's command line dereferences many fields without a check, so none is left out lightly.

pub mod alloc;
pub mod csi;
pub mod job;
pub mod node;
pub mod scaling;

use pannier_model::{MountOptions, Stamp, Timestamp};
use serde_json::{Value, json};

/// Stands in for a secret or a mount flag.
pub const REDACTED: &str = "[REDACTED]";

/// Said of a record from a backup, until its node has been heard.
pub const UNCONFIRMED: &str = "As of the restored backup; the node has not confirmed it yet";

/// RFC 3339. Go spells an unset time as the year 1.
pub fn time(moment: impl Into<Option<Timestamp>>) -> String {
    let moment = moment.into().and_then(|moment| jiff::Timestamp::from_nanosecond(moment.0.into()).ok());
    moment.map_or("0001-01-01T00:00:00Z".into(), |moment| moment.to_string())
}

/// Go spells an unset ID as the empty string.
pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A detail is its list entry and more, so the two cannot disagree.
pub fn merged(mut entry: Value, more: Value) -> Value {
    if let (Value::Object(entry), Value::Object(more)) = (&mut entry, more) {
        entry.extend(more);
    }
    entry
}

pub fn stamped(stamp: Stamp, record: Value) -> Value {
    merged(record, json!({"CreateIndex": stamp.created, "ModifyIndex": stamp.modified}))
}

pub fn redacted(options: &MountOptions) -> MountOptions {
    let mount_flags = options.mount_flags.iter().take(1).map(|_| REDACTED.into()).collect();
    MountOptions { fs_type: options.fs_type.clone(), mount_flags }
}
