//! Finding records by their names.

use std::collections::BTreeMap;

use crate::record::records;

records! {
    /// Finds IDs by their start.
    SearchRequest {
        prefix: String,
        /// A kind of record, or `all`.
        context: String,
    }

    /// Both are by kind of record.
    SearchResult {
        matches: BTreeMap<String, Vec<String>>,
        truncations: BTreeMap<String, bool>,
    }

    /// Finds records by a part of their name.
    FuzzyRequest {
        text: String,
        context: String,
    }

    /// Both are by kind of record.
    FuzzyResult {
        matches: BTreeMap<String, Vec<FuzzyMatch>>,
        truncations: BTreeMap<String, bool>,
    }

    /// A name, and the names of what it lies in.
    FuzzyMatch {
        id as "ID": String,
        #[serde(skip_serializing_if = "Option::is_none")]
        scope: Option<Vec<String>>,
    }
}
