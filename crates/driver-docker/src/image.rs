//! Gets images.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use bollard::auth::DockerCredentials;
use bollard::errors::Error;
use bollard::models::CreateImageInfo;
use bollard::query_parameters::{CreateImageOptions, ImportImageOptions};
use futures::{StreamExt, TryStreamExt};
use pannier_driver::Progress;
use pannier_driver::error::{DriverError, ErrorKind, Result};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use crate::settings::Image;
use crate::{Docker, auth, explain, status};

/// Each later report waits twice as long.
const FIRST_REPORT_AFTER: Duration = Duration::from_secs(15);

impl Docker {
    /// Pulls an image that is missing, or that may have changed.
    pub(crate) async fn refresh_image(&self, image: &Image, progress: Progress<'_>) -> Result<()> {
        let before = self.image_id(&image.name).await?;
        let is_needed = image.force_pull || before.is_none();
        if is_needed || image.is_latest() {
            match self.pull(image, progress).await {
                Ok(()) => self.note_fetch(&image.name, before).await?,
                Err(error) if is_needed => return Err(error),
                Err(error) => tracing::warn!(%error, "using the image that is already here"),
            }
        }
        Ok(())
    }

    pub(crate) async fn ensure_image(&self, image: &Image) -> Result<()> {
        if self.image_id(&image.name).await?.is_some() { Ok(()) } else { self.refresh_image(image, &|_| {}).await }
    }

    /// Loads an archive from below the task's `local/`, where a pull would be due.
    pub(crate) async fn load_image(&self, image: &Image, local: &Path, archive: &str) -> Result<()> {
        let before = self.image_id(&image.name).await?;
        if before.is_some() && !image.force_pull && !image.is_latest() {
            return Ok(());
        }
        let file = open_archive(local, archive)
            .map_err(|error| DriverError::invalid(format!("config key \"load\": cannot read {archive:?}: {error}")))?;
        let body = bollard::body_try_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18));
        let options = ImportImageOptions { quiet: true, ..Default::default() };
        let loaded = self.client().await?.import_image(options, body, None).try_for_each(async |_| Ok(())).await;
        loaded.map_err(|error| explain(&format!("loading {archive:?}"), &error))?;
        if self.image_id(&image.name).await?.is_none() {
            return Err(DriverError::invalid(format!(
                "the archive {archive:?} does not hold the image {}",
                image.name
            )));
        }
        self.note_fetch(&image.name, before).await
    }

    pub(crate) async fn image_id(&self, name: &str) -> Result<Option<String>> {
        // The name becomes part of a URL.
        if name.contains("..") || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c)) {
            return Err(DriverError::invalid(format!("{name:?} is not an image name")));
        }
        match self.client().await?.inspect_image(name).await {
            Ok(found) => Ok(found.id),
            Err(error) if status(&error) == Some(404) => Ok(None),
            Err(error) => Err(explain(&format!("looking for the image {name}"), &error)),
        }
    }

    async fn pull(&self, image: &Image, progress: Progress<'_>) -> Result<()> {
        let found = match &image.credentials {
            Some(given) => Ok(Some(given.clone())),
            None => auth::find(&self.0.config, &image.name).await,
        };
        let credentials = match found {
            Err(error) if image.may_skip_auth => {
                tracing::warn!(%error, "pulling {} without credentials", image.name);
                None
            }
            other => other?,
        };
        progress(format!("Downloading image {}", image.name));
        let attempts = async {
            let may_try_without = image.may_skip_auth && credentials.is_some();
            match self.pull_as(image, credentials, progress).await {
                Err(error) if may_try_without && error.kind == ErrorKind::Invalid => {
                    self.pull_as(image, None, progress).await
                }
                other => other,
            }
        };
        let limit = image.pull_timeout.or(self.0.config.image_pull_timeout);
        let limit = limit.filter(|limit| !limit.is_zero()).unwrap_or(Duration::MAX);
        let late = |_| DriverError::system(format!("the image {} was not pulled within {limit:?}", image.name));
        timeout(limit, attempts).await.map_err(late)?
    }

    async fn pull_as(
        &self,
        image: &Image,
        credentials: Option<DockerCredentials>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let step = format!("the image {} could not be pulled", image.name);
        let options = CreateImageOptions { from_image: Some(image.name.clone()), ..Default::default() };
        let client = auth::client_for_pulls(self.client().await?);
        let mut news = client.create_image(Some(options), None, credentials);
        let began = Instant::now();
        let mut due = FIRST_REPORT_AFTER;
        let mut layers = Layers::default();
        let silence = self.0.config.pull_activity_timeout;
        let silent = |_| DriverError::system(format!("{step}: nothing happened for {silence:?}"));
        while let Some(item) = timeout(silence, news.next()).await.map_err(silent)? {
            layers.note(item.map_err(|error| explain_pull(&step, &error))?);
            if began.elapsed() >= due {
                due = began.elapsed() * 2;
                progress(layers.summary());
            }
        }
        Ok(())
    }
}

