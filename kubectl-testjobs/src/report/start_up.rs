//! Decides from a run's first results whether the run is bound by starting pods.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use super::lines::line;
use crate::console::BOLD;
use crate::model::{Batch, Execution, Plan, Verdict, brief, since};

/// With fewer Jobs than this, workers would save few starts.
const LEAST_JOBS: u32 = 8;

/// The API gives times in whole seconds, so only a mean of several Jobs says anything.
const LEAST_SAMPLES: u32 = 5;

/// A run that takes less time than this is not worth a hint.
const LEAST_RUN_SECONDS: f64 = 10.0;

/// Longer tests may start slowly only because they wait for room, which workers would not change.
const SHORT_TEST_SECONDS: f64 = 2.0;

/// Starting must take this many times as long as the tests.
const FACTOR: f64 = 2.0;

/// More than this many workers are suggested only if each gets `WORKER_SECONDS` of tests.
const USUAL_WORKERS: u32 = 4;
const WORKER_SECONDS: f64 = 30.0;

/// A run in which each test, or each group of tests, gets a Job of its own.
#[derive(Clone, Copy, Debug)]
struct Shape {
    jobs: u32,
    parallelism: u32,
    /// The mean time of a Job's tests in earlier runs, or zero if that is not known.
    expected_seconds: f64,
}

/// The times of one Job.
#[derive(Clone, Copy, Debug)]
struct Sample {
    created: Timestamp,
    started: Timestamp,
    finished: Timestamp,
    /// The time of the tests alone, where the framework reports it.
    test_seconds: f64,
}

#[derive(Debug, PartialEq)]
struct Forecast {
    run_time: Duration,
    workers: u32,
}

/// The rule: the run's forecast, if the Jobs that have ended spent most of their time starting.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the count is bounded")]
fn forecast(shape: Shape, samples: &[Sample]) -> Option<Forecast> {
    let count = u32::try_from(samples.len()).ok().filter(|&it| it >= LEAST_SAMPLES)?;
    let seconds = |start, end| since(start, end).as_secs_f64();
    let mean = |of: &dyn Fn(&Sample) -> f64| samples.iter().map(of).sum::<f64>() / f64::from(count);
    let measured = mean(&|it| it.test_seconds);
    let whole = mean(&|it| seconds(it.created, it.finished));
    // The container's time includes the framework's own start. A second of it may be rounding.
    let loading = mean(&|it| seconds(it.started, it.finished)) - measured - 1.0;
    // Short tests end first, so the first results can hide long tests.
    let test = measured.max(shape.expected_seconds);
    let starting = if test <= SHORT_TEST_SECONDS { whole - measured } else { loading };

    // Jobs end in waves if each has room, and at a steady pace if they compete for a node.
    let in_waves = whole * f64::from(shape.jobs.div_ceil(shape.parallelism));
    let began = samples.iter().map(|it| it.created).min()?;
    let ends = || samples.iter().map(|it| it.finished);
    let (first, last) = (ends().min()?, ends().max()?);
    let pace = seconds(first, last) / f64::from(count - 1);
    let at_pace = seconds(began, last) + pace * f64::from(shape.jobs.saturating_sub(count));
    let run_seconds = in_waves.max(at_pace);

    let is_bound =
        shape.jobs >= LEAST_JOBS && starting > FACTOR * test && run_seconds >= LEAST_RUN_SECONDS;
    let busy_workers = (test * f64::from(shape.jobs) / WORKER_SECONDS) as u32;
    is_bound.then(|| Forecast {
        run_time: Duration::try_from_secs_f64(run_seconds.round()).unwrap_or(Duration::MAX),
        workers: busy_workers.max(USUAL_WORKERS).min(shape.parallelism),
    })
}

/// Collects the times of a run's first Jobs.
pub struct StartUp {
    shape: Shape,
    samples: Vec<Sample>,
    has_framework: bool,
}

impl StartUp {
    /// The rule is tried until this many Jobs have ended, since the longest tests may go first.
    const MOST_SAMPLES: usize = 200;

    /// `None` for a run that already has batches or workers.
    pub fn of(plan: &Plan) -> Option<Self> {
        if plan.settings.workers.is_some() || plan.ids().any(|id| plan.batch(id) != Batch::NONE) {
            return None;
        }
        let mut units = HashSet::new();
        let tests = plan.tests.iter();
        let jobs = tests.filter(|it| it.unit.is_none_or(|unit| units.insert((unit, it.iteration))));
        let jobs = u32::try_from(jobs.count()).ok().filter(|&jobs| jobs > 0)?;
        let expected: f64 = plan.tests.iter().filter_map(|test| test.expected_seconds).sum();
        let shape = Shape {
            jobs,
            parallelism: plan.settings.parallelism.get(),
            expected_seconds: expected / f64::from(jobs),
        };
        let has_framework =
            plan.parts.iter().all(|it| it.framework.as_ref().is_some_and(|it| it.report.is_none()));
        Some(Self { shape, samples: Vec::new(), has_framework })
    }

