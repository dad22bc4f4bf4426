//! Replies that carry the type of their body, so that a handler cannot be put behind an endpoint that promises another.

use std::marker::PhantomData;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use crate::error::{Error, Result};

/// A response whose body is a `T`.
pub struct Reply<T>(Response, PhantomData<fn() -> T>);

/// What most handlers return.
pub type Answer<T> = Result<Reply<T>>;

impl<T> Reply<T> {
    /// For one that has been written already, or has no body.
    pub fn of_response(response: impl IntoResponse) -> Self {
        Self(response.into_response(), PhantomData)
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self::of_response((status, self.0))
    }
}

impl<T: Serialize> Reply<T> {
    /// Without the headers of a query.
    pub fn bare(body: T) -> Self {
        Self::of_response(Json(body))
    }

    /// From an agent that has no state to take an index from. Nomad's clients read these headers of every query.
    pub fn of_agent(body: T) -> Self {
        let headers = [("x-nomad-index", "1"), ("x-nomad-knownleader", "true"), ("x-nomad-lastcontact", "0")];
        Self::of_response((headers, Self::bare(body)))
    }
}

impl<T> IntoResponse for Reply<T> {
    fn into_response(self) -> Response {
        self.0
    }
}

/// What a handler may return for an endpoint whose reply is a `T`.
pub trait Gives<T> {}

impl<T> Gives<T> for Reply<T> {}
impl<T> Gives<T> for Answer<T> {}
impl<T> Gives<T> for Error {}
impl Gives<pannier_wire::Stream> for Result<Response> {}

/// A handler that takes these extractors, and answers with a `T`.
pub trait Answers<Extractors, T> {}

macro_rules! handlers {
    ($(($($extractor:ident),*))*) => {$(
        impl<T, H, F, $($extractor),*> Answers<($($extractor,)*), T> for H
        where
            H: Fn($($extractor),*) -> F,
            F: Future<Output: Gives<T>>,
        {
        }
    )*};
}

handlers!(()(A)(A, B)(A, B, C)(A, B, C, D)(A, B, C, D, E));
