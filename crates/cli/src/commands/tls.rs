//! `tls ca` and `tls cert`, which write files and need no agent.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use pannier_tls::{AuthorityOrder, CertificateOrder, Pair, Role, describe};

use crate::client::setting;
use crate::error::{Error, Result};
use crate::format::{pairs, time_in_seconds};
use crate::options::General;
use crate::terminal::{say, warn};

#[derive(Subcommand)]
pub enum Tls {
    /// Work with the authority
    #[command(subcommand)]
    Ca(Action<Authority>),
    /// Work with the certificates of agents and users
    #[command(subcommand)]
    Cert(Action<Certificate>),
}

#[derive(Subcommand)]
pub enum Action<Order: Args> {
    /// Write a new certificate and its key to this directory
    Create(Order),
    /// Show a certificate
    Info { file: PathBuf },
}

#[derive(Args)]
pub struct Authority {
    /// How long it lasts
    #[arg(long, default_value_t = 1825)]
    days: u32,
    /// The start of the files' names, and with -name-constraint a domain that it may sign for
    #[arg(long, default_value = "nomad")]
    domain: String,
    /// Let it sign only for the domains given, nomad and localhost
    #[arg(long)]
    name_constraint: bool,
    /// Another domain that it may sign for; may be repeated
    #[arg(long, value_name = "DOMAIN", requires = "name_constraint")]
    additional_domain: Vec<String>,
    #[arg(long, value_name = "NAME", default_value = "Pannier Agent CA")]
    common_name: String,
    #[arg(long)]
    country: Option<String>,
    #[arg(long)]
    province: Option<String>,
    #[arg(long)]
    locality: Option<String>,
    #[arg(long)]
    street_address: Option<String>,
    #[arg(long)]
    postal_code: Option<String>,
    #[arg(long)]
    organization: Option<String>,
    #[arg(long)]
    organizational_unit: Option<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("role").required(true))]
pub struct Certificate {
    /// For servers
    #[arg(long, group = "role")]
    server: bool,
    /// For nodes
    #[arg(long, group = "role")]
    client: bool,
    /// For users
    #[arg(long, group = "role")]
    cli: bool,
    /// The authority's certificate [default: DOMAIN-agent-ca.pem]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The authority's key [default: DOMAIN-agent-ca-key.pem]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// How long it lasts
    #[arg(long, default_value_t = 365)]
    days: u32,
    #[arg(long, default_value = "nomad")]
    domain: String,
    /// An older name for -region.
    #[arg(long, hide = true)]
    cluster_region: Option<String>,
    /// Another name by which the agent is reached; may be repeated
    #[arg(long, value_name = "NAME")]
    additional_dnsname: Vec<String>,
    /// Another address at which it is reached; may be repeated
    #[arg(long, value_name = "ADDRESS")]
    additional_ipaddress: Vec<IpAddr>,
}

fn failed(error: io::Error) -> Error {
    Error::input(format!("Error: {error}"))
}

/// It never replaces a file, and only the owner may read the key.
fn save(noun: &str, stem: &str, pair: io::Result<Pair>) -> Result {
    let Pair { certificate, key } = pair.map_err(failed)?;
    let files =
        [("certificate", format!("{stem}.pem"), certificate, 0o644), ("key", format!("{stem}-key.pem"), key, 0o600)];
    if let Some((_, name, ..)) = files.iter().find(|(_, name, ..)| Path::new(name).symlink_metadata().is_ok()) {
        return Err(Error::input(format!("File '{name}' already exists")));
    }
    files.into_iter().try_for_each(|(part, name, text, mode)| {
        let file = OpenOptions::new().write(true).create_new(true).mode(mode).open(&name);
        let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| Error::input(format!("Error: cannot write {name}: {error}")))?;
        say(format_args!("==> {noun} {part} saved to {name}"))
    })
}

impl Authority {
    fn create(&self) -> Result {
        let optional = [
            (6, &self.country),
            (8, &self.province),
            (7, &self.locality),
            (9, &self.street_address),
            (17, &self.postal_code),
            (10, &self.organization),
            (11, &self.organizational_unit),
        ];
        let given = optional.into_iter().filter_map(|(attribute, value)| Some((attribute, value.clone()?)));
        let domains = [self.domain.clone(), "nomad".into(), "localhost".into()].into_iter();
        let order = AuthorityOrder {
            subject: given.chain([(3, self.common_name.clone())]).collect(),
            days: self.days,
            permitted_domains: domains.chain(self.additional_domain.clone()).filter(|_| self.name_constraint).collect(),
        };
        save("CA", &format!("{}-agent-ca", self.domain), order.make())
    }
}

impl Certificate {
    fn create(&self, general: &General) -> Result {
        let (role, noun) = match (self.server, self.client) {
            (true, _) => (Role::Server, "Server"),
            (_, true) => (Role::Client, "Client"),
            _ => (Role::Cli, "CLI"),
        };
        let region = self.cluster_region.clone().or(setting(&general.region, "REGION")).unwrap_or("global".into());
        let domain = self.domain.clone();
        let days = self.days;
        let authority = self.ca.clone().unwrap_or(format!("{domain}-agent-ca.pem").into());
        let key = self.key.clone().unwrap_or(format!("{domain}-agent-ca-key.pem").into());
        let stem = format!("{region}-{}-{domain}", role.word());
        let more_names = self.additional_dnsname.clone();
        let more_addresses = self.additional_ipaddress.clone();
        save(
            noun,
            &stem,
            CertificateOrder { role, region, domain, days, more_names, more_addresses }.make(&authority, &key),
        )?;
        if self.server {
            warn("Whoever has this key can be a server, and read every secret. Keep it to the servers.");
        }
        Ok(())
    }
}

fn info(file: &Path) -> Result {
    let found = describe(file).map_err(failed)?;
    let lists = [
        ("DNS Names", found.names),
        ("IP Addresses", found.addresses),
        ("Permitted DNS Domains", found.permitted_domains),
    ];
    let basics = [
        ("Serial Number", found.serial),
        ("Issuer CN", found.issuer),
        ("Common Name", found.subject),
        ("Expiry Date", time_in_seconds(found.expires_at)),
    ];
    say(pairs(basics.into_iter().chain(lists.map(|(name, all)| (name, format!("[{}]", all.join(" ")))))))
}

impl Tls {
    pub fn run(&self, general: &General) -> Result {
        match self {
            Self::Ca(Action::Create(order)) => order.create(),
            Self::Cert(Action::Create(order)) => order.create(general),
            Self::Ca(Action::Info { file }) | Self::Cert(Action::Info { file }) => info(file),
        }
    }
}
