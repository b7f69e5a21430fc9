//! Which tests start next, and in which batches.

mod order;
#[cfg(test)]
mod tests;
mod turns;
mod workers;
mod workload;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use self::order::{starting_order, urgencies};
use self::turns::Backlog;
pub use self::workers::NextTurn;
use self::workload::{Slots, Workload};
use crate::journal::Ledger;
use crate::model::{Batch, Execution, FrameworkConfig, Next, Part, Plan, Test, TestId, Urgency};

const MAX_BATCH_TESTS: usize = 1000;

/// Tests that may share an execution. All that get a Job each are in the default lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    on_worker: bool,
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
    /// The rank after each family's last.
    family_ends: Vec<usize>,
    /// The ranks of the tests that wait: for a Job, for each part's workers, and by lane.
    waiting: BTreeSet<usize>,
    backlogs: Vec<Backlog>,
    lanes: BTreeSet<(Lane, usize)>,
    workload: Workload,
    /// The ties that hold a test in quarantine.
    quarantined_ties: HashSet<usize>,
}

impl Queue {
    /// Holds every test that the ledger has not settled.
    pub fn new(ledger: &Ledger) -> Self {
        let plan = Arc::clone(ledger.plan());
        let mut groups = HashMap::new();
        let mut places = vec![Place { rank: 0, group: 0, lane: None }; plan.tests.len()];
        let urgencies = urgencies(&plan);
        let (order, family_ends) = starting_order(&plan, &urgencies);
        let backlog = |part: &Part| {
            let mut backlog = Backlog::default();
            backlog.batches =
                part.framework.as_ref().is_some_and(|it| !it.is_own() && !it.has_resident());
            backlog.abandoned = plan.settings.workers.is_none();
            backlog
        };
        for (rank, &id) in order.iter().enumerate() {
            let next = groups.len();
            // The verdicts of a batch come at its end, so last time's failures share one only with each other.
            let failed = urgencies[id.0] == Urgency::FailedLast;
            let group =
                *groups.entry((plan.test(id).part, &plan.test(id).group, failed)).or_insert(next);
            places[id.0] = Place { rank, group, lane: None };
        }
        let quarantined = plan.ids().filter(|&id| plan.quarantine_of(id).is_some());
        let mut queue = Self {
            quarantined_ties: quarantined.filter_map(|id| plan.test(id).tie).collect(),
            workload: Workload::new(&plan),
            backlogs: plan.parts.iter().map(backlog).collect(),
            family_ends,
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
        self.lanes.is_empty()
    }

    /// Whether a test waits for a Job, and not for a worker.
    pub fn needs_jobs(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn contains(&self, id: TestId) -> bool {
        self.places.get(id.0).is_some_and(|place| place.lane.is_some())
    }

    /// A test that is to run alone, or has overrides, gets a Job even where there are workers.
    pub fn push(&mut self, id: TestId, ledger: &Ledger) {
        let test = self.plan.test(id);
        let is_kept_apart = self.is_kept_apart(id);
        let backlog = &mut self.backlogs[test.part.0];
        let on_worker = !backlog.abandoned
            && !is_kept_apart
            && test.overrides.is_none()
            && matches!(ledger.next(id), None | Some(Next::Split(2..)));
        let size = match (ledger.next(id), self.plan.batch(id)) {
            _ if on_worker && !backlog.batches => 1,
            (Some(Next::Split(size)), _) => size,
            (Some(_), _) => 1,
            (None, _) if test.overrides.is_some() => 1,
            (None, Batch::NONE) if on_worker => MAX_BATCH_TESTS,
            (None, Batch::Fixed(size)) => size.get() as usize,
            (None, Batch::Auto) => MAX_BATCH_TESTS,
        };
        let place = &mut self.places[id.0];
        let lane = match size.min(MAX_BATCH_TESTS) {
            ..=1 => Lane { on_worker, ..Lane::default() },
            size => {
                Lane { on_worker, room: size - 1, group: place.group, iteration: test.iteration }
            }
        };
        place.lane = Some(lane);
        self.lanes.insert((lane, place.rank));
        if on_worker {
            backlog.add(place.rank, test);
        } else {
            self.waiting.insert(place.rank);
            self.workload.add(test);
        }
    }

    /// A resident process keeps fixtures between turns. One that fails as it ends would fail the
    /// test in hand, and a quarantine would excuse what an earlier test did.
    fn is_kept_apart(&self, id: TestId) -> bool {
        let is_quarantined = match self.plan.test(id).tie {
            Some(tie) => self.quarantined_ties.contains(&tie),
            None => self.plan.quarantine_of(id).is_some(),
        };
        is_quarantined
            && self.plan.part_of(id).framework.as_ref().is_some_and(FrameworkConfig::has_resident)
    }

    pub fn remove_all(&mut self, tests: &[TestId]) {
        for &test in tests {
            self.remove(test);
        }
    }

    pub fn remove(&mut self, id: TestId) {
        let (place, test) = (&mut self.places[id.0], self.plan.test(id));
        let Some(lane) = place.lane.take() else { return };
        self.lanes.remove(&(lane, place.rank));
        if lane.on_worker {
            self.backlogs[test.part.0].remove(place.rank, test);
        } else {
            self.waiting.remove(&place.rank);
            self.workload.remove(test);
        }
    }

    /// The tests of the next Job, in the plan's order. `idle` slots, its own too, wait for one.
    pub fn pop(&mut self, idle: usize) -> Option<Vec<TestId>> {
        self.take(Slots::Sliding(idle))
    }

    fn take(&mut self, slots: Slots) -> Option<Vec<TestId>> {
        let first = *self.waiting.first()?;
        let budget = self.workload.budget(&self.plan, self.order[first], slots);
        let batch = self.gather(first, budget, |test| self.workload.of(test));
        self.remove_all(&batch);
        Some(batch)
    }

    /// The waiting test at the rank `first`, and as many after it in its lane as fit the budget.
    fn gather(&self, first: usize, budget: f64, work_of: impl Fn(&Test) -> f64) -> Vec<TestId> {
        let lane = self.places[self.order[first].0].lane.unwrap_or_default();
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
            work += work_of(test);
            if unit > 0 && (batch.len() > lane.room || bytes > room || work > budget) {
                batch.truncate(unit);
                break;
            }
            batch.push(id);
        }
        batch.sort_unstable();
        batch
    }

    /// The tests of each Job, were they all started now.
    pub fn all_at_once(mut self) -> Vec<Vec<TestId>> {
        let slots = self.plan.settings.parallelism.get() as usize;
        (0..)
            .map_while(|taken| self.take(Slots::Last(slots.saturating_sub(taken).max(1))))
            .collect()
    }

    /// Takes note of how long a batch or a turn took.
    pub fn learn(&mut self, job: &Execution) {
        match job.outcomes.first().map(|outcome| self.plan.test(outcome.test).part) {
            Some(part) if job.is_turn() => self.backlogs[part.0].learn(job),
            Some(_) => self.workload.learn(job),
            None => {}
        }
    }

    /// Whether the next batch is sized automatically, with no time known yet to size it by.
    pub fn is_guessing(&self) -> bool {
        let next = self.waiting.first().map(|&rank| self.plan.batch(self.order[rank]));
        next == Some(Batch::Auto) && self.workload.mean_seconds().is_none()
    }
}
