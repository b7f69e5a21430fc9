//! The little that the page keeps of every test. The rest is fetched when its row is written.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use super::{needs_attention, urgency};
use crate::model::{Run, Verdict};

pub struct Seat {
    /// In the run.
    pub position: usize,
    pub verdict: Option<Verdict>,
    /// Which of the tests of its name and iteration it is. Another client's Jobs may share those.
    pub twin: u32,
    seconds: f64,
    name_hash: u64,
}

#[derive(Default)]
pub struct Part {
    pub tests: usize,
    /// Those that failed, timed out or could not be judged.
    pub bad: usize,
}

#[derive(Default)]
pub struct Seating {
    /// In the page's order.
    pub seats: Vec<Seat>,
    /// For each test of the run, the position of its seat.
    pub places: Vec<usize>,
    pub parts: BTreeMap<String, Part>,
    pub case_verdicts: Vec<Verdict>,
}

impl Seating {
    pub fn of(run: &Run) -> Self {
        let (mut seating, hasher) = (Self::default(), RandomState::new());
        let Self { seats, places, parts, case_verdicts } = &mut seating;
        seats.reserve_exact(run.tests.len());
        for (position, test) in run.tests.each().enumerate() {
            let name_hash = hasher.hash_one((&test.name, test.iteration));
            let seconds = test.duration_seconds.unwrap_or_default();
            seats.push(Seat { position, verdict: test.verdict, twin: 1, seconds, name_hash });
            case_verdicts.extend(test.cases.iter().map(|case| case.verdict));
            if let Some(name) = &test.part {
                let part = parts.entry(name.clone()).or_default();
                part.tests += 1;
                part.bad += usize::from(needs_attention(test.verdict));
            }
        }
        seats.sort_unstable_by_key(|seat| (seat.name_hash, seat.position));
        for twins in seats.chunk_by_mut(|a, b| a.name_hash == b.name_hash) {
            (1..).zip(twins).for_each(|(number, seat)| seat.twin = number);
        }
        seats.sort_unstable_by(|a, b| {
            (urgency(a.verdict).cmp(&urgency(b.verdict)))
                .then(b.seconds.total_cmp(&a.seconds))
                .then(a.position.cmp(&b.position))
        });
        places.resize(seats.len(), 0);
        seats.iter().enumerate().for_each(|(place, seat)| places[seat.position] = place);
        seating
    }
}
