//! Just enough of a client for an agent's API.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pannier_https::Tls;
use serde_json::Value;

pub(crate) const PORT: u16 = 4646;

/// The management token of a cluster that has ACLs. Any other ignores it.
pub const TOKEN: &str = "7e57bed0-0000-4000-8000-000000000001";

pub(crate) fn get(address: Ipv4Addr, path: &str) -> Result<Value, String> {
    get_at(address, PORT, path)
}

/// The authority, a user's certificate and its key, as `tls` names them in `dir`.
pub(crate) fn certificates(dir: &Path) -> [PathBuf; 3] {
    ["nomad-agent-ca.pem", "global-cli-nomad.pem", "global-cli-nomad-key.pem"].map(|name| dir.join(name))
}

pub(crate) fn get_securely(url: &str, dir: &Path, path: &str) -> Result<Value, String> {
    let [authority, certificate, key] = certificates(dir);
    let tls = Tls {
        authorities: vec![authority],
        identity: Some((certificate, key)),
        accepts_any_name: true,
        ..Tls::default()
    };
    let fetch = async {
        let client = tls.builder().unwrap().no_proxy().timeout(Duration::from_secs(15)).build()?;
        client.get(format!("{url}/v1/{path}")).bearer_auth(TOKEN).send().await?.error_for_status()?.json().await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(fetch).map_err(|error| format!("{url}/v1/{path}: {error:?}"))
}

pub(crate) fn get_at(address: Ipv4Addr, port: u16, path: &str) -> Result<Value, String> {
    let fetch = || -> io::Result<String> {
        let mut stream = TcpStream::connect_timeout(&(address, port).into(), Duration::from_secs(2))?;
        stream.set_read_timeout(Some(Duration::from_secs(15)))?;
        // This version has no chunks, and closes the connection after one answer.
        write!(stream, "GET /v1/{path} HTTP/1.0\r\nHost: {address}\r\nX-Nomad-Token: {TOKEN}\r\n\r\n")?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    };
    let answer = fetch().map_err(|error| format!("{address}/v1/{path}: {error}"))?;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    match head.split(' ').nth(1) {
        Some("200") => serde_json::from_str(body).map_err(|error| format!("{address}/v1/{path}: {error}: {body}")),
        status => Err(format!("{address}/v1/{path}: {} {body}", status.unwrap_or("no answer"))),
    }
}
