//! Chooses each worker's next turn.

use std::ops::Range;

use super::Queue;
use crate::journal::Ledger;
use crate::model::{PartId, TestId, WorkerId};

/// The tests of a turn, and how many seconds they should take if anything says.
pub struct NextTurn {
    pub tests: Vec<TestId>,
    pub seconds: Option<f64>,
    /// Where its worker goes on from: the last of them in the starting order.
    pub last: TestId,
}

impl Queue {
    /// How many of a part's tests wait for a worker.
    pub fn backlog(&self, part: PartId) -> usize {
        self.backlogs[part.0].waiting.len()
    }

    /// How many seconds those should take.
    pub fn backlog_seconds(&self, part: PartId) -> Option<f64> {
        self.backlogs[part.0].left()
    }

    /// The part that most needs another worker. `staff` says how many a part has, and how many of
    /// those have no turn.
    pub fn most_in_need(&self, staff: impl Fn(PartId) -> (usize, usize)) -> Option<PartId> {
        let parts = (0..self.backlogs.len()).rev().map(PartId).filter(|&it| self.backlog(it) > 0);
        let need = |part| {
            let (all, free) = staff(part);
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

    /// The next turn of a worker that ran `last`, while the part's other workers are at `others`.
    pub fn pop_turn(
        &mut self,
        part: PartId,
        last: Option<TestId>,
        others: impl Iterator<Item = TestId> + Clone,
    ) -> Option<NextTurn> {
        let first = self.unit_start(part, self.choose(part, last, others)?);
        let (backlog, plan) = (&self.backlogs[part.0], &self.plan);
        let workers = plan.settings.workers.map_or(1, Into::into);
        let budget = backlog.budget(workers, plan.part_timeout(part));
        let tests = self.gather(first, budget, |test| backlog.work(test));
        let seconds = backlog.seconds(tests.iter().map(|&id| plan.test(id)));
        let last = *tests.iter().max_by_key(|id| self.places[id.0].rank)?;
        self.remove_all(&tests);
        Some(NextTurn { tests, seconds, last })
    }

    /// A worker stays with its family, whose set-up it has. Then it takes one that no other worker
    /// is at, and when there is none, the second half of what is left of the longest.
    fn choose(
        &self,
        part: PartId,
        last: Option<TestId>,
        others: impl Iterator<Item = TestId> + Clone,
    ) -> Option<usize> {
        let waiting = &self.backlogs[part.0].waiting;
        let first_in = |ranks: Range<usize>| waiting.range(ranks).next().copied();
        let rank = |id: TestId| self.places[id.0].rank;
        let rest_of_family = |rank: usize| rank..self.family_end(rank);
        let own = last.map(rank).and_then(|last| first_in(rest_of_family(last)));
        let others = others.map(rank);
        // What follows another worker's test is that worker's, up to the next worker's.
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

    fn family_end(&self, rank: usize) -> usize {
        self.family_ends[self.family_ends.partition_point(|&end| end <= rank)]
    }

    /// The first of the waiting tests that are tied to the one at `rank`.
    fn unit_start(&self, part: PartId, rank: usize) -> usize {
        let earlier = self.backlogs[part.0].waiting.range(..rank).rev();
        let tied = earlier.take_while(|&&it| self.plan.are_tied(self.order[it], self.order[rank]));
        tied.last().copied().unwrap_or(rank)
    }

    /// Gives up on workers for a part. Its tests get Jobs, as without `--workers`.
    pub fn abandon_workers(&mut self, part: PartId, ledger: &Ledger) {
        self.backlogs[part.0].abandoned = true;
        for rank in self.backlogs[part.0].waiting.clone() {
            self.remove(self.order[rank]);
            self.push(self.order[rank], ledger);
        }
    }
}
