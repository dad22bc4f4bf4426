//! What changed between two versions of a job, in the shape that Nomad's command line prints.
//!
//! It walks the job's JSON, so a setting that is added to the model shows up by itself.

mod annotate;
mod layout;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use pannier_model::Job;
use pannier_wire::{BlockDiff, Change, DiffContents, FieldDiff, GroupDiff, JobDiff, REDACTED, TaskDiff};
use serde_json::{Value, json};

pub use self::annotate::annotate;
use self::layout::Pairing;
use crate::json::merged;

/// In the order in which blocks of one name are listed.
/// Each job comes with whether it is stopped.
pub fn between(old: Option<(&Job, bool)>, new: (&Job, bool)) -> JobDiff {
    let id = new.0.id.to_string();
    let [old, new] = [old, Some(new)].map(|side| {
        side.map_or(Value::Null, |(job, stopped)| merged(json!(job), json!({"Stop": stopped, "Dispatched": false})))
    });
    let name_of = |old: &Value, new: &Value| scalar(if new.is_null() { &old["Name"] } else { &new["Name"] });
    let by_name = |old, new| pair(members(old), members(new), &[Pairing::By("Name")]).into_iter();
    let task =
        |(old, new)| TaskDiff { name: name_of(old, new), contents: compare("Task", old, new), annotations: None };
    let mut task_groups = Vec::new();
    for (old, new) in by_name(&old["TaskGroups"], &new["TaskGroups"]) {
        let mut tasks: Vec<_> = by_name(&old["Tasks"], &new["Tasks"]).map(task).collect();
        tasks.sort_by(|one, other| one.name.cmp(&other.name));
        task_groups.push(GroupDiff {
            name: name_of(old, new),
            contents: compare("Group", old, new),
            tasks,
            updates: None,
        });
    }
    task_groups.sort_by(|one, other| one.name.cmp(&other.name));
    JobDiff { id, contents: compare("Job", &old, &new), task_groups }
}

fn scalar(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Spells nested values as `mount[0][type]`.
fn flatten(name: String, value: &Value, into: &mut BTreeMap<String, String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, each)| flatten(format!("{name}[{key}]"), each, into)),
        Value::Array(list) => {
            list.iter().enumerate().for_each(|(at, each)| flatten(format!("{name}[{at}]"), each, into))
        }
        Value::Null => {}
        _ => drop(into.insert(name, scalar(value))),
    }
}

/// A side that does not exist is null.
fn compare(kind: &str, old: &Value, new: &Value) -> DiffContents {
    let change = Change::of(old, new);
    let [old, new] = [old, new].map(|side| layout::as_shown(kind, side));
    let keys = [&old, &new].into_iter().filter_map(Value::as_object).flat_map(|side| side.keys());
    let mut keys = Vec::from_iter(keys.collect::<BTreeSet<_>>());
    keys.sort_by_key(|key| layout::rank(key));

    let mut before = BTreeMap::new();
    let mut after = BTreeMap::new();
    let mut objects = Vec::new();
    for key in keys {
        let old = &old[key];
        let new = &new[key];
        let is_nested = [old, new].iter().any(|side| side.is_object() || side.is_array());
        if !is_nested || layout::is_flat(kind, key) {
            flatten(key.clone(), old, &mut before);
            flatten(key.clone(), new, &mut after);
        } else if !layout::is_extra(kind, key) || (change == Change::Edited && old != new) {
            objects.extend(blocks(key, old, new));
        }
    }
    let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let fields = names.into_iter().map(|name| {
        let [old, new] = [&before, &after].map(|side| side.get(name).map_or("", String::as_str));
        let field = FieldDiff::new(name, old, new);
        let hide = |value: &str| if value.is_empty() { String::new() } else { REDACTED.into() };
        if kind == "PluginSecrets" { FieldDiff { old: hide(old), new: hide(new), ..field } } else { field }
    });
    let fields = fields.filter(|field| field.change != Change::None || layout::shows_context(kind)).collect();
    DiffContents { change, fields, objects }
}

