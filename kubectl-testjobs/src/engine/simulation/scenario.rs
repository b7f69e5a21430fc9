//! Generates a random scenario: a plan, what each of its tests really does, and what is wrong with
//! the cluster.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::process::{Act, Dialect};
use crate::model::{Batch, FrameworkConfig, Keep, Plan, Test, TestId};

/// Which features a scenario uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Each test is a command with no framework, in a Job of its own.
    Plain,
    /// The tests have a framework, and may share Jobs.
    Batched,
    /// Workers run the tests, with or without a framework.
    Workers,
    /// Any features may be combined: batches, workers, groups, cases and a quarantine.
    Mixed,
}

/// When a test performs its [`Act`]. At other times the test passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Always,
    FirstTimes(usize),
    /// Only when the process also has tests from outside the test's unit.
    BesideOthers,
}

/// A way in which the cluster refuses to create Jobs or their pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstruction {
    Denied,
    Unanswered,
    Unavailable,
    /// Finished runs fill the quota of Jobs.
    Blocked,
    /// Other running work fills the quota of Jobs.
    JobQuota,
    PodQuota,
    PodNeverFits,
}

#[derive(Debug)]
pub struct Scenario {
    pub plan: Arc<Plan>,
    /// What each test does, and when.
    pub behaviours: Vec<(Act, When)>,
    pub dialect: Dialect,
    /// The obstruction with its start and end, measured from the start of the run.
    pub obstruction: Option<(Obstruction, Duration, Duration)>,
    pub sidecars: bool,
    /// A resident process has fixtures or hooks that run at its end.
    pub has_closing_checks: bool,
    /// The run is a round of `--watch`, from which the run borrows its first workers.
    pub keeps_workers: bool,
    pub job_quota: Option<usize>,
}

impl Scenario {
    pub fn random(mode: Mode, rng: &mut SmallRng) -> Self {
        let batched = matches!(mode, Mode::Batched | Mode::Mixed)
            || (mode == Mode::Workers && rng.random_bool(0.7));
        let mut scenario = Self::without_workers(batched, rng);
        if mode == Mode::Mixed && rng.random_bool(0.8) {
            let plan = Arc::make_mut(&mut scenario.plan);
            let entry = |(test, behaviour): (&Test, &(Act, When))| match behaviour.0 {
                act if !rng.random_bool(if act == Act::Pass { 0.1 } else { 0.6 }) => None,
                Act::FailCase(case) if rng.random_bool(0.3) => Some(case.to_owned()),
                Act::FailCase(case) => Some(format!("{}::{case}", test.name)),
                _ if scenario.dialect.has_cases && rng.random_bool(0.3) => {
                    Some(format!("{}::first", test.name))
                }
                _ => Some(test.name.clone()),
            };
            plan.settings.quarantine.0 =
                plan.tests.iter().zip(&scenario.behaviours).filter_map(entry).collect();
        }
        if mode == Mode::Workers || (mode == Mode::Mixed && rng.random_bool(0.5)) {
            scenario.keeps_workers = rng.random_bool(0.2);
            let plan = Arc::make_mut(&mut scenario.plan);
            plan.settings.workers = rng.random_range(1..=3).try_into().ok();
            if let Some(framework) = &mut plan.parts[0].framework {
                framework.keeps_order = framework.has_resident() && rng.random_bool(0.3);
            }
            // The timings are deliberately unrelated to the real durations.
            if rng.random_bool(0.5) {
                for test in &mut plan.tests {
                    test.expected_seconds = [0.01, 0.01, 0.1, 1.0].choose(rng).copied();
                }
            }
        }
        scenario
    }

    pub fn is_quarantined(&self, test: TestId) -> bool {
        self.plan.settings.quarantine.0.contains(&self.plan.test(test).name)
    }

    pub fn is_case_quarantined(&self, test: TestId, case: &str) -> bool {
        let entries = [case.to_owned(), format!("{}::{case}", self.plan.test(test).name)];
        self.is_quarantined(test)
            || entries.iter().any(|it| self.plan.settings.quarantine.0.contains(it))
    }

    pub fn is_resident(&self) -> bool {
        self.plan.settings.workers.is_some()
            && self.plan.parts[0].framework.as_ref().is_some_and(FrameworkConfig::has_resident)
    }

