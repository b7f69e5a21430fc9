//! A run's tests, which need not all be in memory at once.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

type Make<T> = Arc<dyn Fn(usize) -> T + Send + Sync>;

/// A list whose items may be made as they are asked for. Used as a `Vec`, it makes and keeps them
/// all; [`Self::each`] and [`Self::at`] keep none.
#[derive(Clone)]
pub struct Results<T> {
    recipe: Option<(usize, Make<T>)>,
    kept: OnceLock<Vec<T>>,
}

impl<T: Clone> Results<T> {
    pub fn made_by(count: usize, make: impl Fn(usize) -> T + Send + Sync + 'static) -> Self {
        Self { recipe: Some((count, Arc::new(make))), kept: OnceLock::new() }
    }

    fn recipe(&self) -> Option<&(usize, Make<T>)> {
        self.recipe.as_ref().filter(|_| self.kept.get().is_none())
    }

    pub fn len(&self) -> usize {
        self.recipe().map_or_else(|| self.deref().len(), |(count, _)| *count)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn at(&self, position: usize) -> Cow<'_, T> {
        match self.recipe() {
            Some((_, make)) => Cow::Owned(make(position)),
            None => Cow::Borrowed(&self[position]),
        }
    }

    pub fn each(&self) -> impl Iterator<Item = Cow<'_, T>> {
        (0..self.len()).map(|position| self.at(position))
    }

    #[cfg(test)]
    pub fn are_in_memory(&self) -> bool {
        self.recipe().is_none()
    }
}

impl<T> Deref for Results<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        let make_all = |(count, make): &(usize, Make<T>)| (0..*count).map(&**make).collect();
        self.kept.get_or_init(|| self.recipe.as_ref().map(make_all).unwrap_or_default())
    }
}

impl<T> DerefMut for Results<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        _ = Self::deref(self);
        self.kept.get_mut().expect("they have just been made")
    }
}

impl<T> Default for Results<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> From<Vec<T>> for Results<T> {
    fn from(items: Vec<T>) -> Self {
        Self { recipe: None, kept: items.into() }
    }
}

impl<T> FromIterator<T> for Results<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: PartialEq> PartialEq for Results<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: fmt::Debug> fmt::Debug for Results<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

impl<T: Clone + Serialize> Serialize for Results<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.each())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Results<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}
