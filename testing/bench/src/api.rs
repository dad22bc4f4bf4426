//! Requests to a server's HTTP API.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use reqwest::{Client, Method, Response};
use serde_json::Value;

#[derive(Clone)]
pub struct Api {
    client: Client,
    address: SocketAddr,
}

impl Api {
    pub fn at(address: SocketAddr) -> Result<Self> {
        Ok(Self { client: pannier_https::builder().no_proxy().build()?, address })
    }

    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Response> {
        let request = self.client.request(method, format!("http://{}/v1/{path}", self.address));
        let response = body.into_iter().fold(request, |request, body| request.json(body)).send().await?;
        ensure!(response.status().is_success(), "{path}: {}", response.text().await?);
        Ok(response)
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.send(Method::GET, path, None).await?.json().await?)
    }

    pub async fn put(&self, path: &str, body: &Value) -> Result<()> {
        Ok(self.send(Method::PUT, path, Some(body)).await?.bytes().await.map(drop)?)
    }

    /// What a blocking query would name.
    pub async fn index_of(&self, path: &str) -> Result<String> {
        let response = self.send(Method::GET, path, None).await?;
        Ok(response.headers().get("x-nomad-index").map_or(Ok("0"), |index| index.to_str())?.into())
    }
}
