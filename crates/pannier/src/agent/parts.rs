//! From the agent's configuration to its server's and its node's.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::bail;
use pannier_agent_config::{AgentConfig, SelfFence};
use pannier_model::{Capacity, HostVolume, NodeFacts, Span, node_properties};
use pannier_node::ReplicaStorage;
use pannier_rpc::Transport;
use pannier_server::{Compaction, Member, Retention, Settings};
use rustix::thread::{CpuSet, sched_getaffinity};

use super::addresses::{Endpoint, expand, host_networks, interface_address};
use super::discovery::Discovery;
use super::neighbours::{consul, vault};
use super::tasks::{artifacts, drivers};

pub fn name(config: &AgentConfig) -> String {
    config.name.clone().unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned())
}

pub fn http_endpoint(config: &AgentConfig) -> anyhow::Result<Endpoint> {
    endpoint(config, &config.addresses.http, &config.advertise.http, config.ports.http)
}

fn endpoint(
    config: &AgentConfig,
    listen: &Option<String>,
    advertise: &Option<String>,
    port: u16,
) -> anyhow::Result<Endpoint> {
    Endpoint::new(listen.as_ref().unwrap_or(&config.bind_addr), advertise.as_deref(), port)
}

fn dir(config: &AgentConfig, own: &Option<PathBuf>, name: &str) -> PathBuf {
    own.clone().unwrap_or_else(|| config.data_dir.as_deref().unwrap_or(Path::new("")).join(name))
}

pub fn server_dir(config: &AgentConfig) -> PathBuf {
    dir(config, &config.server.data_dir, "server")
}

pub fn state_dir(config: &AgentConfig) -> PathBuf {
    dir(config, &config.client.state_dir, "client")
}

pub fn alloc_dir(config: &AgentConfig) -> PathBuf {
    dir(config, &config.client.alloc_dir, "alloc")
}

/// For RPC and for serf.
pub fn server_endpoints(config: &AgentConfig) -> anyhow::Result<[Endpoint; 2]> {
    Ok([
        endpoint(config, &config.addresses.rpc, &config.advertise.rpc, config.ports.rpc)?,
        endpoint(config, &config.addresses.serf, &config.advertise.serf, config.ports.serf)?,
    ])
}

/// What the server tells other agents of itself.
pub fn member(config: &AgentConfig, http: SocketAddr) -> anyhow::Result<Member> {
    let [rpc, serf] = server_endpoints(config)?;
    Ok(Member {
        name: name(config),
        datacenter: config.datacenter.clone(),
        rpc: rpc.advertise,
        serf: serf.advertise,
        http,
    })
}

pub fn leader_settings(config: &AgentConfig) -> Settings {
    let server = &config.server;
    let retention = Retention {
        jobs: server.job_gc_threshold,
        evals: server.eval_gc_threshold,
        batch_evals: server.batch_eval_gc_threshold,
        deployments: server.deployment_gc_threshold,
        nodes: server.node_gc_threshold,
        plugins: server.csi_plugin_gc_threshold,
    };
    Settings {
        retention,
        collect_interval: server.job_gc_interval,
        scheduler: server.default_scheduler_config,
        ..Settings::default()
    }
}

pub fn server(
    config: &AgentConfig,
    http: SocketAddr,
    discovery: &Discovery,
    transport: &Transport,
) -> anyhow::Result<pannier_server::Config> {
    let server = &config.server;
    let join = &config.server.server_join;
    let [rpc, serf] = server_endpoints(config)?;
    let mut listen = vec![rpc.listen, serf.listen];
    listen.dedup();
    Ok(pannier_server::Config {
        dir: server_dir(config),
        region: config.region.clone(),
        advertise: member(config, http)?,
        listen,
        bootstrap_expect: server.bootstrap_expect,
        join: plain_addresses(servers_of_server(config))?,
        join_patience: (join.retry_max > 0).then(|| join.retry_interval.times(join.retry_max.into())),
        node_lease: server.lease(),
        fence_command: server.fence_command.clone(),
        power_fences: server.power_fences.values().cloned().collect(),
        trusts_leases: server.trusts_leases,
        leader: leader_settings(config),
        compaction: Compaction {
            entries_between_snapshots: server.raft_snapshot_threshold,
            entries_kept: server.raft_trailing_logs,
        },
        raft_multiplier: server.raft_multiplier,
        discovered: discovery.servers_for_server(),
        consul: Some(consul(&config.consul)?),
        vault: vault(&config.vault)?,
        issuer: server.oidc_issuer.clone(),
        job_max_count: server.job_max_count,
        transport: transport.clone(),
        has_acls: config.acl.enabled,
        handshake_timeout: Some(config.limits.rpc_handshake_timeout.to_std())
            .filter(|it| !it.is_zero())
            .unwrap_or(Duration::MAX),
        handshakes_per_client: config.limits.rpc_max_conns_per_client,
    })
}

/// The processors that this agent may run on.
fn own_cores() -> anyhow::Result<BTreeSet<u16>> {
    let allowed = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|core| allowed.is_set(*core)).filter_map(|core| core.try_into().ok()).collect())
}

