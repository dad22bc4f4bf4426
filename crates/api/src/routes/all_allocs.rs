//! The list of all allocations. It may have a million, so it is read from an index, and a long one is sent as it is made.

use std::iter::Peekable;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use axum::body::{Body, Bytes};
use futures::stream;
use pannier_model::{AllocId, Allocation, Index};
use pannier_state::{Concern, State};
use pannier_wire as wire;
use serde_json::json;
use tokio::sync::Semaphore;

use super::allocs::matching;
use crate::alloc_lists::Filterable;
use crate::call::{Call, View};
use crate::error::{Error, Result};
use crate::json::merged;
use crate::paging::Position;
use crate::render;
use crate::reply::Answer;
use crate::view::Page;

/// A list with more entries is a stream.
const ENTRIES_HELD_MAX: usize = 2000;
/// So many allocations are looked at for each piece of a stream.
const PIECE_ALLOCS: usize = 250;
/// However many streams there are, they take one processor.
static WRITING: Semaphore = Semaphore::const_new(1);

/// An allocation's place in the list.
type Age = (Index, AllocId);
type Ages<'a> = Box<dyn Iterator<Item = Age> + 'a>;

/// What a request asks for, in one state.
struct Listing {
    call: Call,
    state: State,
    has_resources: bool,
    has_tasks: bool,
    is_reversed: bool,
    /// With a prefix: those that have it, oldest first.
    matches: Option<Vec<Age>>,
}

pub async fn list(call: Call) -> Answer<Vec<wire::AllocEntry>> {
    let size = call.params.number("per_page")?.filter(|size| *size > 0).map(|size| size as usize);
    let start = match call.params.text("next_token").map(Position::from_token).transpose()? {
        None => None,
        Some(Position::Created(index, id)) => Some((index, AllocId::from_bits(u128::from_be_bytes(id)))),
        Some(Position::Text(_)) => return Err(Error::invalid("next_token is of another list")),
    };
    let call = call.about(Concern::Allocs);
    call.read(|state| Listing::of(&call, state)?.view(start, size)).await
}

fn token_of((index, id): Age) -> String {
    Position::created(index, id).token()
}

impl Listing {
    fn of(call: &Call, state: &State) -> Result<Self> {
        let matches = (!call.prefix().is_empty()).then(|| {
            let mut ages: Vec<_> = matching(call, state, call.prefix()).map(|it| (it.create_index, it.id)).collect();
            ages.sort_unstable();
            ages
        });
        Ok(Self {
            call: call.clone(),
            state: state.clone(),
            has_resources: call.params.flag("resources")?,
            has_tasks: call.params.text("task_states").is_none() || call.params.flag("task_states")?,
            is_reversed: call.params.flag("reverse")?,
            matches,
        })
    }

