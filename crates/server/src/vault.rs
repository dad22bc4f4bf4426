//! The servers' part in Vault's token roles: their own token, and those that they make for tasks.

use std::time::Duration;

use pannier_model::{Allocation, Job, Secret, Task, Vault, VaultGrant};
use pannier_state::Command;
use serde_json::json;
use tokio::time::sleep;

use crate::{Error, Server};

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

impl Server {
    /// Set if this server has a token to make others with.
    fn token_maker(&self) -> Option<&pannier_vault::Vault> {
        self.0.config.vault.as_ref().filter(|vault| !vault.config().token.0.is_empty())
    }

    pub(crate) async fn derive_vault_token(
        &self,
        alloc: &Allocation,
        task: &Task,
        block: &Vault,
    ) -> Result<Secret, Error> {
        let remedy = match self.0.config.vault {
            Some(_) => "give the servers' `vault` block a `token` or a `default_identity`",
            None => "the servers need a `vault` block with `enabled = true`",
        };
        let vault = self.token_maker().ok_or_else(|| Error::Invalid(format!("no token can be made; {remedy}")))?;
        // Vault would give it all of the server's own.
        if block.policies.is_empty() {
            return Err(Error::Invalid("the task's vault block names no policies, and it has no identity".into()));
        }
        let job = &alloc.job.spec;
        let meta = json!({
            "AllocationID": alloc.id, "JobID": job.id, "TaskGroup": alloc.group, "Task": task.name,
            "NodeID": alloc.node, "Namespace": job.namespace,
        });
        let session = vault.own_session(&block.namespace);
        let name = format!("{}-{}", alloc.id, task.name);
        let token = session.create_token(&block.policies, &name, meta).await;
        let token = token.map_err(|failure| Error::Failed(failure.to_string()))?;
        let grant = VaultGrant { accessor: token.accessor, alloc: alloc.id, namespace: block.namespace.clone() };
        // No task gets a token that would not be revoked.
        self.submit(Command::NoteVaultGrant(grant)).await.map(|_| token.secret)
    }

    /// Unless anyone may, a job asks only for the policies that its submitter's token has.
    pub async fn check_vault_policies(&self, job: &Job, token: Secret) -> Result<(), Error> {
        let Some(vault) = self.token_maker().filter(|vault| !vault.config().allows_unauthenticated) else {
            return Ok(());
        };
        let blocks = job.task_groups.iter().flat_map(|group| &group.tasks).filter_map(|task| task.vault.as_ref());
        for block in blocks.filter(|block| !block.policies.is_empty()) {
            if token.0.is_empty() {
                return Err(Error::Invalid(
                    "the job asks for Vault policies, so it needs VAULT_TOKEN to be set".into(),
                ));
            }
            let found = vault.session(token.clone(), &block.namespace).look_up().await;
            let (_, held) =
                found.map_err(|failure| Error::Invalid(format!("cannot check the Vault token: {failure}")))?;
            let is_held = |policy: &String| held.iter().any(|each| each == policy || each == "root");
            if let Some(policy) = block.policies.iter().find(|policy| !is_held(policy)) {
                return Err(Error::Invalid(format!("the Vault token lacks the policy {policy:?}")));
            }
        }
        Ok(())
    }

    pub(crate) async fn keep_vault_token(self) {
        let Some(session) = self.token_maker().map(|vault| vault.own_session("")) else { return };
        let mut complaint = None;
        loop {
            let renewed = async {
                let (token, _) = session.look_up().await?;
                if token.is_renewable { session.renew().await.map(Some) } else { Ok(None) }
            };
            match renewed.await {
                Ok(Some(token)) => sleep(token.lifetime.over(2).to_std().max(RETRY_INTERVAL / 2)).await,
                Ok(None) => return,
                Err(error) => {
                    if complaint.replace(error.clone()).as_ref() != Some(&error) {
                        tracing::warn!(%error, "cannot renew the server's Vault token");
                    }
                    sleep(RETRY_INTERVAL).await;
                }
            }
        }
    }

    /// Needs no word from a node, so the tokens of a lost one go too.
    pub(crate) async fn revoke_vault_tokens(self) {
        let Some(vault) = self.token_maker() else { return };
        let mut complaint = None;
        loop {
            let state = self.state();
            let mut revoked = Vec::new();
            let has_ended = |id| state.alloc(id).is_none_or(|alloc| alloc.client_status().is_terminal());
            for grant in state.vault_grants().filter(|grant| has_ended(grant.alloc)) {
                match vault.own_session(&grant.namespace).revoke_other(&grant.accessor).await {
                    Ok(()) => revoked.push(grant.accessor.clone()),
                    Err(error) => {
                        if complaint.replace(error.clone()).as_ref() != Some(&error) {
                            tracing::warn!(%error, "cannot revoke a task's Vault token");
                        }
                        if error.status().is_none() {
                            break;
                        }
                    }
                }
            }
            if !revoked.is_empty() {
                let _tried_again = self.submit(Command::DropVaultGrants(revoked)).await;
            }
            sleep(RETRY_INTERVAL).await;
        }
    }
}
