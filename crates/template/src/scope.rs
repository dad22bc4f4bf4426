//! What one rendering sees and notes, and the limits that keep it from exhausting the agent.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use gotmpl::{TemplateError, Value};
use serde_json::Value as Json;

use crate::values::Map;
use crate::{Facts, Need};

pub const TEXT_BYTES_MAX: usize = 16 << 20;
/// Of a list or a map, by `size_of`.
pub const VALUE_BYTES_MAX: usize = 32 << 20;
/// What each value counts for in that, beside its text.
pub const ITEM_BYTES: usize = 16;
/// Of the texts that a rendering holds at one time.
const HELD_BYTES_MAX: usize = 128 << 20;
/// Shorter ones are not counted in that.
const HELD_BYTES_MIN: usize = 4 << 10;
/// A step, a value and a byte that is made each count for their rough cost.
const WORK_MAX: usize = 1 << 30;
const STEP_WORK: usize = 512;
const VALUE_WORK: usize = 64;
const NESTING_MAX: usize = 64;
const EXECUTIONS_NESTED_MAX: usize = 16;

pub struct Scope {
    pub facts: Facts,
    pub literals: Arc<BTreeSet<String>>,
    pub refuses_missing_keys: bool,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub struct Notes {
    pub engine: Weak<gotmpl::Template>,
    pub needs: BTreeSet<Need>,
    pub missing: Option<Need>,
    pub line: usize,
    pub scratch: Map,
    /// What Go's types offer beside their entries, by the address of a map, which is kept alive here.
    extras: BTreeMap<usize, (Value, Value)>,
    work: usize,
    /// The long texts that functions have returned, by their addresses. Some may have been dropped since.
    held: BTreeMap<usize, Arc<str>>,
    held_bytes: usize,
    executions: usize,
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > TEXT_BYTES_MAX { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}

pub fn too_long() -> String {
    format!("the text is longer than {} MiB", TEXT_BYTES_MAX >> 20)
}

/// About as long as it would print. Shared parts count each time.
pub fn size_of(value: &Value) -> usize {
    match value {
        Value::String(text) => ITEM_BYTES + text.len(),
        Value::List(items) => ITEM_BYTES + items.iter().map(size_of).sum::<usize>(),
        Value::Map(map) => ITEM_BYTES + map.iter().map(|(key, item)| key.len() + size_of(item)).sum::<usize>(),
        _ => ITEM_BYTES,
    }
}

/// The engine's own words for these quote a value.
fn without_values(error: TemplateError) -> String {
    match error {
        TemplateError::Exec(cause) if cause.starts_with("slice") => "slice: the bounds do not suit the value".into(),
        TemplateError::Exec(cause) => cause,
        TemplateError::Write => too_long(),
        TemplateError::IndexOutOfRange { .. } => "index: the position is out of range".into(),
        TemplateError::MissingKey { .. } => "index: the map has no such key".into(),
        TemplateError::UndefinedTemplate(_) => "no template has that name".into(),
        TemplateError::FuncPanic { name, .. } => format!("{name} failed"),
        other => other.to_string(),
    }
}

fn address(value: &Value) -> Option<usize> {
    if let Value::Map(map) = value { Some(Arc::as_ptr(map).addr()) } else { None }
}

impl Scope {
    pub fn new(facts: Facts, literals: Arc<BTreeSet<String>>, refuses_missing_keys: bool) -> Self {
        Self { facts, literals, refuses_missing_keys, notes: Mutex::default() }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Null if it does not exist, or is not known yet.
    pub fn recall(&self, need: Need) -> &Json {
        self.recall_when(need, |_| true)
    }

    /// The rendering waits until the reply `is_enough`.
    pub fn recall_when(&self, need: Need, is_enough: fn(&Json) -> bool) -> &Json {
        let found = self.facts.known.get(&need).filter(|found| is_enough(found));
        let mut notes = self.notes();
        if found.is_none() {
            notes.missing.get_or_insert_with(|| need.clone());
        }
        notes.needs.insert(need);
        found.map_or(&Json::Null, Arc::as_ref)
    }

    pub fn with_extras(&self, map: Value, extras: Value) -> Value {
        self.notes().extras.extend(address(&map).map(|address| (address, (map.clone(), extras))));
        map
    }

    pub fn extra(&self, map: &Value, name: &str) -> Option<Value> {
        self.notes().extras.get(&address(map)?)?.1.field(name).cloned()
    }

    pub fn execute(&self, name: &str, data: &Value) -> Result<String, String> {
        let engine = {
            let mut notes = self.notes();
            notes.executions += 1;
            notes.engine.upgrade().filter(|_| notes.executions <= EXECUTIONS_NESTED_MAX)
        };
        let mut text = Bounded(String::new());
        let outcome = engine.ok_or("templates are nested too deeply")?.execute_template_fmt(&mut text, name, data);
        self.notes().executions -= 1;
        outcome.map(|()| text.0).map_err(without_values)
    }

    pub fn step(&self, line: usize) -> Result<(), String> {
        self.notes().line = line;
        self.spend(STEP_WORK)
    }

    fn spend(&self, work: usize) -> Result<(), String> {
        let mut notes = self.notes();
        notes.work = notes.work.saturating_add(work);
        if notes.work > WORK_MAX { Err("the template takes too many steps".into()) } else { Ok(()) }
    }

    /// For a value that a function has made.
    pub fn admit(&self, value: &Value) -> Result<(), String> {
        self.weigh(value, 0)?;
        if size_of(value) > VALUE_BYTES_MAX {
            return Err(format!("a value is larger than {} MiB", VALUE_BYTES_MAX >> 20));
        }
        Ok(())
    }

    fn hold(&self, text: &Arc<str>) -> Result<(), String> {
        let mut notes = self.notes();
        if text.len() >= HELD_BYTES_MIN && notes.held.insert(text.as_ptr().addr(), text.clone()).is_none() {
            notes.held_bytes += text.len();
        }
        if notes.held_bytes > HELD_BYTES_MAX {
            notes.held.retain(|_, text| Arc::strong_count(text) > 1);
            notes.held_bytes = notes.held.values().map(|text| text.len()).sum();
        }
        if notes.held_bytes > HELD_BYTES_MAX {
            return Err(format!("the template holds more than {} MiB of text at once", HELD_BYTES_MAX >> 20));
        }
        Ok(())
    }

    /// Counts a value in full, though its parts may be shared, since printing it would.
    pub fn weigh(&self, value: &Value, depth: usize) -> Result<(), String> {
        self.spend(VALUE_WORK)?;
        match value {
            _ if depth > NESTING_MAX => Err("a value is nested too deeply".into()),
            Value::String(text) if text.len() > TEXT_BYTES_MAX => Err(too_long()),
            Value::String(text) => self.spend(text.len()).and_then(|()| self.hold(text)),
            Value::List(items) => items.iter().try_for_each(|item| self.weigh(item, depth + 1)),
            Value::Map(map) => map.values().try_for_each(|item| self.weigh(item, depth + 1)),
            _ => Ok(()),
        }
    }
}
