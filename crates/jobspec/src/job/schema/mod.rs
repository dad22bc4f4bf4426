//! The job specification as tables: each key of each block, its name in the API, and its type.
//!
//! A JSON name in lower case is not in the API. It carries a value to the block's function in `finish`.

mod connect;
mod job;
mod service;
mod task;
mod volume;

use std::ops::Range;

use pannier_hcl::diagnostic::Fault;
use serde_json::Value as Json;

use super::finish;
use crate::eval::Budget;
pub(super) use job::{GROUP, JOB};

/// The one block of a file.
pub(super) static TOP: Field = key("job", "Job", Kind::One(&JOB));

pub(super) struct Schema {
    pub fields: &'static [Field],
    pub finish: fn(&mut Json, &Budget) -> Result<(), String>,
}

pub(super) struct Field {
    /// Empty if a file cannot set the field by a key.
    pub hcl: &'static str,
    pub json: &'static str,
    pub kind: Kind,
    /// Later than Nomad 1.6, so it is left out of the JSON unless a file sets it.
    pub is_newer: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// The block's label.
    Label,
    /// Zero, false or empty when absent.
    Plain(Scalar),
    /// Null when absent.
    Optional(Scalar),
    /// Any keys, as a block or an assigned map.
    Map(Scalar),
    /// A block with any keys and blocks.
    Free,
    One(&'static Schema),
    Many(&'static Schema),
    /// Blocks that become a map by their labels.
    Keyed(&'static Schema),
}

#[derive(Clone, Copy)]
pub(super) enum Scalar {
    Text,
    Texts,
    Flag,
    Int,
    Ints,
    Count,
    Weight,
    Percent,
    Duration,
    /// In bytes, or with a unit.
    Size,
    /// Permission bits.
    Mode,
}

impl Schema {
    const fn new(fields: &'static [Field]) -> Self {
        Self { fields, finish: finish::nothing }
    }

    /// The field for a key of the block `parent`.
    pub fn find(&'static self, name: &str, at: Range<usize>, parent: &str) -> Result<&'static Field, Fault> {
        let written = || self.fields.iter().filter(|field| !field.hcl.is_empty());
        written().find(|field| field.hcl == name).ok_or_else(|| {
            let keys = || written().map(|field| field.hcl);
            Fault::new(at, format!("unknown key `{name}` in `{parent}`"))
                .hint(format!("`{parent}` takes: {}", keys().collect::<Vec<_>>().join(", ")))
                .suggest(name, keys())
        })
    }

    /// The JSON of an empty block.
    pub fn zero(&self) -> serde_json::Map<String, Json> {
        let fields = self.fields.iter().filter(|field| !field.is_newer);
        fields.map(|field| (field.json.to_owned(), field.kind.zero())).collect()
    }

    /// The field that takes the block's label.
    pub fn label(&self) -> Option<&'static str> {
        self.fields.iter().find(|field| matches!(field.kind, Kind::Label)).map(|field| field.json)
    }
}

impl Kind {
    pub fn zero(self) -> Json {
        match self {
            Self::Plain(Scalar::Text) => "".into(),
            Self::Plain(Scalar::Flag) => false.into(),
            Self::Plain(Scalar::Texts) => Json::Null,
            Self::Plain(_) => 0.into(),
            _ => Json::Null,
        }
    }
}

const fn key(hcl: &'static str, json: &'static str, kind: Kind) -> Field {
    Field { hcl, json, kind, is_newer: false }
}

const fn newer(hcl: &'static str, json: &'static str, kind: Kind) -> Field {
    Field { hcl, json, kind, is_newer: true }
}

const fn label(json: &'static str) -> Field {
    key("", json, Kind::Label)
}

/// A field of the API that files do not set.
const fn unset(json: &'static str, kind: Kind) -> Field {
    key("", json, kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn undocumented(schema: &Schema) -> Vec<&'static str> {
        const PAGE: &str = include_str!("../../../../../docs/compatibility.md");
        let of_field = |field: &'static Field| match field.kind {
            _ if !PAGE.contains(&format!("`{}`", field.hcl)) => vec![field.hcl],
            Kind::One(inner) | Kind::Many(inner) | Kind::Keyed(inner) if field.hcl != "connect" => undocumented(inner),
            _ => Vec::new(),
        };
        schema.fields.iter().filter(|field| !field.hcl.is_empty()).flat_map(of_field).collect()
    }

    #[test]
    fn every_key_is_on_the_page_of_job_settings() {
        assert_eq!(undocumented(&JOB), [""; 0]);
    }
}
