//! The agent that the flags and the environment name.

use std::fmt::Display;
use std::io;
use std::ops::Deref;
use std::path::PathBuf;

use pannier_client::{Credentials, parse_address};
use pannier_https::Tls;
use pannier_wire::{Endpoint, Explanation};

use crate::contexts::{Context, Contexts};
use crate::error::{Error, Result};
use crate::flags::switch;
use crate::options::General;

const SHORT_ID_CHARS: usize = 8;

#[derive(Clone)]
pub struct Client {
    api: pannier_client::Client,
    pub tls: Tls,
    pub has_token: bool,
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

/// Where the way to the agent comes from, after the flags.
struct Defaults {
    context: Context,
    /// A context that is asked for by name is not mixed with variables, which may be for another cluster.
    heeds_variables: bool,
}

impl Defaults {
    /// The current context counts only without an address, so that its token goes to no other cluster.
    fn of(general: &General) -> io::Result<Self> {
        let named = general.context.clone().or_else(|| std::env::var("PANNIER_CONTEXT").ok());
        if let Some(name) = named.filter(|name| !name.is_empty()) {
            return Ok(Self { context: Contexts::of_this_user()?.get(&name)?, heeds_variables: false });
        }
        let mut context = Context::default();
        if setting(&general.address, "ADDR").is_none()
            && let Ok(contexts) = Contexts::of_this_user()
            && let Some(current) = contexts.current()?
        {
            context = contexts.get(&current)?;
        }
        Ok(Self { context, heeds_variables: true })
    }

    fn setting(&self, flag: &Option<String>, name: &str) -> Option<String> {
        if self.heeds_variables { setting(flag, name) } else { flag.clone() }
    }

    fn tls(&self, general: &General) -> Result<Tls> {
        let path = |flag, name| self.setting(flag, name).map(PathBuf::from);
        let certificate = path(&general.client_cert, "CLIENT_CERT");
        let key = path(&general.client_key, "CLIENT_KEY");
        if certificate.is_some() != key.is_some() {
            return Err(Error::input("Give both -client-cert and -client-key, or neither."));
        }
        let skips = self.setting(&None, "SKIP_VERIFY").map(|text| switch(&text)).transpose();
        let skips = skips.map_err(|error| Error::input(format!("NOMAD_SKIP_VERIFY: {error}")))?;
        let flagged = general.ca_cert.as_ref().or(general.ca_path.as_ref()).map(PathBuf::from);
        let given = flagged.or_else(|| path(&None, "CACERT")).or_else(|| path(&None, "CAPATH"));
        Ok(Tls {
            authorities: Vec::from_iter(given.or(self.context.authority.clone())),
            identity: certificate.zip(key),
            server_name: self.setting(&general.tls_server_name, "TLS_SERVER_NAME").or(self.context.server_name.clone()),
            skips_verification: general.tls_skip_verify || skips == Some(true),
            ..Tls::default()
        })
    }
}

impl Client {
    pub fn new(general: &General) -> Result<Self> {
        let defaults = Defaults::of(general).map_err(Error::of_file)?;
        let of_context = Some(defaults.context.address.clone()).filter(|address| !address.is_empty());
        let address = defaults.setting(&general.address, "ADDR").or(of_context);
        let base = parse_address(address.as_deref().unwrap_or("http://127.0.0.1:4646"))?;
        let tls = if base.scheme() == "https" { defaults.tls(general)? } else { Tls::default() };
        let token = defaults.setting(&general.token, "TOKEN").or(defaults.context.token.clone().map(|secret| secret.0));
        let has_token = token.is_some();
        let basic = defaults.setting(&None, "HTTP_AUTH").map(|pair| if pair.contains(':') { pair } else { pair + ":" });
        let mut api = pannier_client::Client::new(base, &tls, Credentials { token, basic })?;
        api.namespace = setting(&general.namespace, "NAMESPACE");
        api.region = defaults.setting(&general.region, "REGION");
        Ok(Self { api, tls, has_token, verbose: general.verbose })
    }

    /// It takes nothing from the environment, so no token goes to the wrong cluster.
    pub fn of_another_cluster(address: &str, tls: &Tls, token: Option<String>) -> Result<Self> {
        let has_token = token.is_some();
        let api = pannier_client::Client::new(parse_address(address)?, tls, Credentials { token, basic: None })?;
        Ok(Self { api, tls: tls.clone(), has_token, verbose: false })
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
