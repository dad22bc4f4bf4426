//! Reads records that are kept as JSON. Nomad's have fields that Pannier's types lack, and the files keep them all.

use serde_json::Value;

/// What is missing is empty.
pub trait Fields {
    fn str(&self, key: &str) -> &str;
    fn items(&self) -> &[Value];
}

impl Fields for Value {
    fn str(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}
