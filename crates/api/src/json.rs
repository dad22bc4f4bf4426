//! For the few places that work on JSON as such: filters, differences between jobs, and the web UI's own routes.

use serde::Serialize;
use serde_json::{Value, json};

/// The fields of both. Where both have one, that of `more` counts.
pub fn merged(record: impl Serialize, more: impl Serialize) -> Value {
    let mut record = json!(record);
    if let (Value::Object(record), Value::Object(more)) = (&mut record, json!(more)) {
        record.extend(more);
    }
    record
}

/// Go spells an unset text as the empty one.
pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
