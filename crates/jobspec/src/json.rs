//! Building the API's JSON.

use serde_json::Value;

/// Starts the list if there is none yet.
pub fn push(list: &mut Value, entry: Value) {
    match list {
        Value::Array(entries) => entries.push(entry),
        _ => *list = Value::Array(vec![entry]),
    }
}
