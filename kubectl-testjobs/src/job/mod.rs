//! Builds and names the Job for a test, a batch or a worker. This module does no I/O.

mod adjust;
pub mod borrowed;
pub mod container;
pub mod coverage;
pub mod debug;
pub mod driver;
pub mod env;
mod name;
pub mod platforms;
pub mod probe;
pub mod secrets;
pub mod setup;
pub mod startup;

use std::time::Duration;

use serde_json::{Value, json};
use testjobs_common::labels;
use testjobs_common::naming::RunId;
use testjobs_common::policy::{Denial, Policy, Warning};

pub use self::adjust::adjust;
pub use self::name::{Namer, record_object};
use self::secrets::Secrets;
use self::startup::Delivery;
use crate::model::{PLACEHOLDER, Part, PartId, Plan, Test, TestId, Work, WorkerId};
use crate::worker;

/// The container from which `--artifacts` are copied. It runs `tar -tf -` with `stdin` and
/// `stdinOnce`, so it needs nothing but tar, and stays alive until a client attaches and sends an
/// empty archive.
pub const ARTIFACTS_CONTAINER: &str = "testjobs-artifacts";

/// Where [`ARTIFACTS_CONTAINER`] sees the test's artifacts.
pub const ARTIFACTS_MOUNT: &str = "/testjobs-artifacts";

/// The variables that a test's container gets: the run's id, the test's name, its iteration, and
/// the worker's number. A batch gets only the run's id.
pub const VARIABLES: [&str; 4] =
    ["TESTJOBS_RUN", "TESTJOBS_TEST", "TESTJOBS_ITERATION", "TESTJOBS_WORKER"];

/// Added to a pod's deadline. The deadline is a backstop for when no client is left, so it must
/// never expire before a client's own timeouts.
const POD_MARGIN: Duration = Duration::from_mins(10);

/// Added to a Job's deadline. That deadline deletes the pod and its log, so the pod's own deadline
/// has to come well before it, however long the pod waited for a node.
const JOB_MARGIN: Duration = Duration::from_hours(24);

/// The annotation that names the container which `kubectl logs` and `exec` use by default.
pub const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// The values that differ between the Jobs of one run.
#[derive(Clone, Copy, Debug)]
pub struct JobRequest<'a> {
    pub run: &'a RunId,
    /// The name and UID of the record's owner Job. A dry run has none.
    pub owner: Option<(&'a str, &'a str)>,
    pub name: &'a str,
    pub work: &'a Work,
    pub ttl: Duration,
}

pub fn build(plan: &Plan, request: &JobRequest<'_>) -> Value {
    let mut job = draft(plan, request);
    adjust::set_pull_policies(&mut job, &plan.settings.pull_policies);
    adjust(&mut job, &plan.settings.digests.adjustments().collect::<Vec<_>>());
    // The policy's warnings were already reported by `admit`, when the part was read.
    let _ = Policy::default().enforce(&mut job);
    job
}

/// Makes the shell worker of `job` run this listing command before it takes assignments.
pub fn list_first(job: &mut Value, part: &Part, listing: &[String]) {
    let worker =
        container::named(&mut job["spec"]["template"]["spec"]["containers"], &part.container);
    let words = ["list"].into_iter().chain(listing.iter().map(String::as_str));
    container::list(&mut worker["command"]).extend(words.map(|it| container::literal(it).into()));
}

