//! The queue of tests that have yet to run. It decides which tests start next, and in which
//! batches.
//!
//! - A unit is one test, or a group of tests that must share a process. A batch never splits a
//!   unit.
//! - A family is a set of tests that share imports and set-up, such as the tests of one file.
//! - A test's rank is its position in the starting order, which [`order`] computes once.
//! - A lane is a set of waiting tests that may share a batch.
//! - A slot is room for one running Job under `--parallelism`.
//!
//! A batch begins with one waiting test, and is filled with the next tests of the same lane.

mod backlog;
mod batch_size;
mod estimator;
mod kept_order;
mod order;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use self::backlog::Backlog;
use self::batch_size::{BatchSizer, Slots};
use self::kept_order::KeptOrder;
use self::order::{StartingOrder, starting_order, urgencies};
pub use self::workers::NextAssignment;
use crate::journal::Ledger;
use crate::model::{
    Batch, Execution, FrameworkConfig, Next, Part, Placement, Plan, Rerun, Test, TestId, Urgency,
};

const MAX_BATCH_TESTS: usize = 1000;

/// The key of a lane: tests may share a batch only if their keys are equal. A lane whose `room` is
/// 0 gives each unit an execution of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Lane {
    /// The tests wait for a worker, and not for a Job.
    on_worker: bool,
    /// The most tests in a batch, not counting the first.
    room: usize,
    /// See [`Place::group`].
    group: usize,
    iteration: u32,
    /// Identifies a failed batch that must run again with the same tests, whatever its size.
    repeat: Option<usize>,
}

/// Where one test stands in the queue.
#[derive(Clone, Copy, Debug)]
struct Place {
    /// A test with a lower rank starts sooner.
    rank: usize,
    /// Equal for tests of the same part and the same package or binary, if either all or none of
    /// them failed in the last run.
    group: usize,
    /// The test's lane while the test waits, and otherwise `None`.
    lane: Option<Lane>,
}

/// The tests that wait for a Job or for a worker.
#[derive(Debug)]
pub struct Queue {
    plan: Arc<Plan>,
    /// The place of each test, indexed by [`TestId`].
    places: Vec<Place>,
    /// All tests, indexed by rank.
    order: Vec<TestId>,
    /// For each family, the rank after its last test.
    family_ends: Vec<usize>,
    kept: KeptOrder,
    /// The ranks of the tests that wait for a Job.
    waiting: BTreeSet<usize>,
    /// For each part, the tests that wait for a worker.
    backlogs: Vec<Backlog>,
    /// The lane and rank of every waiting test, so that the tests of one lane are a sorted range.
    lanes: BTreeSet<(Lane, usize)>,
    sizer: BatchSizer,
    /// The units of several tests that contain a quarantined test.
    quarantined_units: HashSet<usize>,
    /// The numbers for [`Lane::repeat`], by the name of the process that failed.
    repeats: HashMap<String, usize>,
}

