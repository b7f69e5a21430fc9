//! Tests waits that only the user could end. Each wait stops the run with exit 3, and names the
//! cause and the remedy.

use serde_json::{Value, json};
use testjobs_tests::{CommandExt, Kind, Namespace, busybox, eventually, until};

use super::support::*;

#[test]
fn a_pod_larger_than_the_whole_quota_is_refused_and_one_such_test_costs_no_other() {
    let ns = Namespace::new();
    add_quota(&ns, &json!({"requests.memory": "100Mi"}));
    for how in ["run", "run --dry-run=server", "submit"] {
        let output = ns.suite(&format!("{how} --requests memory=200Mi"), &["pass"]).run();
        output.exits(3).says("requests.memory=200Mi").says("Raise the quota");
    }
    assert_eq!(ns.contents(), [""; 0]);

    let tests = json!(["small", {"name": "large", "requests": {"memory": "1Gi"}}]);
    let suite = json!({
        "apiVersion": "testjobs.dev/v1", "kind": "Suite",
        "image": busybox(), "command": ["true"], "tests": tests,
    });
    ns.editor().write("suite.json", suite.to_string());
    let run = "run -f suite.json --requests memory=20Mi -o json";
    ns.plugin(&format!("{run} --dry-run=server")).run().exits(3).says("large").says("never fit");
    let report = ns.plugin(run).run().exits(3).says("never fit").report();
    assert_eq!(report.test("large").outcome(), ("error", "Quota"));
    assert_eq!(report.test("small").history(), ["passed"]);
}

#[test]
fn a_quota_that_finished_runs_fill_is_named_and_their_records_stay() {
    for hard in [json!({"count/jobs.batch": 3}), json!({"configmaps": 4}), json!({"count/pods": 1})]
    {
        let ns = Namespace::new();
        add_quota(&ns, &hard);
        ns.suite("run --keep all", &["pass"]).run().success();
        let before = ns.contents();

        let new = format!("run --image {} --run-id new", busybox());
        for words in [format!("{new} -- true"), format!("{new} --dry-run=server -- true")] {
            ns.plugin(&words).run().exits(3).says("runs (shop)").says("testjobs delete");
        }
        ns.plugin("doctor").run().exits(3).prints("FAILED   quota").prints("runs (shop)");

        assert_eq!(ns.contents(), before);
        ns.suite("run --if-exists replace", &["pass"]).run().success();
    }
}

#[test]
fn a_quota_that_shrinks_to_the_runs_own_record_ends_the_run() {
    let ns = Namespace::new();
    let run = ns.suite("run --parallelism 1 --start-timeout 15s", &["pass-held", "pass"]).start();
    let pod = running(&ns, "pass-held");
    add_quota(&ns, &json!({"count/jobs.batch": 1}));

    release(&ns, &pod);

    run.wait().exits(3).says("but idle objects already use");
    assert_eq!(ns.saved().test("pass-held").history(), ["passed"]);
}

/// A webhook on one namespace that accepts connections and never answers. The webhook is removed on
/// drop.
struct SilentWebhook<'a>(&'a Namespace);

const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

impl<'a> SilentWebhook<'a> {
    fn on(ns: &'a Namespace, resource: &str) -> Self {
        let command = ["nc", "-ll", "-p", "8443", "-e", "sleep", "60"];
        let container = json!({"name": "mock", "image": busybox(), "command": command});
        let spec = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
        ns.add(Kind::Pod, &json!({"metadata": {"name": "mock"}, "spec": spec}));
        let pod: Value = eventually("the mock", || {
            ns.get(Kind::Pod, "mock").filter(|pod| pod["status"]["phase"] == "Running")
        });
        let webhook = json!({
            "name": "policy.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 6,
            "clientConfig": {"url": format!("https://{}:8443/", pod["status"]["podIP"].as_str().unwrap())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name()}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}],
        });
        let all = json!({"metadata": {"name": ns.name()}, "webhooks": [webhook]});
        ns.cluster().api().post(WEBHOOKS, &all).unwrap();
        let installed = Self(ns);
        until("the webhook to take effect", || {
            ns.plugin("doctor --request-timeout 2s").run().stdout.contains("policy.example.com")
        });
        installed
    }
}

impl Drop for SilentWebhook<'_> {
    fn drop(&mut self) {
        _ = self.0.cluster().api().delete(&format!("{WEBHOOKS}/{}", self.0.name()));
    }
}

#[test]
fn a_webhook_that_falls_silent_for_longer_than_the_request_timeout_is_named() {
    let ns = Namespace::new();
    let words = "run --parallelism 1 --start-timeout 15s --request-timeout 2s";
    let run = ns.suite(words, &["pass-held", "pass"]).start();
    let pod = running(&ns, "pass-held");
    let _webhook = SilentWebhook::on(&ns, "jobs");

    release(&ns, &pod);

    ns.plugin("doctor").run().exits(3).prints("policy.example.com");
    let output = run.wait().exits(3).says("policy.example.com").says("fix that webhook");
    assert!(!output.stderr.contains("cannot reach the cluster"), "{}", output.stderr);
}

#[test]
fn an_unresponsive_webhook_on_configmaps_leaves_no_half_created_run() {
    let ns = Namespace::new();
    let _webhook = SilentWebhook::on(&ns, "configmaps");

    ns.suite("run --request-timeout 2s", &["pass"]).run().exits(3).says("policy.example.com");

    assert_eq!(ns.contents(), ["Pod/mock"]);
}
