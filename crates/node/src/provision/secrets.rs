//! `secret` blocks: values from variables or Vault, which a task's settings refer to as `${secret.NAME.KEY}`.

use std::collections::BTreeMap;
use std::time::Duration;

use pannier_model::{Secret, SecretProvider, TaskEventKind, TaskSecret};
use pannier_node_core::Setback;
use pannier_template::Query;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Site, setback, vault};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

fn failure(why: impl ToString) -> Setback {
    setback(TaskEventKind::SetupFailure, why, false)
}

/// Returns once the task has each of them. They are read again for every start.
pub(super) async fn fetch(site: &Site) -> Result<(), Setback> {
    let task = site.placed().task;
    if task.secrets.is_empty() {
        return Ok(());
    }
    for block in &task.secrets {
        match block.provider.parse() {
            Ok(SecretProvider::Vault) if task.vault.is_none() => {
                return Err(failure(format!("secret {:?} is in Vault, and the task has no `vault` block", block.name)));
            }
            Ok(provider) => fetch_one(site, block, provider).await,
            // The task fails only if it refers to it.
            Err(_) => {}
        }
    }
    // No download may start with a reference in place of its password.
    let checked = site.with_environment(|environment| {
        environment.expand_value(&json!([task.config, task.artifacts, task.user]));
        environment.check_secrets()
    });
    checked.map_err(failure)
}

async fn fetch_one(site: &Site, block: &TaskSecret, provider: SecretProvider) {
    let path = site.with_environment(|environment| environment.expand(&block.path));
    let path = path.trim_matches('/');
    loop {
        let (ends_when, error) = match read(site, block, provider, path).await {
            Ok(Value::Object(items)) => {
                let items = items.into_iter().map(|(key, value)| (key, as_secret(value))).collect();
                return site.memo.edit(|memo| drop(memo.secrets.insert(block.name.clone(), items)));
            }
            Ok(_) => ("it exists", None),
            // A restart need not wait for a source that is away.
            Err(_) if site.memo.contents.borrow().secrets.contains_key(&block.name) => return,
            Err(error) => ("it can be read", Some(error)),
        };
        site.awaits(TaskEventKind::Setup, format!("secret {:?}, at {path:?}", block.name), ends_when, error);
        sleep(RETRY_PAUSE).await;
    }
}

/// Its items, or null if it does not exist.
async fn read(site: &Site, block: &TaskSecret, provider: SecretProvider, path: &str) -> Result<Value, String> {
    match provider {
        SecretProvider::Nomad => {
            let namespace = block.setting("namespace").unwrap_or(&site.placed().job.namespace);
            let query = Query::new(format!("var/{path}")).with("namespace", namespace);
            let reply = site.shell.leader.watch(&query, &site.own_identity().await, (0, RETRY_PAUSE)).await?;
            Ok(reply.body["Items"].clone())
        }
        SecretProvider::Vault => {
            let session = vault::session(site).ok_or("the task has no Vault token")?;
            let reply = session.read(path, &BTreeMap::new()).await.map_err(|failure| failure.to_string())?;
            let is_versioned = block.setting("engine") == Some("kv_v2");
            Ok(if is_versioned { &reply["data"]["data"] } else { &reply["data"] }.clone())
        }
    }
}

/// Vault also keeps numbers and lists, which become their JSON.
fn as_secret(value: Value) -> Secret {
    Secret(if let Value::String(text) = value { text } else { value.to_string() })
}
