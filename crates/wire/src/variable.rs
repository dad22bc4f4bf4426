//! Variables.

use pannier_model::{Items, Namespace, Timestamp};

use crate::record::records;
use crate::spelling::Indexes;

records! {
    /// A variable, in a list.
    VariableEntry [indexes: Indexes] {
        namespace: Namespace,
        path: String,
        create_time: Timestamp,
        modify_time: Timestamp,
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
    }
}
