//! What Pannier reads of a `connect` block. The rest is Consul's, and is passed on.

use serde_json::Value;

use super::{Service, Task};

/// The start of a sidecar's kind, and of its task's and its port's name.
pub const CONNECT_PROXY: &str = "connect-proxy";
/// How the `kind` of a task starts if it speaks Connect itself.
pub const CONNECT_NATIVE: &str = "connect-native";

/// A list in a `connect` block, which may be absent.
pub fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Service {
    /// One of the blocks in `connect`, by its name in JSON.
    pub fn connect_block(&self, name: &str) -> Option<&Value> {
        self.connect.as_ref()?.get(name).filter(|block| block.is_object())
    }

    /// Its `sidecar_service` block, as Nomad's JSON has it.
    pub fn sidecar(&self) -> Option<&Value> {
        self.connect_block("SidecarService")
    }

    /// The service speaks Connect itself, and has no proxy.
    pub fn is_connect_native(&self) -> bool {
        self.connect.as_ref().is_some_and(|connect| connect["Native"] == true)
    }

    /// The label of the port on which its sidecar listens.
    pub fn sidecar_port(&self) -> Option<String> {
        let own = self.sidecar()?["Port"].as_str().filter(|label| !label.is_empty());
        Some(own.map_or_else(|| format!("{CONNECT_PROXY}-{}", self.name), String::from))
    }

    /// Its proxy's `upstreams` blocks.
    pub fn upstreams(&self) -> &[Value] {
        self.sidecar().map_or(&[], |sidecar| listed(&sidecar["Proxy"]["Upstreams"]))
    }

    /// The paths that its sidecar serves outside the mesh.
    pub fn exposed_paths(&self) -> impl Iterator<Item = &Value> {
        // The API has had two names for each level.
        let blocks = self.sidecar().into_iter().flat_map(|it| ["Expose", "ExposeConfig"].map(|key| &it["Proxy"][key]));
        blocks.flat_map(|block| ["Paths", "Path"].map(|key| listed(&block[key]))).flatten()
    }
}

impl Task {
    /// The name of the service for which the task has this role in the mesh.
    pub fn connect_service(&self, role: &str) -> Option<&str> {
        self.kind.strip_prefix(role)?.strip_prefix(':')
    }
}
