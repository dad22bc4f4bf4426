//! Finds the node's credentials for a registry. No error quotes a file's or a helper's answer.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use base64::Engine;
use bollard::auth::DockerCredentials;
use pannier_driver::error::{Context, DriverError, Result};
use pannier_driver::program;
use serde::Deserialize;

use crate::DockerConfig;

const HUB: &str = "index.docker.io";
/// The name under which Docker stores the Hub's credentials.
const HUB_SERVER: &str = "https://index.docker.io/v1/";
const HELPER_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigFile {
    auths: BTreeMap<String, DockerCredentials>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

/// In order: the file's `auths`, its `credHelpers`, its `credsStore`, and the agent's helper.
pub(crate) async fn find(config: &DockerConfig, image: &str) -> Result<Option<DockerCredentials>> {
    let registry = registry_of(image);
    let server = if registry == HUB { HUB_SERVER } else { registry };
    let file = config.auth_config.as_deref().map(read).transpose()?.unwrap_or_default();
    let mut stored = file.auths.into_iter().filter(|(key, _)| host_of(key) == registry).map(|(_, entry)| decode(entry));
    if let Some(found) = stored.find_map(Result::transpose).transpose()? {
        return Ok(Some(DockerCredentials { serveraddress: Some(server.into()), ..found }));
    }
    let own = file.cred_helpers.iter().filter(|(key, _)| host_of(key) == registry).map(|(_, helper)| helper);
    let helpers: Vec<_> = own.chain([&file.creds_store]).chain(&config.auth_helper).collect();
    for helper in helpers.into_iter().filter(|name| !name.is_empty()) {
        if let Some(found) = ask(helper, server).await? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Docker reads credentials as URL-safe base64, and drops those that it cannot read. bollard sends the standard kind.
pub(crate) fn client_for_pulls(client: &bollard::Docker) -> bollard::Docker {
    client.clone().with_request_modifier(|mut request| {
        if let Some(header) = request.headers_mut().get_mut("X-Registry-Auth")
            && let Ok(standard) = header.to_str()
            && let Ok(url_safe) = standard.replace('+', "-").replace('/', "_").parse()
        {
            *header = url_safe;
        }
        request
    })
}

fn registry_of(image: &str) -> &str {
    let host = image.split_once('/').map(|(first, _)| first).filter(|it| it.contains(['.', ':']) || *it == "localhost");
    host.map_or(HUB, host_of)
}

/// Keys may be whole URLs.
fn host_of(server: &str) -> &str {
    let bare = server.split_once("://").map_or(server, |(_, rest)| rest);
    match bare.split('/').next().unwrap_or(bare) {
        "docker.io" | "registry-1.docker.io" => HUB,
        host => host,
    }
}

fn read(path: &Path) -> Result<ConfigFile> {
    let text = pannier_text::read(path).doing(format_args!("reading credentials from {}", path.display()))?;
    serde_json::from_str(&text).map_err(|error| {
        DriverError::system(format!("{} is not a Docker config file: see line {}", path.display(), error.line()))
    })
}

/// An entry is empty where a helper has the secret.
fn decode(mut entry: DockerCredentials) -> Result<Option<DockerCredentials>> {
    if let Some(encoded) = entry.auth.take().filter(|encoded| !encoded.is_empty()) {
        let pair = base64::prelude::BASE64_STANDARD.decode(encoded).ok().and_then(|it| String::from_utf8(it).ok());
        let unreadable = || DriverError::system("an \"auth\" in the Docker config file is not USER:PASSWORD in base64");
        let (username, password) = pair.as_deref().and_then(|pair| pair.split_once(':')).ok_or_else(unreadable)?;
        (entry.username, entry.password) = (Some(username.into()), Some(password.into()));
    }
    let secrets = [&entry.password, &entry.identitytoken, &entry.registrytoken];
    let has_secret = secrets.into_iter().flatten().any(|secret| !secret.is_empty());
    Ok(has_secret.then_some(entry))
}

async fn ask(helper: &str, server: &str) -> Result<Option<DockerCredentials>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Answer {
        #[serde(default)]
        username: String,
        secret: String,
    }
    let name = format!("docker-credential-{helper}");
    if !program::is_installed(&name) {
        return Err(DriverError::system(format!("the credential helper {name} is not on the agent's PATH")));
    }
    let step = format!("asking {name} about {server}");
    let output = program::run(program::command(&name).arg("get"), server.as_bytes(), HELPER_PATIENCE).await;
    let output = output.doing(&step)?;
    if !output.status.success() {
        let has_none = String::from_utf8_lossy(&output.stdout).contains("credentials not found");
        return if has_none {
            Ok(None)
        } else {
            Err(DriverError::system(format!("{step}: {}", program::complaint(&output))))
        };
    }
    let Answer { username, secret } = serde_json::from_slice(&output.stdout)
        .map_err(|_| DriverError::system(format!("{step}: its answer could not be read")))?;
    let base = DockerCredentials { serveraddress: Some(server.into()), ..Default::default() };
    Ok(match (username.as_str(), secret.as_str()) {
        (_, "") => None,
        ("<token>", _) => Some(DockerCredentials { identitytoken: Some(secret), ..base }),
        _ => Some(DockerCredentials { username: Some(username), password: Some(secret), ..base }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_and_a_key_meet_at_the_registry() {
        for (image, key) in [
            ("redis:7", "https://index.docker.io/v1/"),
            ("team/app:1", "docker.io"),
            ("docker.io/team/app:1", "index.docker.io"),
            ("localhost/app:1", "localhost"),
            ("registry.test:5000/app:1", "http://registry.test:5000/v2/"),
        ] {
            assert_eq!(registry_of(image), host_of(key), "{image}");
        }
        assert_ne!(registry_of("registry.test.evil.test/app:1"), host_of("registry.test"));
    }
}
