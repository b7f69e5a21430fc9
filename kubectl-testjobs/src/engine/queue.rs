//! Which tests start next, and in which batches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::plan::{Batch, Plan, TestId};
use crate::record::{JobEntry, Ledger, Next};
use crate::time::since;

/// Keeps a batch's command below the 128 KiB that one argument may hold, escapes included.
const MAX_BATCH_BYTES: usize = 48 << 10;
const MAX_BATCH_TESTS: usize = 1000;

/// Less work than this is not worth the start of a pod of its own.
const MIN_BATCH_SECONDS: f64 = 5.0;
/// Nor is less than this many times what the framework takes to start, with its imports.
const MIN_BATCH_START_UPS: f64 = 4.0;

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
    lanes: BTreeMap<Lane, BTreeSet<(usize, TestId)>>,
    /// The work that waits: seconds of the tests with a timing, and the count of those without.
    timed_seconds: f64,
    untimed: u32,
    /// Seconds and tests, from timings and finished batches, whose ratio stands in for a timing.
    sample: (f64, f64),
    /// The least that a finished batch spent outside its tests.
    start_up_seconds: Option<f64>,
    /// How many tests without a timing the plan has.
    planned_untimed: u32,
}

impl Queue {
    /// Holds every test that the ledger has not settled.
    pub fn new(ledger: &Ledger) -> Self {
        let plan = Arc::clone(ledger.plan());
        // Longest first. A test with no timing is new, and may be the longest of all.
        let seconds = |id: &TestId| plan.test(*id).expected_seconds.unwrap_or(f64::INFINITY);
        let mut order: Vec<TestId> = plan.ids().collect();
        order.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        let mut groups = HashMap::new();
        let mut places = vec![Place { rank: 0, group: 0, lane: None }; order.len()];
        for (rank, id) in order.into_iter().enumerate() {
            let next = groups.len();
            let group = *groups.entry(&plan.test(id).group).or_insert(next);
            places[id.0] = Place { rank, group, lane: None };
        }
        let timings = plan.tests.iter().filter_map(|test| test.expected_seconds);
        let sample = timings.fold((0.0, 0.0), |(sum, count), seconds| (sum + seconds, count + 1.0));
        let planned_untimed =
            plan.tests.iter().map(|test| u32::from(test.expected_seconds.is_none())).sum();
        let lanes = BTreeMap::new();
        let mut queue = Self {
            plan,
            places,
            lanes,
            timed_seconds: 0.0,
            untimed: 0,
            sample,
            start_up_seconds: None,
            planned_untimed,
        };
        ledger.jobs().for_each(|job| queue.learn(job));
        ledger.open_tests().for_each(|id| queue.push(id, ledger));
        queue
    }

    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    pub fn contains(&self, id: TestId) -> bool {
        self.places.get(id.0).is_some_and(|place| place.lane.is_some())
    }

