//! Fields, and the methods of consul-template's types.

use gotmpl::Value;

use crate::call::{Call, Result};
use crate::values::{Map, list, map};

/// The arguments are a receiver, a dotted path, and what the path's last member is called with.
pub fn member(call: &Call) -> Result {
    let mut value = call.arg(0).clone();
    let mut names = call.text(1)?.split('.').peekable();
    while let Some(name) = names.next() {
        let args = if names.peek().is_none() { &call.args[2..] } else { &[] };
        value = step(&Call { scope: call.scope, args }, &value, name)?;
    }
    Ok(value)
}

fn step(call: &Call, receiver: &Value, name: &str) -> Result {
    let is_variable = || call.scope.extra(receiver, "Metadata").is_some();
    Ok(match (receiver, name) {
        (Value::Nil, _) => Value::Nil,
        _ if call.scope.extra(receiver, "IsScratch").is_some() => scratch(call, name)?,
        (Value::List(items), "Contains") => Value::Bool(items.contains(call.arg(0))),
        _ if !call.args.is_empty() => return Err(format!("{name} is not a method, and takes no arguments")),
        (Value::String(_), "Value" | "String") => receiver.clone(),
        _ if let Some(found) = receiver.field(name).cloned().or_else(|| call.scope.extra(receiver, name)) => found,
        (Value::Map(items), "Keys") if is_variable() => list(items.keys().cloned().map(Value::String)),
        (Value::Map(items), "Values") if is_variable() => list(items.values().cloned()),
        (Value::Map(items), "Tuples") if is_variable() => {
            list(items.iter().map(|(key, value)| map([("K", key.clone().into()), ("V", value.clone())])))
        }
        (Value::Map(_), "Map") if is_variable() => receiver.clone(),
        (Value::Map(_), _) if call.scope.refuses_missing_keys => return Err(format!("there is no key {name:?}")),
        (Value::Map(_), _) => Value::Nil,
        _ => return Err(format!("a {} has no field {name}", receiver.type_name())),
    })
}

fn scratch(call: &Call, method: &str) -> Result {
    let key = call.text(0)?;
    let present = call.scope.notes().scratch.get(key).cloned();
    let entries = || if let Some(Value::Map(entries)) = &present { Map::clone(entries) } else { Map::new() };
    let value = match method {
        "Key" => return Ok(Value::Bool(present.is_some())),
        "Get" => return Ok(present.unwrap_or(Value::Nil)),
        "MapValues" => return Ok(list(entries().into_values())),
        "Set" => call.arg(1).clone(),
        "SetX" => present.unwrap_or_else(|| call.arg(1).clone()),
        "MapSet" | "MapSetX" => {
            let mut entries = entries();
            let inner = call.text(1)?;
            if method == "MapSet" || !entries.contains_key(inner) {
                entries.insert(inner.into(), call.arg(2).clone());
            }
            entries.into()
        }
        _ => return Err(format!("scratch has no method {method}")),
    };
    call.scope.admit(&value)?;
    call.scope.notes().scratch.insert(key.into(), value);
    Ok("".into())
}
