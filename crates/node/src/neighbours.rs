//! What the node knows of Consul, Vault and its cloud.
//!
//! It is kept while they are away, also across the agent's restart, so that no task is moved or stopped for that.

use std::collections::BTreeMap;
use std::time::Duration;

use pannier_database::Database;
use pannier_model::NodeFacts;
use tokio::time::timeout;

use crate::Config;
use crate::shell::blocking;

const KEY: &str = "neighbours";
const PATIENCE: Duration = Duration::from_secs(2);
const CLOUD_PATIENCE: Duration = Duration::from_secs(5);
/// The newest that works with a Consul which does not say what it supports.
const OLDEST_ENVOY: &str = "1.11.2";

pub(crate) struct Neighbours {
    database: Database,
    attributes: BTreeMap<String, String>,
    /// What a cloud says of a machine holds for as long as that runs, so it is asked only until it answers.
    has_heard_cloud: bool,
}

impl Neighbours {
    pub fn recall(database: Database) -> std::io::Result<Self> {
        Ok(Self { attributes: database.get(KEY)?.unwrap_or_default(), database, has_heard_cloud: false })
    }

    async fn ask_cloud(&mut self, config: &Config) -> Option<BTreeMap<String, String>> {
        let cloud = config.cloud.as_ref().filter(|_| !self.has_heard_cloud)?;
        let answer = match timeout(CLOUD_PATIENCE, cloud.attributes()).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err("its metadata service does not answer".into()),
        };
        self.has_heard_cloud = answer.is_ok();
        answer.inspect_err(|error| tracing::warn!(%error, "cannot ask the cloud about this machine")).ok()
    }

    pub async fn add_to(&mut self, facts: &mut NodeFacts, config: &Config) {
        let of_consul = async { timeout(PATIENCE, config.consul.as_ref()?.attributes()).await.ok()?.ok() };
        let of_vault = async { timeout(PATIENCE, config.vault.as_ref()?.attributes()).await.ok()?.ok() };
        let (of_consul, of_vault, of_cloud) = tokio::join!(of_consul, of_vault, self.ask_cloud(config));
        let mut known = self.attributes.clone();
        known.retain(|name, _| match name.trim_start_matches("unique.").split('.').next() {
            Some("vault") => config.vault.is_some() && of_vault.is_none(),
            Some("platform") => config.cloud.is_some() && of_cloud.is_none(),
            _ => config.consul.is_some() && of_consul.is_none(),
        });
        known.extend(of_consul.into_iter().flatten().chain(of_vault.into_iter().flatten()));
        known.extend(of_cloud.into_iter().flatten());
        if std::mem::replace(&mut self.attributes, known.clone()) != known {
            let database = self.database.clone();
            let known = known.clone();
            let saved = blocking(move || database.set(KEY, &known)).await;
            saved.unwrap_or_else(|error| tracing::warn!(%error, "cannot write down what is known of Consul and Vault"));
        }

        let envoy = known.get("consul.envoy").map_or(OLDEST_ENVOY, String::as_str);
        let image = "docker.io/envoyproxy/envoy:v${NOMAD_envoy_version}";
        for (key, usual) in [("sidecar_image", image), ("log_level", "info"), ("proxy_concurrency", "1")] {
            let value = facts.meta.entry(format!("connect.{key}").into()).or_insert(usual.into());
            *value = value.replace("${NOMAD_envoy_version}", envoy).into();
        }
        facts.add_attributes(known);
    }
}
