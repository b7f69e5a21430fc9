//! Derives the plan of a new run from a stored run, for `rerun` and `bisect`.

use std::num::NonZeroU32;

use crate::job::env;
use crate::journal::Ledger;
use crate::model::{Batch, Plan, Quarantine, SourceStore, Test, TestId, Urgency};
use crate::source::salted;
use crate::store::Record;

const MOST_IN_PROCESS: usize = 1000;

/// The stored run's plan, with the values of its variables. The new run stores its
/// own Secrets, since the old ones are deleted with their record.
pub async fn base_plan(record: &Record, ledger: &Ledger) -> anyhow::Result<Plan> {
    let mut plan = Plan::clone(ledger.plan());
    if plan.settings.env_secrets.count > 0 {
        plan.settings.env_secrets = record.env_secrets(&plan.settings.env_secrets).await?;
    } else if record.plan(&record.read().await?.head).await?.predates_secrets() {
        env::move_to_secrets(&mut plan)?;
    }
    plan.parts.iter_mut().flat_map(|it| &mut it.framework).for_each(|it| it.whole_suite = false);
    plan.settings.driven_in_cluster = false;
    plan.settings.digests = ledger.digests().clone();
    plan.settings.pull_policies.clear();
    Ok(plan)
}

/// Loads the files of the stored source into `plan`.
pub async fn load_source(record: &Record, plan: &mut Plan) -> anyhow::Result<()> {
    if let Some(source) = &mut plan.settings.source {
        *source = record.source(source).await?;
        if let (SourceStore::ConfigMaps, Some(archive)) = (source.store, &source.archive) {
            *source = salted(archive, source.summary.files, source.summary.bytes);
        }
    }
    Ok(())
}

/// Whether these tests of one part need a worker to run one after another. Otherwise one process can
/// run them. Only a framework with a resident process takes an order from us.
pub fn needs_worker(plan: &Plan, tests: &[TestId]) -> bool {
    let first = plan.test(tests[0]);
    let bytes: usize = tests.iter().map(|&it| plan.test(it).selector().len() + 1).sum();
    let framework = plan.part(first.part).framework.as_ref().filter(|it| !it.is_own());
    tests.len() > 1
        && (framework
            .is_none_or(|it| bytes > it.most_bytes() || !(it.has_resident() || tests.is_sorted()))
            || tests.iter().any(|&it| plan.test(it).group != first.group))
}

/// A plan that runs each of `sequences` in a process of its own, and its tests in their order. The
/// tests of the new plan are those of the sequences, one after another.
pub fn in_processes(base: &Plan, sequences: &[Vec<TestId>]) -> Plan {
    let in_unit = |(unit, tests): (usize, &Vec<TestId>)| {
        tests.iter().map(|&it| Test { unit: Some(unit), ..unranked(base, it) }).collect::<Vec<_>>()
    };
    let mut plan = Plan {
        tests: sequences.iter().enumerate().flat_map(in_unit).collect(),
        ..base.without_tests()
    };
    plan.settings.workers = None;
    plan.settings.batch = Batch::NONE;
    plan.parts.iter_mut().for_each(|it| it.overrides.batch = None);
    plan
}

/// A plan that runs `tests` on one worker, in their order. Counted from the last test, each process has
/// as many tests as can share one.
pub fn on_one_worker(base: &Plan, tests: &[TestId]) -> Plan {
    let mut plan = Plan {
        tests: tests.iter().map(|&it| unranked(base, it)).collect(),
        ..base.without_tests()
    };
    let mut end = tests.len();
    while end > 0 {
        let fits = |count: &usize| !needs_worker(base, &tests[end - count..end]);
        let start = end - (1..=end.min(MOST_IN_PROCESS)).take_while(fits).count();
        plan.tests[start..end]
            .iter_mut()
            .filter(|_| end - start > 1)
            .for_each(|it| it.unit = Some(start));
        end = start;
    }
    plan.settings.workers = Some(NonZeroU32::MIN);
    plan.parts.iter_mut().flat_map(|it| &mut it.framework).for_each(|it| it.keeps_order = true);
    plan
}

/// Removes all that could excuse a failure, or stop the run before its last test.
pub fn judge_strictly(plan: &mut Plan) {
    (plan.settings.retries, plan.settings.max_fail) = (0, None);
    plan.settings.quarantine = Quarantine::default();
    plan.parts.iter_mut().for_each(|it| it.overrides.retries = None);
    plan.tests.iter_mut().flat_map(|it| &mut it.overrides).for_each(|it| it.retries = None);
}

/// A test without all that would move it in the queue.
fn unranked(plan: &Plan, test: TestId) -> Test {
    Test {
        iteration: 1,
        expected_seconds: None,
        urgency: Urgency::Usual,
        unit: None,
        bytes: 0,
        ..plan.test(test).clone()
    }
}
