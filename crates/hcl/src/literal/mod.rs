//! HCL1 and JSON as one tree, with the loose typing that volume and agent files rely on.
//!
//! `a "b" { c = 1 }`, `a = { b = { c = 1 } }` and `{"a": [{"b": {"c": 1}}]}` all read alike.

mod parser;
mod repeats;

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use pannier_model::Span;
pub use parser::parse;
pub use repeats::repeats;

use crate::diagnostic::Fault;
use crate::units::parse_duration;

pub struct Node {
    pub at: Range<usize>,
    pub data: Data,
}

pub enum Data {
    Null,
    Bool(bool),
    /// In decimal.
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// In the file's order. Keys may repeat.
    Object(Vec<Item>),
}

pub struct Item {
    pub key: String,
    pub at: Range<usize>,
    pub value: Node,
}

impl Item {
    /// The key for matching, which ignores case.
    pub fn name(&self) -> String {
        self.key.to_lowercase()
    }

    pub fn invalid(&self, hint: impl ToString) -> Fault {
        Fault::new(self.value.at.clone(), format!("invalid value for `{}`", self.key)).hint(hint.to_string())
    }

    pub fn unknown<'a>(&self, known: impl IntoIterator<Item = &'a str>) -> Fault {
        Fault::new(self.at.clone(), format!("unknown key `{}`", self.key)).suggest(&self.key, known)
    }

    pub fn repeated(&self) -> Fault {
        Fault::new(self.at.clone(), format!("`{}` is given twice, with different values", self.key)).hint("remove one")
    }

    pub fn text(&self) -> Result<String, Fault> {
        self.value.text().ok_or_else(|| self.invalid("expected a string"))
    }

    pub fn flag(&self) -> Result<bool, Fault> {
        self.value.text().as_deref().and_then(parse_flag).ok_or_else(|| self.invalid("expected true or false"))
    }

    pub fn count<T: FromStr>(&self) -> Result<T, Fault> {
        let number = self.value.text().and_then(|text| text.parse().ok());
        number.ok_or_else(|| self.invalid("expected a whole number that is neither negative nor too large"))
    }

    pub fn percent(&self) -> Result<f64, Fault> {
        let number = self.value.text().and_then(|text| text.parse().ok());
        number.filter(|number| (0.0..=100.0).contains(number)).ok_or_else(|| self.invalid("expected from 0 to 100"))
    }

    pub fn duration(&self) -> Result<Span, Fault> {
        match parse_duration(&self.text()?) {
            Ok(span) if span < Span::ZERO => Err(self.invalid("the duration cannot be negative")),
            result => result.map_err(|error| self.invalid(error)),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>, Fault> {
        let texts = match &self.value.data {
            Data::List(nodes) => nodes.iter().map(Node::text).collect(),
            _ => None,
        };
        texts.ok_or_else(|| self.invalid("expected a list of strings, such as [\"a\", \"b\"]"))
    }

    /// The bodies of a block: one, or several where JSON lists them. A null counts as absent.
    pub fn bodies(&self) -> Result<Vec<Vec<&Item>>, Fault> {
        let nodes = match &self.value.data {
            Data::List(nodes) => nodes,
            _ => std::slice::from_ref(&self.value),
        };
        (nodes.iter())
            .map(|node| match &node.data {
                Data::Object(items) => Ok(present(items).collect()),
                _ => Err(self.invalid(format!("expected a block: {} {{ ... }}", self.key))),
            })
            .collect()
    }

    /// The items of all bodies.
    pub fn items(&self) -> Result<Vec<&Item>, Fault> {
        Ok(self.bodies()?.concat())
    }

    pub fn map(&self) -> Result<BTreeMap<String, String>, Fault> {
        self.items()?.into_iter().map(|item| Ok((item.key.clone(), item.text()?))).collect()
    }
}

impl Node {
    fn text(&self) -> Option<String> {
        match &self.data {
            Data::Bool(flag) => Some(flag.to_string()),
            Data::Number(text) | Data::Text(text) => Some(text.clone()),
            _ => None,
        }
    }
}

pub fn present(items: &[Item]) -> impl Iterator<Item = &Item> {
    items.iter().filter(|item| !matches!(item.value.data, Data::Null))
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "1" => Some(true),
        "false" | "f" | "0" => Some(false),
        _ => None,
    }
}
