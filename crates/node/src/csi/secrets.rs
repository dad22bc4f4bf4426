//! The secrets of a call. Those in a variable are fetched from the leader each time, and never written down.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pannier_csi as csi;
use pannier_model::{CallError, CallErrorKind, Secrets, VariableKey};
use pannier_protocol::ToServer;
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::shell::Shell;

const PATIENCE: Duration = Duration::from_secs(5);

type Reply = Result<Option<Secrets>, String>;
type Waiting = BTreeMap<u64, oneshot::Sender<Reply>>;

/// The reads that the leader has yet to answer.
#[derive(Default)]
pub(crate) struct SecretReads(Mutex<Waiting>);

impl SecretReads {
    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn answer(&self, id: u64, reply: Reply) {
        let _too_late = self.waiting().remove(&id).map(|reader| reader.send(reply));
    }
}

fn unreadable(variable: &VariableKey, why: &str) -> CallError {
    CallError::new(CallErrorKind::NotSent, format!("cannot read the secrets in variable {:?}: {why}", variable.path))
}

async fn read(shell: &Shell, variable: &VariableKey) -> Result<Option<Secrets>, CallError> {
    let (id, (reader, reply)) = (pannier_host::new_id() as u64, oneshot::channel());
    shell.secret_reads.waiting().insert(id, reader);
    shell.send(ToServer::ReadSecrets { id, variable: variable.clone() });
    let reply = timeout(PATIENCE, reply).await.ok().and_then(Result::ok);
    shell.secret_reads.waiting().remove(&id);
    // The call was allowed under a lease, which may have ended during this wait.
    let reply = reply.filter(|_| shell.has_lease()).unwrap_or(Err("the leader did not answer".into()));
    reply.map_err(|why| unreadable(variable, &why))
}

pub(super) async fn secrets(shell: &Shell, secrets: &Secrets) -> Result<csi::Secrets, CallError> {
    let Some(variable) = &secrets.variable else { return Ok(csi::Secrets(secrets.given.clone())) };
    let stored = read(shell, variable).await?.ok_or_else(|| unreadable(variable, "it does not exist"))?;
    Ok(csi::Secrets(stored.with(secrets).given))
}

/// For a detach, which a variable that was deleted must not keep from being tried.
pub(super) async fn secrets_if_any(shell: &Shell, secrets: &Secrets) -> Result<csi::Secrets, CallError> {
    let Some(variable) = &secrets.variable else { return Ok(csi::Secrets(secrets.given.clone())) };
    Ok(csi::Secrets(read(shell, variable).await?.unwrap_or_default().with(secrets).given))
}
