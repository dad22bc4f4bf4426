//! Two ways to read an agent's API. The testbed's own waits use the typed client. Tests read plain JSON, so that they
//! check the names that Nomad's clients see and not only that both ends agree.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use pannier_client::{Client, Credentials, parse_address};
use pannier_https::Tls;
use pannier_wire::Endpoint;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) const PORT: u16 = 4646;
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);
const ANSWER_PATIENCE: Duration = Duration::from_secs(15);

/// The management token of a cluster that has ACLs. Any other ignores it.
pub const TOKEN: &str = "7e57bed0-0000-4000-8000-000000000001";

pub(crate) fn get(address: Ipv4Addr, path: &str) -> Result<Value, String> {
    get_at(address, PORT, path)
}

/// What an operator needs for an agent that serves HTTPS.
pub(crate) struct Access {
    authority: PathBuf,
    /// A certificate and its key.
    identity: Option<(PathBuf, PathBuf)>,
    token: String,
}

impl Access {
    /// With the files that the `tls` commands wrote to `dir`.
    pub fn by_files(dir: &Path) -> Self {
        let identity = Some((dir.join("global-cli-nomad.pem"), dir.join("global-cli-nomad-key.pem")));
        Self { authority: dir.join("nomad-agent-ca.pem"), identity, token: TOKEN.into() }
    }

    /// With the context that `pannier cluster` has stored in root's home, if it has.
    pub fn of_root(home: &Path) -> Option<Self> {
        let stored = std::fs::read(home.join(".config/pannier/contexts/local.json")).ok()?;
        let context: Value = serde_json::from_slice(&stored).unwrap();
        let token = context["Token"].as_str().unwrap_or_default().into();
        Some(Self { authority: context["Authority"].as_str()?.into(), identity: None, token })
    }

    fn tls(&self) -> Tls {
        let authorities = vec![self.authority.clone()];
        Tls { authorities, identity: self.identity.clone(), accepts_any_name: true, ..Tls::default() }
    }

    pub fn into_variables(self) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("NOMAD_TOKEN", self.token),
            ("NOMAD_CACERT", self.authority.display().to_string()),
            ("NOMAD_TLS_SERVER_NAME", "localhost".into()),
        ];
        if let Some((certificate, key)) = self.identity {
            variables.push(("NOMAD_CLIENT_CERT", certificate.display().to_string()));
            variables.push(("NOMAD_CLIENT_KEY", key.display().to_string()));
        }
        variables
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

/// Calls an endpoint with the typed client. `access` is `None` for an agent without TLS.
pub(crate) fn read<Reply: DeserializeOwned, const N: usize>(
    url: &str,
    access: Option<Access>,
    namespace: &str,
    endpoint: Endpoint<(), Reply, N>,
    parameters: [&str; N],
) -> Result<Reply, pannier_client::Error> {
    let tls = access.as_ref().map(Access::tls).unwrap_or_default();
    let token = access.map_or(TOKEN.into(), |access| access.token);
    let mut client = Client::new(parse_address(url)?, &tls, Credentials { token: Some(token), basic: None })?;
    client.namespace = Some(namespace.into());
    block_on(client.call(endpoint, parameters).adjust(|request| request.timeout(ANSWER_PATIENCE)).read())
}

pub(crate) fn get_securely(url: &str, access: &Access, path: &str) -> Result<Value, String> {
    let fetch = async {
        let client = access.tls().builder().unwrap().no_proxy().timeout(ANSWER_PATIENCE).build()?;
        client.get(format!("{url}/v1/{path}")).bearer_auth(&access.token).send().await?.error_for_status()?.json().await
    };
    block_on(fetch).map_err(|error| format!("{url}/v1/{path}: {error:?}"))
}

pub(crate) fn get_at(address: Ipv4Addr, port: u16, path: &str) -> Result<Value, String> {
    let fetch = || -> io::Result<String> {
        let mut stream = TcpStream::connect_timeout(&(address, port).into(), CONNECT_PATIENCE)?;
        stream.set_read_timeout(Some(ANSWER_PATIENCE))?;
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
