//! Debian's `docker-registry`, with a password, and images made of the machines' own programs.

use std::net::TcpStream;
use std::path::Path;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::{debian, script_in, serve, sh};
use crate::{Outcome, TEST_ADDRESS, until};

pub const USER: &str = "tester";
/// Its base64 differs between the standard alphabet and the one for URLs.
pub const PASSWORD: &str = "~~~~~~";
const PORT: u16 = 5000;

/// An image with busybox. It is never anyone's published one, which cannot be had without a network.
#[derive(Clone, Copy, Debug)]
pub struct Image {
    pub name: &'static str,
    pub entrypoint: &'static [&'static str],
    /// Shell patterns for files and directories of the machines' system. The libraries that they need come too.
    pub files: &'static str,
    /// A variable with the path of one more program, which the image has at `/program`.
    pub program: Option<&'static str>,
}

impl Image {
    /// Its name in the site's registry.
    pub fn reference(&self) -> String {
        format!("{TEST_ADDRESS}:{PORT}/{}:1", self.name)
    }
}

pub(super) struct Published {
    /// The name of the image without its small top layer. It changes with the content.
    pub base: String,
}

pub(super) fn start(root: &Path) {
    let dir = root.join("registry");
    fs::create_dir(&dir).unwrap();
    let config = json!({
        "version": "0.1",
        "http": {"addr": format!("{TEST_ADDRESS}:{PORT}")},
        "storage": {"filesystem": {"rootdirectory": dir.join("storage")}},
        "auth": {"htpasswd": {"realm": "tests", "path": "users"}},
    });
    fs::write(dir.join("registry.yml"), config.to_string()).unwrap();
    sh(&dir, &format!("htpasswd -cbB -C 4 users {USER} '{PASSWORD}'")).success();
    serve(&dir, "registry", "exec docker-registry serve registry.yml");
    until("the registry listens", || TcpStream::connect((TEST_ADDRESS, PORT)).is_ok());
}

/// Docker keeps Debian's defaults, and so uses systemd's cgroup driver.
pub(super) fn script_to_start_docker() -> String {
    let registry = format!("{TEST_ADDRESS}:{PORT}");
    let daemon = json!({"insecure-registries": [registry]});
    let login = json!({"auths": {registry: {"auth": BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"))}}});
    format!(
        "mkdir -p /etc/docker /root/.docker
        echo '{daemon}' > /etc/docker/daemon.json
        echo '{login}' > /root/.docker/config.json
        systemctl enable --no-reload containerd docker
        systemctl daemon-reload
        systemctl start docker"
    )
}

pub(super) fn publish(root: &Path, image: &Image) -> Published {
    let dir = root.join("registry").join(image.name);
    fs::create_dir(&dir).unwrap();
    let variables = [
        ("system", debian::dir().join("root").display().to_string()),
        ("files", image.files.into()),
        ("program", image.program.map(|variable| env::var(variable).unwrap()).unwrap_or_default()),
        ("entrypoint", json!(image.entrypoint).to_string()),
        ("repository", format!("http://{TEST_ADDRESS}:{PORT}/v2/{}", image.name)),
        ("login", format!("{USER}:{PASSWORD}")),
    ];
    let base_tag = Outcome::of(script_in(&dir, include_str!("image.sh")).envs(variables)).success();
    Published { base: format!("{TEST_ADDRESS}:{PORT}/{}:{}", image.name, base_tag.trim()) }
}
