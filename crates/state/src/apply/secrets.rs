//! Variables and the keys that seal them. The state never sees either in clear.

use pannier_model::{Fingerprint, Index, KeyId, KeyUse, Lock, RootKey, Sealed, Variable, VariableKey};

use super::Writer;
use crate::refusal::require;
use crate::{LockChange, Refusal};

impl Writer<'_> {
    /// Stores a variable, or without items deletes it. With a `check_index`, only if it is still at that index.
    pub fn set_variable(
        &mut self,
        key: &VariableKey,
        items: Option<&Sealed>,
        check_index: Option<Index>,
    ) -> Result<(), Refusal> {
        if self.variable_at(key, check_index)?.is_some_and(|old| old.lock.is_some()) {
            return Err(Refusal::VariableLocked(key.path.clone()));
        }
        match items {
            Some(items) => self.store_variable(key, items, None),
            None => {
                self.state.variables.remove(key);
                Ok(())
            }
        }
    }

    /// Takes a lock that is free, or acts as the holder of one.
    pub fn use_lock(
        &mut self,
        key: &VariableKey,
        holder: &Fingerprint,
        change: &LockChange,
        check_index: Option<Index>,
    ) -> Result<(), Refusal> {
        let old = self.variable_at(key, check_index)?;
        let lock = old.as_ref().and_then(|old| old.lock.clone());
        let held = old.as_ref().filter(|_| lock.as_ref().is_some_and(|lock| lock.holder == *holder));
        match (change, held) {
            (LockChange::Acquire { .. }, _) if lock.is_some() => Err(Refusal::VariableLocked(key.path.clone())),
            (LockChange::Acquire { terms, items, keeps_items }, _) => {
                let items = old.as_ref().filter(|_| *keeps_items).map_or(items, |old| &old.items);
                self.store_variable(key, items, Some(Lock { holder: holder.clone(), terms: *terms }))
            }
            (LockChange::Write(items), Some(_)) => self.store_variable(key, items, lock),
            (LockChange::Release, Some(held)) => self.store_variable(key, &held.items, None),
            (LockChange::Write(_) | LockChange::Release, None) => Err(Refusal::LockNotHeld(key.path.clone())),
        }
    }

    /// A copy of the variable, if there is one. It is refused if its index is not the one expected.
    fn variable_at(&self, key: &VariableKey, check_index: Option<Index>) -> Result<Option<Variable>, Refusal> {
        let variable = self.state.variable(key);
        let found = variable.map_or(0, |variable| variable.modify_index);
        match check_index.filter(|expected| *expected != found) {
            Some(expected) => Err(Refusal::VariableChanged { path: key.path.clone(), expected, found }),
            None => Ok(variable.cloned()),
        }
    }

    fn store_variable(&mut self, key: &VariableKey, items: &Sealed, lock: Option<Lock>) -> Result<(), Refusal> {
        require(self.state.root_keys.contains_key(&items.key), "a variable sealed with an unknown key")?;
        let old = self.state.variable(key);
        let variable = Variable {
            key: key.clone(),
            items: items.clone(),
            create_index: old.map_or(self.index, |old| old.create_index),
            modify_index: self.index,
            created_at: old.map_or(self.at, |old| old.created_at),
            modified_at: self.at,
            lock,
        };
        self.state.variables.insert(key.clone(), variable.into());
        Ok(())
    }

    /// Records that a key exists. The key itself is never in the state.
    pub fn add_root_key(&mut self, id: KeyId, purpose: KeyUse) -> Result<(), Refusal> {
        require(!self.state.root_keys.contains_key(&id), "a key added twice")?;
        self.state.root_keys.insert(id, RootKey { id, purpose, create_index: self.index, created_at: self.at });
        Ok(())
    }
}
