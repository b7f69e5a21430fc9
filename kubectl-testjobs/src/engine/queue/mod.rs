//! Which tests start next, and in which batches.

mod order;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use self::order::starting_order;
use self::workload::{Slots, Workload};
use crate::journal::Ledger;
use crate::model::{Batch, Execution, FrameworkConfig, Next, Plan, TestId};

const MAX_BATCH_TESTS: usize = 1000;

/// Tests that may share a Job. All that run alone are in the default lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    /// The most tests in a batch, beyond the first.
    room: usize,
    group: usize,
    iteration: u32,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    /// Lower starts sooner.
    rank: usize,
    group: usize,
    /// Set while the test waits.
    lane: Option<Lane>,
}

#[derive(Debug)]
pub struct Queue {
    plan: Arc<Plan>,
    places: Vec<Place>,
    /// The tests by rank.
    order: Vec<TestId>,
    /// The ranks of the tests that wait: all of them, and by lane.
    waiting: BTreeSet<usize>,
    lanes: BTreeSet<(Lane, usize)>,
    workload: Workload,
}

impl Queue {
    /// Holds every test that the ledger has not settled.
    pub fn new(ledger: &Ledger) -> Self {
        let plan = Arc::clone(ledger.plan());
        let mut groups = HashMap::new();
        let mut places = vec![Place { rank: 0, group: 0, lane: None }; plan.tests.len()];
        let order = starting_order(&plan);
        for (rank, &id) in order.iter().enumerate() {
            let next = groups.len();
            let group = *groups.entry((plan.test(id).part, &plan.test(id).group)).or_insert(next);
            places[id.0] = Place { rank, group, lane: None };
        }
        let mut queue = Self {
            workload: Workload::new(&plan),
            plan,
            places,
            order,
            waiting: BTreeSet::new(),
            lanes: BTreeSet::new(),
        };
        ledger.executions().for_each(|job| queue.learn(job));
        ledger
            .open_tests()
            .filter(|&id| ledger.next(id).is_none_or(Next::runs_again))
            .for_each(|id| queue.push(id, ledger));
        queue
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn contains(&self, id: TestId) -> bool {
        self.places.get(id.0).is_some_and(|place| place.lane.is_some())
    }

    pub fn push(&mut self, id: TestId, ledger: &Ledger) {
        let test = self.plan.test(id);
        let size = match (ledger.next(id), self.plan.batch(id)) {
            (Some(Next::Split(size)), _) => size,
            (Some(_), _) => 1,
            (None, _) if test.overrides.is_some() => 1,
            (None, Batch::Fixed(size)) => size.get() as usize,
            (None, Batch::Auto) => MAX_BATCH_TESTS,
        };
        let place = &mut self.places[id.0];
        let lane = match size.min(MAX_BATCH_TESTS) {
            ..=1 => Lane::default(),
            size => Lane { room: size - 1, group: place.group, iteration: test.iteration },
        };
        place.lane = Some(lane);
        self.waiting.insert(place.rank);
        self.lanes.insert((lane, place.rank));
        self.workload.add(test);
    }

    pub fn remove(&mut self, id: TestId) {
        let place = &mut self.places[id.0];
        let Some(lane) = place.lane.take() else { return };
        self.waiting.remove(&place.rank);
        self.lanes.remove(&(lane, place.rank));
        self.workload.remove(self.plan.test(id));
    }

    /// The tests of the next Job, in the plan's order. `idle` slots, its own too, wait for one.
    pub fn pop(&mut self, idle: usize) -> Option<Vec<TestId>> {
        self.take(Slots::Sliding(idle))
    }

    fn take(&mut self, slots: Slots) -> Option<Vec<TestId>> {
        let first = *self.waiting.first()?;
        let lane = self.places[self.order[first].0].lane?;
        let budget = self.workload.budget(&self.plan, self.order[first], slots);
        let room = self
            .plan
            .part_of(self.order[first])
            .framework
            .as_ref()
            .map_or(usize::MAX, FrameworkConfig::batch_bytes);
        let (mut bytes, mut work) = (0, 0.0);
        let mut batch: Vec<TestId> = Vec::new();
        // Where the tests that are tied to the last one begin.
        let mut unit = 0;
        for &(_, rank) in self.lanes.range((lane, first)..=(lane, usize::MAX)) {
            let id = self.order[rank];
            if batch.last().is_some_and(|&last| !self.plan.are_tied(last, id)) {
                unit = batch.len();
            }
            let test = self.plan.test(id);
            bytes += test.selector().len() + 1;
            work += self.workload.of(test);
            if unit > 0 && (batch.len() > lane.room || bytes > room || work > budget) {
                batch.truncate(unit);
                break;
            }
            batch.push(id);
        }
        batch.sort_unstable();
        for &id in &batch {
            self.remove(id);
        }
        Some(batch)
    }

    /// The tests of each Job, were they all started now.
    pub fn all_at_once(mut self) -> Vec<Vec<TestId>> {
        let slots = self.plan.settings.parallelism.get() as usize;
        (0..)
            .map_while(|taken| self.take(Slots::Last(slots.saturating_sub(taken).max(1))))
            .collect()
    }

    /// Takes note of how long a batch took.
    pub fn learn(&mut self, job: &Execution) {
        self.workload.learn(job);
    }

    /// Whether the next batch is sized automatically, with no time known yet to size it by.
    pub fn is_guessing(&self) -> bool {
        let next = self.waiting.first().map(|&rank| self.plan.batch(self.order[rank]));
        next == Some(Batch::Auto) && self.workload.mean_seconds().is_none()
    }
}
