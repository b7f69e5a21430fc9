//! Decides on the good results of a batch whose process failed.
//!
//! One exit code cannot tell a reported failure from a second fault behind it, such as a leak check.
//! That is harmless while the failure keeps the run red. If it does not, the others run again.

use crate::journal::{Entry, Ledger};
use crate::model::{Execution, Next, Outcome};

/// The positions in the journal, from `start` on, of the entries that still hold results.
pub fn entries(ledger: &Ledger, start: usize) -> Vec<usize> {
    let holds = |job: &Execution| {
        job.outcomes.iter().any(|&Outcome { test, .. }| {
            matches!(ledger.next(test), Some(Next::Held(_)))
                && ledger.attempts(test).next_back().is_some_and(|(last, _)| last.name == job.name)
        })
    };
    let entries = (start..).zip(&ledger.entries()[start..]);
    entries
        .filter(|(_, entry)| matches!(entry, Entry::Ended(job) if holds(job)))
        .map(|it| it.0)
        .collect()
}

/// The entry that releases a batch's results, once that can be decided. With `last`, no test gets a
/// further attempt.
pub fn release(ledger: &Ledger, index: usize, last: bool) -> Option<Entry> {
    let Entry::Ended(job) = &ledger.entries()[index] else { return None };
    let suspects = || job.outcomes.iter().filter(|it| it.is_suspect()).map(|it| it.test);
    let is_final = |&test: &_| last || ledger.verdict(test).is_some();
    let stands = suspects().filter(is_final).any(|test| ledger.keeps_red(test));
    if !stands && !suspects().all(|test| is_final(&test)) {
        return None;
    }
    let held = job.outcomes.iter().filter_map(|outcome| match outcome.next {
        Next::Held(size) => Some((outcome.test, size)),
        _ => None,
    });
    let (tests, sizes): (Vec<_>, Vec<_>) = held.unzip();
    Some(Entry::Released {
        tests,
        next: if stands { Next::Done } else { Next::Split(*sizes.first()?) },
    })
}
