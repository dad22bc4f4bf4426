//! A task's Vault token: got, renewed, replaced when it ends, and revoked.

use std::sync::Arc;
use std::time::Duration;

use pannier_model::{Span, TaskEventKind};
use pannier_node_core::{Setback, TaskKey};
use pannier_protocol::{Credential, Wanted};
use pannier_vault::{Failure, Session, Vault};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::memo::VaultToken;
use super::{Change, Memo, Site, setback};
use crate::leader::petition;
use crate::shell::Shell;

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How long a restart waits to hear whether its old token still holds.
const LOOK_UP_PATIENCE: Duration = Duration::from_secs(3);
/// A token near its `max_ttl` is renewed for less and less. With this little left it is replaced.
const LIFETIME_MIN: Span = Span::secs(2);

pub(super) fn session(site: &Site) -> Option<Session> {
    let token = site.memo.contents.borrow().vault.clone()?;
    Some(site.shell.config.vault.as_ref()?.session(token.secret, &token.namespace))
}

pub(super) fn variables(site: &Site) -> Vec<(String, String)> {
    let is_shown = site.placed().task.vault.as_ref().is_some_and(|block| block.env);
    let Some(token) = site.memo.contents.borrow().vault.clone().filter(|_| is_shown) else { return Vec::new() };
    let usual = site.shell.config.vault.iter().map(|vault| vault.config().namespace.clone());
    let namespace = [token.namespace].into_iter().chain(usual).find(|name| !name.is_empty());
    [("VAULT_TOKEN".into(), token.secret.0)]
        .into_iter()
        .chain(namespace.map(|it| ("VAULT_NAMESPACE".into(), it)))
        .collect()
}

/// Vault has said no, as opposed to being away or sealed.
fn is_refusal(failure: &Failure) -> bool {
    matches!(failure.status(), Some(400 | 403))
}

async fn ask(site: &Site, vault: &Vault, block: &pannier_model::Vault) -> Result<VaultToken, String> {
    let namespace = block.namespace.clone();
    match petition(&site.shell, &site.launch.key, Wanted::Vault).await? {
        Credential::VaultToken(secret) => Ok(VaultToken { secret, namespace, is_ours: false }),
        Credential::Identity { token, .. } => {
            let token = vault.sign_in(&token, &block.role, &namespace).await.map_err(|failure| failure.to_string())?;
            Ok(VaultToken { secret: token.secret, namespace, is_ours: true })
        }
    }
}

async fn replace(site: &Site, vault: &Vault, block: &pannier_model::Vault) {
    let token = loop {
        match ask(site, vault, block).await {
            Ok(token) => break token,
            Err(why) => site.awaits(TaskEventKind::Vault, "a Vault token".into(), "Vault issues one", Some(why)),
        }
        sleep(RETRY_PAUSE).await;
    };
    site.stop_awaiting();
    site.memo.edit(|memo| {
        // Leases end with the token that took them.
        memo.replies.retain(|_, (reply, _)| reply["lease_id"].as_str().is_none_or(str::is_empty));
        memo.vault = Some(token);
    });
}

async fn write_file(site: &Site, block: &pannier_model::Vault) -> Result<(), String> {
    match session(site).filter(|_| !block.disable_file) {
        Some(session) => site.write_secret("secrets/vault_token", &session.token.0).await.map(drop),
        None => Ok(()),
    }
}

pub(super) async fn provide(
    site: &Arc<Site>,
    keepers: &mut JoinSet<()>,
    changes: &mpsc::UnboundedSender<Change>,
) -> Result<(), Setback> {
    let Some(block) = site.placed().task.vault.clone() else { return Ok(()) };
    let absent = || setback(TaskEventKind::SetupFailure, "this node's `vault` block is not enabled", false);
    let vault = site.shell.config.vault.clone().ok_or_else(absent)?;
    let is_running = site.shell.running.borrow().contains_key(&site.launch.key);
    let is_usable = match session(site) {
        // The keeper finds out, and applies the change_mode.
        Some(_) if is_running => true,
        Some(held) => {
            !matches!(timeout(LOOK_UP_PATIENCE, held.look_up()).await, Ok(Err(failure)) if is_refusal(&failure))
        }
        None => false,
    };
    if !is_usable {
        replace(site, &vault, &block).await;
    }
    write_file(site, &block).await.map_err(|why| setback(TaskEventKind::SetupFailure, why, true))?;
    let site = site.clone();
    let changes = changes.clone();
    keepers.spawn(async move {
        while let Some(session) = session(&site).filter(|_| !block.allow_token_expiration) {
            renew_while_possible(&site, &session).await;
            replace(&site, &vault, &block).await;
            write_file(&site, &block).await.unwrap_or_else(|why| site.note(TaskEventKind::Vault, why));
            let mode = block.change_mode;
            let signal = block.change_signal.clone();
            let _stopped = changes.send(
                Change { mode, is_rolling: false, signal, script: None, why: "Vault token replaced".into() }
                    .owed(&site),
            );
        }
    });
    Ok(())
}

async fn renew_while_possible(site: &Site, session: &Session) {
    let mut longest = Span::ZERO;
    loop {
        let renewed = match session.renew().await {
            // Not every token can be renewed, and one that cannot may still be good.
            Err(failure) if is_refusal(&failure) => session.look_up().await.map(|(token, _)| token),
            outcome => outcome,
        };
        match renewed {
            Ok(token) if token.lifetime == Span::ZERO && longest == Span::ZERO => std::future::pending().await,
            Ok(token) if token.lifetime <= LIFETIME_MIN.min(longest.over(2)).max(longest.over(10)) => return,
            Ok(token) => {
                longest = longest.max(token.lifetime);
                sleep(token.lifetime.over(2).to_std()).await;
            }
            Err(failure) if is_refusal(&failure) => return,
            Err(failure) => {
                site.note(TaskEventKind::Vault, format!("Cannot renew the Vault token: {failure}"));
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}

/// Forgets what a task was given. A token that cannot be revoked now ends by itself.
pub(crate) fn revoke(shell: &Shell, key: &TaskKey) {
    let token = Memo::open(shell, key).forget().vault.filter(|token| token.is_ours);
    if let Some((token, vault)) = token.zip(shell.config.vault.as_ref()) {
        let session = vault.session(token.secret, &token.namespace);
        shell.spawn(async move { drop(session.revoke().await) });
    }
}
