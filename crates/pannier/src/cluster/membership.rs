//! The one configuration file that `cluster init` and `cluster join` write.

use std::net::SocketAddr;
use std::path::PathBuf;

use pannier_model::{AgentRole, Interface};
use serde_json::json;

/// All that differs from one machine's file to the next.
pub struct Membership {
    pub name: String,
    pub region: String,
    pub datacenter: String,
    pub data_dir: PathBuf,
    pub interface: Interface,
    pub role: AgentRole,
    pub dns_names: Vec<String>,
    /// Their RPC addresses. The first machine has none to ask.
    pub servers: Vec<SocketAddr>,
}

impl Membership {
    /// HCL spells strings and lists as JSON does.
    pub fn text(&self) -> String {
        let [name, region, datacenter] = [&self.name, &self.region, &self.datacenter].map(|text| json!(text));
        let data_dir = json!(self.data_dir.to_string_lossy());
        let address = json!(self.interface.address);
        let any_address = if self.interface.address.is_ipv4() { "0.0.0.0" } else { "::" };
        let interface = json!(self.interface.name);
        let servers = json!(self.servers);
        let is_server = self.role == AgentRole::Server;
        let dns_names = json!(self.dns_names);
        format!(
            r#"# Written by `pannier cluster`, which may replace it. Put your own settings in another file beside it.

name       = {name}
region     = {region}
datacenter = {datacenter}
data_dir   = {data_dir}
bind_addr  = "{any_address}"

advertise {{
  http = {address}
  rpc  = {address}
  serf = {address}
}}

server {{
  enabled = {is_server}

  server_join {{
    retry_join = {servers}
  }}
}}

client {{
  enabled           = true
  servers           = {servers}
  network_interface = {interface}

  # A job needs the right csi-register-plugin for such a task, which can then be root on this machine.
  privileged_csi_plugins = true

  # For the system and the agent.
  reserved {{
    cpu    = 100
    memory = 256
  }}
}}

acl {{
  enabled = true
}}

tls {{
  managed   = true
  dns_names = {dns_names}
}}

telemetry {{
  prometheus_metrics   = true
  publish_node_metrics = true
}}
"#
        )
    }
}
