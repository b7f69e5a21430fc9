//! Finds out whether a part's resident processes have collected the same tests.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

use crate::model::{Cause, PartId, Plan, Reason};

const MOST_NAMED: usize = 5;

/// What the first worker of each part collected.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<PartId, BTreeSet<String>>>);

impl Listings {
    /// The difference from the first. A list that cannot be read has none: a test that its worker
    /// lacks runs in a Job of its own.
    pub fn compare(&self, plan: &Plan, part: PartId, log: &[u8]) -> Option<Cause> {
        let framework = plan.part(part).framework.as_ref().filter(|it| it.has_resident())?;
        let found = framework.found(&[String::from_utf8_lossy(log).into_owned()]).ok()?;
        let names: BTreeSet<String> = found.into_iter().map(|test| test.selector).collect();
        let mut firsts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(first) = firsts.get(&part) else {
            firsts.insert(part, names);
            return None;
        };
        let only = |of: &BTreeSet<String>, not: &BTreeSet<String>| {
            let named: Vec<&str> =
                of.difference(not).take(MOST_NAMED).map(String::as_str).collect();
            match of.difference(not).count() - named.len() {
                _ if named.is_empty() => "none".into(),
                0 => named.join(", "),
                more => format!("{} and {more} more", named.join(", ")),
            }
        };
        (*first != names).then(|| {
            let message = format!(
                "two workers collected different tests. Only the first has: {}. Only the other has: \
                 {}. Give tests fixed names, and their parameters ids=",
                only(first, &names),
                only(&names, first),
            );
            Cause::new(Reason::CollectionDiffers, message)
        })
    }
}
