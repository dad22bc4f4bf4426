//! The agent that the flags and the environment name.

use std::fmt::Display;
use std::ops::Deref;
use std::path::PathBuf;

use pannier_client::{Credentials, parse_address};
use pannier_https::Tls;
use pannier_wire::{Endpoint, Explanation};

use crate::error::{Error, Result};
use crate::flags::switch;
use crate::options::General;

const SHORT_ID_CHARS: usize = 8;

#[derive(Clone)]
pub struct Client {
    api: pannier_client::Client,
    pub verbose: bool,
}

impl Deref for Client {
    type Target = pannier_client::Client;

    fn deref(&self) -> &Self::Target {
        &self.api
    }
}

pub fn setting(flag: &Option<String>, name: &str) -> Option<String> {
    let from_env = ["PANNIER", "NOMAD"].into_iter().filter_map(|prefix| std::env::var(format!("{prefix}_{name}")).ok());
    flag.clone().into_iter().chain(from_env).find(|value| !value.is_empty())
}

fn tls(general: &General) -> Result<Tls> {
    let path = |flag, name| setting(flag, name).map(PathBuf::from);
    let certificate = path(&general.client_cert, "CLIENT_CERT");
    let key = path(&general.client_key, "CLIENT_KEY");
    if certificate.is_some() != key.is_some() {
        return Err(Error::input("Give both -client-cert and -client-key, or neither."));
    }
    let skips = setting(&None, "SKIP_VERIFY").map(|text| switch(&text)).transpose();
    let skips = skips.map_err(|error| Error::input(format!("NOMAD_SKIP_VERIFY: {error}")))?;
    let flagged = general.ca_cert.as_ref().or(general.ca_path.as_ref()).map(PathBuf::from);
    Ok(Tls {
        authorities: Vec::from_iter(flagged.or_else(|| path(&None, "CACERT")).or_else(|| path(&None, "CAPATH"))),
        identity: certificate.zip(key),
        server_name: setting(&general.tls_server_name, "TLS_SERVER_NAME"),
        skips_verification: general.tls_skip_verify || skips == Some(true),
        ..Tls::default()
    })
}

impl Client {
    pub fn new(general: &General) -> Result<Self> {
        let base = parse_address(setting(&general.address, "ADDR").as_deref().unwrap_or("http://127.0.0.1:4646"))?;
        let tls = if base.scheme() == "https" { tls(general)? } else { Tls::default() };
        let basic = setting(&None, "HTTP_AUTH").map(|pair| if pair.contains(':') { pair } else { pair + ":" });
        let mut api =
            pannier_client::Client::new(base, &tls, Credentials { token: setting(&general.token, "TOKEN"), basic })?;
        api.namespace = setting(&general.namespace, "NAMESPACE");
        api.region = setting(&general.region, "REGION");
        Ok(Self { api, verbose: general.verbose })
    }

    /// It takes nothing from the environment, so no token goes to the wrong cluster.
    pub fn of_another_cluster(address: &str, tls: &Tls, token: Option<String>) -> Result<Self> {
        let api = pannier_client::Client::new(parse_address(address)?, tls, Credentials { token, basic: None })?;
        Ok(Self { api, verbose: false })
    }

    /// A client for this namespace, unless it is empty.
    pub fn within(&self, namespace: &str) -> Self {
        let mut client = self.clone();
        if !namespace.is_empty() {
            client.api.namespace = Some(namespace.into());
        }
        client
    }

    pub fn spans_namespaces(&self) -> bool {
        self.namespace.as_deref() == Some("*")
    }

    /// A UUID as it is shown.
    pub fn id(&self, id: impl Display) -> String {
        id.to_string().chars().take(if self.verbose { usize::MAX } else { SHORT_ID_CHARS }).collect()
    }
}

/// One of the endpoints that say what something waits for.
pub type Explain = Endpoint<(), Explanation, 1>;
