//! What tasks look up: services, variables, and the keys behind those.

use pannier_model::{Allocation, KeyId, KeyUse, Namespace, Registration, RootKey, Variable, VariableKey, VaultGrant};

use crate::State;

impl State {
    pub fn variable(&self, key: &VariableKey) -> Option<&Variable> {
        self.variables.get(key).map(|variable| &**variable)
    }

    /// By namespace, then by path.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.variables.values().map(|variable| &**variable)
    }

    /// The keys that seal secrets and sign identities, without their material.
    pub fn root_keys(&self) -> impl Iterator<Item = &RootKey> {
        self.root_keys.values()
    }

    /// The newest for this use.
    pub fn active_key(&self, purpose: KeyUse) -> Option<KeyId> {
        self.root_keys().filter(|key| key.purpose == purpose).max_by_key(|key| key.create_index).map(|key| key.id)
    }

    /// The Vault tokens that were made for tasks, and must be revoked after them.
    pub fn vault_grants(&self) -> impl Iterator<Item = &VaultGrant> {
        self.vault_grants.values()
    }

    /// The instances of one service in the built-in catalogue.
    pub fn registrations_of(&self, namespace: &Namespace, name: &str) -> Vec<(&Allocation, &Registration)> {
        let allocs = self.allocs_by_service.of(&(namespace.clone(), name.into())).filter_map(|id| self.alloc(*id));
        allocs.flat_map(|alloc| named(alloc, name)).collect()
    }

    /// Its tasks run and its checks pass, by the word of a node that is up.
    pub fn is_healthy(&self, alloc: &Allocation, service: &Registration) -> bool {
        !service.is_failing && self.is_node_ready(alloc.node)
    }

    /// The first service in the group's `wait_for` that has no healthy instance.
    pub fn awaited_service<'a>(&self, namespace: &Namespace, group: &'a pannier_model::TaskGroup) -> Option<&'a str> {
        let is_up = |name| self.registrations_of(namespace, name).iter().any(|(alloc, it)| self.is_healthy(alloc, it));
        group.wait_for.iter().map(String::as_str).find(|name| !is_up(name))
    }

    /// The whole catalogue, by namespace and name.
    pub fn registrations(&self) -> impl Iterator<Item = (&Allocation, &Registration)> {
        let links = self.allocs_by_service.iter();
        links.flat_map(|((_, name), id)| self.alloc(*id).into_iter().flat_map(move |alloc| named(alloc, name)))
    }
}

fn named<'a>(alloc: &'a Allocation, name: &str) -> impl Iterator<Item = (&'a Allocation, &'a Registration)> {
    alloc.served().filter(move |each| each.name == name).map(move |each| (alloc, each))
}
