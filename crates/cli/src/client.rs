//! Requests to one agent.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use pannier_explain::Explanation;
use pannier_https::{Tls, cause, is_loopback};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde_json::Value;

use crate::args::General;
use crate::error::{Error, Result};
use crate::flags::switch;
use crate::format::Fields;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a command that follows something outlasts an election or a restart.
const OUTAGE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    namespace: Option<String>,
    region: Option<String>,
    pub verbose: bool,
}

pub fn setting(flag: &Option<String>, name: &str) -> Option<String> {
    let from_env = ["PANNIER", "NOMAD"].into_iter().filter_map(|prefix| std::env::var(format!("{prefix}_{name}")).ok());
    flag.clone().into_iter().chain(from_env).find(|value| !value.is_empty())
}

fn parse_address(address: &str) -> Result<Url> {
    let spelt = if address.contains("://") { address.into() } else { format!("http://{address}") };
    let url = Url::parse(&spelt).map_err(|error| Error::input(format!("The agent's address is not a URL: {error}")))?;
    match url.scheme() {
        "http" | "https" => Ok(url),
        other => Err(Error::input(format!("The agent's address must start with http:// or https://, not {other}://"))),
    }
}

fn tls(general: &General) -> Result<Tls> {
    let path = |flag, name| setting(flag, name).map(PathBuf::from);
    let (certificate, key) = (path(&general.client_cert, "CLIENT_CERT"), path(&general.client_key, "CLIENT_KEY"));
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

/// No message here quotes a value.
fn credentials(token: Option<String>, basic: Option<String>) -> Result<HeaderMap> {
    let basic = basic.map(|pair| format!("Basic {}", BASE64_STANDARD.encode(pair)));
    let mut headers = HeaderMap::new();
    for (name, text) in [("x-nomad-token", token), ("authorization", basic)] {
        let Some(text) = text else { continue };
        let mut value =
            HeaderValue::from_str(text.trim()).map_err(|_| Error::input("The token has a control character in it."))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

impl Client {
    pub fn new(general: &General) -> Result<Self> {
        let base = parse_address(setting(&general.address, "ADDR").as_deref().unwrap_or("http://127.0.0.1:4646"))?;
        let tls = if base.scheme() == "https" { tls(general)? } else { Tls::default() };
        let basic = setting(&None, "HTTP_AUTH").map(|pair| if pair.contains(':') { pair } else { pair + ":" });
        let (namespace, region) = (setting(&general.namespace, "NAMESPACE"), setting(&general.region, "REGION"));
        let headers = credentials(setting(&general.token, "TOKEN"), basic)?;
        Ok(Self { namespace, region, verbose: general.verbose, ..Self::connect(base, &tls, headers)? })
    }

    /// It takes nothing from the environment, so no token goes to the wrong cluster.
    pub fn of_another_cluster(address: &str, tls: &Tls, token: Option<String>) -> Result<Self> {
        Self::connect(parse_address(address)?, tls, credentials(token, None)?)
    }

    fn connect(base: Url, tls: &Tls, headers: HeaderMap) -> Result<Self> {
        let builder = tls.builder().map_err(|error| Error::input(format!("Error: {error}")))?;
        // A redirect would take the token along.
        let mut builder = builder.connect_timeout(CONNECT_TIMEOUT).default_headers(headers).redirect(Policy::none());
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        let http = builder.build().map_err(|error| Error::input(format!("Cannot make an HTTP client: {error}")))?;
        Ok(Self { http, base, namespace: None, region: None, verbose: false })
    }

    /// A client for the namespace of `record`, if it names one.
    pub fn within(&self, record: &Value) -> Self {
        let own = Some(record.text("Namespace")).filter(|name| !name.is_empty());
        Self { namespace: own.or(self.namespace.clone()), ..self.clone() }
    }

    pub fn address(&self) -> Url {
        self.base.clone()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub fn spans_namespaces(&self) -> bool {
        self.namespace.as_deref() == Some("*")
    }

    /// A UUID as it is shown.
    pub fn id(&self, record: &Value, key: &str) -> String {
        record.str(key).chars().take(if self.verbose { usize::MAX } else { 8 }).collect()
    }

    /// Each part of `path` is escaped, so it can be any ID.
    pub fn request(&self, method: Method, path: &[&str]) -> Request<'_> {
        let mut url = self.base.clone();
        // The URL library would drop line ends and tabs, and so name another record.
        let parts: String = path.iter().map(|part| format!("/{}", utf8_percent_encode(part, ESCAPED))).collect();
        url.set_path(&format!("{}/v1{parts}", self.base.path().trim_end_matches('/')));
        let unsendable = path.iter().find(|part| [".", ".."].contains(part)).map(ToString::to_string);
        let scope = [("namespace", &self.namespace), ("region", &self.region)];
        let scope: Vec<_> = scope.into_iter().filter(|(_, value)| value.is_some()).collect();
        Request { client: self, builder: self.http.request(method, url).query(&scope), unsendable }
    }

    /// For a path and a query as a user wrote them. It cannot lead to another host, which would be sent the token.
    pub fn request_as_typed(&self, method: Method, target: &str) -> Result<(Url, Request<'_>)> {
        let mut url =
            self.base.join(target).map_err(|error| Error::input(format!("The path is not valid: {error}")))?;
        if url.origin() != self.base.origin() {
            return Err(Error::input("The URL is not the agent's. Give a path, and the agent with -address."));
        }
        for (name, value) in [("namespace", &self.namespace), ("region", &self.region)] {
            if let Some(value) = value.as_ref().filter(|_| url.query_pairs().all(|(key, _)| key != name)) {
                url.query_pairs_mut().append_pair(name, value);
            }
        }
        Ok((url.clone(), Request { client: self, builder: self.http.request(method, url), unsendable: None }))
    }

    pub fn get(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::GET, path).adjust(|builder| builder.timeout(READ_TIMEOUT))
    }

    pub fn put(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::PUT, path)
    }

    pub fn delete(&self, path: &[&str]) -> Request<'_> {
        self.request(Method::DELETE, path)
    }

    pub async fn explain(&self, subject: &str, id: &str) -> Result<Explanation> {
        let reply = self.get(&["explain", subject, id]).json().await?;
        serde_json::from_value(reply).map_err(|error| Error::Garbled(error.to_string()))
    }

    /// Reads a record once it is newer than `index`, or after a second, and moves `index` on.
    pub async fn watch(&self, path: &[&str], index: &mut u64) -> Result<Value> {
        let began = Instant::now();
        loop {
            let attempt = async {
                let response = self.get(path).query("index", *index).query("wait", "1s").send().await?;
                let header =
                    response.headers().get("X-Nomad-Index").and_then(|value| value.to_str().ok()?.parse().ok());
                Ok::<_, Error>((header.unwrap_or(1), self.read(response).await?))
            };
            match attempt.await {
                Ok((newer, record)) => {
                    *index = newer;
                    return Ok(record);
                }
                Err(error) if error.may_pass() && began.elapsed() < OUTAGE => {}
                Err(error) => return Err(error),
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    async fn read(&self, response: Response) -> Result<Value> {
        let body = response.bytes().await.map_err(|error| self.unreachable(&error))?;
        if body.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&body).map_err(|error| Error::Garbled(error.to_string()))
    }

    /// Names only the host and the innermost cause: the URL may hold a password.
    pub fn unreachable(&self, error: &reqwest::Error) -> Error {
        Error::Unreachable { address: self.base.origin().ascii_serialization(), cause: cause(error) }
    }
}

pub struct Request<'a> {
    client: &'a Client,
    builder: RequestBuilder,
    /// A part of the path that no URL can hold.
    unsendable: Option<String>,
}

impl Request<'_> {
    pub fn adjust(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { builder: change(self.builder), ..self }
    }

    pub fn query(self, key: &str, value: impl ToString) -> Self {
        self.adjust(|builder| builder.query(&[(key, value.to_string())]))
    }

    pub fn body(self, body: Value) -> Self {
        self.adjust(|builder| builder.json(&body))
    }

    pub async fn send_for_any_status(self) -> Result<Response> {
        if let Some(name) = &self.unsendable {
            return Err(Error::input(format!("Error: {name:?} cannot be a name, since no URL can hold it.")));
        }
        self.builder.send().await.map_err(|error| self.client.unreachable(&error))
    }

    pub async fn send(self) -> Result<Response> {
        let response = self.send_for_any_status().await?;
        let status = response.status();
        if status.is_success() || status.is_informational() {
            return Ok(response);
        }
        let message = response.text().await.ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        Err(Error::Refused { status, message: message.unwrap_or_else(|| format!("the agent answered {status}")) })
    }

    /// A list, and the token of its next page.
    pub async fn page(self) -> Result<(Vec<Value>, Option<String>)> {
        let (client, response) = (self.client, self.send().await?);
        let next = response.headers().get("X-Nomad-NextToken").and_then(|token| token.to_str().ok()).map(String::from);
        Ok((client.read(response).await?.items().to_vec(), next))
    }

    pub async fn json(self) -> Result<Value> {
        let client = self.client;
        client.read(self.send().await?).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_need_no_scheme_and_loopback_needs_no_proxy() {
        for (address, loopback) in [("localhost:4646", true), ("http://[::1]:1", true), ("nomad.example:4646", false)] {
            assert_eq!(is_loopback(&parse_address(address).unwrap()), loopback, "{address}");
        }
        assert!(parse_address("ftp://nomad.example").unwrap_err().to_string().contains("not ftp://"));
        assert!(parse_address("http://").is_err());
    }
}
