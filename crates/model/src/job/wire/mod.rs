//! From the JSON that clients submit to a canonical job.

mod derive;
mod inherit;
mod reader;

use serde_json::Value;

use super::errors::Report;
use super::{Job, JobErrors, validate};

impl Job {
    /// Reads a job in Nomad's API JSON, applies its defaults and merges, and validates it.
    ///
    /// Nulls count as absent, keys match in any case, and fields that the server owns are ignored. A job that this
    /// returns reads back from its own JSON unchanged.
    pub fn from_wire(mut wire: Value) -> Result<Self, JobErrors> {
        let mut problems = Vec::new();
        let mut report = Report::new(&mut problems);
        inherit::resolve(&mut wire, &mut report);
        if let Some(mut job) = reader::read::<Self>(wire, &mut report) {
            derive::fill(&mut job);
            validate::job(&job, &mut report);
            if problems.is_empty() {
                return Ok(job);
            }
        }
        Err(JobErrors(problems))
    }
}
