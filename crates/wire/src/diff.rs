//! What differs between two versions of a job.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::record::records;

records! {
    /// The whole of it.
    JobDiff [contents: DiffContents] {
        id as "ID": String,
        task_groups: Vec<GroupDiff>,
    }

    /// One group's part, with what the scheduler would do about it.
    GroupDiff [contents: DiffContents] {
        name: String,
        tasks: Vec<TaskDiff>,
        updates: Option<BTreeMap<String, u32>>,
    }

    /// One task's part.
    TaskDiff [contents: DiffContents] {
        name: String,
        annotations: Option<[String; 1]>,
    }

    /// A block inside a job, a group or a task.
    BlockDiff [contents: DiffContents] {
        name: String,
    }

    /// The fields and blocks of any of these.
    DiffContents {
        change as "Type": Change,
        fields: Vec<FieldDiff>,
        objects: Vec<BlockDiff>,
    }

    /// One value, as text.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    FieldDiff {
        name: String,
        old: String,
        new: String,
        change as "Type": Change,
        annotations: Option<[String; 1]>,
    }
}

/// What has happened to a part.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
pub enum Change {
    Edited,
    Added,
    Deleted,
    #[default]
    None,
}

impl Change {
    pub fn between<T: PartialEq>(old: Option<T>, new: Option<T>) -> Self {
        match (old, new) {
            (old, new) if old == new => Self::None,
            (None, _) => Self::Added,
            (_, None) => Self::Deleted,
            _ => Self::Edited,
        }
    }

    pub fn of(old: &Value, new: &Value) -> Self {
        Self::between((!old.is_null()).then_some(old), (!new.is_null()).then_some(new))
    }
}

impl FieldDiff {
    pub fn new(name: &str, old: &str, new: &str) -> Self {
        let change = Change::between((!old.is_empty()).then_some(old), (!new.is_empty()).then_some(new));
        Self { name: name.into(), old: old.into(), new: new.into(), change, annotations: None }
    }
}
