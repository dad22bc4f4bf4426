//! What a read shows of one state.

use std::convert::Infallible;
use std::marker::PhantomData;

use axum::body::Bytes;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use pannier_model::Index;
use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::filter::Filter;

/// Its body is a `T`.
pub struct View<T> {
    pub(crate) body: Body,
    /// When it last changed. A list has no such record, and takes the state's index.
    pub(crate) index: Option<Index>,
    shape: PhantomData<fn() -> T>,
}

#[derive(PartialEq)]
pub(crate) enum Body {
    /// JSON. A tree of values would be several times the size, and as much slower to make.
    Text(Vec<u8>),
    /// The filter has been applied.
    Page(Page),
    /// JSON whose pieces may share their memory. The filter has been applied.
    Pieces(Vec<Bytes>),
    /// The filter is being applied.
    Stream(Streamed),
}

/// JSON that is made as it is sent, and so is neither indented nor compressed.
pub(crate) struct Streamed {
    next_token: Option<String>,
    body: axum::body::Body,
}

/// Nothing is known of its content, so any change may be news.
impl PartialEq for Streamed {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

/// Pieces that add up to more are sent one by one, and are neither indented nor compressed.
const JOINED_BYTES_MAX: usize = 16 << 20;

/// A list that is written as it grows.
#[derive(Default, PartialEq)]
pub struct Page {
    /// Each entry comes after a comma.
    text: Vec<u8>,
    ends: Vec<usize>,
    pub next_token: Option<String>,
}

impl Page {
    pub fn entries(&self) -> usize {
        self.ends.len()
    }

    pub fn push(&mut self, entry: &impl Serialize) {
        self.text.push(b',');
        let _cannot_fail = serde_json::to_writer(&mut self.text, entry);
        self.ends.push(self.text.len());
    }

    /// Without the closing bracket.
    pub fn into_open_json(mut self) -> Vec<u8> {
        match self.text.first_mut() {
            Some(comma) => *comma = b'[',
            None => self.text.push(b'['),
        }
        self.text
    }
}

fn written(body: &impl Serialize) -> Vec<u8> {
    let mut text = Vec::new();
    let _cannot_fail = serde_json::to_writer(&mut text, body);
    text
}

impl<T: Serialize> View<T> {
    pub fn at(index: impl Into<Option<Index>>, body: T) -> Self {
        Self { body: Body::Text(written(&body)), index: index.into(), shape: PhantomData }
    }
}

impl<Entry: Serialize> View<Vec<Entry>> {
    pub fn list(entries: impl IntoIterator<Item = Entry>) -> Self {
        Self::at(None, Vec::from_iter(entries))
    }

    pub fn page(page: Page) -> Self {
        Self { body: Body::Page(page), index: None, shape: PhantomData }
    }

    pub fn stream(next_token: Option<String>, body: axum::body::Body) -> Self {
        Self { body: Body::Stream(Streamed { next_token, body }), index: None, shape: PhantomData }
    }

    pub fn in_pieces(index: Index, pieces: Vec<Bytes>) -> Self {
        Self { body: Body::Pieces(pieces), index: Some(index), shape: PhantomData }
    }
}

impl<T> View<T> {
    /// Of a page.
    pub fn truncated(mut self, length: usize) -> Self {
        if let Body::Page(Page { text, ends, .. }) = &mut self.body {
            ends.truncate(length);
            text.truncate(ends.last().copied().unwrap_or(0));
        }
        self
    }

    /// A list without pages can be filtered all the same.
    pub(crate) fn filtered(mut self, filter: Option<&Filter>) -> Result<Self> {
        if let (Some(filter), Body::Text(text)) = (filter, &mut self.body)
            && text.starts_with(b"[")
        {
            let entries = serde_json::from_slice::<Vec<Value>>(text)
                .map_err(|error| Error::invalid(format_args!("this list cannot be filtered: {error}")))?;
            let judged = entries.into_iter().map(|entry| Ok(filter.passes(&entry)?.then_some(entry)));
            *text = written(&judged.filter_map(Result::transpose).collect::<Result<Vec<_>>>()?);
        }
        Ok(self)
    }
}

impl IntoResponse for Body {
    fn into_response(self) -> Response {
        match self {
            Self::Text(text) => ([(header::CONTENT_TYPE, "application/json")], text).into_response(),
            Self::Pieces(pieces) => {
                let body = match pieces.iter().map(Bytes::len).sum() {
                    ..=JOINED_BYTES_MAX => pieces.concat().into(),
                    _ => axum::body::Body::from_stream(stream::iter(pieces).map(Ok::<_, Infallible>)),
                };
                ([(header::CONTENT_TYPE, "application/json")], body).into_response()
            }
            Self::Page(mut page) => {
                let next_token = page.next_token.take();
                let mut text = page.into_open_json();
                text.push(b']');
                Self::Stream(Streamed { next_token, body: text.into() }).into_response()
            }
            Self::Stream(Streamed { next_token, body }) => {
                let next = next_token.map(|token| [("x-nomad-nexttoken", token)]);
                (next, [(header::CONTENT_TYPE, "application/json")], body).into_response()
            }
        }
    }
}
