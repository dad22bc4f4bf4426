//! The `acl`, `tls` and `limits` blocks.

use std::path::PathBuf;

use pannier_hcl::literal::Item;
use pannier_model::Span;

use crate::AgentConfig;
use crate::read::{Outcome, Reader, set, set_some};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AclConfig {
    pub enabled: bool,
    /// A file says `enabled`, whether true or false.
    pub is_stated: bool,
    pub token_min_expiration_ttl: Span,
    pub token_max_expiration_ttl: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsConfig {
    pub http: bool,
    pub rpc: bool,
    /// A file says `http`, whether true or false.
    pub is_http_stated: bool,
    pub is_rpc_stated: bool,
    /// The cluster issues the agent's certificate, and the agent renews it. That turns on all that protects.
    pub managed: bool,
    /// More names for a server's managed certificate.
    pub dns_names: Vec<String>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub verify_server_hostname: bool,
    pub verify_https_client: bool,
    pub rpc_upgrade_mode: bool,
    pub needs_tls13: bool,
}

/// Zero is no limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitsConfig {
    pub http_max_conns_per_client: usize,
    pub http_stall_timeout: Span,
    pub https_handshake_timeout: Span,
    pub rpc_max_conns_per_client: usize,
    pub rpc_handshake_timeout: Span,
}

impl Default for AclConfig {
    fn default() -> Self {
        Self {
            enabled: false,
            is_stated: false,
            token_min_expiration_ttl: Span::minutes(1),
            token_max_expiration_ttl: Span::hours(24),
        }
    }
}

impl AgentConfig {
    /// The keys that an agent must have, one way or the other, before it listens beyond loopback.
    pub fn unstated_protection(&self) -> Vec<&'static str> {
        let keys = [
            ("acl.enabled", self.acl.enabled || self.acl.is_stated),
            ("tls.http", self.tls.http || self.tls.is_http_stated),
            ("tls.rpc", self.tls.rpc || self.tls.is_rpc_stated),
        ];
        keys.into_iter().filter(|(_, is_stated)| !is_stated).map(|(key, _)| key).collect()
    }
}

impl Default for LimitsConfig {
    fn default() -> Self {
        Self {
            http_max_conns_per_client: 100,
            http_stall_timeout: Span::minutes(5),
            https_handshake_timeout: Span::secs(5),
            rpc_max_conns_per_client: 100,
            rpc_handshake_timeout: Span::secs(5),
        }
    }
}

impl Reader {
    pub(crate) fn acl(&mut self, acl: &mut AclConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "enabled" => {
                acl.enabled |= item.flag()?;
                acl.is_stated = true;
            }
            "token_min_expiration_ttl" => set(&mut acl.token_min_expiration_ttl, item.duration()?),
            "token_max_expiration_ttl" => set(&mut acl.token_max_expiration_ttl, item.duration()?),
            _ => self.ignore(item)?,
        }
        Ok(())
    }

    pub(crate) fn tls(&mut self, tls: &mut TlsConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "http" => {
                tls.http |= item.flag()?;
                tls.is_http_stated = true;
            }
            "rpc" => {
                tls.rpc |= item.flag()?;
                tls.is_rpc_stated = true;
            }
            "managed" => {
                tls.managed |= item.flag()?;
                tls.http |= tls.managed;
                tls.rpc |= tls.managed;
                tls.verify_server_hostname |= tls.managed;
            }
            "dns_names" => tls.dns_names.extend(item.texts()?),
            "ca_file" => set_some(&mut tls.ca_file, item.text()?.into()),
            "cert_file" => set_some(&mut tls.cert_file, item.text()?.into()),
            "key_file" => set_some(&mut tls.key_file, item.text()?.into()),
            "verify_server_hostname" => tls.verify_server_hostname |= item.flag()?,
            "verify_https_client" => tls.verify_https_client |= item.flag()?,
            "rpc_upgrade_mode" => tls.rpc_upgrade_mode |= item.flag()?,
            "tls_min_version" => match item.text()?.as_str() {
                "" => {}
                version @ ("tls12" | "tls13") => tls.needs_tls13 = version == "tls13",
                "tls10" | "tls11" => self.ignore(item)?,
                _ => return Err(item.invalid("expected \"tls12\" or \"tls13\"")),
            },
            _ => self.ignore(item)?,
        }
        Ok(())
    }

    pub(crate) fn limits(&mut self, limits: &mut LimitsConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "http_max_conns_per_client" => limits.http_max_conns_per_client = item.count()?,
            "http_stall_timeout" => limits.http_stall_timeout = item.duration()?,
            "https_handshake_timeout" => limits.https_handshake_timeout = item.duration()?,
            "rpc_max_conns_per_client" => limits.rpc_max_conns_per_client = item.count()?,
            "rpc_handshake_timeout" => limits.rpc_handshake_timeout = item.duration()?,
            _ => self.ignore(item)?,
        }
        Ok(())
    }
}
