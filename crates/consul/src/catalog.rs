//! What other machines have registered.

use std::collections::BTreeSet;

use pannier_model::{host_and_port, listed};
use serde_json::{Value, json};

use crate::registry::OWNER;
use crate::{Consul, Failure, sidecar_id};

impl Consul {
    async fn instances(&self, name: &str, namespace: &str) -> Result<Value, Failure> {
        self.request("GET", &format!("catalog/service/{name}"), namespace).send().await
    }

    /// The addresses that Pannier's agents have registered with this tag. Nomad's may have the same name.
    pub async fn agents(&self, service: &str, tag: &str) -> Result<Vec<String>, Failure> {
        let is_ours = |each: &&Value| {
            each["ServiceMeta"][OWNER].is_string() && listed(&each["ServiceTags"]).iter().any(|each| each == tag)
        };
        let address = |each: &Value| {
            Some(host_and_port(each["ServiceAddress"].as_str()?, each["ServicePort"].as_u64()?.try_into().ok()?))
        };
        Ok(listed(&self.instances(service, "").await?).iter().filter(is_ours).filter_map(address).collect())
    }

    /// Removes instances and their sidecars, wherever they were registered. `own_node` is this Consul agent's name.
    pub async fn withdraw(
        &self,
        name: &str,
        namespace: &str,
        ids: &BTreeSet<String>,
        own_node: &Value,
    ) -> Result<(), Failure> {
        let sidecars = ids.iter().map(|id| sidecar_id(id)).collect();
        for (name, ids) in [(name, ids), (&sidecar_id(name), &sidecars)] {
            for instance in listed(&self.instances(name, namespace).await?) {
                let Some(id) = instance["ServiceID"].as_str().filter(|id| ids.contains(*id)) else { continue };
                // An agent would put back what is removed only from the catalogue.
                if instance["Node"] == *own_node && self.has_service(id, namespace).await? {
                    self.deregister(id, namespace).await?;
                } else {
                    let body = json!({"Node": instance["Node"], "ServiceID": id});
                    self.request("PUT", "catalog/deregister", namespace).body(&body).send().await?;
                }
            }
        }
        Ok(())
    }
}
