//! Closed sets of words, as enums that are spelt in JSON as job files spell them.

/// A word outside a closed set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{found:?} is not one of {}", expected.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(", "))]
pub struct UnknownKeyword {
    pub found: String,
    pub expected: &'static [&'static str],
}

/// Declares enums whose default is their first word.
macro_rules! keywords {
    ($(
        $(#[$doc:meta])*
        $name:ident { $first:ident = $first_word:literal $(, $variant:ident = $word:literal)* $(,)? }
    )*) => {$(
        $(#[$doc])*
        /// One of a fixed list of words. The first is the default.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name {
            #[default]
            #[serde(rename = $first_word)]
            $first,
            $(#[serde(rename = $word)] $variant,)*
        }

        impl $name {
            /// Every word, for the message that refuses another.
            pub const WORDS: &'static [&'static str] = &[$first_word $(, $word)*];

            pub const fn as_str(self) -> &'static str {
                match self {
                    Self::$first => $first_word,
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = $crate::UnknownKeyword;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text {
                    $first_word => Ok(Self::$first),
                    $($word => Ok(Self::$variant),)*
                    _ => Err($crate::UnknownKeyword { found: text.to_owned(), expected: Self::WORDS }),
                }
            }
        }
    )*};
}

pub(crate) use keywords;

/// Nomad's JSON spells an unset keyword as the empty string.
pub(super) mod or_empty {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// Writes an unset keyword as an empty string, as Nomad does.
    pub fn serialize<T: Serialize, S: Serializer>(keyword: &Option<T>, serializer: S) -> Result<S::Ok, S::Error> {
        match keyword {
            Some(keyword) => keyword.serialize(serializer),
            None => serializer.serialize_str(""),
        }
    }

    /// Reads both null and an empty string as unset.
    pub fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<T>, D::Error> {
        let word = Option::<String>::deserialize(deserializer)?.filter(|word| !word.is_empty());
        word.map(|word| word.parse().map_err(D::Error::custom)).transpose()
    }
}
