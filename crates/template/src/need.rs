//! What a template reads from outside.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    /// Below `/v1/`.
    pub path: String,
    pub params: BTreeMap<String, String>,
}

impl Query {
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), params: BTreeMap::new() }
    }

    /// An empty value is left out.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.params.insert(name.into(), value.into());
        }
        self
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    Consul(Query),
    /// Of the cluster's own API.
    Cluster(Query),
    Secret(Query),
    /// The reply to writing these `params`, as when a certificate is issued.
    SecretWrite(Query),
    SecretList(String),
    /// Its reply is a string.
    File(String),
}

/// Completes "waiting for …". It shows no parameter, since those of a write may be secret.
impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Consul(Query { path, params }) => match path.split_once('/') {
                Some(("kv", key)) if params.contains_key("recurse") => write!(f, "keys under {key:?} in Consul"),
                Some(("kv", key)) => write!(f, "the key {key:?} in Consul"),
                Some(("health", rest)) => {
                    write!(f, "the service {:?} in Consul", rest.split_once('/').unwrap_or_default().1)
                }
                _ => write!(f, "Consul's /v1/{path}"),
            },
            Self::Cluster(Query { path, params }) => match (path.split_once('/'), params.get("prefix")) {
                (Some(("var", path)), _) => write!(f, "the variable {path:?}"),
                (Some((_, name)), _) => write!(f, "the service {name:?}"),
                (None, Some(prefix)) => write!(f, "variables under {prefix:?}"),
                (None, None) => write!(f, "the list at /v1/{path}"),
            },
            Self::Secret(query) | Self::SecretWrite(query) => write!(f, "the secret {:?} in Vault", query.path),
            Self::SecretList(path) => write!(f, "the secrets under {path:?} in Vault"),
            Self::File(path) => write!(f, "the file {path:?}"),
        }
    }
}

impl fmt::Debug for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
