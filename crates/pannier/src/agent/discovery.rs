//! The agent in Consul: it registers itself, and finds the servers.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use pannier_agent_config::AgentConfig;
use pannier_consul::{Consul, Entry, Registry};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::addresses::Endpoint;

const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);

pub struct Discovery {
    consul: Consul,
    found: watch::Sender<Vec<String>>,
    /// Set once the agent has registered itself.
    owner: Option<String>,
    work: JoinSet<()>,
}

impl Discovery {
    pub fn start(consul: Consul, config: &AgentConfig) -> Self {
        let mut this = Self { consul: consul.clone(), found: Default::default(), owner: None, work: JoinSet::new() };
        let written = config.consul.clone();
        let found = this.found.clone();
        if (config.server.enabled && written.server_auto_join) || (config.client.enabled && written.client_auto_join) {
            this.work.spawn(async move {
                loop {
                    if let Ok(servers) = consul.agents(&written.server_service_name, "rpc").await {
                        found.send_if_modified(|known| std::mem::replace(known, servers) != *known);
                    }
                    let is_searching = found.borrow().is_empty();
                    sleep(if is_searching { SEARCH_INTERVAL } else { REFRESH_INTERVAL }).await;
                }
            });
        }
        this
    }

    /// The servers' addresses, or none if `is_wanted` is false.
    pub fn servers(&self, is_wanted: bool) -> watch::Receiver<Vec<String>> {
        if is_wanted { self.found.subscribe() } else { watch::channel(Vec::new()).1 }
    }

    /// `of_server` has a server's RPC and serf endpoints.
    pub fn advertise(&mut self, config: &AgentConfig, http: Endpoint, of_server: Option<[Endpoint; 2]>) {
        let written = &config.consul;
        let entry = |name: &str, role: &str, tag: &str, at: Endpoint| {
            let listen = if at.listen.ip().is_unspecified() { [127, 0, 0, 1].into() } else { at.listen.ip() };
            let target =
                if written.checks_use_advertise { at.advertise } else { SocketAddr::new(listen, at.advertise.port()) };
            let id = format!("_pannier-{}-{tag}-{}", role.to_lowercase(), at.advertise);
            let name_of_check =
                format!("Nomad {role} {} Check", if tag == "serf" { "Serf".into() } else { tag.to_uppercase() });
            let mut check = json!({"CheckID": id, "Name": name_of_check, "Interval": "10s", "Timeout": "5s"});
            match tag {
                // Consul has no certificate of the cluster's, so where one is needed it can only connect.
                "http" if !(config.tls.http && config.tls.verify_https_client) => {
                    let scheme = if config.tls.http { "https" } else { "http" };
                    check["HTTP"] = format!("{scheme}://{target}/v1/agent/health?type={}", role.to_lowercase()).into();
                    check["TLSSkipVerify"] = config.tls.http.into();
                }
                _ => check["TCP"] = target.to_string().into(),
            }
            let tags: Vec<_> = [tag].into_iter().chain(written.tags.iter().map(String::as_str)).collect();
            let address = at.advertise.ip();
            let port = at.advertise.port();
            let definition =
                json!({"ID": id, "Name": name, "Tags": tags, "Address": address, "Port": port, "Checks": [check]});
            (id, Entry { definition: Some(definition), ..Entry::default() })
        };
        let of_server = of_server.into_iter().flat_map(|[rpc, serf]| [("http", http), ("rpc", rpc), ("serf", serf)]);
        let of_server = of_server.map(|(tag, at)| entry(&written.server_service_name, "Server", tag, at));
        let of_node = config.client.enabled.then(|| entry(&written.client_service_name, "Client", "http", http));
        let wanted = watch::Sender::new(of_server.chain(of_node).collect());
        let owner = format!("agent-{}", http.advertise);
        let registry = Registry::new(self.consul.clone(), self.owner.insert(owner).clone());
        self.work.spawn(async move { registry.run(wanted.subscribe(), || true, drop).await });
    }

    pub async fn withdraw(&mut self) {
        self.work.shutdown().await;
        if let Some(owner) = self.owner.take() {
            Registry::new(self.consul.clone(), owner).sync(&BTreeMap::new(), false).await;
        }
    }
}
