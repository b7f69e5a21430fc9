//! A run's tests, which need not all be in memory at once.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A sequence whose items are either stored or computed on demand. Reading a computed sequence
/// keeps no item, so a report of a million tests is written in little memory.
#[derive(Clone)]
pub struct Results<T>(Items<T>);

#[derive(Clone)]
enum Items<T> {
    Stored(Vec<T>),
    Computed { len: usize, item_at: Arc<dyn Fn(usize) -> T + Send + Sync> },
}

impl<T: Clone> Results<T> {
    /// A sequence of `len` items. `item_at` is called every time that an item is read.
    pub fn made_by(len: usize, item_at: impl Fn(usize) -> T + Send + Sync + 'static) -> Self {
        Self(Items::Computed { len, item_at: Arc::new(item_at) })
    }

    pub fn len(&self) -> usize {
        match &self.0 {
            Items::Stored(items) => items.len(),
            Items::Computed { len, .. } => *len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The item at `position`, which must be less than [`Self::len`].
    pub fn at(&self, position: usize) -> Cow<'_, T> {
        match &self.0 {
            Items::Stored(items) => Cow::Borrowed(&items[position]),
            Items::Computed { item_at, .. } => Cow::Owned(item_at(position)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, T>> {
        (0..self.len()).map(|position| self.at(position))
    }

    /// Brings every item into memory.
    pub fn into_vec(self) -> Vec<T> {
        match self.0 {
            Items::Stored(items) => items,
            Items::Computed { len, item_at } => (0..len).map(&*item_at).collect(),
        }
    }

    /// Brings every item into memory and keeps it there, so that the items can be changed.
    pub fn to_mut(&mut self) -> &mut Vec<T> {
        *self = std::mem::take(self).into_vec().into();
        let Items::Stored(items) = &mut self.0 else { unreachable!("the items were just stored") };
        items
    }
}

impl<T> Default for Results<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for Results<T> {
    fn from(items: Vec<T>) -> Self {
        Self(Items::Stored(items))
    }
}

impl<T> FromIterator<T> for Results<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: Clone + PartialEq> PartialEq for Results<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<T: Clone + fmt::Debug> fmt::Debug for Results<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<T: Clone + Serialize> Serialize for Results<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Results<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}
