//! Changes to policies, roles and tokens.

use pannier_model::{AclPolicy, AclRole, AclToken, Span, Stamp};

use super::Writer;
use crate::{AccessChange, Refusal};

/// For so long a token's holder is told that it has expired. It is dropped when the next one is made.
const EXPIRED_KEPT: Span = Span::hours(1);

pub(super) fn unknown(noun: &'static str, name: impl ToString) -> Refusal {
    Refusal::Unknown { noun, name: name.to_string() }
}

impl Writer<'_> {
    /// The indexes for a record that this command makes or changes.
    pub fn stamp(&self, earlier: Option<Stamp>) -> Stamp {
        Stamp { created: earlier.map_or(self.index, |earlier| earlier.created), modified: self.index }
    }

    /// Stores or deletes a policy, a role or a token.
    pub fn change_access(&mut self, change: &AccessChange) -> Result<(), Refusal> {
        match change {
            AccessChange::PutPolicy(policy) => {
                let stamp = self.stamp(self.state.policy(&policy.name).map(|old| old.stamp));
                self.state.access.policies.insert(policy.name.clone(), AclPolicy { stamp, ..policy.clone() }.into());
            }
            AccessChange::DeletePolicy(name) => drop(self.state.access.policies.remove(name)),
            AccessChange::CreateRole(role) => self.put_role(role, None)?,
            AccessChange::UpdateRole(role) => {
                let old = self.state.role(role.id).ok_or_else(|| unknown("ACL role", role.id))?;
                self.put_role(role, Some(old.stamp))?;
            }
            AccessChange::DeleteRole(id) => {
                self.state.access.roles.remove(id).ok_or_else(|| unknown("ACL role", id))?;
            }
            AccessChange::Bootstrap { token, reset_index } => {
                if let Some(last) = self.state.bootstrap_index().filter(|last| Some(*last) != *reset_index) {
                    return Err(Refusal::Bootstrapped(last));
                }
                self.state.access.bootstrap_index = self.index;
                self.create_token(token)?;
            }
            AccessChange::CreateToken(token) => self.create_token(token)?,
            AccessChange::UpdateToken(token) => {
                let old = self.state.token(token.accessor).ok_or_else(|| unknown("ACL token", token.accessor))?;
                self.put_token(token, Some(old.stamp));
            }
            AccessChange::DeleteToken(id) => {
                self.state.token(*id).ok_or_else(|| unknown("ACL token", id))?;
                self.state.access.set_token(*id, None);
            }
        }
        Ok(())
    }

    fn put_role(&mut self, role: &AclRole, earlier: Option<Stamp>) -> Result<(), Refusal> {
        if self.state.role_named(&role.name).is_some_and(|other| other.id != role.id) {
            return Err(Refusal::RoleExists(role.name.clone()));
        }
        let stamp = self.stamp(earlier);
        self.state.access.roles.insert(role.id, AclRole { stamp, ..role.clone() }.into());
        Ok(())
    }

    /// Also drops the tokens that expired long ago.
    pub fn create_token(&mut self, token: &AclToken) -> Result<(), Refusal> {
        if self.state.token_with(&token.fingerprint).is_some() {
            return Err(Refusal::SecretTaken);
        }
        let is_over = |old: &&AclToken| old.expires_at().is_some_and(|end| end + EXPIRED_KEPT < self.at);
        for id in self.state.tokens().filter(is_over).map(|old| old.accessor).collect::<Vec<_>>() {
            self.state.access.set_token(id, None);
        }
        self.put_token(token, None);
        Ok(())
    }

    fn put_token(&mut self, token: &AclToken, earlier: Option<Stamp>) {
        let stamp = self.stamp(earlier);
        self.state.access.set_token(token.accessor, Some(AclToken { stamp, ..token.clone() }.into()));
    }
}
