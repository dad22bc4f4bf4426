//! The `acl`, `tls` and `limits` blocks.

use std::path::PathBuf;

use pannier_hcl::literal::Item;
use pannier_model::Span;

use crate::read::{Outcome, Reader, set, set_some};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AclConfig {
    pub enabled: bool,
    pub token_min_expiration_ttl: Span,
    pub token_max_expiration_ttl: Span,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsConfig {
    pub http: bool,
    pub rpc: bool,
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
        Self { enabled: false, token_min_expiration_ttl: Span::minutes(1), token_max_expiration_ttl: Span::hours(24) }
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
            "enabled" => acl.enabled |= item.flag()?,
            "token_min_expiration_ttl" => set(&mut acl.token_min_expiration_ttl, item.duration()?),
            "token_max_expiration_ttl" => set(&mut acl.token_max_expiration_ttl, item.duration()?),
            _ => self.ignore(item)?,
        }
        Ok(())
    }

    pub(crate) fn tls(&mut self, tls: &mut TlsConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "http" => tls.http |= item.flag()?,
            "rpc" => tls.rpc |= item.flag()?,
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
