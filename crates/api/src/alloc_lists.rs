//! Lists of allocations with their jobs. Each version of a job is rendered once, however many allocations it has.

use std::cell::RefCell;
use std::collections::BTreeMap;

use axum::body::Bytes;
use pannier_model::{Allocation, Index};
use pannier_state::State;
use serde_json::{Value, json};

use crate::error::Result;
use crate::filter::Filter;
use crate::render;

/// Allocations as a filter sees them.
pub struct Filterable<'a> {
    state: &'a State,
    filter: Option<&'a Filter>,
    /// What the filter reads of each job version.
    jobs: RefCell<BTreeMap<Index, Value>>,
}

impl<'a> Filterable<'a> {
    pub fn new(state: &'a State, filter: Option<&'a Filter>) -> Self {
        Self { state, filter, jobs: RefCell::default() }
    }

    pub fn whole(&self, alloc: &Allocation) -> Value {
        let mut whole = json!(render::alloc::detail_without_job(self.state, alloc));
        if let Some(filter) = self.filter.filter(|filter| filter.reads(&["Job"])) {
            let render = || {
                let mut job = json!(render::job::job(self.state, &alloc.job));
                job.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| filter.reads(&["Job", key])));
                job
            };
            whole["Job"] = self.jobs.borrow_mut().entry(alloc.job_index).or_insert_with(render).clone();
        }
        whole
    }

    /// The text of a list of details, in pieces that share the text of each job.
    pub fn details(&self, allocs: &[&Allocation], has_jobs: bool) -> Result<Vec<Bytes>> {
        let mut jobs = BTreeMap::new();
        let mut pieces = vec![Bytes::from_static(b"[")];
        for alloc in allocs {
            if !self.filter.map_or(Ok(true), |filter| filter.passes(&self.whole(alloc)))? {
                continue;
            }
            let detail = json!(render::alloc::detail_without_job(self.state, alloc)).to_string();
            let comma = if pieces.len() > 1 { "," } else { "" };
            pieces.push(format!("{comma}{},\"Job\":", detail.strip_suffix('}').unwrap_or_default()).into());
            let render = || {
                let job = json!(has_jobs.then(|| render::job::job(self.state, &alloc.job)));
                Bytes::from(format!("{job}}}"))
            };
            pieces.push(jobs.entry(alloc.job_index).or_insert_with(render).clone());
        }
        pieces.push(Bytes::from_static(b"]"));
        Ok(pieces)
    }
}
