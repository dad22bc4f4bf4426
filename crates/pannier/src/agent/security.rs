//! The agent's certificates, and what it says when it is left open.

use std::net::SocketAddr;

use anyhow::{Context, ensure};
use pannier_agent_config::{AgentConfig, TlsConfig};
use pannier_api::Security;
use pannier_tls::{Credentials, Role, Settings};

pub fn of(config: &AgentConfig) -> anyhow::Result<Security> {
    let security = Security {
        acl: config.acl.clone(),
        limits: config.limits.clone(),
        allowed_hosts: config.http_allowed_hosts.iter().cloned().chain([super::parts::name(config)]).collect(),
        ..Security::default()
    };
    reload(&security, config, &config.tls).map(|()| security)
}

/// Takes all of `tls`, or nothing.
pub fn reload(security: &Security, config: &AgentConfig, tls: &TlsConfig) -> anyhow::Result<()> {
    // Consul's check has the scheme in it.
    let serving = |tls: &TlsConfig| (tls.http, tls.http && tls.verify_https_client);
    ensure!(serving(tls) == serving(&config.tls), "a change of `tls.http` or `verify_https_client` needs a restart");
    let load = |checks_clients| {
        Credentials::load(Settings {
            authority: tls.ca_file.clone(),
            certificate: tls.cert_file.clone().unwrap_or_default(),
            key: tls.key_file.clone().unwrap_or_default(),
            region: config.region.clone(),
            checks_roles: tls.verify_server_hostname,
            checks_clients,
            needs_tls13: tls.needs_tls13,
        })
    };
    let for_users = tls.http.then(|| load(tls.verify_https_client)).transpose().context("tls")?;
    let for_agents = tls.rpc.then(|| load(true)).transpose().context("tls")?;
    let roles: &[_] = if config.server.enabled { &[Role::Server] } else { &[Role::Client, Role::Server] };
    for_agents.iter().try_for_each(|credentials| credentials.check_own_role(roles)).context("tls")?;
    security.https.send_replace(for_users.map(Into::into));
    security.transport.set(for_agents, tls.rpc_upgrade_mode);
    Ok(())
}

pub fn warnings(
    config: &AgentConfig,
    tls: &TlsConfig,
    http: SocketAddr,
    mut rpc: impl Iterator<Item = SocketAddr>,
) -> Vec<String> {
    let is_exposed = |address: &SocketAddr| !address.ip().is_loopback();
    let http = Some(http).filter(is_exposed);
    let rpc = rpc.find(is_exposed);
    let without_acls = match (config.server.enabled, tls.http && tls.verify_https_client) {
        (true, false) => "ACLs, so whoever reaches it can run tasks as root",
        (true, true) => "ACLs, so whoever has a certificate can run tasks as root",
        (false, _) => "ACLs, unless its servers have them",
    };
    let lacks = [
        (http, !config.acl.enabled, without_acls),
        (http, !tls.http, "TLS (`tls.http`), so tokens and secrets cross the network in the clear"),
        (rpc, !tls.rpc, "TLS (`tls.rpc`), so whoever reaches it can join the cluster and read every secret"),
        (rpc, tls.rpc && tls.rpc_upgrade_mode, "requiring TLS, until `rpc_upgrade_mode` is turned off"),
        (rpc, tls.rpc && !tls.verify_server_hostname, "`verify_server_hostname`, so any certificate can be a server's"),
    ];
    let sentence = |(address, is_lacking, what): (Option<SocketAddr>, bool, &str)| {
        address.filter(|_| is_lacking).map(|address| format!("the agent listens on {address} without {what}"))
    };
    lacks.into_iter().filter_map(sentence).collect()
}
