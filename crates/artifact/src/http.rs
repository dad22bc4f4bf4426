//! Downloads one file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::path::Path;

use pannier_https::{Tls, cause, is_loopback};
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::io::AsyncWriteExt;

use crate::Limits;
use crate::error::{Error, Result};
use crate::limits::in_time;

const USER_AGENT: &str = concat!("Pannier/", env!("CARGO_PKG_VERSION"));

/// The file is on the file system of `dir` but has no name, so nothing can change it and no crash leaves it behind.
pub(crate) async fn download(
    url: &Url,
    headers: &BTreeMap<String, String>,
    is_insecure: bool,
    dir: &Path,
    limits: &Limits,
) -> Result<File> {
    let tls = Tls { skips_verification: is_insecure, ..Tls::default() };
    // A referrer would tell the next server the first one's query.
    let builder = tls.builder()?.user_agent(USER_AGENT).referer(false);
    let failed = |error| Error::failed(cause(&error));
    let client = if is_loopback(url) { builder.no_proxy() } else { builder }.build().map_err(failed)?;
    let request = client.get(url.clone()).headers(header_map(headers)?);
    in_time(limits.http_timeout, "http_read_timeout", async {
        let mut response = request.send().await.map_err(failed)?;
        if !response.status().is_success() {
            return Err(Error::failed(format!("the server answered {}", response.status())));
        }
        limits.check_download(response.content_length().unwrap_or(0))?;
        let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(dir)?);
        let mut bytes = 0;
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            bytes += chunk.len() as u64;
            limits.check_download(bytes)?;
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        let mut file = file.into_std().await;
        file.rewind()?;
        Ok(file)
    })
    .await
}

fn header_map(headers: &BTreeMap<String, String>) -> Result<HeaderMap> {
    let header = |(name, value): (&String, &String)| {
        let pair = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(value.trim().as_bytes()).ok());
        pair.ok_or_else(|| Error::refused(format!("the header {name:?} holds a character that HTTP does not allow")))
    };
    headers.iter().map(header).collect()
}
