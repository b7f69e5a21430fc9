//! A random plan, with what each of its tests really does.

use std::sync::Arc;
use std::time::Duration;

use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::model::Behaviour;
use crate::framework::{Config, Kind};
use crate::plan::{Batch, Keep, Plan, Test, TestId};
use crate::record::Ledger;
use crate::run::Verdict;

pub struct Scenario {
    pub plan: Arc<Plan>,
    /// With whether the test passes once a failure of its is on record.
    behaviours: Vec<(Behaviour, bool)>,
}

impl Scenario {
    pub fn random(batched: bool, rng: &mut SmallRng) -> Self {
        use Behaviour::{Crash, ExitEarly, Fail, Hang, OutOfMemory, Pass, Skip};
        let count = rng.random_range(1..=if batched { 12 } else { 6 });
        let test = |n: usize| Test {
            group: Some(format!("group-{}", n % 2)),
            ..Test::named(format!("test-{n}"))
        };
        let mut plan = Plan::new("image", (0..count).map(test).collect());
        let settings = &mut plan.settings;
        settings.parallelism = rng.random_range(1..=4).try_into().unwrap();
        settings.test_timeout = Duration::from_secs(15);
        settings.start_timeout = Duration::from_mins(1);
        settings.linger = Duration::from_secs(2);
        settings.retries = rng.random_range(0..=1);
        settings.infra_retries = *[0, 1000, 1000, 1000].choose(rng).unwrap();
        settings.keep = *[Keep::Failed, Keep::All, Keep::None].choose(rng).unwrap();
        settings.max_fail = rng.random_bool(0.1).then_some(1.try_into().unwrap());
        settings.run_timeout = rng.random_bool(0.05).then_some(Duration::from_secs(20));
        let mut kinds =
            vec![Pass, Pass, Pass, Pass, Pass, Pass, Fail, Fail, OutOfMemory, Crash, Hang];
        if batched {
            settings.batch =
                *[Batch::Auto, Batch::Fixed(4.try_into().unwrap())].choose(rng).unwrap();
            plan.framework = Some(Config {
                kind: Kind::Go,
                binaries: Vec::new(),
                list_args: Vec::new(),
                named: false,
            });
            kinds.extend([Pass, Pass, Pass, Skip, ExitEarly]);
        }
        let behaviours =
            (0..count).map(|_| (*kinds.choose(rng).unwrap(), rng.random_bool(0.3))).collect();
        Self { plan: Arc::new(plan), behaviours }
    }

    pub fn behaviour(&self, test: TestId, stored: &Ledger) -> Behaviour {
        let (behaviour, recovers) = self.behaviours[test.0];
        let has_failed = stored.outcomes(test).any(|outcome| outcome.verdict.is_failure());
        if recovers && has_failed { Behaviour::Pass } else { behaviour }
    }

    /// The verdict of a run with no mishap, and of one attempt if retries are left out.
    pub fn true_verdict(&self, test: TestId, with_retries: bool) -> Verdict {
        let (behaviour, recovers) = self.behaviours[test.0];
        let verdict = match behaviour {
            Behaviour::Pass => Verdict::Passed,
            Behaviour::Skip => Verdict::Skipped,
            Behaviour::ExitEarly => Verdict::Error,
            Behaviour::Hang => Verdict::Timeout,
            Behaviour::Fail | Behaviour::OutOfMemory | Behaviour::Crash => Verdict::Failed,
        };
        let flaky =
            with_retries && verdict.is_failure() && recovers && self.plan.settings.retries > 0;
        if flaky { Verdict::Flaky } else { verdict }
    }
}