    fn without_workers(batched: bool, rng: &mut SmallRng) -> Self {
        use Act::{
            Crash, ExitEarly, Fail, FailCase, FailWithExit0, Hang, HangAtExit, Leak, OutOfMemory,
            Pass, Recover, Skip, Slow,
        };
        let count = rng.random_range(1..=if batched { 12 } else { 6 });
        let has_groups = batched && rng.random_bool(0.3);
        let test = |n: usize| Test {
            group: Some(format!("group-{}", n % 2).into()),
            unit: Some(n % 2 + n / 6 * 2).filter(|&unit| has_groups && unit != 1),
            ..Test::named(format!("test-{n}"))
        };
        let mut plan = Plan::new("image", (0..count).map(test).collect());
        let settings = &mut plan.settings;
        settings.parallelism = rng.random_range(1..=4).try_into().unwrap();
        settings.test_timeout = Duration::from_secs(20);
        settings.start_timeout = Duration::from_secs(90);
        settings.linger = Duration::from_secs(2);
        settings.retries = rng.random_range(0..=2);
        settings.max_retries = rng.random_bool(0.2).then(|| rng.random_range(0..=3));
        settings.infra_retries = *[0, 1, 2, 1000, 1000].choose(rng).unwrap();
        settings.fail_on_flaky = rng.random_bool(0.2);
        settings.keep = *[Keep::Failed, Keep::All, Keep::None].choose(rng).unwrap();
        settings.max_fail =
            rng.random_bool(0.1).then(|| rng.random_range(1..=2).try_into().unwrap());
        settings.run_timeout = rng.random_bool(0.05).then_some(Duration::from_secs(20));
        let mut bad = vec![Fail, Fail, Fail, OutOfMemory, Crash, Hang];
        let mut dialect = Dialect::default();
        if batched {
            let four = Batch::Fixed(4.try_into().unwrap());
            settings.batch = *[Batch::Auto, four, four, Batch::NONE].choose(rng).unwrap();
            let kind = *["go", "go", "pytest"].choose(rng).unwrap();
            let config = FrameworkConfig::new(kind);
            dialect = Dialect {
                announces: rng.random_bool(0.7),
                parallel: kind == "go" && rng.random_bool(0.3),
                has_cases: rng.random_bool(0.4),
                confirms_at_the_end: rng.random_bool(0.3),
                only_failures: (2..128).find(|&code| config.means_only_failures(code)),
            };
            plan.parts[0].framework = Some(config);
            bad.extend([Skip, ExitEarly, Leak, Leak, FailWithExit0, Recover, Slow, Slow]);
            bad.extend((kind == "go").then_some(HangAtExit));
            if dialect.has_cases {
                bad.extend(["first", "first", "second", "extra"].map(FailCase));
            }
        }
        // A run with few bad tests has the best chance of turning green when it should not.
        let share = *[0.15, 0.4].choose(rng).unwrap();
        let whens = [When::Always, When::Always, When::FirstTimes(1), When::FirstTimes(2)];
        let behaviour = |test: &Test| match *bad.choose(rng).unwrap() {
            _ if test.unit.is_some() && rng.random_bool(0.3) => (Act::NeedsPrevious, When::Always),
            _ if !rng.random_bool(share) => (Pass, When::Always),
            act if batched && rng.random_bool(0.2) => (act, When::BesideOthers),
            act => (act, *whens.choose(rng).unwrap()),
        };
        let behaviours: Vec<_> = plan.tests.iter().map(behaviour).collect();
        Self {
            has_closing_checks: behaviours.iter().any(|it| it.0 == Leak) || rng.random_bool(0.5),
            keeps_workers: false,
            behaviours,
            plan: Arc::new(plan),
            dialect,
            obstruction: rng.random_bool(0.2).then(|| obstruction(rng)),
            sidecars: rng.random_bool(0.2),
            job_quota: rng.random_bool(0.15).then_some(2),
        }
    }

    /// What a test does in a process that runs `tests`, if the test has misbehaved `times` times
    /// before.
    pub fn act(&self, test: TestId, tests: &[TestId], times: usize) -> Act {
        let (act, when) = self.behaviours[test.0];
        let previous = self.unit(test).take_while(|&other| other < test).last();
        match when {
            _ if act == Act::NeedsPrevious => match previous {
                Some(previous) => Act::After(tests.iter().position(|&other| other == previous)),
                None => Act::Pass,
            },
            When::FirstTimes(most) if times >= most => Act::Pass,
            When::BesideOthers if self.is_alone(tests) => Act::Pass,
            _ => act,
        }
    }

    /// The tests that must share a process with `test`, including `test` itself.
    pub fn unit(&self, test: TestId) -> impl Iterator<Item = TestId> {
        let unit = self.plan.test(test).unit;
        let same_unit = move |&other: &TestId| unit.is_some() && self.plan.test(other).unit == unit;
        self.plan.ids().filter(move |other| *other == test || same_unit(other))
    }

    /// Whether all these tests belong to one unit.
    pub fn is_alone(&self, tests: &[TestId]) -> bool {
        tests.iter().all(|test| self.unit(tests[0]).any(|member| member == *test))
    }

    pub fn obstruction_at(&self, elapsed: Duration) -> Option<Obstruction> {
        self.obstruction.filter(|&(_, from, to)| (from..to).contains(&elapsed)).map(|it| it.0)
    }

    /// Whether the cluster may keep a test from ever starting.
    pub fn has_lasting_fault(&self) -> bool {
        self.obstruction.is_some_and(|(kind, _, to)| {
            to == Duration::MAX || matches!(kind, Obstruction::Denied | Obstruction::PodNeverFits)
        })
    }
}

fn obstruction(rng: &mut SmallRng) -> (Obstruction, Duration, Duration) {
    use Obstruction::{Blocked, Denied, JobQuota, PodNeverFits, PodQuota, Unanswered, Unavailable};
    let all = [Denied, Unanswered, Unavailable, Blocked, JobQuota, PodQuota, PodNeverFits];
    let kind = *all.choose(rng).unwrap();
    let from = Duration::from_secs(*[0, 5, 15].choose(rng).unwrap());
    let to = match kind {
        // A wait for a quota lasts longer than the start timeout, and must not count against that
        // timeout.
        JobQuota | PodQuota => from + Duration::from_mins(3),
        _ if rng.random_bool(0.5) => from + Duration::from_secs(20),
        _ => Duration::MAX,
    };
    (kind, from, to)
}
