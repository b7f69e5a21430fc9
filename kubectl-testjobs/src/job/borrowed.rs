//! Lets a helper run start a pod like those of another run, with that run's source and variables.
//!
//! The pod refers to the other run's Secrets, so the helper's creator needs no right to read them.

use std::time::Duration;

use testjobs_common::labels;

use super::secrets::Secrets;
use super::{ARTIFACTS_CONTAINER, JobRequest, base_command, container, draft};
use crate::model::{Digests, Keep, Overrides, Part, PartId, Plan, Settings, Test, TestId, Work};

/// How long a helper run and its pod outlast a client that has vanished.
const TTL: Duration = Duration::from_secs(45);

/// A part whose template is the whole pod of `test`, but runs `command` once the pod is set up.
pub fn part(plan: &Plan, secrets: Secrets<'_>, test: TestId, command: Vec<String>) -> Part {
    let (original, timeout, test) = (plan.part_of(test), plan.timeout(test), plan.test(test));
    let mut own = Part { framework: None, ..original.clone() };
    let base = base_command(original, test);
    if let Some(bundle) = original.framework.as_ref().and_then(|it| it.bundle(base, timeout)) {
        container::mount(&mut own.template, &own.container, bundle);
    }
    let overrides = test.overrides.as_deref().cloned().unwrap_or_default();
    let overrides = Overrides { command: Some(command), verbatim: true, ..overrides };
    let test = Test { part: PartId(0), overrides: Some(Box::new(overrides)), ..test.clone() };
    let alone = Plan { parts: vec![own], tests: vec![test], ..plan.without_tests() };

    let (work, Secrets { run, owner }) = (Work::Tests(vec![TestId(0)]), secrets);
    let request = JobRequest { run, owner, name: "", work: &work, ttl: plan.settings.ttl };
    let mut template = draft(&alone, &request)["spec"]["template"].take();
    container::remove(&mut template["metadata"]["labels"], labels::RECORD);
    container::list(&mut template["spec"]["containers"])
        .retain(|it| it["name"] != ARTIFACTS_CONTAINER);
    // The pod's process only waits to be deleted.
    template["spec"]["terminationGracePeriodSeconds"] = 0.into();
    let Part { image, container, job, .. } = original.clone();
    Part { image, container, job, template, ..Part::default() }
}

/// The plan of a helper run that starts one pod of `part`, named `name`, for at most `timeout`.
/// `digests` are those that the other run has tested.
pub fn plan(original: &Plan, digests: &Digests, part: Part, name: &str, timeout: Duration) -> Plan {
    let settings = Settings {
        test_timeout: timeout,
        start_timeout: original.settings.start_timeout,
        digests: digests.clone(),
        pull_policies: original.settings.pull_policies.clone(),
        keep: Keep::None,
        linger: Duration::ZERO,
        ttl: original.settings.ttl.min(TTL),
        record_ttl: TTL,
        ..Settings::default()
    };
    Plan {
        parts: vec![part],
        labels: original.labels.clone(),
        settings,
        tests: vec![Test::named(name)],
    }
}
