//! Who may do what. No planner reads any of it, so recovery cannot depend on a policy.

use std::sync::Arc;

use imbl::OrdMap;
use pannier_model::{AclPolicy, AclRole, AclToken, Fingerprint, Index, RoleId, TokenId};
use serde::{Deserialize, Serialize};

use crate::State;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Access {
    pub policies: OrdMap<String, Arc<AclPolicy>>,
    pub roles: OrdMap<RoleId, Arc<AclRole>>,
    pub tokens: OrdMap<TokenId, Arc<AclToken>>,
    by_fingerprint: OrdMap<Fingerprint, TokenId>,
    /// Zero until the first token is made.
    pub bootstrap_index: Index,
}

/// A change to policies, roles or tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AccessChange {
    PutPolicy(AclPolicy),
    DeletePolicy(String),
    CreateRole(AclRole),
    UpdateRole(AclRole),
    DeleteRole(RoleId),
    /// Only if `reset_index` is the index of the last bootstrap, or there was none.
    Bootstrap {
        token: AclToken,
        reset_index: Option<Index>,
    },
    CreateToken(AclToken),
    /// It never brings back one that was deleted.
    UpdateToken(AclToken),
    DeleteToken(TokenId),
}

impl Access {
    /// Stores or removes a token, and keeps the index by fingerprint in step.
    pub fn set_token(&mut self, id: TokenId, new: Option<Arc<AclToken>>) {
        if let Some(old) = self.tokens.remove(&id) {
            self.by_fingerprint.remove(&old.fingerprint);
        }
        if let Some(new) = new {
            self.by_fingerprint.insert(new.fingerprint.clone(), id);
            self.tokens.insert(id, new);
        }
    }
}

impl State {
    pub fn policy(&self, name: &str) -> Option<&AclPolicy> {
        self.access.policies.get(name).map(|policy| &**policy)
    }

    /// In the order of their names.
    pub fn policies(&self) -> impl Iterator<Item = &AclPolicy> {
        self.access.policies.values().map(|policy| &**policy)
    }

    pub fn role(&self, id: RoleId) -> Option<&AclRole> {
        self.access.roles.get(&id).map(|role| &**role)
    }

    /// A role's name is unique, but can change, so tokens refer to its ID.
    pub fn role_named(&self, name: &str) -> Option<&AclRole> {
        self.roles().find(|role| role.name == name)
    }

    pub fn roles(&self) -> impl Iterator<Item = &AclRole> {
        self.access.roles.values().map(|role| &**role)
    }

    pub fn token(&self, id: TokenId) -> Option<&AclToken> {
        self.access.tokens.get(&id).map(|token| &**token)
    }

    /// The token whose secret has this fingerprint. The state holds no secret itself.
    pub fn token_with(&self, fingerprint: &Fingerprint) -> Option<&AclToken> {
        self.token(*self.access.by_fingerprint.get(fingerprint)?)
    }

    pub fn tokens(&self) -> impl Iterator<Item = &AclToken> {
        self.access.tokens.values().map(|token| &**token)
    }

    /// `None` until the first token is made.
    pub fn bootstrap_index(&self) -> Option<Index> {
        Some(self.access.bootstrap_index).filter(|index| *index > 0)
    }
}
