//! Makes the Job for an execution, and names it. No I/O.

pub mod container;
mod name;

use std::time::Duration;

use serde_json::{Value, json};
use testjobs_common::labels;
use testjobs_common::naming::RunId;
use testjobs_common::policy::{Denial, Policy, Warning};

pub use self::name::Namer;
use crate::model::{PLACEHOLDER, Part, PartId, Plan, Test, TestId};

/// The container that hands over `--artifacts`. It runs `tar -tf -` with `stdin` and `stdinOnce`,
/// so it needs nothing but tar, and waits until a client attaches and sends an empty archive.
pub const ARTIFACTS_CONTAINER: &str = "testjobs-artifacts";

/// Where [`ARTIFACTS_CONTAINER`] sees the test's artifacts.
pub const ARTIFACTS_MOUNT: &str = "/testjobs-artifacts";

/// What a test's container is told: the run, the test's name and its iteration. A batch gets only
/// the first.
pub const VARIABLES: [&str; 3] = ["TESTJOBS_RUN", "TESTJOBS_TEST", "TESTJOBS_ITERATION"];

/// The deadlines are for when no client is left, so they must never beat a client's own timeouts.
const POD_MARGIN: Duration = Duration::from_mins(10);

/// A Job's deadline deletes the pod and its log, so the pod's deadline has to come well before it,
/// however long the pod waited for a node.
const JOB_MARGIN: Duration = Duration::from_hours(24);

/// The annotation that names the container which kubectl means by default.
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// What sets one of a run's Jobs apart.
#[derive(Clone, Copy, Debug)]
pub struct JobRequest<'a> {
    pub run: &'a RunId,
    /// The name and UID of the record's owner Job. A dry run has none.
    pub owner: Option<(&'a str, &'a str)>,
    pub name: &'a str,
    /// One test, or a batch from one group.
    pub tests: &'a [TestId],
    pub ttl: Duration,
}

pub fn build(plan: &Plan, request: &JobRequest<'_>) -> Value {
    let mut job = draft(plan, request);
    // What the policy says of a part was heard when it was made, by `admit`.
    let _ = Policy::default().enforce(&mut job);
    job
}

/// Brings the template, the Job's base and the TTL in line with the policy, once for all Jobs.
pub fn admit(part: &mut Part, ttl: &mut Duration) -> Result<Vec<Warning>, Denial> {
    let mut job = json!({"spec": part.job.spec});
    job["spec"]["template"] = part.template.take();
    job["spec"]["ttlSecondsAfterFinished"] = seconds(*ttl);
    let warnings = Policy::default().enforce(&mut job)?;
    part.template = job["spec"]["template"].take();
    if let Some(seconds) = job["spec"]["ttlSecondsAfterFinished"].as_u64() {
        *ttl = Duration::from_secs(seconds);
    }
    Ok(warnings)
}

fn draft(plan: &Plan, request: &JobRequest<'_>) -> Value {
    let part = plan.part_of(request.tests[0]);
    let tests: Vec<&Test> = request.tests.iter().map(|&id| plan.test(id)).collect();
    let first = tests.first().map(|test| &test.name);
    let indexes: Vec<String> = request.tests.iter().map(|id| id.0.to_string()).collect();
    let running: Duration = request.tests.iter().map(|&id| plan.timeout(id)).sum();
    let deadline = plan.settings.start_timeout + running + plan.settings.linger + POD_MARGIN;

    let mut pod = part.template.clone();
    label(plan, &mut pod["metadata"], request);
    pod["metadata"]["annotations"][labels::TEST_NAME] = json!(first);
    pod["metadata"]["annotations"][DEFAULT_CONTAINER] = json!(part.container);
    if let PartId(position @ 1..) = tests[0].part {
        pod["metadata"]["annotations"][labels::PART_INDEX] = json!(position.to_string());
    }
    pod["spec"]["activeDeadlineSeconds"] = seconds(deadline);
    let timeout = plan.timeout(request.tests[0]);
    if let Some(bundle) = part.framework.as_ref().and_then(|it| it.bundle(timeout)) {
        container::mount(&mut pod, &part.container, bundle);
    }
    let container = container::named(&mut pod["spec"]["containers"], &part.container);
    set_command(part, container, &tests);
    set_variables(part, container, request.run, &tests);

    let mut job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": request.name,
            "labels": part.job.labels,
            "annotations": part.job.annotations,
        },
        "spec": part.job.spec,
    });
    label(plan, &mut job["metadata"], request);
    job["metadata"]["annotations"][labels::TEST_NAME] = json!(first);
    job["metadata"]["annotations"][labels::TEST_INDEXES] = json!(indexes.join(","));
    if let Some((name, uid)) = request.owner {
        job["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}]);
    }
    job["spec"]["template"] = pod;
    if job["spec"]["podFailurePolicy"].is_null() {
        explain_failures(&mut job["spec"], &part.container);
    }
    job["spec"]["activeDeadlineSeconds"] = seconds(deadline + JOB_MARGIN);
    job["spec"]["ttlSecondsAfterFinished"] = seconds(request.ttl);
    job
}

