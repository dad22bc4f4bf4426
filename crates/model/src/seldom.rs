//! Collections that are empty in most of the records that a cluster has by the million.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Is read, edited and stored like the collection itself, but takes a third of its room while it is empty.
#[derive(Clone, Default)]
pub struct Seldom<C>(Option<Box<C>>);

/// A collection of which an empty one is a constant.
pub trait Collection: Default + PartialEq + 'static {
    const EMPTY: &'static Self;
}

impl<T: PartialEq + 'static> Collection for Vec<T> {
    const EMPTY: &'static Self = &Self::new();
}

impl<T: PartialEq + 'static> Collection for BTreeSet<T> {
    const EMPTY: &'static Self = &Self::new();
}

impl<K: PartialEq + 'static, V: PartialEq + 'static> Collection for BTreeMap<K, V> {
    const EMPTY: &'static Self = &Self::new();
}

impl<C: Collection> From<C> for Seldom<C> {
    fn from(collection: C) -> Self {
        Self((collection != *C::EMPTY).then(|| collection.into()))
    }
}

impl<T, C: Collection + FromIterator<T>> FromIterator<T> for Seldom<C> {
    fn from_iter<All: IntoIterator<Item = T>>(all: All) -> Self {
        C::from_iter(all).into()
    }
}

impl<C: Collection> Deref for Seldom<C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.0.as_deref().unwrap_or(C::EMPTY)
    }
}

impl<C: Collection> DerefMut for Seldom<C> {
    fn deref_mut(&mut self) -> &mut C {
        self.0.get_or_insert_default()
    }
}

/// One that an edit has emptied equals one that never had anything.
impl<C: Collection> PartialEq for Seldom<C> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<C: Collection + fmt::Debug> fmt::Debug for Seldom<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        C::fmt(self, f)
    }
}

impl<C: Collection + Serialize> Serialize for Seldom<C> {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        C::serialize(self, output)
    }
}

impl<'de, C: Collection + Deserialize<'de>> Deserialize<'de> for Seldom<C> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        C::deserialize(input).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Allocation;

    #[test]
    fn an_allocation_is_stored_the_same_whether_a_collection_was_emptied_or_never_filled() {
        let mut alloc = Allocation::blank();
        alloc.deleted_services.insert("web".into());
        let stored = json!(alloc);
        assert_eq!(stored["deleted_services"], json!(["web"]));
        assert_eq!(serde_json::from_value::<Allocation>(stored).unwrap(), alloc);

        alloc.deleted_services.clear();
        assert_eq!(alloc, Allocation::blank());
        assert_eq!(json!(alloc), json!(Allocation::blank()));
    }
}
