//! A server's `webhook` blocks, and the `dns` block.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use pannier_hcl::diagnostic::Fault;
use pannier_hcl::literal::Item;
use pannier_model::{NoticeKind, Secret};

use crate::read::Outcome;

/// Where the leader posts what happens.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Webhook {
    /// Many services take the URL for a password.
    pub url: Secret,
    pub headers: BTreeMap<String, Secret>,
    /// Empty for all.
    pub events: BTreeSet<NoticeKind>,
}

/// How the agent answers DNS for the built-in catalogue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DnsConfig {
    /// Empty if it does not.
    pub listen: BTreeSet<SocketAddr>,
    /// Whoever can reach those addresses learns what this token may read of services.
    pub token: Secret,
}

/// It takes the place of an earlier block of the same name.
pub(crate) fn add_webhook(webhooks: &mut BTreeMap<String, Webhook>, named: &Item) -> Outcome {
    let unnamed = |_| Fault::new(named.at.clone(), "a webhook needs a name").hint("webhook \"name\" { ... }");
    let mut webhook = Webhook::default();
    for item in named.items().map_err(unnamed)? {
        match item.name().as_str() {
            "url" => webhook.url = Secret(item.text()?),
            "headers" => webhook.headers.extend(item.map()?.into_iter().map(|(name, value)| (name, Secret(value)))),
            "events" => {
                for word in item.texts()? {
                    webhook.events.insert(word.parse().map_err(|error| item.invalid(error))?);
                }
            }
            _ => return Err(item.unknown(["url", "headers", "events"])),
        }
    }
    if !webhook.url.0.starts_with("http://") && !webhook.url.0.starts_with("https://") {
        let message = format!("webhook `{}` needs a `url` that starts with http:// or https://", named.key);
        return Err(Fault::new(named.at.clone(), message));
    }
    webhooks.insert(named.key.clone(), webhook);
    Ok(())
}

pub(crate) fn read_dns(dns: &mut DnsConfig, item: &Item) -> Outcome {
    match item.name().as_str() {
        "listen" => {
            let invalid = |_| item.invalid("expected addresses with their ports, such as [\"127.0.0.1:8653\"]");
            dns.listen = item.texts()?.iter().map(|text| text.parse().map_err(invalid)).collect::<Result<_, _>>()?;
        }
        "token" => dns.token = Secret(item.text()?),
        _ => return Err(item.unknown(["listen", "token"])),
    }
    Ok(())
}
