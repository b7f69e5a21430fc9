//! The Job that drives a submitted run from inside the cluster.

use std::time::Duration;

use serde_json::{Value, json};
use testjobs_common::labels;
use testjobs_common::naming::RunId;

use super::container::fit_resources;
use super::{POD_MARGIN, platforms, seconds};
use crate::model::{DriverPod, Plan};

pub const CONTAINER: &str = "driver";
const RESULTS: &str = "/results";

/// The driver's deadline in a run with no `--run-timeout`.
const LONGEST_RUN: Duration = Duration::from_hours(7 * 24);

/// How often a failed driver is replaced. Kubernetes backs off between pods, by up to six minutes.
const REPLACEMENTS: u32 = 100;

/// `owner` is the name and UID of the record's owner Job.
pub fn build(plan: &Plan, pod: &DriverPod, run: &RunId, owner: Option<(&str, &str)>) -> Value {
    // The Job lacks the record's label, since a driver deletes Jobs with that label that run no
    // test. It is in no Kueue queue either, since it must be running before any test can be queued.
    let own = plan.labels.iter().filter(|(key, _)| !key.starts_with("kueue.x-k8s.io/"));
    let ours = [
        (labels::RUN, run.as_str()),
        (labels::TEST_JOB, "false"),
        (labels::RECORD_PART, CONTAINER),
    ];
    let all: Value = own.map(|(key, value)| (key.as_str(), value.as_str())).chain(ours).collect();
    let tests = &plan.parts[0].template["spec"];
    let mut template = json!({
        "metadata": {"labels": all},
        "spec": {
            "serviceAccountName": pod.service_account,
            "automountServiceAccountToken": true,
            "enableServiceLinks": false,
            "restartPolicy": "Never",
            "nodeSelector": {"kubernetes.io/os": "linux"},
            // The tests' tolerations also make the driver leave a lost node as soon as a test
            // would.
            "tolerations": tests["tolerations"],
            "imagePullSecrets": tests["imagePullSecrets"],
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "volumes": [{"name": "results", "emptyDir": {}}],
            "containers": [{
                "name": CONTAINER,
                "image": pod.image,
                "command": ["kubectl-testjobs", "drive", run, "--results-dir", RESULTS],
                "volumeMounts": [{"name": "results", "mountPath": RESULTS}],
                "resources": {
                    "requests": {"cpu": "100m", "memory": "128Mi"},
                    "limits": {"cpu": "2", "memory": memory(plan)},
                },
                "securityContext": {
                    "allowPrivilegeEscalation": false,
                    "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"]},
                },
                "terminationMessagePolicy": "FallbackToLogsOnError",
            }],
        },
    });
    platforms::fit_service_meshes(&mut template);
    fit_resources(&mut template["spec"]["containers"][0], &pod.bounds);
    platforms::keep_node(&mut template);
    let owners = Vec::from_iter(owner.map(
        |(name, uid)| json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}),
    ));
    let suffix = owner.and_then(|(_, uid)| uid.get(..8)).unwrap_or("check");
    let deadline = plan.settings.run_timeout.map_or(LONGEST_RUN, |limit| limit + POD_MARGIN);
    // With a pod failure policy, a pod on a lost node would never be replaced.
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": format!("{run}-driver-{suffix}"), "labels": all, "ownerReferences": owners},
        "spec": {
            "backoffLimit": REPLACEMENTS,
            "activeDeadlineSeconds": seconds(deadline),
            "ttlSecondsAfterFinished": 60,
            "template": template,
        },
    })
}

/// The memory limit. A driver holds about 0.5 KiB for each test that passes, and several KiB for
/// each test that fails.
fn memory(plan: &Plan) -> String {
    format!("{}Mi", 512 + plan.tests.len() / 200)
}
