//! Reading a request's body, within limits of size and time.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::error::{Error, Result};

pub const BODY_BYTES_MAX: usize = 8 << 20;
/// That of a snapshot.
pub const LARGE_BODY_BYTES_MAX: usize = 64 << 30;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const LARGE_BODY_TIMEOUT: Duration = Duration::from_secs(3600);

pub async fn read_body(body: Body) -> Result<Bytes> {
    read_up_to(body, BODY_BYTES_MAX).await
}

pub async fn read_up_to(body: Body, limit: usize) -> Result<Bytes> {
    let patience = if limit > BODY_BYTES_MAX { LARGE_BODY_TIMEOUT } else { BODY_TIMEOUT };
    match timeout(patience, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let message = format!("the request is larger than {} MiB", limit >> 20);
            Err(Error::Status(StatusCode::PAYLOAD_TOO_LARGE, message))
        }
        Ok(Err(error)) => Err(Error::invalid(format_args!("the request's body cannot be read: {error}"))),
        Err(_) => Err(Error::Status(StatusCode::REQUEST_TIMEOUT, "the request's body did not arrive".into())),
    }
}

/// No body at all counts as an empty object.
pub fn decode<T: DeserializeOwned>(body: &Bytes) -> Result<T> {
    let body = if matches!(body.trim_ascii(), b"" | b"null") { &b"{}"[..] } else { body };
    let invalid = |at: &str, error| Error::invalid(format_args!("the request's JSON is not valid{at}: {error}"));
    let mut reader = serde_json::Deserializer::from_slice(body);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let field = error.path().iter().next().map(|_| format!(" at {}", error.path()));
        invalid(&field.unwrap_or_default(), error.into_inner())
    })?;
    reader.end().map(|()| value).map_err(|error| invalid("", error))
}