/// Docker reports many of a registry's refusals as its own internal error.
fn explain_pull(step: &str, error: &Error) -> DriverError {
    const REFUSALS: [&str; 6] =
        ["not found", "manifest unknown", "unauthorized", "denied", "no matching manifest", "no basic auth"];
    let error = explain(step, error);
    let said = error.message[step.len()..].to_lowercase();
    if REFUSALS.iter().any(|words| said.contains(words)) { DriverError::invalid(error.message) } else { error }
}

/// The task may have left a link or a pipe under that name.
fn open_archive(local: &Path, archive: &str) -> std::io::Result<File> {
    let dir = rustix::fs::open(local, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())?;
    let name = archive.trim_start_matches('/');
    let flags = OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat2(dir, name, flags, Mode::empty(), ResolveFlags::BENEATH)?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(std::io::Error::other("it is not a plain file")) }
}

#[derive(Default)]
struct Layers(BTreeMap<String, Layer>);

#[derive(Default)]
struct Layer {
    received: i64,
    size: i64,
    is_complete: bool,
}

impl Layers {
    fn note(&mut self, news: CreateImageInfo) {
        let Some((id, status)) = news.id.zip(news.status).filter(|(_, it)| !it.starts_with("Pulling from")) else {
            return;
        };
        let layer = self.0.entry(id).or_default();
        let detail = news.progress_detail.unwrap_or_default();
        match status.as_str() {
            "Downloading" => (layer.received, layer.size) = (detail.current.unwrap_or(0), detail.total.unwrap_or(0)),
            "Download complete" => layer.received = layer.size,
            "Pull complete" | "Already exists" => layer.is_complete = true,
            _ => {}
        }
    }

    fn summary(&self) -> String {
        let mebibytes = |part: fn(&Layer) -> i64| self.0.values().map(part).fold(0, i64::saturating_add) >> 20;
        let complete = self.0.values().filter(|layer| layer.is_complete).count();
        let all = self.0.len();
        let received = mebibytes(|layer| layer.received);
        let size = mebibytes(|layer| layer.size);
        format!("Docker image pull progress: {complete} of {all} layers, {received} of {size} MiB")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_adds_up_the_layers() {
        let mut layers = Layers::default();
        for line in [
            r#"{"status": "Pulling from team/app", "id": "1.0"}"#,
            r#"{"status": "Already exists", "id": "a"}"#,
            r#"{"status": "Downloading", "id": "b", "progressDetail": {"current": 1048576, "total": 4194304}}"#,
            r#"{"status": "Download complete", "id": "b"}"#,
            r#"{"status": "Downloading", "id": "c", "progressDetail": {"current": 2097152, "total": 8388608}}"#,
        ] {
            layers.note(serde_json::from_str(line).unwrap());
        }
        assert_eq!(layers.summary(), "Docker image pull progress: 1 of 3 layers, 6 of 12 MiB");
    }
}
