//! A random plan, what each of its tests really does, and what is wrong with its cluster.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::process::{Act, Dialect};
use crate::model::{Batch, FrameworkConfig, Keep, Plan, Test, TestId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A command with no framework, a Job each.
    Plain,
    Batched,
    /// Either kind of test.
    Workers,
    /// Batches, on workers or not, with tests in quarantine.
    Quarantine,
}

/// When a test does what it is known for. At other times it passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Always,
    FirstTimes(usize),
    BesideOthers,
}

/// What the cluster does to creates of Jobs, or of their pods, for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstruction {
    Denied,
    Unanswered,
    Unavailable,
    /// Finished runs fill the quota of Jobs.
    Blocked,
    /// Other running work fills it.
    JobQuota,
    PodQuota,
    PodNeverFits,
}

#[derive(Debug)]
pub struct Scenario {
    pub plan: Arc<Plan>,
    pub habits: Vec<(Act, When)>,
    pub dialect: Dialect,
    /// With its start and end, from the start of the run.
    pub obstruction: Option<(Obstruction, Duration, Duration)>,
    pub sidecars: bool,
    pub job_quota: Option<usize>,
}

impl Scenario {
    pub fn random(mode: Mode, rng: &mut SmallRng) -> Self {
        let batched = matches!(mode, Mode::Batched | Mode::Quarantine)
            || (mode == Mode::Workers && rng.random_bool(0.7));
        let mut scenario = Self::without_workers(batched, rng);
        if mode == Mode::Quarantine {
            let plan = Arc::make_mut(&mut scenario.plan);
            let chosen =
                plan.tests.iter().zip(&scenario.habits).filter(|(_, habit)| {
                    rng.random_bool(if habit.0 == Act::Pass { 0.1 } else { 0.6 })
                });
            plan.settings.quarantine.0 = chosen.map(|(test, _)| test.name.clone()).collect();
        }
        if mode == Mode::Workers || (mode == Mode::Quarantine && rng.random_bool(0.3)) {
            let plan = Arc::make_mut(&mut scenario.plan);
            plan.settings.workers = rng.random_range(1..=3).try_into().ok();
            // Timings need not be true.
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

    pub fn is_resident(&self) -> bool {
        self.plan.settings.workers.is_some()
            && self.plan.parts[0].framework.as_ref().is_some_and(FrameworkConfig::has_resident)
    }

    fn without_workers(batched: bool, rng: &mut SmallRng) -> Self {
        use Act::{Careless, Crash, ExitEarly, Fail, Hang, Leak, OutOfMemory, Pass, Skip};
        let count = rng.random_range(1..=if batched { 12 } else { 6 });
        let tied = batched && rng.random_bool(0.3);
        let test = |n: usize| Test {
            group: Some(format!("group-{}", n % 2).into()),
            tie: Some(n % 2 + n / 6 * 2).filter(|&tie| tied && tie != 1),
            ..Test::named(format!("test-{n}"))
        };
        let mut plan = Plan::new("image", (0..count).map(test).collect());
        let settings = &mut plan.settings;
        settings.parallelism = rng.random_range(1..=4).try_into().unwrap();
        settings.test_timeout = Duration::from_secs(20);
        settings.start_timeout = Duration::from_secs(90);
        settings.linger = Duration::from_secs(2);
        settings.retries = rng.random_range(0..=2);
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
                confirms_at_the_end: rng.random_bool(0.3),
                only_failures: (2..128).find(|&code| config.means_only_failures(code)),
            };
            plan.parts[0].framework = Some(config);
            bad.extend([Skip, ExitEarly, Leak, Leak, Careless]);
        }
        // A run with few bad tests has the best chance of turning green when it should not.
        let share = *[0.15, 0.4].choose(rng).unwrap();
        let whens = [When::Always, When::Always, When::FirstTimes(1), When::FirstTimes(2)];
        let habit = |test: &Test| match *bad.choose(rng).unwrap() {
            _ if test.tie.is_some() && rng.random_bool(0.3) => (Act::NeedsPrevious, When::Always),
            _ if !rng.random_bool(share) => (Pass, When::Always),
            act if batched && rng.random_bool(0.2) => (act, When::BesideOthers),
            act => (act, *whens.choose(rng).unwrap()),
        };
        Self {
            habits: plan.tests.iter().map(habit).collect(),
            plan: Arc::new(plan),
            dialect,
            obstruction: rng.random_bool(0.2).then(|| obstruction(rng)),
            sidecars: rng.random_bool(0.2),
            job_quota: rng.random_bool(0.15).then_some(2),
        }
    }

    /// What a test does in a process with `tests`, when it has misbehaved `times` before.
    pub fn act(&self, test: TestId, tests: &[TestId], times: usize) -> Act {
        let (act, when) = self.habits[test.0];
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

    /// The tests that must share a process with this one, itself included.
    pub fn unit(&self, test: TestId) -> impl Iterator<Item = TestId> {
        let tie = self.plan.test(test).tie;
        let tied = move |&other: &TestId| tie.is_some() && self.plan.test(other).tie == tie;
        self.plan.ids().filter(move |other| *other == test || tied(other))
    }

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
        // A queue outlasts the start timeout, and must not count against it.
        JobQuota | PodQuota => from + Duration::from_mins(3),
        _ if rng.random_bool(0.5) => from + Duration::from_secs(20),
        _ => Duration::MAX,
    };
    (kind, from, to)
}