fn plain_addresses<'a>(written: impl Iterator<Item = &'a String>) -> anyhow::Result<Vec<String>> {
    written.filter(|entry| !pannier_cloud::Query::is_meant_by(entry)).map(|address| expand(address)).collect()
}

/// Addresses and `provider=` queries, as they are written.
pub fn servers_of_server(config: &AgentConfig) -> impl Iterator<Item = &String> {
    let join = &config.server.server_join;
    join.retry_join.iter().chain(&join.start_join)
}

pub fn servers_of_node(config: &AgentConfig) -> impl Iterator<Item = &String> {
    let client = &config.client;
    client.servers.iter().chain(&client.server_join.retry_join).chain(&client.server_join.start_join)
}

fn replicas(config: &AgentConfig) -> pannier_node::ReplicaConfig {
    let settings = &config.client.replication;
    let dir = dir(config, &settings.dir, "replicas");
    let storage = settings.thin_pool.clone().map_or(ReplicaStorage::Directory(dir), ReplicaStorage::ThinPool);
    pannier_node::ReplicaConfig { enabled: settings.enabled, storage, address: settings.address, port: settings.port }
}

pub fn node(
    config: &AgentConfig,
    http: SocketAddr,
    own_server: Option<SocketAddr>,
    discovery: &Discovery,
    transport: &Transport,
) -> anyhow::Result<pannier_node::Config> {
    let client = &config.client;
    let mut servers = plain_addresses(servers_of_node(config))?;
    servers.extend(own_server.map(|address| address.to_string()));
    if servers.is_empty() && servers_of_node(config).next().is_none() && !config.consul.client_auto_join {
        bail!("the client has no servers; set `servers` or `server_join` in its block");
    }
    if let Some((name, volume)) = client.host_volumes.iter().find(|(_, volume)| !volume.path.exists()) {
        bail!("host_volume {name:?}: {} does not exist", volume.path.display());
    }
    let host_volume = |path: &Path, read_only| HostVolume { path: path.to_string_lossy().into_owned(), read_only };
    let reserved = &client.reserved;
    let measured = 0;
    let facts = NodeFacts {
        name: name(config),
        datacenter: config.datacenter.clone(),
        class: client.node_class.clone(),
        pool: client.node_pool.clone(),
        address: interface_address(client.network_interface.as_deref(), client.preferred_address_family)?.to_string(),
        http_address: http.to_string(),
        serves_https: config.tls.http,
        meta: node_properties(&client.meta),
        host_volumes: client
            .host_volumes
            .iter()
            .map(|(name, each)| (name.clone(), host_volume(&each.path, each.read_only)))
            .collect(),
        host_networks: host_networks(&client.host_networks, client.preferred_address_family)?,
        cores: &client.reservable_cores.clone().map_or_else(own_cores, Ok)? - &reserved.cores,
        total: Capacity {
            cpu_mhz: client.cpu_total_compute.unwrap_or(measured),
            memory_mb: client.memory_total_mb.unwrap_or(measured),
            disk_mb: client.disk_free_mb.or(client.disk_total_mb).unwrap_or(measured),
        },
        reserved: Capacity { cpu_mhz: reserved.cpu, memory_mb: reserved.memory, disk_mb: reserved.disk },
        reserved_ports: reserved.reserved_ports.iter().cloned().flatten().collect(),
        dynamic_ports: (client.min_dynamic_port, client.max_dynamic_port),
        max_allocs: client.node_max_allocs,
        starts_ineligible: client.default_ineligible,
        takes_volumes_along: client.gc_volumes_on_node_gc,
        ..NodeFacts::default()
    };
    Ok(pannier_node::Config {
        state_dir: state_dir(config),
        alloc_dir: alloc_dir(config),
        region: config.region.clone(),
        servers,
        facts,
        drivers: drivers(config)?,
        cdi_dirs: client.cdi_spec_dirs.clone(),
        artifacts: artifacts(&client.artifact),
        max_kill_timeout: client.max_kill_timeout,
        finished_kept: client.gc_max_allocs as usize,
        replicas: replicas(config),
        host_volumes: pannier_node::HostVolumeConfig {
            dir: dir(config, &client.host_volumes_dir, "host_volumes"),
            plugin_dir: dir(config, &client.host_volume_plugin_dir, "host_volume_plugins"),
        },
        collection: pannier_node::Collection {
            disk_percent: client.gc_disk_usage_threshold,
            inode_percent: client.gc_inode_usage_threshold,
            interval: client.gc_interval.to_std(),
        },
        discovered: discovery.servers_for_node(),
        cloud: super::cloud::metadata(config)?,
        consul: Some(consul(&config.consul)?),
        vault: vault(&config.vault)?,
        templates: pannier_node::TemplateConfig {
            denied: client.template.denied.clone(),
            reads_host_files: client.template.reads_host_files,
            wait: client.template.wait.clone(),
            block_query_wait: client
                .template
                .block_query_wait
                .unwrap_or(Span::minutes(5))
                .min(Span::minutes(10))
                .to_std(),
        },
        transport: transport.clone(),
        allows_exec: !client.disable_remote_exec,
        reboots_when_flush_is_late: client.self_fence == Some(SelfFence::Reboot),
    })
}
