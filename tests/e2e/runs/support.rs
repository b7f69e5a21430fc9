//! Suites of tests that behave as their names say (see `fixture.sh`), and helpers to intervene
//! while the tests run.

use std::process::Command;

use serde_json::{Value, json};
use testjobs_tests::{
    Background, CommandExt, Kind, Namespace, RunReport, Shell, busybox, eventually, name_of,
    test_of, until,
};

/// The id of every run that [`suite`] starts.
pub const RUN: &str = "shop";

const FIXTURE: &str = include_str!("fixture.sh");

pub trait Plugin {
    fn shell(&self) -> &Shell;

    /// `kubectl testjobs` and these words.
    fn plugin(&self, words: &str) -> Command {
        self.shell().testjobs(&words.split_whitespace().collect::<Vec<_>>())
    }

    /// `kubectl testjobs`, these words, the id [`RUN`] and the busybox image, running `script` for each test as `$1`.
    fn script(&self, words: &str, tests: &[impl AsRef<str>], script: &str) -> Command {
        let mut command = self.plugin(words);
        command.args(["--run-id", RUN]);
        if !words.contains("--image") {
            command.args(["--image", busybox()]);
        }
        command.args(tests.iter().map(|test| format!("--test={}", test.as_ref())));
        command.args(["--", "sh", "-c", script, "sh", "{test}"]);
        command
    }

    /// [`script`](Self::script) with the fixture.
    fn suite(&self, words: &str, tests: &[impl AsRef<str>]) -> Command {
        self.script(words, tests, FIXTURE)
    }

    /// The `run.json` of [`RUN`] in this folder.
    #[track_caller]
    fn saved(&self) -> RunReport {
        RunReport::read(&self.shell().results(RUN))
    }

    /// The saved log of a test of [`RUN`].
    #[track_caller]
    fn saved_log(&self, test: &str) -> String {
        self.saved().test(test).log(&self.shell().results(RUN))
    }

    /// The run [`RUN`], as read from its record in the cluster.
    #[track_caller]
    fn status(&self) -> RunReport {
        self.shell().elsewhere().plugin("status shop -o json").run().report()
    }

    /// Writes `pod.json`, for `--pod-template`.
    fn template(&self, spec: &Value) {
        self.shell().write(
            "pod.json",
            json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}).to_string(),
        );
    }
}

impl Plugin for Shell {
    fn shell(&self) -> &Shell {
        self
    }
}

impl Plugin for Namespace {
    fn shell(&self) -> &Shell {
        self.editor()
    }
}

/// A pod whose `/state` is this folder of the node.
pub fn pod_with_state(folder: &str) -> Value {
    json!({
        "containers": [{"name": "test", "volumeMounts": [{"name": "state", "mountPath": "/state"}]}],
        "volumes": [{"name": "state", "hostPath": {"path": folder, "type": "DirectoryOrCreate"}}],
    })
}

/// `prefix-0`, `prefix-1`, ...
pub fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}-{number}")).collect()
}

/// Waits for a pod that `wanted` accepts to be running the fixture, with its trap set.
#[track_caller]
pub fn running_pod(ns: &Namespace, wanted: impl Fn(&Value) -> bool) -> Value {
    let pod = eventually("a running pod", || {
        ns.tests(Kind::Pod).into_iter().find(|pod| {
            wanted(pod)
                && pod["status"]["phase"] == "Running"
                && pod["metadata"]["deletionTimestamp"].is_null()
        })
    });
    until("the pod's first line", || {
        ns.admin().kubectl(&["logs", name_of(&pod)]).stdout.contains("log of")
    });
    pod
}

/// Waits for a test to be running, and returns its pod.
#[track_caller]
pub fn running(ns: &Namespace, test: &str) -> Value {
    running_pod(ns, |pod| test_of(pod) == test)
}

/// Waits for a test to be running in another pod than `first`.
#[track_caller]
pub fn running_again(ns: &Namespace, first: &Value) -> Value {
    running_pod(ns, |pod| test_of(pod) == test_of(first) && name_of(pod) != name_of(first))
}

/// Releases the test in this pod, which is waiting because its name contains `held`.
pub fn release(ns: &Namespace, pod: &Value) {
    // The exit code is not checked, because the container may end before `touch` has exited.
    ns.admin().kubectl(&["exec", name_of(pod), "--", "touch", "/tmp/released"]);
}

pub fn job_of(pod: &Value) -> &str {
    pod["metadata"]["ownerReferences"][0]["name"].as_str().unwrap()
}

pub fn evict(ns: &Namespace, pod: &str) -> anyhow::Result<Value> {
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
    ns.cluster().api().post(&format!("{}/eviction", ns.path(Kind::Pod, pod)), &eviction)
}

pub fn delete_job(ns: &Namespace, job: &str, propagation: &str) -> anyhow::Result<Value> {
    ns.cluster()
        .api()
        .delete(&format!("{}?propagationPolicy={propagation}", ns.path(Kind::Job, job)))
}

/// Another client's test Job, which runs the fixture under its own name.
pub fn foreign_job(name: &str, run: Option<&str>) -> Value {
    let mut labels = json!({"testjobs.dev/test-job": "true"});
    if let Some(run) = run {
        labels["testjobs.dev/run"] = json!(run);
    }
    let command = ["sh", "-c", &FIXTURE.replace('$', "$$"), "sh", name];
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": busybox(), "command": command}]});
    json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {"backoffLimit": 0, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

/// Waits until the Job controller has marked a Job as ended.
#[track_caller]
pub fn job_ended(ns: &Namespace, name: &str) -> Value {
    let ended =
        |condition: &Value| condition["type"] == "Complete" || condition["type"] == "Failed";
    eventually("the Job's end", || {
        ns.get(Kind::Job, name).filter(|job| {
            job["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(ended))
        })
    })
}

/// Waits until a process with `-o ndjson` has announced this many verdicts.
#[track_caller]
pub fn judged(run: &mut Background, count: usize) {
    run.until("the verdicts", |run| run.events("testFinished").len() >= count);
}

/// Waits until no test pod is pending or running.
#[track_caller]
pub fn nothing_runs(ns: &Namespace) {
    let ended =
        |pod: &Value| pod["status"]["phase"] == "Succeeded" || pod["status"]["phase"] == "Failed";
    until("every pod to end or go", || ns.tests(Kind::Pod).iter().all(ended));
}

/// Waits until the namespace's test Jobs and test pods are exactly those of these tests.
#[track_caller]
pub fn only_these_remain(ns: &Namespace, tests: &[&str]) {
    until(&format!("only {tests:?} to remain"), || {
        [Kind::Job, Kind::Pod].into_iter().all(|kind| {
            let objects = ns.tests(kind);
            let mut left: Vec<_> = objects.iter().map(test_of).collect();
            left.sort_unstable();
            left == tests
        })
    });
}

/// Adds a quota, and waits for it to take effect.
pub fn add_quota(ns: &Namespace, hard: &Value) {
    ns.add(Kind::ResourceQuota, &json!({"metadata": {"name": "quota"}, "spec": {"hard": hard}}));
    until("the quota to take effect", || {
        ns.get(Kind::ResourceQuota, "quota").unwrap()["status"]["used"].is_object()
    });
}

pub fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap()
}
