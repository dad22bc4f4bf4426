//! The values that expressions yield.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use serde_json::Value as Json;
use unicode_normalization::UnicodeNormalization;

/// What one value counts for beside its text, in the bytes that sizes and work are measured in.
pub(crate) const UNIT: usize = 32;

/// Cheap to clone. The order is that of a set's members.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value {
    Null,
    Bool(bool),
    Number(Number),
    Text(Rc<str>),
    List(Rc<Measured<Vec<Value>>>),
    /// Sorted and without repeats.
    Set(Rc<Measured<Vec<Value>>>),
    Object(Rc<Measured<BTreeMap<String, Value>>>),
}

/// A collection with the size it would have if written out, which sharing hides.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Measured<T> {
    pub items: T,
    size: usize,
    depth: usize,
}

/// Whole numbers stay exact, since files hold IDs that a float would round.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Whole(i128),
    /// Finite.
    Fraction(f64),
}

impl Number {
    pub fn from_f64(number: f64) -> Result<Self, String> {
        match number {
            _ if !number.is_finite() => Err("the result is not a finite number".to_owned()),
            _ if number.fract() == 0.0 && number.abs() < 1e38 => Ok(Self::Whole(number as i128)),
            _ => Ok(Self::Fraction(number)),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.parse().map(Self::Whole).ok().or_else(|| Self::from_f64(text.parse().ok()?).ok())
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Fraction(fraction) => fraction,
        }
    }

    /// Uses `exact` where it has an answer.
    pub fn combine(
        self,
        other: Self,
        exact: fn(i128, i128) -> Option<i128>,
        rounded: fn(f64, f64) -> f64,
    ) -> Result<Self, String> {
        if let (Self::Whole(a), Self::Whole(b)) = (self, other)
            && let Some(result) = exact(a, b)
        {
            return Ok(Self::Whole(result));
        }
        // Nomad computes with 512 bits, so that 100 * 1.1 is 110 there. Dropping a float's noise gives the same.
        let result = rounded(self.to_f64(), other.to_f64());
        let round = |decimals: usize| format!("{result:.decimals$e}").parse().unwrap_or(result);
        Self::from_f64(if round(14) == round(11) { round(14) } else { result })
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Whole(a), Self::Whole(b)) => a.cmp(b),
            _ => self.to_f64().total_cmp(&other.to_f64()),
        }
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(whole) => whole.fmt(f),
            Self::Fraction(fraction) => fraction.fmt(f),
        }
    }
}

/// The size and depth of a collection of `values`.
fn measure<'a>(values: impl Iterator<Item = &'a Value>) -> (usize, usize) {
    values.fold((UNIT, 1), |(size, depth), value| (size.saturating_add(value.size()), depth.max(value.depth() + 1)))
}

