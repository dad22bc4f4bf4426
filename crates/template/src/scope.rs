//! What one rendering sees and notes, and the limits that keep it from exhausting the agent.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use gotmpl::{TemplateError, Value};
use serde_json::Value as Json;

use crate::values::Map;
use crate::{Facts, Need};

pub const TEXT_BYTES_MAX: usize = 16 << 20;
/// A step, a value and a byte that is made each count for their rough cost.
const WORK_MAX: usize = 1 << 30;
const STEP_WORK: usize = 512;
const VALUE_WORK: usize = 64;
const NESTING_MAX: usize = 64;
const EXECUTIONS_NESTED_MAX: usize = 16;

pub struct Scope {
    pub facts: Facts,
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
    executions: usize,
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > TEXT_BYTES_MAX { Err(fmt::Error) } else { Ok(()) }
    }
}

pub fn too_long() -> String {
    format!("the text is longer than {} MiB", TEXT_BYTES_MAX >> 20)
}

fn address(value: &Value) -> Option<usize> {
    if let Value::Map(map) = value { Some(Arc::as_ptr(map).addr()) } else { None }
}

impl Scope {
    pub fn new(facts: Facts, refuses_missing_keys: bool) -> Self {
        Self { facts, refuses_missing_keys, notes: Mutex::default() }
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
        let (found, mut notes) = (self.facts.known.get(&need).filter(|found| is_enough(found)), self.notes());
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
        match outcome {
            Ok(()) => Ok(text.0),
            Err(TemplateError::Exec(cause)) => Err(cause),
            Err(TemplateError::Write) => Err(too_long()),
            Err(other) => Err(other.to_string()),
        }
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

    /// Counts a value in full, though its parts may be shared, since printing it would.
    pub fn weigh(&self, value: &Value, depth: usize) -> Result<(), String> {
        self.spend(VALUE_WORK)?;
        match value {
            _ if depth > NESTING_MAX => Err("a value is nested too deeply".into()),
            Value::String(text) if text.len() > TEXT_BYTES_MAX => Err(too_long()),
            Value::String(text) => self.spend(text.len()),
            Value::List(items) => items.iter().try_for_each(|item| self.weigh(item, depth + 1)),
            Value::Map(map) => map.values().try_for_each(|item| self.weigh(item, depth + 1)),
            _ => Ok(()),
        }
    }
}
