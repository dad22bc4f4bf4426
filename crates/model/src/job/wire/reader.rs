//! Deserialises JSON as forgivingly as Go does, and reports the path of each value that does not fit.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, Unexpected, Visitor};
use serde_json::Value;

use crate::UnknownKeyword;
use crate::job::errors::Report;

/// Each misfit costs another pass over the job.
const MISFITS_MAX: usize = 25;
const STRANGE_KEYS_MAX: usize = 200;
const KEY_BYTES_SHOWN: usize = 64;

/// A key that has a value, in a block that has no such field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StrangeKey {
    /// The name of the block's type, such as `TaskGroup`.
    pub block: &'static str,
    pub key: String,
}

pub(super) type StrangeKeys = RefCell<BTreeSet<StrangeKey>>;

/// Reports and drops values that do not fit, so that one of them does not hide the job's other problems.
pub fn read<T: DeserializeOwned>(mut wire: Value, strange: &StrangeKeys, report: &mut Report) -> Option<T> {
    for _ in 0..MISFITS_MAX {
        let misfit = match T::deserialize(Reader(&wire, strange)) {
            Ok(value) => return Some(value),
            Err(misfit) => misfit,
        };
        if misfit.steps.is_empty() {
            report.add(format_args!("a job must be a JSON object: {misfit}"));
            return None;
        }
        let mut path = String::new();
        let mut culprit = &mut wire;
        for step in misfit.steps.iter().rev() {
            culprit = match step {
                Step::Key(key) => {
                    path += &format!(".{key}");
                    &mut culprit[key]
                }
                Step::Index(index) => {
                    path += &format!("[{index}]");
                    &mut culprit[index]
                }
            };
        }
        *culprit = Value::Null;
        report.within(path.trim_start_matches('.')).add(misfit);
    }
    None
}

#[derive(Debug)]
enum Step {
    Key(String),
    Index(usize),
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Misfit {
    message: String,
    /// From the value outwards.
    steps: Vec<Step>,
}

impl Misfit {
    fn under(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    fn expected(expected: &dyn Expected, found: impl fmt::Display) -> Self {
        let expected = expected.to_string();
        let plain = match expected.as_str() {
            "u8" => "a whole number from 0 to 255",
            "i8" => "a whole number from -128 to 127",
            "u16" => "a whole number from 0 to 65535",
            "u32" => "a whole number from 0 to 4294967295",
            "u64" => "a whole number that is not negative",
            "i32" | "i64" => "a whole number",
            "a sequence" => "a list",
            other if other == "a map" || other.starts_with("struct ") => "an object",
            other => other,
        };
        de::Error::custom(format_args!("expected {plain}, found {found}"))
    }
}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), steps: Vec::new() }
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        match found {
            // The text may be a secret.
            Unexpected::Str(_) => Self::expected(expected, "a string"),
            Unexpected::Seq => Self::expected(expected, "a list"),
            Unexpected::Map => Self::expected(expected, "an object"),
            other => Self::expected(expected, other),
        }
    }

    fn invalid_value(found: Unexpected, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(found: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(UnknownKeyword { found: found.to_owned(), expected })
    }
}

struct Reader<'a>(&'a Value, &'a StrangeKeys);

impl Reader<'_> {
    fn note_strange_keys(&self, block: &'static str, fields: &[&str]) {
        // Go clients send zeros for all that they do not set.
        let is_given = |value: &Value| match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            other => !is_unset(other) && *other != 0 && *other != false,
        };
        let given = self.0.as_object().into_iter().flatten().filter(|(_, value)| is_given(value));
        let mut strange = self.1.borrow_mut();
        for (key, _) in given.filter(|(key, _)| !fields.iter().any(|field| key.eq_ignore_ascii_case(field))) {
            if strange.len() < STRANGE_KEYS_MAX {
                strange.insert(StrangeKey { block, key: key[..key.floor_char_boundary(KEY_BYTES_SHOWN)].into() });
            }
        }
    }
}

impl<'de> Deserializer<'de> for Reader<'de> {
    type Error = Misfit;

    /// Free-form values, such as a driver's settings, come through here untouched.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(whole)) => visitor.visit_i64(whole),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => visitor.visit_seq(Items(items.iter().enumerate(), self.1)),
            Value::Object(map) => {
                visitor.visit_map(Entries::new(self.1, map.iter().map(|(key, value)| (&**key, &**key, value))))
            }
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let Value::Array(items) = self.0 else { return self.deserialize_any(visitor) };
        visitor.visit_seq(Items(items.iter().enumerate().filter(|(_, item)| !item.is_null()), self.1))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let Value::Object(map) = self.0 else { return self.deserialize_any(visitor) };
        let present = map.iter().filter(|(_, value)| !value.is_null());
        visitor.visit_map(Entries::new(self.1, present.map(|(key, value)| (&**key, &**key, value))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.note_strange_keys(name, fields);
        match self.0 {
            Value::Object(map) => visitor.visit_map(Entries::new(
                self.1,
                fields.iter().filter_map(|&field| {
                    // Go clients send the empty string for text they did not set.
                    let (key, value) =
                        map.iter().rfind(|(key, value)| key.eq_ignore_ascii_case(field) && !is_unset(value))?;
                    Some((field, &**key, value))
                }),
            )),
            Value::Array(_) => Err(Misfit::expected(&visitor, "a list")),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_enum(StrDeserializer::new(&<String as de::Deserialize>::deserialize(self)?))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct newtype_struct tuple tuple_struct identifier ignored_any
    }
}

/// Nomad's clients send null and an empty string alike for a field that is not set.
pub fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_str() == Some("")
}

struct Items<'de, I>(I, &'de StrangeKeys);

impl<'de, I: Iterator<Item = (usize, &'de Value)> + Clone> de::SeqAccess<'de> for Items<'de, I> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Misfit> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Reader(item, self.1)).map(Some).map_err(|misfit| misfit.under(Step::Index(index)))
    }

    /// A server keeps each job as it was read, and a list that had to grow has room for at least four large items.
    fn size_hint(&self) -> Option<usize> {
        Some(self.0.clone().count())
    }
}

/// Walks over each entry's canonical name, its key as written, and its value.
struct Entries<'de, I> {
    rest: I,
    current: Option<(&'de str, &'de Value)>,
    strange: &'de StrangeKeys,
}

impl<'de, I> Entries<'de, I> {
    fn new(strange: &'de StrangeKeys, rest: I) -> Self {
        Self { rest, current: None, strange }
    }
}

impl<'de, I: Iterator<Item = (&'de str, &'de str, &'de Value)>> de::MapAccess<'de> for Entries<'de, I> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Misfit> {
        let Some((name, key, value)) = self.rest.next() else { return Ok(None) };
        self.current = Some((key, value));
        seed.deserialize(StrDeserializer::new(name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        let (key, value) = self.current.take().expect("serde asks for a key before its value");
        seed.deserialize(Reader(value, self.strange)).map_err(|misfit| misfit.under(Step::Key(key.to_owned())))
    }
}
