//! Lists in order, filtered and in pages.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use pannier_model::{AllocId, Index, Namespace};
use serde::Serialize;
use serde_json::{Value, json};

use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::json::merged;
use crate::view::Page;

/// A record's place in its list. It never changes, so a page goes on from it even if the record has gone.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Position {
    Text(String),
    /// The longest lists go by age, and their positions are too many to spell out.
    Created(Index, [u8; 16]),
}

impl Position {
    pub fn of(id: impl ToString) -> Self {
        Self::Text(id.to_string())
    }

    /// An exact match of a prefix comes first, which is where Nomad's command line looks for it.
    pub fn named(name: &str, namespace: &Namespace) -> Self {
        Self::Text(format!("{name}\0{namespace}"))
    }

    pub fn created(index: Index, id: impl Into<u128>) -> Self {
        Self::Created(index, id.into().to_be_bytes())
    }

    pub fn token(self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(match self {
            Self::Text(text) => text,
            Self::Created(index, id) => format!("{index:016x}{}", AllocId::from_bits(u128::from_be_bytes(id))),
        })
    }

    pub fn from_token(token: &str) -> Result<Self> {
        let text = BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let text = text.ok_or_else(|| Error::invalid("next_token is not one that a list has given"))?;
        let created = |(index, id): (&str, &str)| {
            Some(Self::created(Index::from_str_radix(index, 16).ok()?, id.parse::<AllocId>().ok()?))
        };
        Ok(text.split_at_checked(16).and_then(created).unwrap_or(Self::Text(text)))
    }
}

impl Call {
    pub fn page<T, Entry: Serialize>(
        &self,
        records: impl IntoIterator<Item = T>,
        position: impl Fn(&T) -> Position,
        entry: impl Fn(&T) -> Entry,
    ) -> Result<View<Vec<Entry>>> {
        self.page_of_entries(records, position, entry, |_| Value::Null)
    }

    /// As in Nomad, the filter sees the `whole` record, and not only its entry.
    pub fn page_of_entries<T, Entry: Serialize>(
        &self,
        records: impl IntoIterator<Item = T>,
        position: impl Fn(&T) -> Position,
        entry: impl Fn(&T) -> Entry,
        whole: impl Fn(&T) -> Value,
    ) -> Result<View<Vec<Entry>>> {
        let size = self.params.number("per_page")?.filter(|size| *size > 0).unwrap_or(u64::MAX);
        let start = self.params.text("next_token").map(Position::from_token).transpose()?;
        let is_reversed = self.params.flag("reverse")?;
        let order = |one: &Position, other: &Position| if is_reversed { other.cmp(one) } else { one.cmp(other) };
        let mut records: Vec<_> = records.into_iter().map(|record| (position(&record), record)).collect();
        records.retain(|(position, _)| start.as_ref().is_none_or(|start| order(position, start).is_ge()));
        // Without a filter it is known beforehand how many will do.
        if let Some(beyond) = usize::try_from(size).ok().filter(|size| *size < records.len() && self.filter.is_none()) {
            records.select_nth_unstable_by(beyond, |one, other| order(&one.0, &other.0));
            records.truncate(beyond + 1);
        }
        records.sort_by(|one, other| order(&one.0, &other.0));

        let mut page = Page::default();
        for (position, record) in records {
            let entry = entry(&record);
            let passes = match self.filter.as_ref().map(|filter| (filter, json!(entry))) {
                None => true,
                Some((filter, entry)) if filter.is_content_with(&entry) => filter.passes(&entry)?,
                Some((filter, entry)) => filter.passes(&merged(entry, whole(&record)))?,
            };
            if passes && page.entries() as u64 == size {
                page.next_token = Some(position.token());
                break;
            }
            if passes {
                page.push(&entry);
            }
        }
        Ok(View::page(page))
    }
}
