//! One call, from its parameters to its reply.

use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use pannier_https::cause;
use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result};

/// A write has none, since a provider may take minutes, and nor has a stream.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// A call that has not been sent yet.
pub struct Request<Body, Reply> {
    builder: RequestBuilder,
    agent: Url,
    /// A part of the path that no URL can hold.
    unsendable: Option<String>,
    types: PhantomData<fn(Body) -> Reply>,
}

/// Names only the host and the innermost cause: the URL may hold a password.
pub(crate) fn unreachable(agent: &Url, error: &reqwest::Error) -> Error {
    Error::Unreachable { address: agent.origin().ascii_serialization(), cause: cause(error) }
}

pub(crate) fn header<T: FromStr>(headers: &HeaderMap, name: &str) -> Option<T> {
    headers.get(name)?.to_str().ok()?.parse().ok()
}

impl<Body, Reply> Request<Body, Reply> {
    pub(crate) fn new(builder: RequestBuilder, agent: &Url, unsendable: Option<String>) -> Self {
        Self { builder, agent: agent.clone(), unsendable, types: PhantomData }
    }

    /// For headers, and for a body that is not JSON.
    pub fn adjust(self, change: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Self {
        Self { builder: change(self.builder), ..self }
    }

    pub fn query(self, key: &str, value: impl ToString) -> Self {
        self.adjust(|builder| builder.query(&[(key, value.to_string())]))
    }

    pub fn body(self, body: &Body) -> Self
    where
        Body: Serialize,
    {
        self.adjust(|builder| builder.json(body))
    }

    /// For a body that was read from a user's file or another cluster, and is passed on with every field that it has.
    pub fn body_as_read(self, body: &Value) -> Self {
        self.adjust(|builder| builder.json(body))
    }

    /// For an endpoint whose refusals have a body of their own.
    pub async fn send_for_any_status(self) -> Result<Response> {
        self.untyped().send_as_it_is().await
    }

    /// Leaves the reply's body to the caller.
    pub async fn send(self) -> Result<Response> {
        self.untyped().send_checked().await
    }

    /// The reply with every field that it has, also those that its type lacks.
    pub async fn json(self) -> Result<Value> {
        Ok(self.untyped().receive().await?.0)
    }

    /// So that what does not depend on the types is compiled once.
    fn untyped(self) -> Request<(), ()> {
        Request::new(self.builder, &self.agent, self.unsendable)
    }
}

impl Request<(), ()> {
    async fn send_as_it_is(self) -> Result<Response> {
        if let Some(name) = &self.unsendable {
            return Err(Error::Input(format!("Error: {name:?} cannot be a name, since no URL can hold it.")));
        }
        self.builder.send().await.map_err(|error| unreachable(&self.agent, &error))
    }

    async fn send_checked(self) -> Result<Response> {
        let response = self.send_as_it_is().await?;
        let status = response.status();
        if status.is_success() || status.is_informational() {
            return Ok(response);
        }
        let message = response.text().await.ok().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
        Err(Error::Refused { status, message: message.unwrap_or_else(|| format!("the agent answered {status}")) })
    }

    async fn receive(self) -> Result<(Value, HeaderMap)> {
        let agent = self.agent.clone();
        let (http, request) = self.builder.build_split();
        let mut request = request.map_err(|error| unreachable(&agent, &error))?;
        if request.method() == Method::GET {
            request.timeout_mut().get_or_insert(READ_TIMEOUT);
        }
        let response = Self { builder: RequestBuilder::from_parts(http, request), ..self }.send_checked().await?;
        let headers = response.headers().clone();
        let body = response.bytes().await.map_err(|error| unreachable(&agent, &error))?;
        let json = if body.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&body) };
        Ok((json.map_err(|error| Error::Garbled(error.to_string()))?, headers))
    }
}

impl<Body, Reply: DeserializeOwned> Request<Body, Reply> {
    /// Sends the call, and returns its reply.
    pub async fn read(self) -> Result<Reply> {
        Ok(self.read_with_headers().await?.0)
    }

    /// A list, and the token of its next page.
    pub async fn page(self) -> Result<(Reply, Option<String>)> {
        let (list, headers) = self.read_with_headers().await?;
        Ok((list, header(&headers, "X-Nomad-NextToken")))
    }

    pub(crate) async fn read_with_headers(self) -> Result<(Reply, HeaderMap)> {
        let (json, headers) = self.untyped().receive().await?;
        Ok((serde_json::from_value(json).map_err(|error| Error::Garbled(error.to_string()))?, headers))
    }
}
