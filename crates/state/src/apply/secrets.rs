//! Variables and the keys that seal them. The state never sees either in clear.

use pannier_model::{Index, KeyId, KeyUse, RootKey, Sealed, Variable, VariableKey};

use super::Writer;
use crate::Refusal;
use crate::refusal::require;

impl Writer<'_> {
    /// Stores a variable, or without items deletes it. With a `check_index`, only if it is still at that index.
    pub fn set_variable(
        &mut self,
        key: &VariableKey,
        items: Option<&Sealed>,
        check_index: Option<Index>,
    ) -> Result<(), Refusal> {
        let old = self.state.variable(key);
        let found = old.map_or(0, |old| old.modify_index);
        if let Some(expected) = check_index.filter(|expected| *expected != found) {
            return Err(Refusal::VariableChanged { path: key.path.clone(), expected, found });
        }
        let Some(items) = items.cloned() else {
            self.state.variables.remove(key);
            return Ok(());
        };
        require(self.state.root_keys.contains_key(&items.key), "a variable sealed with an unknown key")?;
        let (create_index, created_at) = old.map_or((self.index, self.at), |old| (old.create_index, old.created_at));
        let modify_index = self.index;
        let modified_at = self.at;
        let variable = Variable { key: key.clone(), items, create_index, modify_index, created_at, modified_at };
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
