//! Checks that the resident workers of a part have all collected the same tests.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, PoisonError};

use crate::model::{Cause, PartId, Plan, Reason};

const MOST_NAMED: usize = 5;

/// The tests that the first worker of each part collected.
#[derive(Default)]
pub struct Listings(Mutex<HashMap<PartId, BTreeSet<String>>>);

impl Listings {
    /// Describes how the list in `log` differs from the first worker's list. An unreadable list
    /// counts as no difference, because a test that a worker lacks is then run in its own Job.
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
                 {}. Give the tests fixed names, and give their parameters fixed ids with ids= in parametrize",
                only(first, &names),
                only(&names, first),
            );
            Cause::new(Reason::CollectionDiffers, message)
        })
    }
}
