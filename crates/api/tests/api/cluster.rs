//! Agents in this process, and requests to them.

use std::net::SocketAddr;
use std::time::Duration;

use pannier_agent_config::UiConfig;
use pannier_api::{Agent, AgentInfo, Security};
use pannier_server::{Config, Server};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::node::{self, NODE};

pub const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Api {
    pub address: SocketAddr,
    pub token: String,
    http: reqwest::Client,
}

impl Api {
    pub async fn start(server: Option<Server>, upstream: Option<SocketAddr>) -> Self {
        Self::serve(server, upstream, Security::default()).await
    }

    /// With ACLs, and tokens as brief as a test likes.
    pub async fn guarded(server: Option<Server>, upstream: Option<SocketAddr>) -> Self {
        let mut security = Security::default();
        (security.acl.enabled, security.acl.token_min_expiration_ttl) = (true, pannier_model::Span::ZERO);
        Self::serve(server, upstream, security).await
    }

    pub async fn serve(server: Option<Server>, upstream: Option<SocketAddr>, security: Security) -> Self {
        Self::serve_ui(server, upstream, security, UiConfig::default()).await
    }

    pub async fn serve_ui(
        server: Option<Server>,
        upstream: Option<SocketAddr>,
        security: Security,
        ui: UiConfig,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let [name, region, datacenter, version] = ["agent", "eu", "dc1", "0.1.0"].map(String::from);
        let info = AgentInfo { name, region, datacenter, version, http: address, node: Some(NODE) };
        tokio::spawn(pannier_api::serve(
            listener,
            Agent {
                info,
                server,
                node: None,
                upstream: watch::channel(upstream).1,
                security,
                ui,
                metrics: Default::default(),
            },
        ));
        Self {
            address,
            token: String::new(),
            http: pannier_https::builder().no_proxy().read_timeout(PATIENCE).build().unwrap(),
        }
    }

    pub fn with(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// As one whose token has a new policy with these rules.
    pub async fn holding(&self, name: &str, rules: &str) -> Self {
        self.put(&format!("/acl/policy/{name}"), json!({"Rules": rules})).await;
        let token = self.put("/acl/token", json!({"Name": name, "Type": "client", "Policies": [name]})).await;
        self.with(token["SecretID"].as_str().unwrap())
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("http://{}/v1{path}", self.address)).header("x-nomad-token", &self.token)
    }

    pub async fn send(&self, method: Method, path: &str, body: String) -> Response {
        self.request(method, path).body(body).send().await.unwrap()
    }

    /// The status and the text.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> (u16, String) {
        let response = self.send(method, path, body.to_string()).await;
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub async fn json(&self, method: Method, path: &str, body: Value) -> Value {
        let (status, text) = self.call(method, path, body).await;
        assert_eq!(status, 200, "{path}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        self.json(Method::GET, path, Value::Null).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Value {
        self.json(Method::PUT, path, body).await
    }

    pub async fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let (_, text) = self.call(Method::GET, path, Value::Null).await;
            if let Some(value) = serde_json::from_str(&text).ok().filter(&holds) {
                return value;
            }
            assert!(tokio::time::Instant::now() < deadline, "{path}: {text}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }
}

pub struct Cluster {
    pub server: Server,
    pub api: Api,
    pub dir: TempDir,
}

impl Cluster {
    pub async fn configured(change: impl FnOnce(&mut Config)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut config = Config::alone(dir.path().join("server"));
        config.region = "eu".into();
        // The stand-in node renews nothing.
        config.node_lease = pannier_model::Span::minutes(5);
        change(&mut config);
        let server = Server::start(config).await.unwrap();
        let own = Some(server.clone());
        let api = if server.config().has_acls { Api::guarded(own, None).await } else { Api::start(own, None).await };
        Self { api, server, dir }
    }

    pub async fn empty() -> Self {
        let cluster = Self::configured(|_| ()).await;
        cluster.api.until("/status/leader", Value::is_string).await;
        // A new leader first commits its own settings, which no test is to take for a change of its own making.
        while cluster.server.state().name_seed().is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
        cluster
    }

    /// With one node, on which the plugin `disk` is healthy.
    pub async fn with_node() -> Self {
        Self::empty().await.and_node().await
    }

    /// Its API is called with the management token.
    pub async fn with_acls() -> Self {
        let cluster = Self::configured(|config| config.has_acls = true).await;
        let api = &cluster.api;
        api.until("/status/leader", Value::is_string).await;
        Self { api: api.with(api.put("/acl/bootstrap", Value::Null).await["SecretID"].as_str().unwrap()), ..cluster }
    }

    #[track_caller]
    pub fn assert_not_stored(&self, secret: &str) {
        let log = std::fs::read(self.dir.path().join("server/raft.redb")).unwrap();
        let snapshot = pannier_protocol::encode(&self.server.state().snapshot()).unwrap();
        assert!(![log, snapshot].iter().any(|bytes| String::from_utf8_lossy(bytes).contains(secret)));
    }

    pub async fn and_node(self) -> Self {
        let cluster = self;
        tokio::spawn(node::run(cluster.server.leader().unwrap(), cluster.api.address));
        let mut plugin = job("plugin");
        plugin["Job"]["Type"] = "system".into();
        plugin["Job"]["TaskGroups"][0]["Tasks"][0]["CSIPluginConfig"] = json!({"ID": "disk", "Type": "monolith"});
        cluster.api.put("/jobs", plugin).await;
        cluster.api.until("/plugin/csi/disk", |plugin| plugin["NodesHealthy"] == 1).await;
        cluster
    }
}

pub fn job(id: &str) -> Value {
    let task = json!({"Name": "main", "Driver": "exec", "Config": {"command": "true"}});
    json!({"Job": {"ID": id, "TaskGroups": [{"Name": "group", "Tasks": [task]}]}})
}

/// With a service in the built-in catalogue.
pub fn web(id: &str, tag: &str) -> Value {
    let mut body = job(id);
    let group = &mut body["Job"]["TaskGroups"][0];
    group["Networks"] = json!([{"DynamicPorts": [{"Label": "http"}]}]);
    group["Services"] = json!([{"Name": "web", "Provider": "nomad", "PortLabel": "http", "Tags": [tag]}]);
    body
}

/// One field of each entry.
pub fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap().into()).collect()
}
