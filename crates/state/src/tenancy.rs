//! Namespaces and node pools.

use imbl::OrdMap;
use pannier_model::*;
use serde::{Deserialize, Serialize};

use crate::State;

const BUILT_IN: Stamp = Stamp { created: 1, modified: 1 };

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tenancy {
    pub namespaces: OrdMap<Namespace, NamespaceRecord>,
    pub pools: OrdMap<String, NodePool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TenancyChange {
    PutNamespace(NamespaceRecord),
    DeleteNamespace(Namespace),
    PutPool(NodePool),
    DeletePool(String),
}

impl Default for Tenancy {
    fn default() -> Self {
        let (name, description) = (Namespace::standard(), "Default shared namespace".into());
        let standard = NamespaceRecord { name, description, stamp: BUILT_IN, ..NamespaceRecord::default() };
        let pools =
            [(NodePool::ALL, "Every node"), (NodePool::STANDARD, "Nodes that name no pool")].map(|(name, about)| {
                let pool =
                    NodePool { name: name.into(), description: about.into(), stamp: BUILT_IN, ..Default::default() };
                (pool.name.clone(), pool)
            });
        Self { namespaces: OrdMap::unit(Namespace::standard(), standard), pools: pools.into_iter().collect() }
    }
}

impl Tenancy {
    pub fn record_namespace(&mut self, name: &Namespace, stamp: Stamp) {
        if !self.namespaces.contains_key(name) {
            self.namespaces.insert(name.clone(), NamespaceRecord { name: name.clone(), stamp, ..Default::default() });
        }
    }

    pub fn record_pool(&mut self, name: &str, stamp: Stamp) {
        if !self.pools.contains_key(name) {
            self.pools.insert(name.into(), NodePool { name: name.into(), stamp, ..NodePool::default() });
        }
    }
}

impl State {
    pub fn namespace(&self, name: &str) -> Option<&NamespaceRecord> {
        self.tenancy.namespaces.get(name)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &NamespaceRecord> {
        self.tenancy.namespaces.values()
    }

    pub fn pool(&self, name: &str) -> Option<&NodePool> {
        self.tenancy.pools.get(name)
    }

    pub fn pools(&self) -> impl Iterator<Item = &NodePool> {
        self.tenancy.pools.values()
    }

    /// For a snapshot from before they had records.
    pub(crate) fn record_names_in_use(&mut self) {
        let mut tenancy = self.tenancy.clone();
        let jobs = || self.jobs().map(|job| &job.current.spec);
        let namespaces = jobs().map(|job| &job.namespace).chain(self.volumes().map(|volume| &volume.key.namespace));
        for name in namespaces.chain(self.variables().map(|variable| &variable.key.namespace)) {
            tenancy.record_namespace(name, BUILT_IN);
        }
        for name in jobs().map(|job| &job.node_pool).chain(self.nodes(..).map(|node| &node.facts.pool)) {
            tenancy.record_pool(name, BUILT_IN);
        }
        self.tenancy = tenancy;
    }
}
