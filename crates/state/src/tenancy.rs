//! Namespaces and node pools.

use imbl::OrdMap;
use pannier_model::{Namespace, NamespaceRecord, NodePool, Stamp};
use serde::{Deserialize, Serialize};

use crate::State;

const BUILT_IN: Stamp = Stamp { created: 1, modified: 1 };

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tenancy {
    pub namespaces: OrdMap<Namespace, NamespaceRecord>,
    pub pools: OrdMap<String, NodePool>,
}

/// A change to namespaces or node pools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TenancyChange {
    PutNamespace(NamespaceRecord),
    DeleteNamespace(Namespace),
    PutPool(NodePool),
    DeletePool(String),
}

impl Default for Tenancy {
    fn default() -> Self {
        let name = Namespace::standard();
        let description = "Default shared namespace".into();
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
    /// Gives a namespace a record if it has none.
    pub fn record_namespace(&mut self, name: &Namespace, stamp: Stamp) {
        if !self.namespaces.contains_key(name) {
            self.namespaces.insert(name.clone(), NamespaceRecord { name: name.clone(), stamp, ..Default::default() });
        }
    }

    /// Gives a pool a record if it has none.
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
}
