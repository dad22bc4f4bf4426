//! A task's environment, and the `${…}` references in its settings.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;

use pannier_model::{AllocOrder, Job, NodeFacts, PortBinding, Secret, Service, Task, TaskGroup, host_and_port};
use serde_json::Value;

use crate::errors::{ExpansionOverflow, MissingSecret};

/// All that references may add to one task's settings. Each may name another, so a few dozen could fill the memory.
pub(crate) const EXPANSION_BYTES_MAX: usize = 4 << 20;
const NAME_BYTES_MAX: usize = 512;

/// The items of a task's `secret` blocks, by the block's name.
pub type SecretValues = BTreeMap<String, BTreeMap<String, Secret>>;

/// Where a task finds its directories.
#[derive(Default)]
pub struct TaskDirs {
    pub alloc: String,
    pub local: String,
    pub secrets: String,
}

/// The variables that a task gets, and that its settings may refer to.
pub struct Environment<'a> {
    node: &'a NodeFacts,
    region: &'a str,
    pub variables: BTreeMap<String, String>,
    expanded_bytes: Cell<usize>,
    /// The reference that would have gone past the limit. None is filled in after it.
    overflow: OnceCell<String>,
    /// Has every block of the task, also one that has not been fetched.
    secrets: SecretValues,
    /// The first reference to an item that its block lacks.
    missing_secret: OnceCell<MissingSecret>,
}

/// One task of one allocation.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub job: &'a Job,
    pub group: &'a TaskGroup,
    pub task: &'a Task,
    pub order: &'a AllocOrder,
}

impl Placed<'_> {
    /// What the task asks for, with its reserved cores.
    pub fn cpu_mhz(&self, node: &NodeFacts) -> u64 {
        u64::from(self.task.resources.cpu) + u64::from(self.task.resources.cores).saturating_mul(node.core_mhz)
    }
}

impl<'a> Environment<'a> {
    /// `extra` variables give way to the task's own.
    pub fn new(
        placed: Placed,
        node: &'a NodeFacts,
        region: &'a str,
        dirs: TaskDirs,
        extra: BTreeMap<String, String>,
    ) -> Self {
        Self::with_secrets(placed, node, region, dirs, extra, SecretValues::new())
    }

    /// The same, with what its `secret` blocks have fetched. Those are no variables, and only a reference gives them.
    pub fn with_secrets(
        placed: Placed,
        node: &'a NodeFacts,
        region: &'a str,
        dirs: TaskDirs,
        extra: BTreeMap<String, String>,
        mut secrets: SecretValues,
    ) -> Self {
        let Placed { job, group, task, order } = placed;
        for block in &task.secrets {
            secrets.entry(block.name.clone()).or_default();
        }
        let mut this = Self {
            node,
            region,
            variables: extra,
            expanded_bytes: Cell::new(0),
            overflow: OnceCell::new(),
            secrets,
            missing_secret: OnceCell::new(),
        };
        let memory_max = Some(task.resources.memory_max_mb).filter(|max| *max > 0 && order.oversubscribes_memory);
        let standard = [
            ("ALLOC_DIR", dirs.alloc),
            ("TASK_DIR", dirs.local),
            ("SECRETS_DIR", dirs.secrets),
            ("MEMORY_LIMIT", task.resources.memory_mb.to_string()),
            ("CPU_LIMIT", placed.cpu_mhz(node).to_string()),
            ("ALLOC_ID", order.id.to_string()),
            ("SHORT_ALLOC_ID", order.id.short()),
            ("ALLOC_NAME", format!("{}.{}[{}]", job.id, group.name, order.slot)),
            ("ALLOC_INDEX", order.slot.to_string()),
            ("TASK_NAME", task.name.to_string()),
            ("GROUP_NAME", group.name.to_string()),
            ("JOB_ID", job.id.to_string()),
            ("JOB_NAME", job.name.clone()),
            ("DC", node.datacenter.clone()),
            ("NAMESPACE", job.namespace.to_string()),
            ("REGION", region.to_owned()),
        ];
        for (name, value) in standard.into_iter().chain(memory_max.map(|max| ("MEMORY_MAX_LIMIT", max.to_string()))) {
            this.set(name, value);
        }
        if let Some(cores) = order.cores.get(&task.name) {
            this.set("CPU_CORES", cores.iter().map(u16::to_string).collect::<Vec<_>>().join(","));
        }
        for port in &order.ports {
            this.set_port(port);
        }
        for upstream in group.services.iter().flat_map(Service::upstreams) {
            let name = this.expand(upstream["DestinationName"].as_str().unwrap_or_default());
            let port = &upstream["LocalBindPort"];
            let ip = upstream["LocalBindAddress"].as_str().filter(|ip| !ip.is_empty()).unwrap_or("127.0.0.1");
            let address = host_and_port(ip, port.as_u64().and_then(|port| port.try_into().ok()).unwrap_or(0));
            for (prefix, value) in [("IP", ip.into()), ("PORT", port.to_string()), ("ADDR", address)] {
                this.set(&format!("UPSTREAM_{prefix}_{name}"), value);
            }
        }
        for (key, value) in job.meta.iter().chain(&group.meta).chain(&task.meta) {
            let value = this.expand(value);
            this.set(&format!("META_{}", key.to_uppercase()), value.clone());
            this.set(&format!("META_{key}"), value);
        }
        let own: Vec<_> = task.env.iter().map(|(name, value)| (this.expand(name), this.expand(value))).collect();
        this.variables.extend(own);
        this
    }