fn members(list: &Value) -> Vec<&Value> {
    match list {
        Value::Array(items) => items.iter().collect(),
        Value::Object(named) => named.values().collect(),
        _ => Vec::new(),
    }
}

fn blocks(key: &str, old: &Value, new: &Value) -> Vec<BlockDiff> {
    let (name, pairings) = layout::block(key);
    let is_list = old.is_array() || new.is_array() || key == "Volumes";
    let pairs = match (members(old), members(new)) {
        _ if !is_list => vec![(old, new)],
        (old, new) if old.iter().chain(&new).any(|item| item.is_object()) => pair(old, new, pairings),
        (old, new) => return Vec::from_iter(word_set(name, &old, &new)),
    };
    let changed = pairs.into_iter().filter_map(|(old, new)| {
        let [before, after] = [old, new].map(|side| layout::as_shown(name, side));
        // An empty block counts as absent.
        let present = |side, shown: &Value| if shown.is_null() { &Value::Null } else { side };
        (before != after).then(|| (present(old, &before), present(new, &after)))
    });
    let mut blocks: Vec<_> =
        changed.map(|(old, new)| BlockDiff { name: name.into(), contents: compare(name, old, new) }).collect();
    blocks.sort_by(|BlockDiff { contents: one, .. }, BlockDiff { contents: other, .. }| {
        (one.change, one.fields.len(), &one.fields).cmp(&(other.change, other.fields.len(), &other.fields))
    });
    blocks
}

/// Tries each pairing on what the earlier ones left over. What is left then is paired with null.
fn pair<'a>(mut old: Vec<&'a Value>, mut new: Vec<&'a Value>, pairings: &[Pairing]) -> Vec<(&'a Value, &'a Value)> {
    let mut pairs = Vec::new();
    for pairing in pairings {
        let key = |item: &Value| match pairing {
            Pairing::Equal => item.to_string(),
            Pairing::By(field) => scalar(&item[field]),
            Pairing::Only => String::new(),
        };
        if matches!(pairing, Pairing::Only) && (old.len(), new.len(), pairs.len()) != (1, 1, 0) {
            continue;
        }
        let mut free = BTreeMap::<_, VecDeque<_>>::new();
        new.into_iter().for_each(|item| free.entry(key(item)).or_default().push_back(item));
        old.retain(|&item| {
            let partner = free.get_mut(&key(item)).and_then(VecDeque::pop_front);
            pairs.extend(partner.map(|partner| (item, partner)));
            partner.is_none()
        });
        new = free.into_values().flatten().collect();
    }
    pairs.extend(old.into_iter().map(|item| (item, &Value::Null)));
    pairs.extend(new.into_iter().map(|item| (&Value::Null, item)));
    pairs
}

fn word_set(name: &str, old: &[&Value], new: &[&Value]) -> Option<BlockDiff> {
    let [old, new] = [old, new].map(|words| words.iter().copied().map(scalar).collect::<BTreeSet<_>>());
    let change = match (new.is_subset(&old), old.is_subset(&new)) {
        (true, true) if old.is_empty() || !layout::shows_context(name) => return None,
        (true, true) => Change::None,
        (true, false) => Change::Deleted,
        (false, true) => Change::Added,
        (false, false) => Change::Edited,
    };
    let field = |word: &String| {
        // Mount flags can carry passwords.
        let shown = if name == "MountFlags" { REDACTED } else { word };
        let [old, new] = [&old, &new].map(|side| if side.contains(word) { shown } else { "" });
        FieldDiff::new(name, old, new)
    };
    let mut fields: Vec<_> = old.union(&new).map(field).collect();
    fields.sort();
    Some(BlockDiff { name: name.into(), contents: DiffContents { change, fields, objects: Vec::new() } })
}
