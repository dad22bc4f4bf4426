//! Locks on variables. The state says who holds one, and the term's clocks say for how long.

use std::sync::Arc;
use std::time::Duration;

use pannier_host::{new_id, uptime};
use pannier_leader::Request;
use pannier_model::{Index, Items, Lock, LockTerms, Secret, TokenId, Variable, VariableError, VariableKey};
use pannier_state::{Command, LockChange, Refusal};
use tokio::time::sleep;

use crate::term::Term;
use crate::tokens::fingerprint;
use crate::variables::place;
use crate::{Error, Server, lock};

const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(1);

fn invalid(error: VariableError) -> Error {
    Error::Invalid(error.to_string())
}

fn not_held(key: &VariableKey) -> Error {
    Error::Refused(Refusal::LockNotHeld(key.path.clone()))
}

pub(crate) async fn expire_locks(term: Arc<Term>) {
    loop {
        sleep(EXPIRY_CHECK_INTERVAL).await;
        let releases = lock(&term.lock_clocks).take_expired(uptime());
        for release in releases {
            // If the term ends first, the next leader counts again.
            let _ended = term.queue(Request::Apply(release)).await;
        }
    }
}

impl Server {
    /// Returns the lock's ID. Without items, a variable that exists keeps its own.
    pub async fn acquire_lock(
        &self,
        key: &VariableKey,
        items: &Items,
        terms: LockTerms,
        check_index: Option<Index>,
    ) -> Result<(Secret, Index), Error> {
        key.check_locked(items).and_then(|()| terms.check()).map_err(invalid)?;
        let keeps_items = items.is_empty();
        let change = LockChange::Acquire { terms, items: self.seal(&place(key), items).await?, keeps_items };
        let id = Secret(TokenId::from_bits(new_id()).to_string());
        let wanted = Lock { holder: fingerprint(&id), terms };
        // The clock must be that of the term which commits the lock.
        let term = self.term_with_room().await?;
        lock(&term.lock_clocks).start(key, &wanted, uptime());
        let outcome = term
            .submit(Command::UseLock { key: key.clone(), holder: wanted.holder.clone(), change, check_index })
            .await;
        if let Err(Error::Refused(_)) = outcome {
            lock(&term.lock_clocks).forget(key, &wanted.holder);
        }
        Ok((id, outcome?))
    }

    /// Returns the variable. A leader that has been deposed renews nothing.
    pub async fn renew_lock(&self, key: &VariableKey, id: &Secret) -> Result<Variable, Error> {
        let term = self.term().await?;
        term.confirm().await?;
        let variable = self.state().variable(key).cloned().ok_or_else(|| not_held(key))?;
        let held = variable.lock.as_ref().filter(|held| held.holder == fingerprint(id));
        let is_renewed = held.is_some_and(|held| lock(&term.lock_clocks).renew(key, held, uptime()));
        if is_renewed { Ok(variable) } else { Err(not_held(key)) }
    }

    /// Changes the items of a variable whose lock the caller holds.
    pub async fn put_locked_variable(
        &self,
        key: &VariableKey,
        id: &Secret,
        items: &Items,
        check_index: Option<Index>,
    ) -> Result<Index, Error> {
        key.check_locked(items).map_err(invalid)?;
        let holder = fingerprint(id);
        let term = self.term().await?;
        if !lock(&term.lock_clocks).is_running(key, &holder, uptime()) {
            return Err(not_held(key));
        }
        let change = LockChange::Write(self.seal(&place(key), items).await?);
        self.submit(Command::UseLock { key: key.clone(), holder, change, check_index }).await
    }

    /// Frees the lock at once, without its delay.
    pub async fn release_lock(&self, key: &VariableKey, id: &Secret) -> Result<Index, Error> {
        let holder = fingerprint(id);
        let term = self.term().await?;
        let change = LockChange::Release;
        let index = term
            .submit(Command::UseLock { key: key.clone(), holder: holder.clone(), change, check_index: None })
            .await?;
        lock(&term.lock_clocks).forget(key, &holder);
        Ok(index)
    }
}
