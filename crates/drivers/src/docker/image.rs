//! Gets images.

use bollard::errors::Error;
use bollard::query_parameters::CreateImageOptions;
use futures::StreamExt;

use super::settings::Image;
use super::{explain, status};
use crate::error::{DriverError, Result};

/// Pulls an image that is missing, or that may have changed.
pub(super) async fn refresh(client: &bollard::Docker, image: &Image) -> Result<()> {
    if image.force_pull || !is_present(client, image).await? {
        return pull(client, image).await;
    }
    if image.name.ends_with(":latest")
        && let Err(error) = pull(client, image).await
    {
        tracing::warn!(%error, "using the image that is already here");
    }
    Ok(())
}

pub(super) async fn ensure(client: &bollard::Docker, image: &Image) -> Result<()> {
    if is_present(client, image).await? { Ok(()) } else { pull(client, image).await }
}

async fn is_present(client: &bollard::Docker, image: &Image) -> Result<bool> {
    // The name becomes part of a URL.
    if image.name.contains("..") || !image.name.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c)) {
        return Err(DriverError::invalid(format!("{:?} is not an image name", image.name)));
    }
    match client.inspect_image(&image.name).await {
        Ok(_) => Ok(true),
        Err(error) if status(&error) == Some(404) => Ok(false),
        Err(error) => Err(explain(&format!("looking for the image {}", image.name), &error)),
    }
}

async fn pull(client: &bollard::Docker, image: &Image) -> Result<()> {
    let options = CreateImageOptions { from_image: Some(image.name.clone()), ..Default::default() };
    let mut progress = client.create_image(Some(options), None, image.credentials.clone());
    loop {
        // The limit is on silence, so a large image on a slow link still arrives.
        match tokio::time::timeout(image.pull_timeout, progress.next())
            .await
            .unwrap_or(Some(Err(Error::RequestTimeoutError)))
        {
            Some(Ok(_)) => {}
            None => return Ok(()),
            Some(Err(error)) => {
                let error = explain(&format!("the image {} could not be pulled", image.name), &error);
                // Docker reports many of a registry's refusals as its own internal error.
                let refusals = ["not found", "manifest unknown", "unauthorized", "denied", "no matching manifest"];
                let refused = refusals.iter().any(|words| error.message.contains(words));
                return Err(if refused { DriverError::invalid(error.message) } else { error });
            }
        }
    }
}
