//! The agent's configuration, from its files and then its flags.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use pannier_agent_config::{AgentConfig, LogLevel};
use pannier_hcl::Source;
use tracing::Level;

use crate::logging;

/// Runs a server, a node, or both.
#[derive(Clone, Default, clap::Parser)]
#[command(name = "pannier agent", bin_name = "pannier agent")]
pub struct Flags {
    /// Be server and node on loopback, with the local plugin, and stop all tasks on exit
    #[arg(long)]
    dev: bool,
    /// A configuration file, or a directory of .hcl and .json files; may be repeated
    #[arg(long, value_name = "PATH")]
    config: Vec<PathBuf>,
    /// Where the agent keeps its state
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS")]
    bind: Option<String>,
    /// The agent's name
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The region, which must be the same throughout a cluster
    #[arg(long)]
    region: Option<String>,
    /// The datacenter
    #[arg(long)]
    dc: Option<String>,
    /// How much to log
    #[arg(long, value_name = "LEVEL", value_parser = ["trace", "debug", "info", "warn", "error", "off"], ignore_case = true)]
    log_level: Option<String>,
    /// Write each line of the log as JSON
    #[arg(long)]
    log_json: bool,
    /// Be a server
    #[arg(long)]
    server: bool,
    /// How many servers found the cluster
    #[arg(long, value_name = "COUNT")]
    bootstrap_expect: Option<u32>,
    /// Another server to join; may be repeated
    #[arg(long, alias = "join", value_name = "ADDRESS")]
    retry_join: Vec<String>,
    /// Be a node
    #[arg(long)]
    client: bool,
    /// The node's servers, separated by commas
    #[arg(long, value_delimiter = ',', value_name = "ADDRESSES")]
    servers: Vec<String>,
    /// A class for constraints to name
    #[arg(long, value_name = "CLASS")]
    node_class: Option<String>,
    /// The pool whose jobs the node runs
    #[arg(long, value_name = "POOL")]
    node_pool: Option<String>,
    /// Metadata for the node; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    meta: Vec<String>,
    /// The interface whose address tasks use
    #[arg(long, value_name = "NAME")]
    network_interface: Option<String>,
    /// Where the Consul agent is
    #[arg(long, value_name = "ADDRESS")]
    consul_address: Option<String>,
    /// Ask every request for a token
    #[arg(long)]
    acl_enabled: bool,
    /// Give tasks Vault tokens
    #[arg(long)]
    vault_enabled: bool,
    /// Where Vault is
    #[arg(long, value_name = "URL")]
    vault_address: Option<String>,
}

/// Checks an agent's configuration, and starts nothing.
#[derive(clap::Parser)]
#[command(name = "pannier config validate", bin_name = "pannier config validate")]
pub struct Validate {
    /// Files, or directories of .hcl and .json files, in the order in which the agent is given them
    #[arg(required = true, value_name = "PATH")]
    config: Vec<PathBuf>,
}

impl Validate {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = Flags { config: self.config, ..Flags::default() }.load()?;
        super::security::check_closed(&config)?;
        writeln!(std::io::stdout(), "Configuration is valid!")?;
        Ok(ExitCode::SUCCESS)
    }
}

fn files_in(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    let is_hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.retain(|file| {
        !file.is_dir() && !is_hidden(file) && file.extension().is_some_and(|kind| kind == "hcl" || kind == "json")
    });
    files.sort();
    Ok(files)
}

/// A file, or the files of a directory in their order.
pub fn read_sources(path: &Path) -> anyhow::Result<Vec<Source>> {
    let read = |file: PathBuf| {
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Source::from_bytes(file.display().to_string(), &bytes)?)
    };
    files_in(path).with_context(|| format!("cannot list {}", path.display()))?.into_iter().map(read).collect()
}

impl Flags {
    /// Prints the warnings.
    pub fn load(self) -> anyhow::Result<AgentConfig> {
        let mut sources = Vec::new();
        for path in &self.config {
            sources.extend(read_sources(path)?);
        }
        let parsed = if self.dev { AgentConfig::dev() } else { AgentConfig::default() }.load(&sources)?;
        let mut config = parsed.value;
        self.apply(&mut config)?;
        for warning in &parsed.warnings {
            logging::announce(Level::WARN, warning.summary(), super::log_format(&config));
        }
        config.validate()?;
        Ok(config)
    }

    fn apply(self, config: &mut AgentConfig) -> anyhow::Result<()> {
        fn set<T>(setting: &mut T, flag: Option<impl Into<T>>) {
            flag.into_iter().for_each(|value| *setting = value.into());
        }
        set(&mut config.data_dir, self.data_dir.map(std::path::absolute).transpose().context("bad -data-dir")?);
        set(&mut config.bind_addr, self.bind);
        set(&mut config.name, self.node);
        set(&mut config.region, self.region);
        set(&mut config.datacenter, self.dc);
        let level = self.log_level.map(|level| match level.to_lowercase().as_str() {
            "trace" => LogLevel::Trace,
            "debug" => LogLevel::Debug,
            "warn" => LogLevel::Warn,
            "error" => LogLevel::Error,
            "off" => LogLevel::Off,
            _ => LogLevel::Info,
        });
        set(&mut config.log_level, level);
        config.log_json |= self.log_json;
        set(&mut config.consul.address, self.consul_address);
        set(&mut config.vault.address, self.vault_address);
        config.acl.enabled |= self.acl_enabled;
        config.vault.enabled |= self.vault_enabled;
        let server = &mut config.server;
        let client = &mut config.client;
        server.enabled |= self.server;
        set(&mut server.bootstrap_expect, self.bootstrap_expect);
        client.server_join.retry_join.extend(self.retry_join.iter().filter(|_| !server.enabled).cloned());
        server.server_join.retry_join.extend(self.retry_join);
        client.enabled |= self.client;
        client.servers.extend(self.servers);
        set(&mut client.node_class, self.node_class);
        set(&mut client.node_pool, self.node_pool);
        set(&mut client.network_interface, self.network_interface);
        for pair in self.meta {
            let Some((key, value)) = pair.split_once('=') else { bail!("-meta takes KEY=VALUE, not {pair:?}") };
            client.meta.insert(key.to_owned(), value.to_owned());
        }
        Ok(())
    }
}
