//! Finds the tests that make another test fail, by trying many sets of them at once. This module
//! does no I/O: it says which trials to run next, and is told how they went.
//!
//! The *victim* is the test that failed, and the *candidates* are the tests that ran before it. A
//! *trial* runs some candidates in their order, and then the victim. The search is delta debugging,
//! with the trials of one step side by side. A failure is evidence, while a pass may be luck.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Serialize;

/// Positions among the candidates, in ascending order.
pub type Set = Vec<usize>;

/// The least number of times that an answer is confirmed, whatever the parallelism.
const CONFIRMATIONS: usize = 3;

/// How often a step that finds nothing is repeated, once the victim is known to fail only sometimes.
const REPEATS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// The victim fails by itself.
    Alone,
    /// The victim fails after the candidates, and passes alone.
    Order,
    /// The same tests both passed and failed.
    Intermittent,
    /// The victim never failed.
    Unknown,
}

/// How the victim did in all trials of one set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub failed: usize,
    pub passed: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub cause: Cause,
    pub after: Set,
    /// The trials of `after`.
    pub tally: Tally,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    /// Tries each piece of the suspects by itself.
    Split,
    /// No piece was enough, so this tries the suspects without each piece.
    Omit,
    /// Tries the suspects without several of these pieces, each of which could be left out alone.
    OmitSeveral(Vec<Set>),
    Confirm,
    Done,
}

pub struct Search {
    parallelism: usize,
    /// The smallest set after which the victim has failed, or all candidates until there is one.
    suspects: Set,
    pieces: usize,
    step: Step,
    /// Whether the cause is known to lie in more than one piece.
    is_spread: bool,
    /// Whether a confirmation has sent the search back.
    has_doubted: bool,
    repeats: usize,
    tallies: BTreeMap<Set, Tally>,
}

impl Search {
    pub fn new(candidates: usize, parallelism: usize) -> Self {
        let step = if candidates == 0 { Step::Confirm } else { Step::Split };
        let (suspects, tallies) = ((0..candidates).collect(), BTreeMap::new());
        // Two trials of a round check the victim alone, and the suspects once more.
        let pieces = parallelism.saturating_sub(2).max(2);
        Self {
            parallelism,
            suspects,
            pieces,
            step,
            is_spread: false,
            has_doubted: false,
            repeats: 0,
            tallies,
        }
    }

    pub fn suspects(&self) -> &[usize] {
        &self.suspects
    }

    pub fn is_confirming(&self) -> bool {
        self.step == Step::Confirm
    }

    /// The trials of the next round. There are none once the search has its answer.
    pub fn trials(&self) -> Vec<Set> {
        let mut trials = match &self.step {
            Step::Split => self.pieces(),
            Step::Omit => self.pieces().iter().map(|piece| self.without(piece)).collect(),
            Step::OmitSeveral(pieces) => {
                (2..=pieces.len()).map(|count| self.without(&pieces[..count].concat())).collect()
            }
            Step::Confirm => {
                let both = [self.suspects.clone(), Set::new()].into_iter().cycle();
                return both.take(self.parallelism.max(2 * CONFIRMATIONS)).collect();
            }
            Step::Done => return Vec::new(),
        };
        // All candidates together take as long as their run did, so they wait until no piece has failed.
        if self.tally(&self.suspects).failed > 0 || self.step == Step::Omit {
            trials.push(self.suspects.clone());
        }
        trials.push(Set::new());
        // If a pass may be luck, free slots repeat the trials.
        let is_erratic = self.tallies.values().any(|it| it.failed > 0 && it.passed > 0);
        let count = if is_erratic { self.parallelism.max(trials.len()) } else { trials.len() };
        trials.into_iter().cycle().take(count).collect()
    }

    /// Takes the results of a round: for each trial in which the victim ran, the candidates that ran
    /// before it, and whether it failed.
    pub fn learn(&mut self, results: Vec<(Set, bool)>) {
        for (set, has_failed) in results {
            let tally = self.tallies.entry(set).or_default();
            *(if has_failed { &mut tally.failed } else { &mut tally.passed }) += 1;
        }
        let failing = self.tallies.iter().filter(|(_, tally)| tally.failed > 0).map(|(set, _)| set);
        let smallest = failing
            .min_by_key(|set| set.len())
            .filter(|it| it.len() < self.suspects.len())
            .cloned();
        let spare: Vec<Set> = self
            .pieces()
            .into_iter()
            .filter(|it| self.tally(&self.without(it)).failed > 0)
            .collect();
        let Tally { failed, passed } = self.tally(&self.suspects);
        let is_in_doubt = self.suspects.len() > 1 && failed > 0 && passed > 0;
        self.step = match (&self.step, smallest) {
            (Step::Omit, Some(smallest)) if spare.len() > 1 && !smallest.is_empty() => {
                Step::OmitSeveral(spare)
            }
            // The passes that made the suspects seem smallest may have been luck.
            (Step::Confirm, None) if is_in_doubt && !self.has_doubted => {
                self.has_doubted = true;
                Step::Omit
            }
            (Step::Confirm, None) => Step::Done,
            (_, Some(smallest)) => self.narrow_to(smallest),
            (_, None) => self.without_progress(),
        };
    }

    fn narrow_to(&mut self, smaller: Set) -> Step {
        let was_confirmed = self.step == Step::Confirm;
        self.is_spread |= self.step != Step::Split;
        (self.suspects, self.repeats) = (smaller, 0);
        match self.suspects.len() {
            0 if was_confirmed => Step::Done,
            0 | 1 => Step::Confirm,
            _ if self.is_spread => Step::Omit,
            _ => Step::Split,
        }
    }

    fn without_progress(&mut self) -> Step {
        let Tally { failed, passed } = self.tally(&self.suspects);
        if failed > 0 && passed > 0 && self.repeats < REPEATS {
            self.repeats += 1;
            return self.step.clone();
        }
        self.repeats = 0;
        match self.step {
            _ if self.suspects.len() == 1 => Step::Confirm,
            Step::Split => Step::Omit,
            _ if failed == 0 || self.pieces >= self.suspects.len() => Step::Confirm,
            _ => {
                self.pieces *= 2;
                Step::Omit
            }
        }
    }

    pub fn answer(&self) -> Answer {
        let (tally, after) = (self.tally(&self.suspects), self.suspects.clone());
        match tally {
            Tally { failed: 0, .. } => Answer { cause: Cause::Unknown, after: Set::new(), tally },
            Tally { passed: 1.., .. } => Answer { cause: Cause::Intermittent, after, tally },
            _ if after.is_empty() => Answer { cause: Cause::Alone, after, tally },
            // The victim never got a result alone, so nothing shows that the order matters.
            _ if self.tally(&[]).passed == 0 => Answer { cause: Cause::Unknown, after, tally },
            _ => Answer { cause: Cause::Order, after, tally },
        }
    }

    fn tally(&self, set: &[usize]) -> Tally {
        self.tallies.get(set).copied().unwrap_or_default()
    }

    /// The suspects in runs of about equal length.
    fn pieces(&self) -> Vec<Set> {
        let (length, count) = (self.suspects.len(), self.pieces.min(self.suspects.len()));
        (0..count)
            .map(|at| self.suspects[at * length / count..(at + 1) * length / count].to_vec())
            .collect()
    }

    fn without(&self, omitted: &[usize]) -> Set {
        self.suspects.iter().copied().filter(|it| omitted.binary_search(it).is_err()).collect()
    }
}
