//! The agent's certificates, and what it does when it is left open.

use std::net::SocketAddr;

use anyhow::{Context, bail, ensure};
use pannier_agent_config::{AgentConfig, Endpoints, TlsConfig};
use pannier_api::Security;
use pannier_tls::{Credentials, Role, Settings, Wallet};

use super::addresses::resolve;

pub fn of(config: &AgentConfig) -> anyhow::Result<Security> {
    let security = Security {
        acl: config.acl.clone(),
        limits: config.limits.clone(),
        allowed_hosts: config.http_allowed_hosts.iter().cloned().chain([super::parts::name(config)]).collect(),
        ..Security::default()
    };
    reload(&security, config, &config.tls).map(|()| security)
}

/// Where the agent's certificate is, if the cluster manages it.
pub fn wallet(config: &AgentConfig) -> Option<Wallet> {
    config.data_dir.as_deref().filter(|_| config.tls.managed).map(Wallet::under)
}

/// Takes all of `tls`, or nothing.
pub fn reload(security: &Security, config: &AgentConfig, tls: &TlsConfig) -> anyhow::Result<()> {
    // Consul's check has the scheme in it.
    let serving = |tls: &TlsConfig| (tls.http, tls.http && tls.verify_https_client);
    ensure!(serving(tls) == serving(&config.tls), "a change of `tls.http` or `verify_https_client` needs a restart");
    ensure!(*tls == config.tls || !(tls.managed || config.tls.managed), "a change to a managed `tls` needs a restart");
    let wallet = wallet(config);
    let own = wallet.as_ref().map(Wallet::identity_file);
    let load = |checks_clients| {
        Credentials::load(Settings {
            authority: wallet.as_ref().map(Wallet::authorities_file).or(tls.ca_file.clone()),
            certificate: own.clone().or(tls.cert_file.clone()).unwrap_or_default(),
            key: own.clone().or(tls.key_file.clone()).unwrap_or_default(),
            region: config.region.clone(),
            checks_roles: tls.verify_server_hostname,
            checks_clients,
            needs_tls13: tls.needs_tls13,
        })
    };
    let subject = if tls.managed { "tls, whose files `pannier cluster join` writes" } else { "tls" };
    let for_users = tls.http.then(|| load(tls.verify_https_client)).transpose().context(subject)?;
    let for_agents = tls.rpc.then(|| load(true)).transpose().context(subject)?;
    let roles: &[_] = if config.server.enabled { &[Role::Server] } else { &[Role::Client, Role::Server] };
    for_agents.iter().try_for_each(|credentials| credentials.check_own_role(roles)).context(subject)?;
    security.https.send_replace(for_users.map(Into::into));
    security.transport.set(for_agents, tls.rpc_upgrade_mode);
    Ok(())
}

const HOW_TO_CLOSE: &str = "\
`pannier cluster init` sets up a cluster that has both. To run an open one, say so in a file:

  acl {
    enabled = false
  }

  tls {
    http = false
    rpc  = false
  }";

/// Refuses an agent that others could reach, unless its files say whether it has ACLs and TLS.
pub fn check_closed(config: &AgentConfig) -> anyhow::Result<()> {
    let unstated = config.unstated_protection();
    let Endpoints { http, rpc, serf } = &config.addresses;
    let own = [http].into_iter().chain([rpc, serf].into_iter().filter(|_| config.server.enabled));
    let mut written = own.map(|address| address.as_ref().unwrap_or(&config.bind_addr));
    // One that means nothing on this machine may be meant for another.
    let is_exposed = |address: &&String| !resolve(address, 0).is_ok_and(|address| address.ip().is_loopback());
    if !unstated.is_empty()
        && let Some(exposed) = written.find(is_exposed)
    {
        bail!(
            "the agent would listen on {exposed}, and its files do not set {}.\n\
             Without ACLs and TLS, whoever reaches it can run tasks as root.\n{HOW_TO_CLOSE}",
            unstated.join(", ")
        );
    }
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