impl Queue {
    /// Builds a queue of every test that the ledger says must still run.
    pub fn new(ledger: &Ledger) -> Self {
        let plan = Arc::clone(ledger.plan());
        let mut groups = HashMap::new();
        let mut places = vec![Place { rank: 0, group: 0, lane: None }; plan.tests.len()];
        let urgencies = urgencies(&plan);
        let StartingOrder { order, family_ends, kept } = starting_order(&plan, &urgencies);
        let backlog = |part: &Part| Backlog {
            batches: part.framework.as_ref().is_some_and(|it| !it.is_own() && !it.has_resident()),
            starts_slowly: part.framework.as_ref().is_some_and(FrameworkConfig::starts_slowly),
            abandoned: plan.settings.workers.is_none(),
            ..Backlog::default()
        };
        for (rank, &id) in order.iter().enumerate() {
            let next = groups.len();
            // A batch's verdicts come only at its end. The tests that failed in the last run are
            // batched apart from the others, so that their verdicts come early.
            let failed = urgencies[id.0] == Urgency::FailedLast;
            let group =
                *groups.entry((plan.test(id).part, &plan.test(id).group, failed)).or_insert(next);
            places[id.0] = Place { rank, group, lane: None };
        }
        let quarantined = plan.ids().filter(|&id| plan.quarantine_of(id).is_some());
        let mut queue = Self {
            quarantined_units: quarantined.filter_map(|id| plan.test(id).unit).collect(),
            repeats: HashMap::new(),
            sizer: BatchSizer::new(&plan),
            backlogs: plan.parts.iter().map(backlog).collect(),
            family_ends,
            kept,
            plan,
            places,
            order,
            waiting: BTreeSet::new(),
            lanes: BTreeSet::new(),
        };
        ledger.executions().for_each(|job| queue.learn(job));
        let runnable =
            ledger.open_tests().filter(|&id| ledger.plan().test(id).load_error().is_none());
        runnable.for_each(|id| queue.push(id, ledger));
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

    /// Queues a test, in the lane that its settings and its last attempt call for.
    ///
    /// A test that must run alone, or has overrides, gets a Job even where there are workers. A
    /// quarantined unit gets a process of its own, so that its faults cannot hide another test's.
    pub fn push(&mut self, id: TestId, ledger: &Ledger) {
        let test = self.plan.test(id);
        let is_quarantined = match test.unit {
            Some(unit) => self.quarantined_units.contains(&unit),
            None => self.plan.quarantine_of(id).is_some(),
        };
        let is_resident = || {
            self.plan.part(test.part).framework.as_ref().is_some_and(FrameworkConfig::has_resident)
        };
        let keeps_order =
            self.plan.part(test.part).framework.as_ref().is_some_and(|it| it.keeps_order);
        let rerun = ledger.next(id).and_then(Next::rerun);
        let backlog = &mut self.backlogs[test.part.0];
        // A resident worker runs all its assignments in one process, so it can neither keep tests
        // apart nor prove their results by itself. It gets only first attempts.
        let fits_worker = |rerun: Rerun| rerun.on > Placement::Batch(1) && backlog.batches;
        let on_worker = !backlog.abandoned
            && test.overrides.is_none()
            && rerun.is_none_or(fits_worker)
            && !(is_quarantined && is_resident());
        let size = match (rerun.map(|it| it.on), self.plan.batch(id)) {
            _ if is_quarantined || test.overrides.is_some() || (on_worker && !backlog.batches) => 1,
            // A batch would run its units in the framework's order.
            _ if on_worker && keeps_order => 1,
            (Some(Placement::OwnJob | Placement::SameBatch), _) => 1,
            (Some(Placement::Batch(size)), _) => size,
            (None, Batch::NONE) if on_worker => MAX_BATCH_TESTS,
            (None, Batch::Fixed(size)) => size.get() as usize,
            (None, Batch::Auto) => MAX_BATCH_TESTS,
        };
        let repeated = ledger
            .attempts(id)
            .next_back()
            .filter(|_| rerun.is_some_and(|it| it.on == Placement::SameBatch));
        let count = self.repeats.len();
        let repeat = repeated.map(|(last, _)| {
            let process = if backlog.batches { &last.name } else { &last.pod.job };
            *self.repeats.entry(process.clone()).or_insert(count)
        });
        let place = &mut self.places[id.0];
        let lane = match size.min(MAX_BATCH_TESTS) {
            _ if repeat.is_some() => Lane { repeat, iteration: test.iteration, ..Lane::default() },
            ..=1 => Lane { on_worker, ..Lane::default() },
            size => Lane {
                on_worker,
                room: size - 1,
                group: place.group,
                iteration: test.iteration,
                repeat,
            },
        };
        place.lane = Some(lane);
        self.lanes.insert((lane, place.rank));
        if on_worker {
            backlog.add(place.rank, test);
        } else {
            self.waiting.insert(place.rank);
            self.sizer.estimator.add(test);
        }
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
            self.sizer.estimator.remove(test);
        }
    }

    /// Removes and returns the tests of the next Job, in the plan's order. `idle` is the number of
    /// free slots, including the slot that this Job will fill.
    pub fn pop(&mut self, idle: usize) -> Option<Vec<TestId>> {
        self.take(Slots::Sliding(idle))
    }

    fn take(&mut self, slots: Slots) -> Option<Vec<TestId>> {
        let first = *self.waiting.first()?;
        let budget = self.sizer.budget(&self.plan, self.order[first], slots);
        let batch = self.gather(first, budget, |test| self.sizer.estimator.work(test));
        self.remove_all(&batch);
        Some(batch)
    }

    /// Builds a batch from the waiting test at the rank `first` and the tests after it in its lane.
    /// The batch ends before the first unit that would exceed the lane's size, the framework's
    /// limit on the length of names, or the `budget` of work. The first unit is always included.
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
        // The position in `batch` at which the current unit begins.
        let mut unit = 0;
        for &(_, rank) in self.lanes.range((lane, first)..=(lane, usize::MAX)) {
            let id = self.order[rank];
            if batch.last().is_some_and(|&last| !self.plan.same_unit(last, id)) {
                unit = batch.len();
            }
            let test = self.plan.test(id);
            bytes += test.selector().len() + 1;
            work += work_of(test);
            if unit > 0
                && lane.repeat.is_none()
                && (batch.len() > lane.room || bytes > room || work > budget)
            {
                batch.truncate(unit);
                break;
            }
            batch.push(id);
        }
        batch.sort_unstable();
        batch
    }

    /// Divides the whole queue into Jobs that are all created at once.
    pub fn all_at_once(mut self) -> Vec<Vec<TestId>> {
        let slots = self.plan.settings.parallelism.get() as usize;
        (0..)
            .map_while(|taken| self.take(Slots::Last(slots.saturating_sub(taken).max(1))))
            .collect()
    }

    /// Updates the estimates with the duration of a batch or an assignment.
    pub fn learn(&mut self, job: &Execution) {
        match job.outcomes.first().map(|outcome| self.plan.test(outcome.test).part) {
            Some(part) if job.is_assignment() => self.backlogs[part.0].estimator.learn(job),
            Some(_) => self.sizer.estimator.learn(job),
            None => {}
        }
    }

    /// Whether the next batch is sized automatically and no duration is known yet.
    pub fn is_guessing(&self) -> bool {
        let next = self.waiting.first().map(|&rank| self.plan.batch(self.order[rank]));
        next == Some(Batch::Auto) && self.sizer.estimator.mean_seconds().is_none()
    }
}
