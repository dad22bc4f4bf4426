//! The agent's configuration, with Nomad's keys, defaults and rules for merging files.

mod fences;
mod keys;
mod neighbours;
mod outreach;
mod plugins;
mod protection;
mod read;
mod replication;
mod tasks;
mod telemetry;
mod ui;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;

pub use self::neighbours::{ConsulConfig, PeerTls, TemplateConfig, VaultConfig};
pub use self::outreach::{DnsConfig, Webhook};
pub use self::plugins::{
    DanglingContainers, DeniedIds, DockerGc, DockerPlugin, DockerTls, ExecPlugin, Plugins, RawExecPlugin,
};
pub use self::protection::{AclConfig, LimitsConfig, TlsConfig};
pub use self::tasks::{AddressFamily, ArtifactConfig, CniConfig};
pub use self::telemetry::TelemetryConfig;
pub use self::ui::{UiConfig, UiLabel};
use pannier_hcl::{Diagnostic, Diagnostics, Parsed, Source};
use pannier_model::{Cidr, PowerFence, SchedulerConfig, Span};

#[derive(Clone, Debug, PartialEq)]
pub struct AgentConfig {
    /// Set by `dev()`, never by a file.
    pub dev_mode: bool,
    /// `None` stands for the host's name.
    pub name: Option<String>,
    pub region: String,
    pub datacenter: String,
    pub data_dir: Option<PathBuf>,
    /// As written, like every address here: the agent resolves it.
    pub bind_addr: String,
    pub addresses: Endpoints<Option<String>>,
    pub advertise: Endpoints<Option<String>>,
    pub ports: Endpoints<u16>,
    pub log_level: LogLevel,
    pub log_json: bool,
    pub log_include_location: bool,
    pub telemetry: TelemetryConfig,
    pub leave_on_interrupt: bool,
    pub leave_on_terminate: bool,
    pub server: ServerConfig,
    pub client: ClientConfig,
    pub plugins: Plugins,
    pub consul: ConsulConfig,
    pub vault: VaultConfig,
    pub acl: AclConfig,
    pub tls: TlsConfig,
    pub limits: LimitsConfig,
    pub ui: UiConfig,
    pub dns: DnsConfig,
    /// The names by which browsers and local programs may ask for an API without TLS. They may contain `*`.
    pub http_allowed_hosts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Endpoints<T> {
    pub http: T,
    pub rpc: T,
    pub serf: T,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
    Off,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    pub enabled: bool,
    /// Zero waits to be joined to a cluster.
    pub bootstrap_expect: u32,
    pub data_dir: Option<PathBuf>,
    /// Also holds the older keys of the same names that sit directly in `server`.
    pub server_join: ServerJoin,
    pub heartbeat_grace: Span,
    /// See `lease()` for the length that applies.
    pub node_lease: Option<Span>,
    /// A program and its arguments. Empty when there is none.
    pub fence_command: Vec<String>,
    /// By name.
    pub power_fences: BTreeMap<String, PowerFence>,
    /// By name.
    pub webhooks: BTreeMap<String, Webhook>,
    /// From `default_fencing = "lease"`.
    pub trusts_leases: bool,
    pub job_gc_interval: Span,
    pub job_gc_threshold: Span,
    pub eval_gc_threshold: Span,
    pub batch_eval_gc_threshold: Span,
    pub deployment_gc_threshold: Span,
    pub node_gc_threshold: Span,
    pub csi_plugin_gc_threshold: Span,
    pub csi_volume_claim_gc_threshold: Span,
    pub raft_multiplier: u32,
    pub raft_snapshot_threshold: u64,
    pub raft_trailing_logs: u64,
    pub default_scheduler_config: SchedulerConfig,
    pub oidc_issuer: String,
    /// The most that one job's counts may add up to.
    pub job_max_count: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerJoin {
    pub retry_join: Vec<String>,
    pub start_join: Vec<String>,
    pub retry_interval: Span,
    /// Zero retries for ever.
    pub retry_max: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClientConfig {
    pub enabled: bool,
    pub state_dir: Option<PathBuf>,
    pub alloc_dir: Option<PathBuf>,
    pub servers: Vec<String>,
    pub server_join: ServerJoin,
    pub node_class: String,
    pub node_pool: String,
    pub node_max_allocs: Option<u32>,
    /// The node takes no work until an operator makes it eligible.
    pub default_ineligible: bool,
    pub meta: BTreeMap<String, String>,
    pub options: BTreeMap<String, String>,
    pub network_interface: Option<String>,
    /// Of the addresses that tasks' ports are on, where an interface has both.
    pub preferred_address_family: AddressFamily,
    pub cgroup_parent: Option<String>,
    pub cni: CniConfig,
    pub cdi_spec_dirs: Vec<PathBuf>,
    pub artifact: ArtifactConfig,
    pub template: TemplateConfig,
    pub disable_remote_exec: bool,
    /// Tasks with a `csi_plugin` block may use `raw_exec` and privileged containers.
    pub privileged_csi_plugins: bool,
    /// In MHz. `None` leaves this and the next three to be measured.
    pub cpu_total_compute: Option<u64>,
    pub memory_total_mb: Option<u64>,
    pub disk_total_mb: Option<u64>,
    pub disk_free_mb: Option<u64>,
    /// From a path on the host to a path in the task. Empty stands for the driver's default.
    pub chroot_env: BTreeMap<String, String>,
    pub host_volumes: BTreeMap<String, HostVolume>,
    /// Where dynamic host volumes are made.
    pub host_volumes_dir: Option<PathBuf>,
    pub host_volume_plugin_dir: Option<PathBuf>,
    /// The records of those volumes are collected with the node's.
    pub gc_volumes_on_node_gc: bool,
    pub host_networks: BTreeMap<String, HostNetwork>,
    /// The cores that tasks may reserve. `None` stands for all that the agent may use.
    pub reservable_cores: Option<BTreeSet<u16>>,
    pub reserved: Reserved,
    pub min_dynamic_port: u16,
    pub max_dynamic_port: u16,
    pub max_kill_timeout: Span,
    pub gc_max_allocs: u32,
    pub gc_interval: Span,
    /// In percent.
    pub gc_disk_usage_threshold: f64,
    pub gc_inode_usage_threshold: f64,
    pub drain_on_shutdown: Option<DrainOnShutdown>,
    pub self_fence: Option<SelfFence>,
    pub replication: replication::ReplicationConfig,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostVolume {
    pub path: PathBuf,
    pub read_only: bool,
}

/// The node's addresses that are in `cidr` and on `interface`. At least one of the two is set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostNetwork {
    pub cidr: Option<Cidr>,
    pub interface: Option<String>,
    pub reserved_ports: Vec<RangeInclusive<u16>>,
}

/// What the node keeps from jobs: MHz, MiB, cores and ports.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reserved {
    pub cpu: u64,
    pub memory: u64,
    pub disk: u64,
    pub cores: BTreeSet<u16>,
    pub reserved_ports: Vec<RangeInclusive<u16>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DrainOnShutdown {
    pub deadline: Span,
    pub force: bool,
    pub ignore_system_jobs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelfFence {
    Reboot,
}

impl AgentConfig {
    /// One process that is server and client, on loopback only, with `raw_exec` and all metrics on.
    pub fn dev() -> Self {
        let mut config =
            Self { dev_mode: true, bind_addr: "127.0.0.1".to_owned(), log_level: LogLevel::Debug, ..Self::default() };
        config.server.enabled = true;
        config.server.bootstrap_expect = 1;
        config.client.enabled = true;
        config.client.network_interface = Some("lo".to_owned());
        (config.consul.server_auto_join, config.consul.client_auto_join) = (false, false);
        config.plugins.raw_exec.enabled = true;
        config.telemetry.prometheus_metrics = true;
        (config.telemetry.publish_node_metrics, config.telemetry.publish_allocation_metrics) = (true, true);
        config
    }

    /// Lays files, in HCL or JSON, over this configuration in order. Start from `default()` or `dev()`.
    pub fn load(mut self, files: &[Source]) -> Result<Parsed<Self>, Diagnostics> {
        let mut warnings = Vec::new();
        let mut errors = Vec::new();
        for file in files {
            match read::apply(&mut self, file) {
                Ok(more) => warnings.extend(more),
                Err(more) => errors.extend(more.0),
            }
        }
        if errors.is_empty() { Ok(Parsed { value: self, warnings }) } else { Err(Diagnostics(errors)) }
    }

    /// Checks what no single file can get wrong. Call it once command-line flags are applied.
    pub fn validate(&self) -> Result<(), Diagnostics> {
        let server = &self.server;
        let client = &self.client;
        let tls = &self.tls;
        let has_own_dirs = (!server.enabled || server.data_dir.is_some())
            && (!client.enabled || (client.state_dir.is_some() && client.alloc_dir.is_some()));
        let rules = [
            (
                server.enabled || client.enabled,
                "the agent is neither a server nor a client",
                "set `enabled = true` in the `server` block, the `client` block, or both",
            ),
            (
                self.dev_mode || self.data_dir.is_some() || has_own_dirs,
                "`data_dir` is not set",
                "name a directory for the agent's state, such as \"/var/lib/pannier\"",
            ),
            (
                client.min_dynamic_port <= client.max_dynamic_port,
                "`min_dynamic_port` is above `max_dynamic_port`",
                "the defaults are 20000 and 32000",
            ),
            (
                !tls.managed || self.data_dir.is_some(),
                "`tls.managed` needs `data_dir`",
                "the certificate is kept there",
            ),
            (
                !tls.managed || ([&tls.ca_file, &tls.cert_file, &tls.key_file] == [&None; 3]),
                "`tls.managed` excludes `ca_file`, `cert_file` and `key_file`",
                "use either the cluster's certificates or your own",
            ),
            (
                !(tls.managed && (tls.verify_https_client || tls.rpc_upgrade_mode)),
                "`tls.managed` excludes `verify_https_client` and `rpc_upgrade_mode`",
                "every agent of such a cluster has a certificate, and users have tokens",
            ),
            (
                tls.dns_names.is_empty() || (tls.managed && server.enabled),
                "`tls.dns_names` is only for a server with `tls.managed`",
                "a certificate of your own gets its names from `pannier tls cert create`",
            ),
            (
                tls.managed || !(tls.http || tls.rpc) || (tls.cert_file.is_some() && tls.key_file.is_some()),
                "`tls` needs `cert_file` and `key_file`",
                "`pannier tls cert create` makes them",
            ),
            (
                tls.managed || !(tls.rpc || (tls.http && tls.verify_https_client)) || tls.ca_file.is_some(),
                "`tls` needs `ca_file` to check its peers",
                "`pannier tls ca create` makes one",
            ),
            (
                self.acl.token_min_expiration_ttl <= self.acl.token_max_expiration_ttl,
                "`token_min_expiration_ttl` is above `token_max_expiration_ttl`",
                "the defaults are \"1m\" and \"24h\"",
            ),
        ];
        let errors: Vec<_> = (rules.into_iter().filter(|(holds, ..)| !holds))
            .map(|(_, message, hint)| Diagnostic::unplaced(message, Some(hint.to_owned())))
            .collect();
        if errors.is_empty() { Ok(()) } else { Err(Diagnostics(errors)) }
    }
}

impl ServerConfig {
    /// How long a node's lease lasts. Unless it is set, it outlasts an election.
    pub fn lease(&self) -> Span {
        let election = Span::secs(5 * i64::from(self.raft_multiplier));
        self.node_lease.unwrap_or(self.heartbeat_grace.max(election).max(Span::secs(10)))
    }
}

impl ClientConfig {
    /// Whether the `driver.allowlist` and `driver.denylist` options let a driver run.
    pub fn allows_driver(&self, name: &str) -> bool {
        let allowed = self.listed(&["driver.allowlist", "driver.whitelist"]);
        (allowed.is_empty() || allowed.contains(&name))
            && !self.listed(&["driver.denylist", "driver.blacklist"]).contains(&name)
    }

    /// The same for `fingerprint.allowlist`, `fingerprint.denylist` and a look-up such as `env_aws`.
    pub fn allows_fingerprint(&self, name: &str) -> bool {
        let allowed = self.listed(&["fingerprint.allowlist", "fingerprint.whitelist"]);
        (allowed.is_empty() || allowed.contains(&name))
            && !self.listed(&["fingerprint.denylist", "fingerprint.blacklist"]).contains(&name)
    }

    /// A comma-separated option, under any of its spellings. `None` if it is not set at all.
    pub fn list_option(&self, spellings: &[&str]) -> Option<Vec<String>> {
        let is_set = spellings.iter().any(|key| self.options.contains_key(*key));
        is_set.then(|| self.listed(spellings).into_iter().map(str::to_owned).collect())
    }

    fn listed(&self, spellings: &[&str]) -> Vec<&str> {
        let lists = spellings.iter().filter_map(|key| self.options.get(*key));
        lists.flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty()).collect()
    }
}

impl Default for AgentConfig {
    fn default() -> Self {
        Self {
            dev_mode: false,
            name: None,
            region: "global".to_owned(),
            datacenter: "dc1".to_owned(),
            data_dir: None,
            bind_addr: "0.0.0.0".to_owned(),
            addresses: Endpoints::default(),
            advertise: Endpoints::default(),
            ports: Endpoints { http: 4646, rpc: 4647, serf: 4648 },
            log_level: LogLevel::Info,
            log_json: false,
            log_include_location: false,
            telemetry: TelemetryConfig::default(),
            leave_on_interrupt: false,
            leave_on_terminate: false,
            server: ServerConfig::default(),
            client: ClientConfig::default(),
            plugins: Plugins::default(),
            consul: ConsulConfig::default(),
            vault: VaultConfig::default(),
            acl: AclConfig::default(),
            tls: TlsConfig::default(),
            limits: LimitsConfig::default(),
            ui: UiConfig::default(),
            dns: DnsConfig::default(),
            http_allowed_hosts: Vec::new(),
        }
    }
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            bootstrap_expect: 0,
            data_dir: None,
            server_join: ServerJoin::default(),
            heartbeat_grace: Span::secs(10),
            node_lease: None,
            fence_command: Vec::new(),
            power_fences: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            trusts_leases: false,
            job_gc_interval: Span::minutes(5),
            job_gc_threshold: Span::hours(4),
            eval_gc_threshold: Span::hours(1),
            batch_eval_gc_threshold: Span::hours(24),
            deployment_gc_threshold: Span::hours(1),
            node_gc_threshold: Span::hours(24),
            csi_plugin_gc_threshold: Span::hours(1),
            csi_volume_claim_gc_threshold: Span::minutes(5),
            raft_multiplier: 1,
            raft_snapshot_threshold: 8192,
            raft_trailing_logs: 10240,
            default_scheduler_config: SchedulerConfig::default(),
            oidc_issuer: String::new(),
            job_max_count: None,
        }
    }
}

impl Default for ServerJoin {
    fn default() -> Self {
        Self { retry_join: Vec::new(), start_join: Vec::new(), retry_interval: Span::secs(30), retry_max: 0 }
    }
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            state_dir: None,
            alloc_dir: None,
            servers: Vec::new(),
            server_join: ServerJoin::default(),
            node_class: String::new(),
            node_pool: "default".to_owned(),
            node_max_allocs: None,
            default_ineligible: false,
            meta: BTreeMap::new(),
            options: BTreeMap::new(),
            network_interface: None,
            preferred_address_family: AddressFamily::default(),
            cgroup_parent: None,
            cni: CniConfig::default(),
            cdi_spec_dirs: vec!["/etc/cdi".into(), "/var/run/cdi".into()],
            artifact: ArtifactConfig::default(),
            template: TemplateConfig::default(),
            disable_remote_exec: false,
            privileged_csi_plugins: false,
            cpu_total_compute: None,
            memory_total_mb: None,
            disk_total_mb: None,
            disk_free_mb: None,
            chroot_env: BTreeMap::new(),
            host_volumes: BTreeMap::new(),
            host_volumes_dir: None,
            host_volume_plugin_dir: None,
            gc_volumes_on_node_gc: false,
            host_networks: BTreeMap::new(),
            reservable_cores: None,
            reserved: Reserved::default(),
            min_dynamic_port: 20000,
            max_dynamic_port: 32000,
            max_kill_timeout: Span::secs(30),
            gc_max_allocs: 50,
            gc_interval: Span::minutes(1),
            gc_disk_usage_threshold: 80.0,
            gc_inode_usage_threshold: 70.0,
            drain_on_shutdown: None,
            self_fence: None,
            replication: Default::default(),
        }
    }
}

impl Default for DrainOnShutdown {
    fn default() -> Self {
        Self { deadline: Span::hours(1), force: false, ignore_system_jobs: false }
    }
}
