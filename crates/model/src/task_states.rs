//! The tasks of one report, by name.

use std::collections::BTreeMap;
use std::ops::Index;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{TaskName, TaskState};

/// A sorted list, since a cluster has one for each allocation, and even a `BTreeMap` of one has room for eleven.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskStates(Vec<(TaskName, TaskState)>);

impl TaskStates {
    fn place_of(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(each, _)| each.as_str().cmp(name))
    }

    pub fn get(&self, name: &str) -> Option<&TaskState> {
        Some(&self.0[self.place_of(name).ok()?].1)
    }

    /// It is added if it is new.
    pub fn edit(&mut self, name: &TaskName) -> &mut TaskState {
        let place = self.place_of(name).unwrap_or_else(|place| {
            self.0.insert(place, (name.clone(), TaskState::default()));
            place
        });
        &mut self.0[place].1
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&TaskName, &TaskState)> + Clone {
        self.0.iter().map(|(name, state)| (name, state))
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &TaskState> + Clone {
        self.0.iter().map(|(_, state)| state)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut TaskState> {
        self.0.iter_mut().map(|(_, state)| state)
    }
}

impl Index<&str> for TaskStates {
    type Output = TaskState;

    fn index(&self, name: &str) -> &TaskState {
        self.get(name).expect("the report has the task")
    }
}

impl FromIterator<(TaskName, TaskState)> for TaskStates {
    fn from_iter<All: IntoIterator<Item = (TaskName, TaskState)>>(all: All) -> Self {
        Self::from(BTreeMap::from_iter(all))
    }
}

impl<const COUNT: usize> From<[(TaskName, TaskState); COUNT]> for TaskStates {
    fn from(all: [(TaskName, TaskState); COUNT]) -> Self {
        Self::from_iter(all)
    }
}

impl From<BTreeMap<TaskName, TaskState>> for TaskStates {
    fn from(map: BTreeMap<TaskName, TaskState>) -> Self {
        // `collect` would leave room for four.
        let mut sorted = Vec::with_capacity(map.len());
        sorted.extend(map);
        Self(sorted)
    }
}

impl Serialize for TaskStates {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for TaskStates {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        BTreeMap::deserialize(input).map(Self::from)
    }
}
