//! `operator api`.

use std::io::{self, IsTerminal};
use std::path::Path;

use clap::Args;
use reqwest::Method;
use reqwest::header::{HeaderName, HeaderValue};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::files::{quoted, read_bytes};
use crate::terminal::{harmless, say, warn, write_raw};

#[derive(Args)]
pub struct Api {
    /// [default: POST if standard input has a body, and otherwise GET]
    #[arg(short = 'X')]
    method: Option<String>,
    /// A header to add. It can be repeated
    #[arg(short = 'H', value_name = "NAME: VALUE")]
    headers: Vec<String>,
    /// The filter parameter
    #[arg(long, value_name = "EXPRESSION")]
    filter: Option<String>,
    /// Print a curl command instead, without the token and the certificates
    #[arg(long)]
    dryrun: bool,
    /// Such as /v1/jobs?prefix=db
    path: String,
}

fn header(text: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

impl Api {
    /// As with Nomad's and with curl, a reply of any status is a success.
    pub async fn run(self, client: &Client) -> Result {
        let body = if io::stdin().is_terminal() { Vec::new() } else { read_bytes(Path::new("-"))?.1 };
        let name = self.method.as_deref().unwrap_or(if body.is_empty() { "GET" } else { "POST" });
        let method: Method = name.parse().map_err(|_| Error::input(format!("{name:?} is not an HTTP method")))?;
        let (mut url, mut request) = client.call_as_typed(method, &self.path)?;
        if let Some(filter) = &self.filter {
            url.query_pairs_mut().append_pair("filter", filter);
            request = request.query("filter", filter);
        }
        if self.dryrun {
            let _has_a_host = (url.set_username(""), url.set_password(None));
            let mut words = vec!["curl", "-X", name];
            words.extend(self.headers.iter().flat_map(|each| ["-H", each]));
            words.extend((!body.is_empty()).then_some(["--data-binary", "@-"]).into_iter().flatten());
            words.push(url.as_str());
            return say(words.into_iter().map(|word| quoted(word.into())).collect::<Vec<_>>().join(" "));
        }
        for text in &self.headers {
            // It may hold a token, so it is not repeated.
            let (name, value) = header(text).ok_or_else(|| Error::input("-H takes NAME: VALUE"))?;
            request = request.adjust(|builder| builder.header(name, value));
        }
        let mut response = request.adjust(|builder| builder.body(body)).send_for_any_status().await?;
        if client.verbose {
            warn(format_args!("< {}", response.status()));
            for (name, value) in response.headers() {
                warn(format_args!("< {name}: {}", String::from_utf8_lossy(value.as_bytes())));
            }
        }
        while let Some(chunk) = response.chunk().await.map_err(|error| client.unreachable(&error))? {
            match io::stdout().is_terminal() {
                true => write_raw(io::stdout(), harmless(&String::from_utf8_lossy(&chunk)).as_bytes())?,
                false => write_raw(io::stdout(), &chunk)?,
            }
        }
        Ok(())
    }
}
