//! What namespaces and node pools have in common: a name, a description and metadata.

use pannier_client::Request;
use pannier_model::Properties;
use pannier_wire::{NamespaceRecord, PoolRecord};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::format::{pairs, properties, row, table};
use crate::options::Listing;
use crate::show::print_all;
use crate::terminal::{say, section};

pub trait Named: Serialize + DeserializeOwned {
    const NOUN: &str;

    fn name(&self) -> &str;
    fn description(&self) -> &str;
    fn meta(&self) -> &Properties;
}

macro_rules! named {
    ($($record:ty: $noun:literal),*) => {$(
        impl Named for $record {
            const NOUN: &str = $noun;

            fn name(&self) -> &str {
                &self.spec.name
            }

            fn description(&self) -> &str {
                &self.spec.description
            }

            fn meta(&self) -> &Properties {
                &self.spec.meta
            }
        }
    )*};
}

named!(NamespaceRecord: "namespace", PoolRecord: "node pool");

const HEADER: &str = "Name|Description";

fn line<T: Named>(record: &T) -> Vec<String> {
    row![record.name(), record.description()]
}

pub fn list<T: Named>(records: &[T], listing: &Listing) -> Result {
    print_all(records, &format!("{}s", T::NOUN), listing, HEADER, line)
}

/// By its name, or the start of it.
pub async fn find<T: Named>(list: Request<(), Vec<T>>, typed: &str) -> Result<T> {
    let mut found = list.query("prefix", typed).read().await?;
    let noun = T::NOUN;
    match (found.iter().position(|each| each.name() == typed), found.len()) {
        (Some(at), _) => Ok(found.swap_remove(at)),
        (None, 1) => Ok(found.swap_remove(0)),
        (None, 0) => Err(Error::input(format!("No {noun} with prefix {typed:?} found"))),
        (None, _) => Err(Error::input(format!(
            "Prefix {typed:?} matched multiple {noun}s\n\n{}",
            table(HEADER, found.iter().map(line))
        ))),
    }
}

pub fn show(record: &impl Named, more: impl IntoIterator<Item = (&'static str, String)>) -> Result {
    let basics = [("Name", record.name().into()), ("Description", record.description().into())];
    say(pairs(basics.into_iter().chain(more)))?;
    if record.meta().is_empty() { Ok(()) } else { section("Metadata", properties(record.meta())) }
}