fn label(plan: &Plan, metadata: &mut Value, request: &JobRequest<'_>) {
    let all = &mut metadata["labels"];
    for (key, value) in &plan.labels {
        all[key] = json!(value);
    }
    all[labels::RUN] = json!(request.run);
    if let Some((_, uid)) = request.owner {
        all[labels::RECORD] = json!(uid);
    }
}

fn set_command(part: &Part, container: &mut Value, tests: &[&Test]) {
    let Some(first) = tests.first() else { return };
    let overrides = first.overrides.as_deref();
    let base = overrides.and_then(|own| own.command.as_ref()).unwrap_or(&part.command);
    if let Some(framework) = part.framework.as_ref().filter(|it| !it.is_own()) {
        let selectors: Vec<&str> = tests.iter().map(|test| test.selector()).collect();
        let words = framework.command(base, first.group.as_deref(), &selectors);
        container::set_command(container, &words);
    } else if overrides.is_some_and(|own| own.verbatim) {
        container::set_command(container, base);
    } else {
        if !base.is_empty() {
            container::set_command(container, base);
        }
        // Also where the command is the template's own.
        let name = container::literal(part.own_name(first));
        for key in ["command", "args"] {
            for word in container.get_mut(key).into_iter().flat_map(container::list) {
                if let Value::String(word) = word {
                    *word = word.replace(PLACEHOLDER, &name);
                }
            }
        }
        for word in wrapper(part, part.own_name(first)).iter().rev() {
            container::list(&mut container["command"]).insert(0, container::literal(word).into());
        }
    }
}

/// What goes before a user's own command, so that its report files are handed over.
fn wrapper(part: &Part, test: &str) -> Vec<String> {
    let own = part.framework.as_ref().filter(|it| it.is_own());
    own.map(|own| own.command(&[], None, &[test])).unwrap_or_default()
}

/// Refuses to wrap the image's entrypoint, which only the node knows.
pub fn check_wrapped(part: &Part) -> Result<(), &'static str> {
    let mut containers = part.template["spec"]["containers"].as_array().into_iter().flatten();
    let has_command = |it: &Value| it["name"] == *part.container && it["command"][0].is_string();
    if part.command.is_empty() && !wrapper(part, "").is_empty() && !containers.any(has_command) {
        return Err("--report with files cannot use the image's entrypoint: give the command \
                    after --, or as `command` in the pod template");
    }
    Ok(())
}

fn set_variables(part: &Part, container: &mut Value, run: &RunId, tests: &[&Test]) {
    let mut values = vec![run.to_string()];
    if let [test] = tests {
        values.extend([container::literal(part.own_name(test)), test.iteration.to_string()]);
    }
    // Only tied tests share a Job and have overrides, and theirs are the same.
    if let Some(own) = tests.first().and_then(|test| test.overrides.as_ref()) {
        container::set_env(container, &own.env);
        container::set_resources(container, &own.requests, &own.limits);
    }
    let env = container::list(&mut container["env"]);
    env.retain(|variable| !VARIABLES.iter().any(|name| variable["name"] == *name));
    // First, so that the template's variables can refer to them.
    let ours =
        VARIABLES.iter().zip(values).map(|(name, value)| json!({"name": name, "value": value}));
    env.splice(..0, ours);
}

/// Makes a failed Job say whether its pod was disrupted or how its test exited, which outlasts the pod.
fn explain_failures(spec: &mut Value, container: &str) {
    let disrupted = json!([{"type": "DisruptionTarget", "status": "True"}]);
    let exited = json!({"containerName": container, "operator": "NotIn", "values": [0]});
    spec["podFailurePolicy"] = json!({"rules": [
        {"action": "FailJob", "onPodConditions": disrupted},
        {"action": "FailJob", "onExitCodes": exited},
    ]});
    // With a policy, the server allows only the value that it fills in.
    container::remove(spec, "podReplacementPolicy");
}

/// Rounded up, and within the API's 32 bits.
fn seconds(duration: Duration) -> Value {
    i32::try_from(duration.as_millis().div_ceil(1000)).unwrap_or(i32::MAX).into()
}
