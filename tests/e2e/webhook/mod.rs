//! The webhook. It is cluster-wide, so none of these tests runs on the shared cluster.

mod availability;
mod clients;
mod components;
mod driver;
mod install;
#[path = "../../../common/tests/policy/jobs.rs"]
mod jobs;
mod no_server;
mod plugin;
mod policy;
mod server;

use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use testjobs_tests::{Cluster, Kind, Namespace, Output, Shell, busybox, repository, until};

const SYSTEM: &str = "testjobs-system";
const TEST_JOB: &str = "testjobs.dev/test-job";
const SECRET: &str = "/api/v1/namespaces/testjobs-system/secrets/testjobs-webhook-ca";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/testjobs-system/deployments/testjobs-webhook";
const CONFIGURATION: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/testjobs";

/// An unlabelled Job with `changes` merged in. It is suspended, so it starts no pod.
fn plain_job(changes: &Value) -> Value {
    let mut job = json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "job-"},
        "spec": {"suspend": true, "template": {"spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "test", "image": busybox(), "command": ["false"]}],
        }}},
    });
    json_patch::merge(&mut job, changes);
    job
}

/// Like [`plain_job`], labelled as a test Job.
fn test_job(changes: &Value) -> Value {
    let mut job = plain_job(changes);
    job["metadata"]["labels"][TEST_JOB] = json!("true");
    job
}

fn kubectl_create(ns: &Namespace, job: &Value) -> Output {
    ns.editor().kubectl_with(&["create", "-f-", "-o=json"], job.to_string())
}

fn dry_run(cluster: &Cluster, namespace: &str, job: &Value) -> anyhow::Result<Value> {
    cluster.api().post(&format!("{}?dryRun=All", Kind::Job.path(namespace)), job)
}

/// Whether a Job shows every rule of the policy.
fn is_mutated(job: &Value) -> bool {
    let spec = &job["spec"];
    [&spec["backoffLimit"], &spec["completions"], &spec["parallelism"]] == [0, 1, 1]
        && spec["ttlSecondsAfterFinished"].is_u64()
        && spec["activeDeadlineSeconds"].is_u64()
        && spec["template"]["spec"]["restartPolicy"] == "Never"
        && spec["template"]["metadata"]["labels"][TEST_JOB] == "true"
        && job["metadata"]["labels"][TEST_JOB] == "true"
}

/// Whether a [`plain_job`] was changed only by the server's defaults.
fn is_untouched(job: &Value) -> bool {
    let spec = &job["spec"];
    spec["backoffLimit"] == 6
        && spec["ttlSecondsAfterFinished"].is_null()
        && spec["activeDeadlineSeconds"].is_null()
        && spec["template"]["metadata"]["labels"][TEST_JOB].is_null()
}

fn opt_in(ns: &Namespace) {
    ns.label(&json!({"testjobs.dev/policy": "enabled"}));
    until("the API server to see the namespace's label", || {
        is_mutated(&dry_run(ns.cluster(), ns.name(), &plain_job(&json!({}))).unwrap())
    });
}

fn decoded(base64: &Value) -> String {
    let bytes: Option<ByteString> = serde_json::from_value(base64.clone()).unwrap();
    String::from_utf8(bytes.unwrap_or_default().0).unwrap()
}

fn manifest(name: &str) -> String {
    repository().join("manifests").join(name).display().to_string()
}

/// A shell whose folder holds a user's overlay: `settings`, on top of the shipped manifests.
fn overlay(cluster: &Cluster, settings: &Value) -> Shell {
    let shell = cluster.admin().elsewhere();
    symlink(repository().join("manifests"), shell.dir().join("manifests")).unwrap();
    let mut kustomization = json!({"resources": ["manifests"]});
    json_patch::merge(&mut kustomization, settings);
    shell.write("kustomization.yaml", kustomization.to_string());
    shell
}

/// An overlay that replaces the policy.
fn policy_overlay(cluster: &Cluster, settings: &str) -> Shell {
    let generator = json!({
        "name": "testjobs-policy", "namespace": SYSTEM, "behavior": "replace", "files": ["policy.yaml"],
    });
    let shell = overlay(cluster, &json!({"configMapGenerator": [generator]}));
    shell.write("policy.yaml", format!("apiVersion: testjobs.dev/v1\nkind: Policy\n{settings}"));
    shell
}

/// The installed webhook, as its administrator sees it.
struct Install(Arc<Cluster>);

impl Install {
    /// A cluster without a webhook. The caller may install, change or break a webhook while it
    /// holds the guard. Such tests run one at a time on one cluster, which is cheaper than starting
    /// a cluster for each test.
    fn without_webhook() -> (Self, MutexGuard<'static, ()>) {
        static LOCK: Mutex<()> = Mutex::new(());
        let install = Self(Cluster::pooled("webhook, exclusive", |cluster| cluster.load_webhook()));
        let guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        _ = install.0.api().delete(CONFIGURATION);
        let delete = |kinds| install.kubectl(&["delete", kinds, "--all", "--grace-period=1"]);
        delete("deployments,replicasets,services").success();
        // Pods are never force-deleted, because a replica that outlived its pod would create the
        // Secret again.
        until("the last test's replicas to end", || {
            delete("pods");
            install.pods().is_empty()
        });
        delete("secrets").success();
        (install, guard)
    }

    /// Like [`Self::without_webhook`], and then applies the shipped manifests.
    fn exclusive() -> (Self, MutexGuard<'static, ()>) {
        let (install, guard) = Self::without_webhook();
        install.apply(&overlay(&install.0, &json!({})));
        install.await_admission();
        (install, guard)
    }

    fn kubectl(&self, args: &[&str]) -> Output {
        self.0.admin().kubectl(&[&["--namespace", SYSTEM], args].concat())
    }

    /// Applies an overlay, and waits until only the overlay's pods answer.
    fn apply(&self, overlay: &Shell) {
        overlay.kubectl(&["apply", "-k."]).success();
        self.await_rollout();
        self.end_old_pods();
    }

    fn await_rollout(&self) {
        self.kubectl(&["rollout", "status", "deployment/testjobs-webhook"]).success();
    }

    /// Waits until the old pods have ended. They still answer while they drain.
    fn end_old_pods(&self) {
        until("the end of the old pods", || {
            self.pods().iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        });
    }

    fn scale(&self, replicas: usize) {
        self.0.api().merge_patch(DEPLOYMENT, &json!({"spec": {"replicas": replicas}})).unwrap();
        until("the new number of pods", || self.pods().len() == replicas);
        self.await_rollout();
    }

    fn pods(&self) -> Vec<Value> {
        let selector = "labelSelector=app.kubernetes.io/name=testjobs-webhook";
        let mut list = self.0.api().get(&format!("{}?{selector}", Kind::Pod.path(SYSTEM))).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// The `caBundle` of each entry of the webhook configuration.
    fn bundles(&self) -> Vec<String> {
        let configuration = self.0.api().get(CONFIGURATION).unwrap();
        let webhooks = configuration["webhooks"].as_array().unwrap().iter();
        webhooks.map(|webhook| decoded(&webhook["clientConfig"]["caBundle"])).collect()
    }

    /// The content of the CA's Secret, if the Secret exists.
    fn authority(&self) -> Option<Value> {
        let secret = self.0.api().get(SECRET).ok()?;
        Some(serde_json::from_str(&decoded(&secret["data"]["ca.json"])).unwrap())
    }

    fn await_admission(&self) {
        until("a test Job to be admitted", || {
            dry_run(&self.0, "default", &test_job(&json!({}))).is_ok_and(|job| is_mutated(&job))
        });
    }
}
