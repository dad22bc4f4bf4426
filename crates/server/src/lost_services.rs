//! A lost node cannot take its services out of Consul, so the leader does.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use pannier_consul::{Consul, Failure};
use pannier_model::{ClientStatus, ServiceProvider};
use pannier_state::State;
use tokio::time::{Instant, sleep};

use crate::Server;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// The node's own Consul agent, if it lives, puts them back about once a minute.
const REPEAT_INTERVAL: Duration = Duration::from_secs(5);

/// IDs, by the service's name and namespace.
type Stranded = BTreeMap<(String, String), BTreeSet<String>>;

fn stranded(state: &State) -> Stranded {
    let allocs = state.unready_nodes().flat_map(|node| state.unfinished_on(node));
    let services =
        allocs.filter(|alloc| alloc.client_status() != ClientStatus::Unknown).flat_map(|it| &it.report.services);
    let mut found = Stranded::new();
    for service in services.filter(|service| service.provider == ServiceProvider::Consul) {
        found.entry((service.name.clone(), service.consul_namespace.clone())).or_default().insert(service.id.clone());
    }
    found
}

async fn withdraw(consul: &Consul, stranded: &Stranded) -> Result<(), Failure> {
    let agent = consul.describe().await?;
    let mut outcome = Ok(());
    for ((name, namespace), ids) in stranded {
        outcome = outcome.and(consul.withdraw(name, namespace, ids, &agent["Config"]["NodeName"]).await);
    }
    outcome
}

impl Server {
    pub(crate) async fn withdraw_lost_services(self) {
        let Some(consul) = &self.0.config.consul else { return };
        let mut changes = self.watch();
        let mut known = Stranded::new();
        let mut due = Instant::now();
        let mut complaint = None;
        loop {
            let found = stranded(&changes.borrow_and_update().clone());
            if found.is_empty() && changes.changed().await.is_err() {
                return;
            }
            if !found.is_empty() && (found != known || Instant::now() >= due) {
                let failure = withdraw(consul, &found).await.err();
                if let Some(error) = failure.as_ref().filter(|_| failure != complaint) {
                    tracing::warn!(%error, "cannot take a lost node's services out of Consul");
                }
                (complaint, due) = (failure, Instant::now() + REPEAT_INTERVAL);
            }
            known = found;
            sleep(LOOK_INTERVAL).await;
        }
    }
}