impl Value {
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        let (size, depth) = measure(items.iter());
        Self::List(Rc::new(Measured { items, size, depth }))
    }

    pub fn set(mut items: Vec<Self>) -> Self {
        items.sort();
        items.dedup();
        let (size, depth) = measure(items.iter());
        Self::Set(Rc::new(Measured { items, size, depth }))
    }

    pub fn object(items: impl IntoIterator<Item = (String, Self)>) -> Self {
        let items: BTreeMap<_, _> = items.into_iter().collect();
        let (size, depth) = measure(items.values());
        let size = size.saturating_add(items.keys().map(String::len).sum());
        Self::Object(Rc::new(Measured { items, size, depth }))
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) => UNIT + text.len(),
            Self::List(list) | Self::Set(list) => list.size,
            Self::Object(object) => object.size,
            _ => UNIT,
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::List(list) | Self::Set(list) => list.depth,
            Self::Object(object) => object.depth,
            _ => 0,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Names the value's type only: the value may be a secret.
    pub fn mismatch(&self, expected: &str) -> String {
        let found = match self {
            Self::Null => "null",
            Self::Bool(_) => "a bool",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Set(_) => "a set",
            Self::Object(_) => "a map",
        };
        format!("expected {expected}, found {found}")
    }

    pub fn text(&self) -> Result<Rc<str>, String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Bool(flag) => Ok(flag.to_string().into()),
            Self::Number(number) => Ok(number.to_string().into()),
            _ => Err(self.mismatch("a string")),
        }
    }

    pub fn number(&self) -> Result<Number, String> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) if text.len() < 400 => Number::parse(text),
            _ => None,
        }
        .ok_or_else(|| self.mismatch("a number"))
    }

    pub fn whole<T: TryFrom<i128>>(&self) -> Result<T, String> {
        match self.number()? {
            Number::Whole(whole) => whole.try_into().map_err(|_| "the number is out of range".to_owned()),
            Number::Fraction(_) => Err("expected a whole number".to_owned()),
        }
    }

    pub fn flag(&self) -> Result<bool, String> {
        match self {
            Self::Bool(flag) => Ok(*flag),
            Self::Text(text) if matches!(&**text, "true" | "1") => Ok(true),
            Self::Text(text) if matches!(&**text, "false" | "0") => Ok(false),
            _ => Err(self.mismatch("true or false")),
        }
    }

    pub fn items(&self) -> Result<&[Self], String> {
        match self {
            Self::List(list) | Self::Set(list) => Ok(&list.items),
            _ => Err(self.mismatch("a list")),
        }
    }

    pub fn fields(&self) -> Result<&BTreeMap<String, Self>, String> {
        match self {
            Self::Object(object) => Ok(&object.items),
            _ => Err(self.mismatch("a map")),
        }
    }

    /// The keys and values that a loop sees.
    pub fn entries(&self) -> Result<Vec<(Self, Self)>, String> {
        Ok(match self {
            Self::List(list) => list.items.iter().enumerate().map(|(i, item)| (i.into(), item.clone())).collect(),
            Self::Set(set) => set.items.iter().map(|item| (item.clone(), item.clone())).collect(),
            Self::Object(map) => map.items.iter().map(|(key, item)| (key.as_str().into(), item.clone())).collect(),
            _ => return Err(self.mismatch("a list or a map")),
        })
    }

    pub fn index(&self, key: &Self) -> Result<Self, String> {
        match self {
            Self::List(list) => (list.items.get(key.whole::<usize>()?).cloned())
                .ok_or_else(|| format!("the index is past the end of a list of {}", list.items.len())),
            Self::Object(map) => map.items.get(&*key.text()?).cloned().ok_or_else(|| "the map has no such key".into()),
            _ => Err(self.mismatch("a list or a map")),
        }
    }

    pub fn to_json(&self) -> Json {
        match self {
            Self::Null => Json::Null,
            Self::Bool(flag) => (*flag).into(),
            Self::Number(number) => self.whole::<i64>().map_or_else(|_| number.to_f64().into(), Json::from),
            Self::Text(text) => Json::from(&**text),
            Self::List(list) | Self::Set(list) => list.items.iter().map(Self::to_json).collect(),
            Self::Object(map) => map.items.iter().map(|(key, value)| (key.clone(), value.to_json())).collect(),
        }
    }

    pub fn from_json(json: &Json) -> Self {
        match json {
            Json::Null => Self::Null,
            Json::Bool(flag) => Self::Bool(*flag),
            Json::Number(number) => Number::parse(&number.to_string()).map_or(Self::Null, Self::Number),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::list(items.iter().map(Self::from_json)),
            Json::Object(map) => Self::object(map.iter().map(|(key, value)| (key.clone(), Self::from_json(value)))),
        }
    }
}

/// As in Nomad, an accent and its letter become one character, however they were typed.
impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(if text.is_ascii() { text.into() } else { text.nfc().collect::<String>().into() })
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(Number::Whole(count as i128))
    }
}
