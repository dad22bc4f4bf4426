//! A one-to-many index.

use imbl::OrdSet;

/// `V::default()` must be the least `V`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Links<K: Ord + Clone, V: Ord + Clone>(OrdSet<(K, V)>);

impl<K: Ord + Clone, V: Ord + Clone> Default for Links<K, V> {
    fn default() -> Self {
        Self(OrdSet::new())
    }
}

impl<K: Ord + Clone, V: Ord + Clone + Default> Links<K, V> {
    pub fn of(&self, key: &K) -> impl Iterator<Item = &V> + use<'_, K, V> {
        let key = key.clone();
        self.0.range((key.clone(), V::default())..).take_while(move |(each, _)| *each == key).map(|(_, value)| value)
    }

    pub fn contains(&self, key: K, value: V) -> bool {
        self.0.contains(&(key, value))
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.0.iter()
    }

    /// Follows a record from `old` to `new`, leaving alone the links that stay.
    pub fn relink<R, L>(&mut self, old: Option<&R>, new: Option<&R>, links: impl Fn(&R) -> L)
    where
        L: IntoIterator<Item = (K, V)>,
    {
        let collect = |record: Option<&R>| record.into_iter().flat_map(&links).collect::<Vec<_>>();
        let (old, new) = (collect(old), collect(new));
        if old != new {
            for link in &old {
                self.0.remove(link);
            }
            self.0.extend(new);
        }
    }
}