/// Applies the policy to a part's pod template, Job spec and TTL, once for all of the part's Jobs.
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
    let (position, running) = match request.work {
        Work::Tests(tests) => {
            (plan.test(tests[0]).part, tests.iter().map(|&id| plan.timeout(id)).sum())
        }
        // After its lifetime, a worker may need one timeout for its last assignment, and another to
        // end the framework's session.
        Work::Worker(id) | Work::KeptWorker(id) => {
            (id.part, worker::LIFETIME + 2 * plan.part_timeout(id.part))
        }
    };
    let part = plan.part(position);
    let setting_up = part.setup.as_ref().map(|it| it.timeout).unwrap_or_default();
    let deadline =
        plan.settings.start_timeout + setting_up + running + plan.settings.linger + POD_MARGIN;

    let mut pod = part.template.clone();
    label(plan, &mut pod["metadata"], request);
    pod["metadata"]["annotations"][DEFAULT_CONTAINER] = json!(part.container);
    if let PartId(position @ 1..) = position {
        pod["metadata"]["annotations"][labels::PART_INDEX] = json!(position.to_string());
    }
    pod["spec"]["activeDeadlineSeconds"] = seconds(deadline);
    platforms::keep_node(&mut pod);
    platforms::fit_service_meshes(&mut pod);
    let secrets = Secrets { run: request.run, owner: request.owner };
    let container = container::named(&mut pod["spec"]["containers"], &part.container);
    env::set(container, &part.env, |position| secrets.name(secrets::ENV, position));
    let annotations = match request.work {
        Work::Tests(tests) => for_tests(plan, &mut pod, secrets, tests),
        Work::Worker(id) | Work::KeptWorker(id) => for_worker(plan, &mut pod, request.run, *id),
    };
    if let Some(stored) = &plan.settings.source {
        let object = |position| secrets.name(secrets::SOURCE, position);
        startup::mount_source(&mut pod, &part.container, stored, object);
    }
    let is_kept = matches!(request.work, Work::KeptWorker(_));
    let delivery = if is_kept { Delivery::Rounds } else { Delivery::Stored };
    startup::wrap(&mut pod, part, plan.settings.source.as_ref(), &delivery);
    setup::give_nobody_a_home(&mut pod, &part.container);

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
    for (key, value) in annotations {
        job["metadata"]["annotations"][key] = value.into();
    }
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

