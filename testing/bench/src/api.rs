//! Requests to a server's HTTP API.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use pannier_https::Tls;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::Value;

use crate::protection::{Certificates, TOKEN};

#[derive(Clone)]
pub struct Api {
    client: Client,
    address: SocketAddr,
}

impl Api {
    pub fn at(address: SocketAddr, certificates: &Certificates) -> Result<Self> {
        let tls = Tls { authorities: vec![certificates.authority()], ..Tls::default() };
        Ok(Self { client: tls.builder()?.no_proxy().build()?, address })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("https://{}/v1/{path}", self.address)).bearer_auth(TOKEN)
    }

    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Response> {
        let request = self.request(method, path);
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
