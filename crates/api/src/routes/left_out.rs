//! Nomad's routes that Pannier leaves out. Each says why.

use axum::http::StatusCode;

use crate::error::Error;

/// Each path stands for all below it too.
const LEFT_OUT: &[(&str, &str)] = &[
    (
        "acl/auth-method acl/auth-methods acl/binding-rule acl/binding-rules acl/login acl/oidc",
        "it has no single sign-on",
    ),
    (
        "operator/license quota quota-usages quotas recommendation recommendations sentinel",
        // Nomad's tools look for these words.
        "it is a Nomad Enterprise only endpoint",
    ),
    ("agent/keyring", "its servers do not gossip, and TLS protects what they say"),
    ("agent/schedulers", "it has one scheduler, and no pool of workers"),
    ("agent/host agent/pprof", "use /v1/doctor and /v1/explain"),
    (
        "operator/autopilot/configuration",
        "a server leaves only when it is removed, and a new one votes once it has caught up",
    ),
    ("operator/keyring/key", "old keys are kept for what they sealed or signed"),
];

pub fn refusal(path: &str) -> Option<Error> {
    let path = path.strip_prefix("/v1/")?;
    let covers = |start: &&str| path.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let (start, why) = LEFT_OUT.iter().find_map(|(starts, why)| Some((starts.split(' ').find(covers)?, why)))?;
    Some(Error::Status(StatusCode::NOT_IMPLEMENTED, format!("Pannier leaves out /v1/{start}: {why}")))
}