    /// Adds a Job that has ended, and returns the hint if the run is now known to need it.
    pub fn add(&mut self, job: &Execution) -> Option<String> {
        let ran = |verdict: Verdict| verdict.is_good() || verdict.is_failure();
        if self.samples.len() >= Self::MOST_SAMPLES
            || !job.outcomes.iter().all(|it| ran(it.verdict))
        {
            return None;
        }
        let (created, started, finished) = (job.pod.created_at?, job.started_at?, job.finished_at?);
        let reported: Option<f64> = job.outcomes.iter().map(|it| it.seconds).sum();
        let test_seconds = reported.unwrap_or_else(|| since(started, finished).as_secs_f64());
        self.samples.push(Sample { created, started, finished, test_seconds });
        let Forecast { run_time, workers } = forecast(self.shape, &self.samples)?;
        let batches = if self.has_framework { ", or --batch auto" } else { "" };
        let hint = format!(
            "starting pods takes far longer than the tests, so this run will take about {}. To \
             run many tests in each pod, give --workers {workers}{batches}",
            brief(run_time)
        );
        Some(line(BOLD, "Hint", hint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Next, Outcome, Pod, Test, TestId};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// The seconds that a run is forecast to take, from five Jobs whose times `of` gives.
    fn run_seconds(shape: Shape, test_seconds: f64, of: impl Fn(i64) -> [i64; 3]) -> Option<u64> {
        let sample = |[created, started, finished]: [Timestamp; 3]| Sample {
            created,
            started,
            finished,
            test_seconds,
        };
        let samples: Vec<_> = (0..5).map(|job| sample(of(job).map(at))).collect();
        assert_eq!(forecast(shape, &samples[..4]), None);
        forecast(shape, &samples).map(|it| it.run_time.as_secs())
    }

    fn jobs(jobs: u32, parallelism: u32) -> Shape {
        Shape { jobs, parallelism, expected_seconds: 0.0 }
    }

    #[test]
    fn short_tests_in_slow_pods_get_the_time_of_the_whole_run() {
        assert_eq!(run_seconds(jobs(17, 50), 0.09, |job| [0, 10, 22 + 2 * job]), Some(54));
        assert_eq!(run_seconds(jobs(1000, 50), 0.0, |_| [0, 3, 3]), Some(60));
        assert_eq!(run_seconds(jobs(20, 1), 0.0, |job| [1, 2, 2].map(|it| it + 3 * job)), Some(58));
    }

    #[test]
    fn the_frameworks_own_start_counts_as_starting() {
        assert_eq!(run_seconds(jobs(17, 50), 0.1, |_| [0, 1, 15]), Some(15));
        assert_eq!(run_seconds(jobs(17, 50), 5.0, |_| [0, 1, 30]), Some(30));
    }

    #[test]
    fn long_tests_few_tests_and_quick_runs_get_no_hint() {
        assert_eq!(run_seconds(jobs(99, 50), 20.0, |job| [0, 100 * job, 100 * job + 21]), None);
        assert_eq!(run_seconds(jobs(99, 2), 1.5, |_| [0, 1, 3]), None);
        assert_eq!(run_seconds(jobs(6, 50), 0.0, |_| [0, 30, 30]), None);
        assert_eq!(run_seconds(jobs(17, 50), 0.0, |_| [0, 3, 4]), None);
        let mostly_long = Shape { expected_seconds: 60.0, ..jobs(99, 50) };
        assert_eq!(run_seconds(mostly_long, 0.0, |_| [0, 20, 20]), None);
    }

    #[test]
    fn the_hint_names_the_time_and_the_flag_unless_tests_already_share_pods() {
        let mut plan = Plan::new("image", vec![Test::named("a"); 17]);
        let job = Execution {
            pod: Pod { created_at: Some(at(0)), ..Pod::default() },
            started_at: Some(at(70)),
            finished_at: Some(at(70)),
            outcomes: vec![Outcome::new(TestId(0), Verdict::Passed, Next::Done)],
            ..Execution::default()
        };
        let mut start_up = StartUp::of(&plan).unwrap();
        let hint = (0..10).find_map(|_| start_up.add(&job)).unwrap();
        assert!(hint.contains("about 1m10s.") && hint.ends_with("--workers 4\n"), "{hint}");

        plan.settings.batch = Batch::Auto;
        assert!(StartUp::of(&plan).is_none());
        (plan.settings.batch, plan.settings.workers) = (Batch::NONE, 2.try_into().ok());
        assert!(StartUp::of(&plan).is_none());
    }
}