    /// A name that a shell cannot spell is also set with underscores.
    fn set(&mut self, name: &str, value: String) {
        let plain = name.replace(|each: char| !each.is_ascii_alphanumeric() && each != '.', "_");
        if !name.contains('=') {
            self.variables.insert(format!("NOMAD_{name}"), value.clone());
        }
        self.variables.insert(format!("NOMAD_{plain}"), value);
    }

    fn set_port(&mut self, port @ PortBinding { label, host, to, .. }: &PortBinding) {
        let ip = port.ip_on(self.node);
        let address = host_and_port(&ip, *host);
        let inside = to.unwrap_or(*host).to_string();
        for (prefix, value) in [
            ("IP", &ip),
            ("HOST_IP", &ip),
            ("ADDR", &address),
            ("HOST_ADDR", &address),
            ("PORT", &inside),
            ("ALLOC_PORT", &inside),
            ("HOST_PORT", &host.to_string()),
        ] {
            self.set(&format!("{prefix}_{label}"), value.clone());
        }
    }

    /// What a template's `env` can read: the variables, and the node's properties.
    pub fn with_node_properties(&self) -> BTreeMap<String, String> {
        let fixed =
            ["unique.id", "unique.name", "datacenter", "class", "pool", "region"].map(|key| format!("node.{key}"));
        let attributes = self.node.attributes.keys().map(|key| format!("attr.{key}"));
        let names = fixed.into_iter().chain(attributes).chain(self.node.meta.keys().map(|key| format!("meta.{key}")));
        names.filter_map(|name| Some((name.clone(), self.lookup(&name)?))).chain(self.variables.clone()).collect()
    }

    fn lookup(&self, name: &str) -> Option<String> {
        let quoted = name.strip_prefix("env[\"").and_then(|rest| rest.strip_suffix("\"]"));
        let variable = self.variables.get(quoted.unwrap_or(name)).cloned();
        variable
            .or_else(|| self.node.lookup(name).map(String::from))
            .or_else(|| (name == "node.region").then(|| self.region.to_owned()))
            .or_else(|| self.lookup_secret(name))
    }

    fn lookup_secret(&self, reference: &str) -> Option<String> {
        let (block, key) = reference.strip_prefix("secret.")?.split_once('.')?;
        let found = self.secrets.get(block)?.get(key);
        if found.is_none() {
            self.missing_secret.get_or_init(|| MissingSecret { block: block.into(), key: key.into() });
        }
        found.map(|Secret(value)| value.clone())
    }