    pub fn push(&mut self, id: TestId, ledger: &Ledger) {
        let test = self.plan.test(id);
        let size =
            match (ledger.outcomes(id).next_back().map(|last| last.next), self.plan.settings.batch)
            {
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
        self.lanes.entry(lane).or_default().insert((place.rank, id));
        match test.expected_seconds {
            Some(seconds) => self.timed_seconds += seconds,
            None => self.untimed += 1,
        }
    }

    pub fn remove(&mut self, id: TestId) {
        let place = &mut self.places[id.0];
        let Some(lane) = place.lane.take() else { return };
        let waiting = self.lanes.entry(lane).or_default();
        waiting.remove(&(place.rank, id));
        if waiting.is_empty() {
            self.lanes.remove(&lane);
        }
        match self.plan.test(id).expected_seconds {
            Some(seconds) => self.timed_seconds -= seconds,
            None => self.untimed -= 1,
        }
    }

    /// The tests of the next Job, in the plan's order.
    pub fn pop(&mut self) -> Option<Vec<TestId>> {
        let (lane, waiting) = self.lanes.iter().min_by_key(|(_, waiting)| waiting.first())?;
        let (mut bytes, mut work, budget) = (0, 0.0, self.budget());
        let mut batch = Vec::new();
        for &(_, id) in waiting.iter().take(lane.room + 1) {
            let test = self.plan.test(id);
            bytes += test.selector().len() + 1;
            work += test.expected_seconds.or(self.mean_seconds()).unwrap_or(1.0);
            if !batch.is_empty() && (bytes > MAX_BATCH_BYTES || work > budget) {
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

    /// Takes note of how long a batch took.
    pub fn learn(&mut self, job: &JobEntry) {
        let settled =
            job.outcomes.iter().all(|outcome| matches!(outcome.next, Next::Done | Next::Retry));
        if let (true, Some(start), Some(end)) = (settled, job.started_at, job.finished_at) {
            // Whole seconds: a batch that shows none took some of one.
            let whole = since(start, end).as_secs_f64().max(0.5);
            // Start-up taken for work would make batches smaller, and so their tests look slower
            // still. Reported durations can be rounded down to nothing, so they have a floor.
            let reported: Option<f64> = job.outcomes.iter().map(|outcome| outcome.seconds).sum();
            let work = reported.map_or(whole, |seconds| seconds.clamp(whole / 10.0, whole));
            let start_up = whole - work;
            self.start_up_seconds =
                Some(self.start_up_seconds.map_or(start_up, |least| least.min(start_up)));
            self.sample.0 += work;
            self.sample.1 += job.outcomes.iter().map(|_| 1.0).sum::<f64>();
        }
    }

    /// Whether batches are sized automatically, with no time known yet to size them by.
    pub fn is_guessing(&self) -> bool {
        self.plan.settings.batch == Batch::Auto && self.mean_seconds().is_none()
    }

    fn mean_seconds(&self) -> Option<f64> {
        (self.sample.1 > 0.0).then(|| self.sample.0 / self.sample.1)
    }

    /// How much work the next batch may hold: seconds, or tests while nothing is known of times.
    ///
    /// Each takes half of one slot's share of what is left. Batches start large, which saves pods,
    /// and end small, so that the slots finish together.
    fn budget(&self) -> f64 {
        let settings = &self.plan.settings;
        if settings.batch != Batch::Auto {
            return f64::INFINITY;
        }
        let shares = 2.0 * f64::from(settings.parallelism.get());
        let Some(mean) = self.mean_seconds() else {
            return (f64::from(self.planned_untimed) / shares).ceil();
        };
        let left = self.timed_seconds + f64::from(self.untimed) * mean;
        let least =
            MIN_BATCH_SECONDS.max(MIN_BATCH_START_UPS * self.start_up_seconds.unwrap_or(0.0));
        // The test timeout bounds a whole batch.
        (left / shares).max(least).min(settings.test_timeout.as_secs_f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Test;
    use crate::record::Outcome;
    use crate::run::Verdict;

    fn queue(tests: Vec<Test>, batch: Batch) -> Queue {
        let mut plan = Plan::new("image", tests);
        plan.settings.batch = batch;
        plan.settings.parallelism = 2.try_into().unwrap();
        Queue::new(&Ledger::new(Arc::new(plan)))
    }

    fn batches(tests: Vec<Test>, batch: Batch) -> Vec<Vec<usize>> {
        let mut queue = queue(tests, batch);
        std::iter::from_fn(|| queue.pop()).map(|ids| ids.iter().map(|id| id.0).collect()).collect()
    }

    fn fixed(size: u32) -> Batch {
        Batch::Fixed(size.try_into().unwrap())
    }

    fn timed(seconds: Option<f64>) -> Test {
        Test { expected_seconds: seconds, ..Test::named("t") }
    }

    fn sizes(tests: Vec<Test>, batch: Batch) -> Vec<usize> {
        batches(tests, batch).iter().map(Vec::len).collect()
    }

    #[test]
    fn new_tests_start_first_and_then_the_longest() {
        let tests = [Some(1.0), Some(9.0), None, Some(3.0)].map(timed).to_vec();
        assert_eq!(batches(tests, fixed(1)), [[2], [1], [3], [0]]);
    }

    #[test]
    fn a_batch_has_one_group_one_iteration_and_no_overrides() {
        let grouped = Test { group: Some("g".into()), ..Test::named("t") };
        let repeated = Test { iteration: 2, ..Test::named("t") };
        let special = Test { overrides: Some(Box::default()), ..Test::named("t") };
        let tests =
            vec![Test::named("a"), grouped.clone(), special, repeated, grouped, Test::named("b")];
        assert_eq!(batches(tests, fixed(10)), [vec![0, 5], vec![1, 4], vec![2], vec![3]]);
    }

    #[test]
    fn long_names_make_smaller_batches() {
        assert_eq!(sizes(vec![Test::named("x".repeat(20 << 10)); 5], fixed(10)), [2, 2, 1]);
    }

    #[test]
    fn automatic_batches_shrink_with_the_work_that_is_left() {
        assert_eq!(sizes(vec![timed(Some(1.0)); 60], Batch::Auto), [15, 11, 8, 6, 5, 5, 5, 5]);
        assert_eq!(sizes(vec![timed(None); 10], Batch::Auto), [3, 3, 3, 1]);
    }

    #[test]
    fn a_slow_start_up_makes_batches_larger() {
        let mut queue = queue(vec![timed(None); 40], Batch::Auto);
        let passed = |test| Outcome {
            test,
            verdict: Verdict::Passed,
            next: Next::Done,
            reason: None,
            message: None,
            seconds: Some(0.1),
            tail: None,
        };
        let outcomes = queue.pop().unwrap().into_iter().map(passed).collect();
        let [started_at, finished_at] =
            [0, 6].map(|second| jiff::Timestamp::from_second(second).ok());
        queue.learn(&JobEntry { started_at, finished_at, outcomes, ..JobEntry::default() });
        assert_eq!(queue.pop().unwrap().len(), 30);
    }
}
