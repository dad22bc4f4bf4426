//! Reading secrets, and keeping them fresh.

use std::collections::BTreeMap;

use pannier_model::{Span, Timestamp};
use serde_json::{Value, json};

use crate::{Failure, Session};

/// Vault has no blocking queries, so a secret without a lease is read again this often.
const REREAD_INTERVAL: Span = Span::minutes(5);
const INTERVAL_MIN: Span = Span::secs(1);

/// What a secret needs next, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Upkeep {
    Renew { lease: String, lifetime: Span },
    Replace { after: Span },
}

pub fn upkeep(secret: &Value, now: Timestamp) -> Upkeep {
    let data = &secret["data"];
    let lease = secret["lease_id"].as_str().unwrap_or_default();
    let seconds = |value: &Value| value.as_i64().filter(|count| *count > 0).map(Span::secs);
    let lifetime = seconds(&secret["lease_duration"]).or(seconds(&secret["auth"]["lease_duration"]));
    let nearly = |whole: Span| whole.over(10).times(9);
    let after = match lifetime {
        Some(lifetime) if !lease.is_empty() && secret["renewable"] == true => {
            return Upkeep::Renew { lease: lease.into(), lifetime };
        }
        _ if let (true, Some(end)) = (data["certificate"].is_string(), seconds(&data["expiration"])) => {
            nearly(Timestamp::default() + end - now)
        }
        // An AppRole's secret ID.
        _ if let Some(whole) = seconds(&data["secret_id_ttl"]) => nearly(whole),
        // A password that Vault rotates by itself.
        _ if let (false, Some(left)) = (data["rotation_period"].is_null(), seconds(&data["ttl"])) => {
            left + INTERVAL_MIN
        }
        Some(lifetime) if !lease.is_empty() || secret["auth"].is_object() => nearly(lifetime),
        _ => lifetime.map_or(REREAD_INTERVAL, nearly).min(REREAD_INTERVAL),
    };
    Upkeep::Replace { after: after.max(INTERVAL_MIN) }
}

/// In a KV store of version 2, `secret/db` is short for `secret/data/db`.
fn versioned(path: &str, mount: &str, part: &str) -> String {
    match format!("{path}/").strip_prefix(mount).map(|rest| rest.trim_end_matches('/')) {
        Some(rest) if !["data", "metadata", "subkeys"].contains(&rest.split('/').next().unwrap_or_default()) => {
            format!("{mount}{part}/{rest}")
        }
        _ => path.into(),
    }
}

impl Session {
    /// The path to use, and whether it is in a KV store of version 2.
    async fn resolve(&self, path: &str, part: &str) -> Result<(String, bool), Failure> {
        let mount = match self.request("GET", &format!("sys/internal/ui/mounts/{path}")).send().await {
            Err(failure) if failure.may_pass() => return Err(failure),
            // The request itself will give the better error.
            reply => reply.unwrap_or_default()["data"].clone(),
        };
        let mounted_at = mount["path"].as_str().filter(|_| mount["options"]["version"] == "2");
        Ok(mounted_at.map_or((path.into(), false), |mount| (versioned(path, mount, part), true)))
    }

    /// Null if there is no such secret.
    pub async fn read(&self, path: &str, query: &BTreeMap<String, String>) -> Result<Value, Failure> {
        let request = self.request("GET", &self.resolve(path, "data").await?.0);
        Ok(query.iter().fold(request, |request, (name, value)| request.query(name, value)).find().await?.body)
    }

    pub async fn write(&self, path: &str, data: &BTreeMap<String, String>) -> Result<Value, Failure> {
        let (path, is_versioned) = self.resolve(path, "data").await?;
        let body = if is_versioned { json!({"data": data}) } else { json!(data) };
        let reply = self.request("PUT", &path).body(&body).send().await?;
        Ok(if reply.is_null() { json!({}) } else { reply })
    }

    pub async fn list(&self, path: &str) -> Result<Value, Failure> {
        Ok(self.request("GET", &self.resolve(path, "metadata").await?.0).query("list", true).find().await?.body)
    }

    /// Returns how long the lease now lasts.
    pub async fn renew_lease(&self, lease: &str) -> Result<Span, Failure> {
        let reply = self.request("PUT", "sys/leases/renew").body(&json!({"lease_id": lease})).send().await?;
        Ok(Span::secs(reply["lease_duration"].as_i64().unwrap_or(0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_path_gains_its_part() {
        assert_eq!(versioned("kv/a/b", "kv/", "data"), "kv/data/a/b");
        assert_eq!(versioned("kv/data/a", "kv/", "data"), "kv/data/a");
        assert_eq!(versioned("kv/database", "kv/", "data"), "kv/data/database");
        assert_eq!(versioned("kv", "kv/", "metadata"), "kv/metadata/");
    }

    #[test]
    fn each_kind_of_secret_is_replaced_before_it_ends() {
        let after = |secret| match upkeep(&secret, Timestamp::default() + Span::secs(1000)) {
            Upkeep::Replace { after } => after,
            Upkeep::Renew { .. } => Span::ZERO,
        };
        assert_eq!(after(json!({"lease_duration": 2764800})), Span::minutes(5));
        assert_eq!(after(json!({"data": {"secret_id": "a", "secret_id_ttl": 3600}})), Span::secs(3240));
        assert_eq!(after(json!({"lease_duration": 10})), Span::secs(9));
        assert_eq!(after(json!({"lease_id": "a", "lease_duration": 1000})), Span::secs(900));
        assert_eq!(after(json!({"data": {"certificate": "", "expiration": 11000}})), Span::secs(9000));
        assert_eq!(after(json!({"lease_id": "a", "lease_duration": 10, "renewable": true})), Span::ZERO);
    }
}
