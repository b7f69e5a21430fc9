//! The little data that the page keeps in memory for every test. The rest is computed when the
//! test's row is written.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use super::{needs_attention, urgency};
use crate::model::{Run, Verdict};

pub struct RowKey {
    /// The test's position in the run.
    pub position: usize,
    pub verdict: Option<Verdict>,
    /// Numbers the tests that share a name and an iteration, as the Jobs of another client may.
    pub twin: u32,
    seconds: f64,
    name_hash: u64,
}

#[derive(Default)]
pub struct Part {
    pub tests: usize,
    /// How many of the part's tests failed, timed out or could not be judged.
    pub bad: usize,
}

#[derive(Default)]
pub struct RowIndex {
    /// In the order of the page.
    pub keys: Vec<RowKey>,
    /// For each test of the run, the position of the test's row on the page.
    pub places: Vec<usize>,
    pub parts: BTreeMap<String, Part>,
    pub case_verdicts: Vec<Verdict>,
}

impl RowIndex {
    pub fn of(run: &Run) -> Self {
        let (mut index, hasher) = (Self::default(), RandomState::new());
        let Self { keys, places, parts, case_verdicts } = &mut index;
        keys.reserve_exact(run.tests.len());
        for (position, test) in run.tests.iter().enumerate() {
            let name_hash = hasher.hash_one((&test.name, test.iteration));
            let seconds = test.duration_seconds.unwrap_or_default();
            keys.push(RowKey { position, verdict: test.verdict, twin: 1, seconds, name_hash });
            case_verdicts.extend(test.cases.iter().map(|case| case.verdict));
            if let Some(name) = &test.part {
                let part = parts.entry(name.clone()).or_default();
                part.tests += 1;
                part.bad += usize::from(needs_attention(test.verdict));
            }
        }
        keys.sort_unstable_by_key(|key| (key.name_hash, key.position));
        for twins in keys.chunk_by_mut(|a, b| a.name_hash == b.name_hash) {
            (1..).zip(twins).for_each(|(number, key)| key.twin = number);
        }
        keys.sort_unstable_by(|a, b| {
            (urgency(a.verdict).cmp(&urgency(b.verdict)))
                .then(b.seconds.total_cmp(&a.seconds))
                .then(a.position.cmp(&b.position))
        });
        places.resize(keys.len(), 0);
        keys.iter().enumerate().for_each(|(place, key)| places[key.position] = place);
        index
    }
}
