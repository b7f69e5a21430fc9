//! Chooses each worker's next assignment, and the part that gets the next worker.
//!
//! A part is the tests with one image, pod template and framework. A rank is a position in the order
//! in which tests are planned to start. A family is a range of ranks whose tests share imports and
//! set-up, such as the tests of one file.

use std::ops::Range;

use super::Queue;
use crate::journal::Ledger;
use crate::model::{PartId, TestId, WorkerId};

/// The tests that a worker should run next.
pub struct NextAssignment {
    pub tests: Vec<TestId>,
    /// How long the assignment should take, if that can be estimated.
    pub seconds: Option<f64>,
    /// The assignment's last test in the starting order. The worker's next assignment continues
    /// from there.
    pub last: TestId,
}

impl Queue {
    /// How many of a part's tests wait for a worker.
    pub fn backlog(&self, part: PartId) -> usize {
        self.backlogs[part.0].waiting.len()
    }

    /// How long a part's waiting tests should take in all, if that can be estimated.
    pub fn backlog_seconds(&self, part: PartId) -> Option<f64> {
        self.backlogs[part.0].estimator.seconds_left()
    }

    /// The part that most needs another worker: a part with no worker, or else the part with the
    /// most waiting tests for each worker. `counts` returns how many workers a part has, and how
    /// many of those are idle.
    pub fn most_in_need(&self, counts: impl Fn(PartId) -> (usize, usize)) -> Option<PartId> {
        // The order is reversed so that the earliest part wins a tie.
        let parts = (0..self.backlogs.len()).rev().map(PartId).filter(|&it| self.backlog(it) > 0);
        let need = |part| {
            let (all, free) = counts(part);
            (self.backlog(part) > free).then(|| (all == 0, self.backlog(part) / (all + 1), part))
        };
        parts.filter_map(need).max_by_key(|&(none, share, _)| (none, share)).map(|it| it.2)
    }

    /// The workers that a run begins with.
    pub fn first_workers(&self) -> Vec<WorkerId> {
        let mut workers: Vec<WorkerId> = Vec::new();
        for number in 1..=self.plan.settings.workers.map_or(0, Into::into) {
            let count = |part| workers.iter().filter(|worker| worker.part == part).count();
            let Some(part) = self.most_in_need(|part| (count(part), count(part))) else { break };
            workers.push(WorkerId { part, number });
        }
        workers
    }

    /// Removes and returns a worker's next assignment. `last` is the last test that this worker was
    /// sent, and `others` has the last test that each other worker was sent. The part's other workers
    /// have `busy_seconds` of work left between them.
    pub fn pop_assignment(
        &mut self,
        part: PartId,
        last: Option<TestId>,
        others: impl Iterator<Item = TestId> + Clone,
        busy_seconds: f64,
    ) -> Option<NextAssignment> {
        let first = self.unit_start(part, self.choose(part, last, others)?);
        let (backlog, plan) = (&self.backlogs[part.0], &self.plan);
        let workers = plan.settings.workers.map_or(1, Into::into);
        let budget = backlog.budget(workers, busy_seconds, plan.part_timeout(part));
        let tests = self.gather(first, budget, |test| backlog.estimator.work(test));
        let seconds = backlog.seconds(tests.iter().map(|&id| plan.test(id)));
        let last = *tests.iter().max_by_key(|id| self.places[id.0].rank)?;
        self.remove_all(&tests);
        Some(NextAssignment { tests, seconds, last })
    }

    /// The rank at which a worker's next assignment begins.
    ///
    /// A worker stays with its family, whose set-up it has already paid for. Next it takes a family
    /// that no other worker is in. When there is none, it takes the second half of the longest
    /// range that another worker has left.
    fn choose(
        &self,
        part: PartId,
        last: Option<TestId>,
        others: impl Iterator<Item = TestId> + Clone,
    ) -> Option<usize> {
        let waiting = &self.backlogs[part.0].waiting;
        let earliest = self.earliest(part, last)?;
        let first_in = |ranks: Range<usize>| {
            waiting.range(ranks.start.max(earliest).min(ranks.end)..ranks.end).next().copied()
        };
        let rank = |id: TestId| self.places[id.0].rank;
        let rest_of_family = |rank: usize| rank..self.family_end(rank);
        let own = last.map(rank).and_then(|last| first_in(rest_of_family(last)));
        let others = others.map(rank);
        // The tests after a worker's last test belong to that worker, up to the end of the family
        // or the next worker's position.
        let stretch = |from: usize| {
            let next = others.clone().filter(|&other| other > from).min();
            from..self.family_end(from).min(next.unwrap_or(usize::MAX))
        };
        if let Some(own) = own.filter(|own| last.is_some_and(|it| stretch(rank(it)).contains(own)))
        {
            return Some(own);
        }
        let (mut from, mut longest) = (0, 0..0);
        while let Some(first) = first_in(from..usize::MAX) {
            let Some(taken) = others.clone().map(stretch).find(|it| it.contains(&first)) else {
                return Some(first);
            };
            let end = waiting.range(first..taken.end).next_back().map_or(first, |last| last + 1);
            longest = std::cmp::max_by_key(first..end, longest, ExactSizeIterator::len);
            from = taken.end;
        }
        first_in(longest.start + longest.len() / 2..longest.end)
    }

    /// The lowest waiting rank that a worker may take after its `last` test.
    pub fn earliest(&self, part: PartId, last: Option<TestId>) -> Option<usize> {
        let last = last.filter(|&last| self.kept.holds(last));
        let from = last.map_or(0, |last| self.places[last.0].rank);
        let may_follow =
            |&rank: &usize| last.is_none_or(|it| self.kept.may_follow(it, self.order[rank]));
        self.backlogs[part.0].waiting.range(from..).copied().find(may_follow)
    }

    /// The rank after the last test of the family that contains `rank`.
    fn family_end(&self, rank: usize) -> usize {
        self.family_ends[self.family_ends.partition_point(|&end| end <= rank)]
    }

    /// The lowest waiting rank among the tests that must share a process with the test at `rank`.
    fn unit_start(&self, part: PartId, rank: usize) -> usize {
        let earlier = self.backlogs[part.0].waiting.range(..rank).rev();
        let same_unit =
            earlier.take_while(|&&it| self.plan.same_unit(self.order[it], self.order[rank]));
        same_unit.last().copied().unwrap_or(rank)
    }

    /// Stops using workers for a part. The part's tests then run in Jobs, as without `--workers`.
    pub fn abandon_workers(&mut self, part: PartId, ledger: &Ledger) {
        self.backlogs[part.0].abandoned = true;
        for rank in self.backlogs[part.0].waiting.clone() {
            self.remove(self.order[rank]);
            self.push(self.order[rank], ledger);
        }
    }
}
