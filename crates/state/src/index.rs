//! One-to-many indexes.

use std::sync::Arc;

use imbl::OrdMap;
use pannier_model::{AllocId, Allocation};

/// For each key, its members in order, each with a value. A key without members takes no room.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Links<K: Ord + Clone, M: Ord + Clone, V: Clone = ()>(OrdMap<K, OrdMap<M, V>>);

/// Holds the records themselves, so that reading a key's costs no search among all.
pub(crate) type Allocs<K> = Links<K, AllocId, Arc<Allocation>>;

impl<K: Ord + Clone, M: Ord + Clone, V: Clone> Default for Links<K, M, V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Ord + Clone, M: Ord + Clone, V: Clone> Links<K, M, V> {
    /// What is linked to this key, with the value of each link.
    pub fn members(&self, key: &K) -> Option<&OrdMap<M, V>> {
        self.0.get(key)
    }

    /// The keys that have members.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    fn link(&mut self, key: K, member: M, value: V) {
        match self.0.get_mut(&key) {
            Some(members) => drop(members.insert(member, value)),
            None => drop(self.0.insert(key, OrdMap::unit(member, value))),
        }
    }

    fn unlink(&mut self, key: &K, member: &M) {
        if self.0.get_mut(key).is_some_and(|members| members.remove(member).is_some() && members.is_empty()) {
            self.0.remove(key);
        }
    }
}

impl<K: Ord + Clone, M: Ord + Clone> Links<K, M> {
    /// The members of this key, in order.
    pub fn of(&self, key: &K) -> impl Iterator<Item = &M> + use<'_, K, M> {
        self.members(key).into_iter().flat_map(OrdMap::keys)
    }

    pub fn contains(&self, key: K, member: M) -> bool {
        self.members(&key).is_some_and(|members| members.contains_key(&member))
    }

    /// Every link, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &M)> {
        self.0.iter().flat_map(|(key, members)| members.keys().map(move |member| (key, member)))
    }

    /// Follows a record from `old` to `new`, leaving alone the links that stay.
    pub fn relink<R, L>(&mut self, old: Option<&R>, new: Option<&R>, links: impl Fn(&R) -> L)
    where
        L: IntoIterator<Item = (K, M)>,
    {
        let collect = |record: Option<&R>| record.into_iter().flat_map(&links).collect::<Vec<_>>();
        let old = collect(old);
        let new = collect(new);
        if old != new {
            old.iter().for_each(|(key, member)| self.unlink(key, member));
            new.into_iter().for_each(|(key, member)| self.link(key, member, ()));
        }
    }
}

impl<K: Ord + Clone> Allocs<K> {
    /// The allocations under this key, in the order of their IDs.
    pub fn allocs(&self, key: &K) -> impl Iterator<Item = &Allocation> + use<'_, K> {
        self.members(key).into_iter().flat_map(OrdMap::values).map(Arc::as_ref)
    }
}

impl<K: Ord + Clone, V: Clone + From<Arc<Allocation>>> Links<K, AllocId, V> {
    /// Follows an allocation from `old` to `new`. One without a key is left out.
    pub fn refile(
        &mut self,
        old: Option<&Arc<Allocation>>,
        new: Option<&Arc<Allocation>>,
        key: impl Fn(&Allocation) -> Option<K>,
    ) {
        let [old, new] = [old, new].map(|alloc| alloc.and_then(|alloc| Some((key(alloc)?, alloc))));
        if let Some((key, alloc)) = old.filter(|(key, _)| new.as_ref().is_none_or(|(same, _)| same != key)) {
            self.unlink(&key, &alloc.id);
        }
        if let Some((key, alloc)) = new {
            self.link(key, alloc.id, alloc.clone().into());
        }
    }
}
