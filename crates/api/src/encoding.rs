//! `pretty` and gzip, for replies of JSON that are not streams.

use std::io::Write;

use axum::body::{Bytes, HttpBody, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};

use crate::error::{Error, Result};
use crate::forward::HOPS;
use crate::params::Params;

/// What fits in one packet gains nothing.
const GZIP_BYTES_MIN: usize = 1400;

fn takes_gzip(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(header::ACCEPT_ENCODING).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|item| {
        let (name, weight) = item.split_once(';').unwrap_or((item, ""));
        let is_refused = weight.trim().strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case("gzip") && !is_refused
    })
}

fn indented(json: &[u8]) -> Option<Bytes> {
    let value = serde_json::from_slice::<Value>(json).ok()?;
    let mut text = Vec::new();
    value.serialize(&mut Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(b"    "))).ok()?;
    text.push(b'\n');
    Some(text.into())
}

fn gzipped(bytes: &[u8]) -> Option<Bytes> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).ok().map(Bytes::from)
}

/// The agent that the user asked does this, which spares the leader.
pub async fn encode(request: Request, next: Next) -> Result {
    let is_pretty = Params::of(request.uri())?.flag("pretty")?;
    let takes_gzip = takes_gzip(request.headers());
    let is_wanted = (is_pretty || takes_gzip) && !request.headers().contains_key(HOPS);
    let response = next.run(request).await;
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    let size = response.body().size_hint().exact();
    if !is_wanted || !is_json || size.is_none_or(|size| size == 0 || (!is_pretty && size < GZIP_BYTES_MIN as u64)) {
        return Ok(response);
    }
    let (mut parts, body) = response.into_parts();
    let broken = || Error::Status(StatusCode::BAD_GATEWAY, "the reply broke off".into());
    let body = to_bytes(body, usize::MAX).await.map_err(|_| broken())?;
    // A long list takes long enough to hold up the other requests of this thread.
    let encoded = tokio::task::spawn_blocking(move || {
        let body = is_pretty.then(|| indented(&body)).flatten().unwrap_or(body);
        parts.headers.remove(header::CONTENT_LENGTH);
        parts.headers.append(header::VARY, HeaderValue::from_static("accept-encoding"));
        let packed = (takes_gzip && body.len() >= GZIP_BYTES_MIN).then(|| gzipped(&body)).flatten();
        parts.headers.extend(packed.as_ref().map(|_| (header::CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
        Response::from_parts(parts, packed.unwrap_or(body).into())
    });
    encoded.await.map_err(|_| broken())
}
