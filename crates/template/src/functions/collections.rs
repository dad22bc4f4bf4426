//! Lists and maps.

use std::collections::BTreeMap;

use gotmpl::Value;

use super::text::check_length;
use crate::call::{Call, Function, Result};
use crate::scope::size_of;
use crate::values::{Map, items, list, map};

const LOOP_MAX: i64 = 1 << 20;
const PATH_PARTS_MAX: usize = 60;

pub const FUNCTIONS: &[Function] = &[
    ("in", 2, 2, |call| Ok(Value::Bool(has(call.arg(0), call.arg(1))))),
    ("contains", 2, 2, |call| Ok(Value::Bool(has(call.arg(1), call.arg(0))))),
    ("containsAll", 2, 2, |call| Ok(Value::Bool(found(call)? == call.list(0)?.len()))),
    ("containsAny", 2, 2, |call| Ok(Value::Bool(found(call)? > 0))),
    ("containsNone", 2, 2, |call| Ok(Value::Bool(found(call)? == 0))),
    ("containsNotAll", 2, 2, |call| Ok(Value::Bool(found(call)? < call.list(0)?.len()))),
    ("loop", 1, 2, numbers),
    ("byTag", 1, 1, |call| {
        Ok(grouped(call.list(0)?, |each| items(field(each, "Tags")).iter().map(Value::to_string).collect()))
    }),
    ("byMeta", 2, 2, by_meta),
    ("byKey", 1, 1, by_key),
    ("explode", 1, 1, |call| explode(call.list(0)?.iter().map(|pair| (text(pair, "Key"), field(pair, "Value"))))),
    ("explodeMap", 1, 1, |call| explode(call.map(0)?.iter().map(|(key, value)| (&**key, value)))),
    ("mergeMap", 2, 2, |call| Ok(merge(call.map(0)?, &call.map(1)?, false).into())),
    ("mergeMapWithOverride", 2, 2, |call| Ok(merge(call.map(0)?, &call.map(1)?, true).into())),
];

fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    value.field(name).unwrap_or(&Value::Nil)
}

fn text<'a>(value: &'a Value, name: &str) -> &'a str {
    field(value, name).as_str().unwrap_or_default()
}

pub fn has(whole: &Value, part: &Value) -> bool {
    whole.as_str().zip(part.as_str()).map_or_else(|| items(whole).contains(part), |(whole, part)| whole.contains(part))
}

fn found(call: &Call) -> Result<usize> {
    Ok(call.list(0)?.iter().filter(|wanted| has(call.arg(1), wanted)).count())
}

pub fn numbers(call: &Call) -> Result {
    let bound = |at| call.int(at).or_else(|error| call.text(at)?.parse().map_err(|_| error));
    let (first, end) = if call.args.len() == 1 { (0, bound(0)?) } else { (bound(0)?, bound(1)?) };
    if end.saturating_sub(first) > LOOP_MAX {
        return Err(format!("it counts to at most {LOOP_MAX}"));
    }
    Ok(list((first..end).map(Value::Int)))
}

fn grouped(all: &[Value], keys: impl Fn(&Value) -> Vec<String>) -> Value {
    let mut groups = BTreeMap::<String, Vec<Value>>::new();
    for each in all {
        keys(each).into_iter().for_each(|key| groups.entry(key).or_default().push(each.clone()));
    }
    map(groups.iter().map(|(key, members)| (key.as_str(), members.clone().into())))
}

/// Names are separated by commas, and `NAME|int` sorts as a number.
fn by_meta(call: &Call) -> Result {
    let part = |service: &Value, name: &str| {
        let (name, kind) = name.split_once('|').unwrap_or((name, ""));
        match (text(field(service, "ServiceMeta"), name), kind) {
            (value, "int") => format!("{:05}", value.parse::<i64>().unwrap_or(0)),
            ("", _) => format!("_no_{name}_"),
            (value, _) => value.into(),
        }
    };
    let names = call.text(0)?;
    let services = call.list(1)?.iter().map(|service| size_of(field(service, "ServiceMeta")));
    check_length(names.split(',').count(), services.sum())?;
    check_length(call.list(1)?.len(), names.len())?;
    Ok(grouped(call.list(1)?, |service| {
        vec![names.split(',').map(|name| part(service, name)).collect::<Vec<_>>().join("_")]
    }))
}

fn by_key(call: &Call) -> Result {
    let mut groups = BTreeMap::<&str, Map>::new();
    for pair in call.list(0)? {
        if let (Some((top, rest)), Value::Map(fields)) = (text(pair, "Key").split_once('/'), pair) {
            let mut fields = Map::clone(fields);
            fields.insert("Key".into(), rest.into());
            groups.entry(top).or_default().insert(rest.into(), fields.into());
        }
    }
    Ok(map(groups.into_iter().map(|(top, pairs)| (top, pairs.into()))))
}

fn explode<'a>(pairs: impl Iterator<Item = (&'a str, &'a Value)>) -> Result {
    let mut whole = Map::new();
    for (path, value) in pairs {
        if path.split('/').count() > PATH_PARTS_MAX {
            return Err("a key has too many parts".into());
        }
        if let Value::Map(branch) = path.rsplit('/').fold(value.clone(), |inner, name| map([(name, inner)])) {
            whole = merge(whole, &branch, true);
        }
    }
    Ok(whole.into())
}

fn merge(mut base: Map, other: &Map, overrides: bool) -> Map {
    for (key, new) in other {
        let value = match (base.remove(key), new) {
            (Some(Value::Map(old)), Value::Map(new)) => {
                merge(std::sync::Arc::unwrap_or_clone(old), new, overrides).into()
            }
            (Some(old), _) if old.is_truthy() && !overrides => old,
            _ => new.clone(),
        };
        base.insert(key.clone(), value);
    }
    base
}
