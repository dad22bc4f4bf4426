//! How the API's records are declared.

use serde::{Deserialize, Deserializer};

/// Declares structs whose public fields are spelt in `PascalCase`, or as `as` says. A field that is missing or null has
/// its default, since Go sends null for whatever is unset. Those in brackets are laid out as if they were the record's own.
macro_rules! records {
    ($(
        $(#[$doc:meta])*
        $name:ident $([$($(#[$base_attribute:meta])* $base:ident: $base_type:ty),+])? {
            $($(#[$attribute:meta])* $field:ident $(as $spelling:literal)?: $field_type:ty),* $(,)?
        }
    )*) => {$(
        #[derive(Clone, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "PascalCase")]
        $(#[$doc])*
        pub struct $name {
            $($($(#[$base_attribute])* #[serde(flatten)] pub $base: $base_type,)+)?
            $(
                $(#[$attribute])*
                $(#[serde(rename = $spelling)])?
                #[serde(deserialize_with = "crate::record::or_default")]
                pub $field: $field_type,
            )*
        }

        #[cfg(test)]
        #[test]
        #[allow(non_snake_case)]
        fn $name() {
            crate::record::assert_writes_each_key_once(&$name::default());
        }
    )*};
}
pub(crate) use records;

pub(crate) fn or_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(json: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}

/// A record's own keys stand beside those of the records in its brackets, so two could have one name.
#[cfg(test)]
pub(crate) fn assert_writes_each_key_once(record: &impl serde::Serialize) {
    let written = serde_json::to_string(record).unwrap();
    let read_back: serde_json::Value = serde_json::from_str(&written).unwrap();
    assert_eq!(written.len(), read_back.to_string().len(), "{written}");
}
