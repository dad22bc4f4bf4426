//! From the JSON that clients submit to a canonical job.

mod derive;
mod inherit;
mod reader;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::reader::StrangeKey;
use super::errors::Report;
use super::{Job, JobErrors, validate};

const GROUPS_MAX: usize = 1_000;
/// An empty block takes three bytes in JSON, and up to a thousand with its defaults.
const BLOCKS_MAX: usize = 100_000;

impl Job {
    /// Reads a job in Nomad's API JSON, applies its defaults and merges, and validates it.
    ///
    /// Nulls count as absent, keys match in any case, and fields that the server owns are ignored. A job that this
    /// returns reads back from its own JSON unchanged.
    pub fn from_wire(wire: Value) -> Result<Self, JobErrors> {
        Self::read(wire, &reader::StrangeKeys::default())
    }

    /// The same, with the keys that were set and that no field took.
    pub fn from_wire_with_strange_keys(wire: Value) -> (Result<Self, JobErrors>, BTreeSet<StrangeKey>) {
        let strange = reader::StrangeKeys::default();
        (Self::read(wire, &strange), strange.into_inner())
    }

    fn read(mut wire: Value, strange: &reader::StrangeKeys) -> Result<Self, JobErrors> {
        let mut problems = Vec::new();
        let mut report = Report::new(&mut problems);
        if let Some(excess) = excess(&wire) {
            report.add(excess);
            return Err(JobErrors(problems));
        }
        inherit::resolve(&mut wire, &mut report);
        if let Some(mut job) = reader::read::<Self>(wire, strange, &mut report) {
            derive::fill(&mut job);
            validate::job(&job, &mut report);
            if problems.is_empty() {
                return Ok(job);
            }
        }
        Err(JobErrors(problems))
    }
}

/// The limits that must hold before any default is applied.
fn excess(wire: &Value) -> Option<String> {
    let mut groups = wire.as_object()?.iter().filter(|(key, _)| key.eq_ignore_ascii_case("TaskGroups"));
    if groups.any(|(_, groups)| groups.as_array().is_some_and(|groups| groups.len() > GROUPS_MAX)) {
        return Some(format!("a job can have at most {GROUPS_MAX} groups"));
    }
    (blocks(wire) > BLOCKS_MAX).then(|| format!("a job can have at most {BLOCKS_MAX} blocks"))
}

fn blocks(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(blocks).sum(),
        Value::Object(fields) => 1 + fields.values().map(blocks).sum::<usize>(),
        _ => 0,
    }
}