/// Sets up `pod` to run the tests with these `ids`, and returns the annotations for its Job.
fn for_tests(
    plan: &Plan,
    pod: &mut Value,
    secrets: Secrets<'_>,
    ids: &[TestId],
) -> [(&'static str, String); 2] {
    let part = plan.part_of(ids[0]);
    let tests: Vec<&Test> = ids.iter().map(|&id| plan.test(id)).collect();
    let indexes: Vec<String> = ids.iter().map(|id| id.0.to_string()).collect();
    pod["metadata"]["annotations"][labels::TEST_NAME] = json!(tests[0].name);
    let base = base_command(part, tests[0]);
    if let Some(bundle) =
        part.framework.as_ref().and_then(|it| it.bundle(base, plan.timeout(ids[0])))
    {
        container::mount(pod, &part.container, bundle);
    }
    let container = container::named(&mut pod["spec"]["containers"], &part.container);
    set_command(part, container, &tests);
    // Tests with overrides share a Job only if they are one unit, and then their overrides are
    // equal.
    if let Some(own) = &tests[0].overrides {
        env::set(container, &own.env, |position| secrets.name(secrets::ENV, position));
        container::set_resources(container, &own.requests, &own.limits);
    }
    let alone = Some(tests[0]).filter(|_| tests.len() == 1);
    let name = alone.map(|test| container::literal(part.own_name(test)));
    let iteration = alone.map(|test| test.iteration.to_string());
    set_variables(container, [Some(secrets.run.to_string()), name, iteration, None]);
    [(labels::TEST_NAME, tests[0].name.clone()), (labels::TEST_INDEXES, indexes.join(","))]
}

/// Sets up `pod` as a worker, and returns the annotations for its Job.
fn for_worker(
    plan: &Plan,
    pod: &mut Value,
    run: &RunId,
    WorkerId { part: position, number }: WorkerId,
) -> [(&'static str, String); 2] {
    let part = plan.part(position);
    let (command, bundles) = worker::program(part, plan.part_timeout(position));
    for bundle in bundles {
        container::mount(pod, &part.container, bundle);
    }
    let container = container::named(&mut pod["spec"]["containers"], &part.container);
    container::set_command(container, &command);
    // Standard input closes when the driver's connection does, and the worker then exits.
    (container["stdin"], container["stdinOnce"]) = (true.into(), true.into());
    container::remove(container, "tty");
    set_variables(container, [Some(run.to_string()), None, None, Some(number.to_string())]);
    [(labels::WORKER, number.to_string()), (labels::PART_INDEX, position.0.to_string())]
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

/// The user's command for a test.
pub fn base_command<'a>(part: &'a Part, test: &'a Test) -> &'a [String] {
    test.overrides.as_ref().and_then(|own| own.command.as_ref()).unwrap_or(&part.command)
}

fn set_command(part: &Part, container: &mut Value, tests: &[&Test]) {
    let Some(first) = tests.first() else { return };
    let overrides = first.overrides.as_deref();
    let base = base_command(part, first);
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
        // `{test}` is also replaced in a command that comes from the pod template.
        let name = container::literal(part.own_name(first));
        for key in ["command", "args"] {
            for word in container.get_mut(key).into_iter().flat_map(container::list) {
                if let Value::String(word) = word {
                    *word = word.replace(PLACEHOLDER, &name);
                }
            }
        }
        for word in wrapper(part, part.own_name(first)).iter().rev() {
            container::prepend(container, &[word]);
        }
    }
}

/// The words to put before a user's own command, so that its report files are copied to the log.
fn wrapper(part: &Part, test: &str) -> Vec<String> {
    let own = part.framework.as_ref().filter(|it| it.is_own());
    own.map(|own| own.command(&[], None, &[test])).unwrap_or_default()
}

/// Fails if an option has to wrap the command, but the command is the image's entrypoint, which
/// only the node knows.
pub fn check_wrapped(part: &Part, has_source: bool) -> Result<(), String> {
    let has_command = container::find(&part.template, &part.container)["command"][0].is_string();
    let is_built = part.framework.as_ref().is_some_and(|it| !it.is_own());
    if !part.command.is_empty() || is_built || has_command {
        return Ok(());
    }
    let what = match (has_source, wrapper(part, "").is_empty()) {
        _ if part.setup.is_some() => "--setup",
        (true, _) => "--source",
        (false, false) => "--report with files",
        (false, true) => return Ok(()),
    };
    // `--report` cannot be combined with `--framework`.
    let remedies = if part.framework.is_some() {
        "Give a command after --"
    } else {
        "Choose a test framework with --framework, give a command after --"
    };
    Err(format!(
        "{what} cannot use the image's entrypoint. {remedies}, or set `command` in the pod template"
    ))
}

/// Sets the [`VARIABLES`] to `values`, which are in the same order.
fn set_variables(container: &mut Value, values: [Option<String>; VARIABLES.len()]) {
    let env = container::list(&mut container["env"]);
    env.retain(|variable| !VARIABLES.iter().any(|name| variable["name"] == *name));
    // These variables come first, so that the template's variables can refer to them.
    let ours = VARIABLES.iter().zip(values);
    env.splice(..0, ours.filter_map(|(name, value)| Some(json!({"name": name, "value": value?}))));
}

/// Adds a pod failure policy, so that a failed Job's status says whether its pod was disrupted or
/// how its test exited. The Job's status outlasts the pod.
fn explain_failures(spec: &mut Value, container: &str) {
    let disrupted = json!([{"type": "DisruptionTarget", "status": "True"}]);
    let exited = json!({"containerName": container, "operator": "NotIn", "values": [0]});
    spec["podFailurePolicy"] = json!({"rules": [
        {"action": "FailJob", "onPodConditions": disrupted},
        {"action": "FailJob", "onExitCodes": exited},
    ]});
    // With a failure policy, the server accepts only its own default for this field.
    container::remove(spec, "podReplacementPolicy");
}

/// A duration in whole seconds, rounded up, and capped at the API's 32 bits.
fn seconds(duration: Duration) -> Value {
    i32::try_from(duration.as_millis().div_ceil(1000)).unwrap_or(i32::MAX).into()
}
