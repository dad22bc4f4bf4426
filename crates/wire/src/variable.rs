//! Variables.

use pannier_model::{Items, Namespace, Secret, Timestamp};

use crate::record::records;
use crate::spelling::Indexes;

records! {
    /// A variable, in a list.
    VariableEntry [indexes: Indexes] {
        namespace: Namespace,
        path: String,
        create_time: Timestamp,
        modify_time: Timestamp,
        #[serde(skip_serializing_if = "Option::is_none")]
        lock: Option<VariableLock>,
    }

    /// A lock on a variable.
    VariableLock {
        /// Only its holder is told.
        id as "ID": Secret,
        /// A duration, such as `15s`.
        ttl as "TTL": String,
        lock_delay: String,
    }

    /// A whole variable.
    Variable [entry: VariableEntry] {
        /// Left out of a conflict's reply for one who may not read them.
        #[serde(skip_serializing_if = "Option::is_none")]
        items: Option<Items>,
    }

    /// Makes or replaces a variable.
    VariableRequest {
        /// The query's `namespace` overrides it.
        namespace: String,
        items: Option<Items>,
        lock: Option<VariableLock>,
    }
}