    fn directed<'a>(&self, ages: impl DoubleEndedIterator<Item = Age> + 'a) -> Peekable<Ages<'a>> {
        let ages: Ages = if self.is_reversed { Box::new(ages.rev()) } else { Box::new(ages) };
        ages.peekable()
    }

    /// In the list's order, from `start` on.
    fn ages(&self, start: Option<Age>) -> impl Iterator<Item = Age> {
        let bound = start.map_or(Unbounded, Included);
        let range = if self.is_reversed { (Unbounded, bound) } else { (bound, Unbounded) };
        let mut sources: Vec<_> = match (&self.matches, start) {
            (Some(all), None) => vec![self.directed(all.iter().copied())],
            (Some(all), Some(start)) => {
                let earlier = &all[..all.partition_point(|age| *age <= start)];
                let later = &all[all.partition_point(|age| *age < start)..];
                vec![self.directed(if self.is_reversed { earlier } else { later }.iter().copied())]
            }
            (None, _) => {
                let namespaces = self.state.namespaces_with_allocs().filter(|it| self.call.covers(it));
                namespaces.map(|namespace| self.directed(self.state.allocs_by_age(namespace, range))).collect()
            }
        };
        std::iter::from_fn(move || {
            let heads = sources.iter_mut().filter_map(|source| Some((*source.peek()?, source)));
            let next = if self.is_reversed { heads.max_by_key(|it| it.0) } else { heads.min_by_key(|it| it.0) };
            next?.1.next()
        })
    }

    fn entry(&self, alloc: &Allocation) -> wire::AllocEntry {
        let show = if self.has_tasks { render::alloc::entry } else { render::alloc::entry_without_tasks };
        let allocated_resources = self.has_resources.then(|| render::alloc::allocated_resources(&self.state, alloc));
        wire::AllocEntry { allocated_resources, ..show(&self.state, alloc) }
    }

    /// Those of `ages` that pass the filter. As in Nomad, that sees the whole record, and not only its entry.
    fn passing(&self, ages: impl Iterator<Item = Age>) -> impl Iterator<Item = Result<(Age, &Allocation)>> {
        let filterable = Filterable::new(&self.state, self.call.filter.as_ref());
        let passes = move |alloc| match self.call.filter.as_ref().map(|filter| (filter, json!(self.entry(alloc)))) {
            None => Ok(true),
            Some((filter, entry)) if filter.is_content_with(&entry) => filter.passes(&entry),
            Some((filter, entry)) => filter.passes(&merged(entry, filterable.whole(alloc))),
        };
        let allocs = ages.filter_map(|age| Some((age, self.state.alloc(age.1)?)));
        allocs.filter_map(move |(age, alloc)| passes(alloc).map(|it| it.then_some((age, alloc))).transpose())
    }

    fn view(self, start: Option<Age>, size: Option<usize>) -> Result<View<Vec<wire::AllocEntry>>> {
        let mut page = Page::default();
        let held = size.unwrap_or(usize::MAX).min(ENTRIES_HELD_MAX);
        let mut rest = self.passing(self.ages(start));
        for found in rest.by_ref().take(held) {
            page.push(&self.entry(found?.1));
        }
        let next = rest.next().transpose()?.map(|(age, _)| age);
        if next.is_none() || size == Some(held) {
            page.next_token = next.map(token_of);
            return Ok(View::page(page));
        }
        // The token of the next page is a header, so it has to be known before the entries are sent.
        let mut beyond = None;
        if let Some(size) = size {
            beyond = rest.nth(size - held - 1).transpose()?.map(|(age, _)| age);
        }
        drop(rest);
        Ok(View::stream(beyond.map(token_of), self.into_stream(page.into_open_json(), next, beyond)))
    }

    /// The entries from `from` on, each after a comma, and where to go on.
    fn piece(&self, from: Age, beyond: Option<Age>) -> Result<(Bytes, Option<Age>)> {
        let mut ages = self.ages(Some(from)).take_while(|age| Some(*age) != beyond);
        let mut text = Vec::new();
        for found in self.passing(ages.by_ref().take(PIECE_ALLOCS)) {
            text.push(b',');
            let _cannot_fail = serde_json::to_writer(&mut text, &self.entry(found?.1));
        }
        let next = ages.next();
        text.extend(next.is_none().then_some(b']'));
        Ok((text.into(), next))
    }

    /// After an error it breaks off, so that no reader takes it for whole.
    fn into_stream(self, head: Vec<u8>, from: Option<Age>, beyond: Option<Age>) -> Body {
        let listing = Arc::new(self);
        let pieces = stream::try_unfold((Some(head), from), move |(head, from)| {
            let listing = listing.clone();
            async move {
                if let Some(head) = head {
                    return Ok(Some((Bytes::from(head), (None, from))));
                }
                let Some(from) = from else { return Ok(None) };
                let _turn = WRITING.acquire().await;
                let piece = tokio::task::spawn_blocking(move || listing.piece(from, beyond)).await?;
                let (text, next) = piece.map_err(|_| std::io::Error::other("the filter has failed on an entry"))?;
                std::io::Result::Ok(Some((text, (None, next))))
            }
        });
        Body::from_stream(pieces)
    }
}
