//! The secrets of a call. The leader opens them each time, so they are never written down in the clear.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use pannier_csi as csi;
use pannier_model::{CallError, CallErrorKind, MountOptions, Secrets, VariableKey};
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

fn unreadable(variable: Option<&VariableKey>, why: &str) -> CallError {
    let place = variable.map(|variable| format!(" in variable {:?}", variable.path)).unwrap_or_default();
    CallError::new(CallErrorKind::NotSent, format!("cannot read the secrets{place}: {why}"))
}

async fn ask(shell: &Shell, question: impl FnOnce(u64) -> ToServer) -> Reply {
    let id = pannier_host::new_id() as u64;
    let (reader, reply) = oneshot::channel();
    shell.secret_reads.waiting().insert(id, reader);
    shell.send(question(id));
    let reply = timeout(PATIENCE, reply).await.ok().and_then(Result::ok);
    shell.secret_reads.waiting().remove(&id);
    // The call was allowed under a lease, which may have ended during this wait.
    reply.filter(|_| shell.has_lease()).unwrap_or(Err("the leader did not answer".into()))
}

async fn gather(shell: &Shell, secrets: &Secrets, needs_variable: bool) -> Result<csi::Secrets, CallError> {
    let mut all = Secrets::default();
    if let Some(variable) = &secrets.variable {
        let stored = ask(shell, |id| ToServer::ReadSecrets { id, variable: variable.clone() }).await;
        match stored.map_err(|why| unreadable(Some(variable), &why))? {
            None if needs_variable => return Err(unreadable(Some(variable), "it does not exist")),
            stored => all = stored.unwrap_or_default(),
        }
    }
    all = all.with(secrets);
    if secrets.has_sealed() {
        let opened = ask(shell, |id| ToServer::OpenSecrets { id, sealed: secrets.given.clone() }).await;
        all = all.with(&opened.map_err(|why| unreadable(None, &why))?.unwrap_or_default());
    }
    Ok(csi::Secrets(all.given))
}

pub(crate) async fn secrets(shell: &Shell, secrets: &Secrets) -> Result<csi::Secrets, CallError> {
    gather(shell, secrets, true).await
}

pub(super) async fn mount_options(shell: &Shell, sealed: &MountOptions) -> Result<MountOptions, CallError> {
    let mut opened = sealed.clone();
    opened.set_secret_flags(secrets(shell, &sealed.secret_flags().into()).await?.0);
    Ok(opened)
}

/// For a detach, which a variable that was deleted must not keep from being tried.
pub(super) async fn secrets_if_any(shell: &Shell, secrets: &Secrets) -> Result<csi::Secrets, CallError> {
    gather(shell, secrets, false).await
}