    /// Fails if a reference to one of the task's `secret` blocks has been left as it is.
    pub fn check_secrets(&self) -> Result<(), MissingSecret> {
        self.missing_secret.get().cloned().map_or(Ok(()), Err)
    }

    fn lookup_within_limit(&self, name: &str) -> Option<String> {
        if self.overflow.get().is_some() {
            return None;
        }
        let value = self.lookup(name)?;
        self.expanded_bytes.update(|bytes| bytes + value.len());
        if self.expanded_bytes.get() > EXPANSION_BYTES_MAX {
            self.overflow.get_or_init(|| name.to_owned());
            return None;
        }
        Some(value)
    }

    /// Fails if a reference has been left as it is for want of room. Nothing that was expanded may then be used.
    pub fn check(&self) -> Result<(), ExpansionOverflow> {
        match self.overflow.get() {
            Some(reference) => Err(ExpansionOverflow { reference: reference.clone() }),
            None => Ok(()),
        }
    }

    /// An unknown reference stays as it is, for the task's own shell. Values are not expanded again.
    pub fn expand(&self, mut text: &str) -> String {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            expanded.push_str(before);
            let end = rest.bytes().take(NAME_BYTES_MAX).position(|byte| byte == b'}');
            let known = end.and_then(|end| Some((self.lookup_within_limit(rest[..end].trim())?, &rest[end + 1..])));
            let (value, after) = known.unwrap_or(("${".into(), rest));
            expanded.push_str(&value);
            text = after;
        }
        expanded + text
    }

    /// Expands each string inside a block.
    pub fn expand_value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.expand(text).into(),
            Value::Array(items) => items.iter().map(|item| self.expand_value(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, value)| (self.expand(key), self.expand_value(value))).collect()
            }
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_that_double_fail_the_task_before_they_fill_the_memory() {
        let doubled = (1..=60).map(|at| (format!("k{at:02}"), format!("${{NOMAD_META_k{:02}}}", at - 1).repeat(2)));
        let job = Job { meta: doubled.chain([("k00".into(), "12345678".into())]).collect(), ..Job::default() };
        let placed =
            Placed { job: &job, group: &TaskGroup::default(), task: &Task::default(), order: &AllocOrder::default() };
        let node = NodeFacts::default();
        let environment = Environment::new(placed, &node, "eu", TaskDirs::default(), BTreeMap::new());
        let expected = "at ${NOMAD_META_k18}, the task's references expand to more than 4 MiB";
        assert_eq!(environment.check().unwrap_err().to_string(), expected);
    }

    #[test]
    fn references_expand_once_and_unknown_ones_stay() {
        let node = NodeFacts { name: "n1".into(), address: "::1".into(), ..NodeFacts::default() };
        let env = [("WHERE", "${node.unique.name}:${NOMAD_PORT_my_db}"), ("RAW", "${HOME}")];
        let task = Task { env: env.map(|(name, value)| (name.into(), value.into())).into(), ..Task::default() };
        let ports = vec![PortBinding { label: "my-db".into(), host: 20001, to: Some(5432), ip: None }];
        let placed = Placed {
            job: &Job::default(),
            group: &TaskGroup::default(),
            task: &task,
            order: &AllocOrder { ports, ..Default::default() },
        };
        let dirs = TaskDirs { alloc: "/alloc".into(), local: "/local".into(), secrets: "/secrets".into() };
        let environment = Environment::new(placed, &node, "eu", dirs, BTreeMap::new());
        assert_eq!(environment.variables["NOMAD_ADDR_my_db"], "[::1]:20001");
        assert_eq!(
            environment.expand("${WHERE} ${RAW} ${x:-${NOMAD_TASK_DIR}} ${node.region} ${"),
            "n1:5432 ${HOME} ${x:-/local} eu ${"
        );
    }
}
