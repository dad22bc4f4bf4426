//! `context`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use pannier_https::is_loopback;
use pannier_model::{Secret, TokenType};
use pannier_wire::{TokenRequest, endpoint};
use serde::{Deserialize, Serialize};

use crate::client::Client;
use crate::contexts::{Context, Contexts};
use crate::error::{Error, Result};
use crate::files::{quoted, read_bytes};
use crate::format::{row, table};
use crate::options::General;
use crate::terminal::{say, say_json};

#[derive(Subcommand)]
pub enum ContextCommand {
    /// Make an ACL token, and print it with all else that `context import` needs on another machine
    Export(Export),
    /// Store what `context export` has printed, and make it the current context
    Import {
        name: String,
        /// A file, or - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Print a context as NOMAD_* variables, for `eval`
    Env {
        /// [default: the current one]
        name: Option<String>,
    },
    /// List the contexts
    List,
    /// Make a context the current one
    Use { name: String },
    /// Forget a context. Its token holds until `acl token delete`
    Delete { name: String },
}

#[derive(Args)]
pub struct Export {
    /// The token's name
    #[arg(long, default_value = "exported context")]
    name: String,
    /// A policy for the token; may be repeated [default: it is a management token]
    #[arg(long)]
    policy: Vec<String>,
    /// How long the token lasts, such as 8h [default: for ever]
    #[arg(long, value_name = "DURATION")]
    ttl: Option<String>,
    /// Where the other machine reaches the cluster [default: this agent's address]
    #[arg(long)]
    url: Option<String>,
}

/// A context on its way to another machine.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
struct Parcel {
    address: String,
    token: Option<Secret>,
    /// In PEM.
    authority: Option<String>,
    server_name: Option<String>,
}

impl ContextCommand {
    pub async fn run(&self, general: &General) -> Result {
        let contexts = || Contexts::of_this_user().map_err(Error::of_file);
        match self {
            Self::Export(export) => export.run(&Client::new(general)?).await,
            Self::Import { name, file } => import(&contexts()?, name, file),
            Self::Env { name } => print_variables(&contexts()?, name.as_ref().or(general.context.as_ref())),
            Self::List => say(list(&contexts()?).map_err(Error::of_file)?),
            Self::Use { name } => contexts()?.select(name).map_err(Error::of_file),
            Self::Delete { name } => {
                let contexts = contexts()?;
                if !contexts.names().map_err(Error::of_file)?.contains(name) {
                    return Err(Error::input(format!("There is no context {name:?}.")));
                }
                contexts.remove(name).map_err(Error::of_file)
            }
        }
    }
}

impl Export {
    async fn run(&self, client: &Client) -> Result {
        let authority = client.tls.authorities.first().map(pannier_text::read).transpose();
        let authority =
            authority.map_err(|error| Error::input(format!("Cannot read the authority's file: {error}")))?;
        let agent = client.call(endpoint::AGENT, []).read().await?.config;
        let own = client.address();
        let address = match (&self.url, agent.advertise_addrs.get("HTTP")) {
            (Some(url), _) => pannier_client::parse_address(url)?.to_string(),
            (None, Some(advertised)) if is_loopback(&own) => format!("{}://{advertised}", own.scheme()),
            (None, _) => own.origin().ascii_serialization(),
        };
        let request = TokenRequest {
            name: Some(self.name.clone()),
            token_type: Some(if self.policy.is_empty() { TokenType::Management } else { TokenType::Client }),
            policies: self.policy.clone(),
            lifetime: self.ttl.clone().into(),
            ..TokenRequest::default()
        };
        let mut token = None;
        if agent.acl.enabled {
            token = Some(client.call(endpoint::CREATE_TOKEN, []).body(&request).read().await?.secret);
        }
        say_json(&Parcel { address, token, authority, server_name: client.tls.server_name.clone() })
    }
}

fn import(contexts: &Contexts, name: &str, file: &Path) -> Result {
    let (source, bytes) = read_bytes(file)?;
    let text = pannier_text::decode(&bytes).map_err(|error| Error::input(format!("Error: {source}: {error}")))?;
    // The parser's own message may quote the token.
    let parcel: Parcel = serde_json::from_str(&text).map_err(|error| {
        Error::input(format!("Error: {source} is not what `pannier context export` prints, at line {}", error.line()))
    })?;
    let Parcel { address, token, authority, server_name } = parcel;
    pannier_client::parse_address(&address)?;
    let store = || {
        let authority = authority.map(|certificates| contexts.put_authority(name, &certificates)).transpose()?;
        contexts.put(name, &Context { address: address.clone(), token, authority, server_name })?;
        contexts.select(name)
    };
    store().map_err(Error::of_file)?;
    say(format_args!("Commands now go to {address}, by context {name:?}."))
}

fn print_variables(contexts: &Contexts, name: Option<&String>) -> Result {
    let name = name.cloned().or(contexts.current().map_err(Error::of_file)?);
    let name = name.ok_or_else(|| Error::input("There is no current context. Name one."))?;
    let Context { address, token, authority, server_name } = contexts.get(&name).map_err(Error::of_file)?;
    let variables = [
        ("NOMAD_ADDR", Some(address)),
        ("NOMAD_CACERT", authority.map(|file| file.display().to_string())),
        ("NOMAD_TLS_SERVER_NAME", server_name),
        ("NOMAD_TOKEN", token.map(|secret| secret.0)),
    ];
    // What another context has set must not stay.
    variables.into_iter().try_for_each(|(variable, value)| match value {
        Some(value) => say(format_args!("export {variable}={}", quoted(value))),
        None => say(format_args!("unset {variable}")),
    })
}

fn list(contexts: &Contexts) -> std::io::Result<String> {
    let current = contexts.current()?;
    let line = |name: &String| Ok(row![name, contexts.get(name)?.address, current.as_ref() == Some(name)]);
    Ok(table("Name|Address|Current", contexts.names()?.iter().map(line).collect::<std::io::Result<Vec<_>>>()?))
}
