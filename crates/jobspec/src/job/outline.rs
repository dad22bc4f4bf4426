//! Where each block and key of a job was written, so that a broken rule of the model is shown at its line.

use std::collections::BTreeMap;
use std::ops::Range;

use pannier_hcl::diagnostic::{Fault, Findings};
use pannier_model::JobProblem;
use serde_json::Value as Json;

use super::schema::Field;

pub(super) struct Outline {
    field: &'static Field,
    at: Range<usize>,
    extent: Range<usize>,
    /// What the model calls a block: its label, or its `name`.
    title: Option<String>,
    inner: Vec<Outline>,
}

impl Outline {
    pub fn key(field: &'static Field, at: Range<usize>) -> Self {
        Self { field, extent: at.clone(), at, title: None, inner: Vec::new() }
    }

    pub fn block(field: &'static Field, at: Range<usize>, extent: Range<usize>, json: &Json, inner: Vec<Self>) -> Self {
        let title = ["Name", "Label", "ID"].into_iter().find_map(|key| json[key].as_str()).map(str::to_owned);
        Self { field, at, extent, title, inner }
    }

    /// Adds the problems, except those inside a task, group or job that has an error already, which they may only echo.
    pub fn report(&self, problems: &[JobProblem], findings: &mut Findings) {
        let damaged: Vec<_> = findings.places().map(|at| self.unit_around(at.start).extent.clone()).collect();
        for problem in problems.iter().take(Findings::MAX_ERRORS) {
            let block = self.find(&problem.place);
            let unit = &self.unit_around(block.at.start).extent;
            if !damaged.iter().any(|other| other.start <= unit.start && unit.end <= other.end) {
                let mut words = problem.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').take(100);
                let key = words.find_map(|word| block.inner.iter().find(|each| each.is_setting(word)));
                findings.error(Fault::new(key.unwrap_or(block).at.clone(), problem.to_string()));
            }
        }
    }

    fn is_unit(&self) -> bool {
        matches!(self.field.hcl, "group" | "task") && self.at != self.extent
    }

    fn is_setting(&self, name: &str) -> bool {
        self.field.hcl == name && self.title.is_none()
    }

    /// The innermost task, group or job around an offset.
    fn unit_around(&self, offset: usize) -> &Self {
        let is_around = |each: &&Self| each.is_unit() && (each.at.start..each.extent.end).contains(&offset);
        self.inner.iter().find(is_around).map_or(self, |unit| unit.unit_around(offset))
    }

    /// Follows a place such as `group "a", template 2` or `TaskGroups[0].Count` as far as the file has it.
    fn find(&self, place: &str) -> &Self {
        if place.is_empty() {
            return self;
        }
        // The model names a port without its network.
        let networks = || self.inner.iter().filter(|each| each.field.hcl == "network" && place.starts_with("port "));
        match self.step(place).or_else(|| networks().find_map(|network| network.step(place))) {
            Some((inner, rest)) => inner.find(rest),
            // A task outside any group has one in the model.
            None if self.field.hcl == "job" => place.split_once(", ").map_or(self, |(_, rest)| self.find(rest)),
            None => self,
        }
    }

    fn step<'a>(&self, place: &'a str) -> Option<(&Self, &'a str)> {
        let mut counts =
            BTreeMap::from([("TaskGroups", self.inner.iter().filter(|each| each.field.json == "task").count())]);
        self.inner.iter().find_map(|each| {
            let Field { hcl, json, .. } = *each.field;
            let count = counts.entry(json).or_default();
            *count += 1;
            if !place.starts_with(hcl) && !place.starts_with(json) {
                return None;
            }
            let mut spellings = vec![format!("{hcl} {count}")];
            // Ports are sorted into two lists, so an index does not tell which one is meant.
            spellings.extend((hcl != "port").then(|| format!("{json}[{}]", *count - 1)));
            spellings.extend(match &each.title {
                Some(title) if json == "Volumes" => [format!("{hcl} {title:?}"), format!("{json}.{title}")],
                Some(title) => [format!("{hcl} {title:?}"), json.to_owned()],
                None => [hcl.to_owned(), json.to_owned()],
            });
            let mut rests = spellings.iter().filter_map(|spelling| place.strip_prefix(spelling));
            let rest = rests.find(|rest| rest.is_empty() || rest.starts_with([',', '.']))?;
            Some((each, rest.trim_start_matches([',', '.', ' '])))
        })
    }
}
