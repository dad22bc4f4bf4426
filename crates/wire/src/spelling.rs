//! Go's ways to spell a value that is not set.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::str::FromStr;

use pannier_model::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Stands in for a secret or a mount flag.
pub const REDACTED: &str = "[REDACTED]";

/// An ID or a word that is the empty string when there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OrEmpty<T>(pub Option<T>);

impl<T> Default for OrEmpty<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> From<Option<T>> for OrEmpty<T> {
    fn from(value: Option<T>) -> Self {
        Self(value)
    }
}

impl<T: Display> Display for OrEmpty<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |value| value.fmt(f))
    }
}

impl<T: Display> Serialize for OrEmpty<T> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_str(self)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for OrEmpty<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let text = String::deserialize(json)?;
        (!text.is_empty()).then(|| text.parse().map_err(D::Error::custom)).transpose().map(Self)
    }
}

impl<T> JsonSchema for OrEmpty<T> {
    fn schema_name() -> Cow<'static, str> {
        "OrEmpty".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "description": "Empty when there is none."})
    }
}

/// A list or a map that is null when it is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct OrNull<T>(pub T);

impl<T> From<T> for OrNull<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

impl<T> Deref for OrNull<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: FromIterator<Item>, Item> FromIterator<Item> for OrNull<T> {
    fn from_iter<I: IntoIterator<Item = Item>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<T: Serialize> Serialize for OrNull<Vec<T>> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        (!self.is_empty()).then_some(&self.0).serialize(json)
    }
}

impl<K: Serialize, V: Serialize> Serialize for OrNull<std::collections::BTreeMap<K, V>> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        (!self.is_empty()).then_some(&self.0).serialize(json)
    }
}

impl<T: JsonSchema> JsonSchema for OrNull<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Option::<T>::json_schema(generator)
    }
}

/// A moment in RFC 3339, which is the year 1 when there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub Option<Timestamp>);

impl From<Timestamp> for Time {
    fn from(moment: Timestamp) -> Self {
        Self(Some(moment))
    }
}

impl From<Option<Timestamp>> for Time {
    fn from(moment: Option<Timestamp>) -> Self {
        Self(moment)
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.and_then(|moment| jiff::Timestamp::from_nanosecond(moment.0.into()).ok()) {
            Some(moment) => moment.fmt(f),
            None => f.write_str("0001-01-01T00:00:00Z"),
        }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let moment: jiff::Timestamp = String::deserialize(json)?.parse().map_err(D::Error::custom)?;
        // The year 1 does not fit.
        Ok(Self(moment.as_nanosecond().try_into().ok().map(Timestamp)))
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time", "description": "The year 1 when there is none."})
    }
}

crate::record::records! {
    /// A reply with nothing in it.
    Empty {}

    /// The indexes at which a record was made, and last changed.
    Indexes {
        create_index: pannier_model::Index,
        modify_index: pannier_model::Index,
    }

    /// The reply to a change that has nothing else to tell.
    Written {
        index: pannier_model::Index,
    }
}

impl Indexes {
    pub fn new(create_index: pannier_model::Index, modify_index: pannier_model::Index) -> Self {
        Self { create_index, modify_index }
    }
}

impl From<pannier_model::Stamp> for Indexes {
    fn from(stamp: pannier_model::Stamp) -> Self {
        Self::new(stamp.created, stamp.modified)
    }
}
