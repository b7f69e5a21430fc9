//! Runs that must not start: one clear message, the right exit code, and nothing created.

use serde_json::json;
use testjobs_tests::{CommandExt, Namespace, Output, test_of, until};

use super::support::*;

#[track_caller]
fn refused(ns: &Namespace, output: Output, code: i32, cause: &str) {
    let output = output.exits(code).says(cause);
    assert_eq!(output.stderr.lines().filter(|line| line.starts_with("error")).count(), 1);
    assert_eq!(output.stdout, "");
    assert_eq!(ns.contents(), [""; 0]);
}

#[test]
fn bad_flags_are_named() {
    let ns = Namespace::new();
    for (words, cause) in [
        ("run --paralelism 2", "--parallelism"),
        ("run --parallelism 0", "parallelism"),
        ("run --test-timeout soon", "--test-timeout"),
        ("run --keep some", "--keep"),
        ("run --limits memory=lots", "lots"),
        ("run --tests-from missing.txt", "missing.txt"),
        ("submit --artifacts /out", "--artifacts"),
        ("submit --parallelism 1", "--parallelism"),
        ("submit --repeat 1501", "3000"),
    ] {
        refused(&ns, ns.suite(words, &["pass-1", "pass-2"]).run(), 2, cause);
    }
    refused(&ns, ns.plugin("run --test a -- true").run(), 2, "--image");
}

#[test]
fn an_empty_test_list_exits_4() {
    let ns = Namespace::new();
    refused(&ns, ns.suite("run --tests-from -", &[""; 0]).start_with("\n\n").wait(), 4, "no tests");
}

#[test]
fn an_unreachable_cluster_is_named() {
    let ns = Namespace::new();
    // The socket is bound, so that nothing else takes the port, but is not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = closed.local_addr().unwrap().to_string();
    let cut_off = ns.editor().with_kubeconfig(|config| {
        config["clusters"][0]["cluster"]["server"] = json!(format!("https://{address}"));
    });

    refused(&ns, cut_off.suite("run", &["pass"]).run(), 3, &address);
    refused(&ns, cut_off.plugin("list").run(), 3, &address);
}

#[test]
fn a_missing_right_is_named_before_anything_is_created() {
    let ns = Namespace::new();
    let all = ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];
    for (verb, resource) in
        [("delete", "jobs"), ("create", "configmaps"), ("get", "pods/log"), ("patch", "pods")]
    {
        let rules =
            ["jobs", "configmaps", "pods", "pods/log", "events", "resourcequotas"].map(|granted| {
                let verbs: Vec<_> =
                    all.into_iter().filter(|other| (*other, granted) != (verb, resource)).collect();
                json!({"apiGroups": ["", "batch"], "resources": [granted], "verbs": verbs})
            });
        let user = ns.user_with(&json!(rules));
        refused(&ns, user.suite("run", &["pass"]).run(), 3, &format!("{verb} {resource}"));
    }
}

#[test]
fn pods_that_the_namespace_would_refuse_are_found_out_beforehand() {
    let ns = Namespace::new();
    let tests = numbered("pass", 20);
    refused(&ns, ns.suite("run --service-account nobody", &tests).run(), 3, "nobody");

    ns.label(&json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    let pod = ["run", "probe", "--image=probe", "--dry-run=server"];
    until("the label to take effect", || ns.admin().kubectl(&pod).code == Some(1));
    refused(&ns, ns.suite("run", &tests).run(), 3, "PodSecurity");
}

#[test]
fn an_unknown_run_is_named() {
    let ns = Namespace::new();
    for command in ["wait", "status", "logs", "rerun", "cancel", "delete"] {
        refused(&ns, ns.plugin(&format!("{command} no-such-run")).run(), 2, "no-such-run");
    }
}

#[test]
fn a_dry_run_shows_the_jobs_and_creates_nothing() {
    let ns = Namespace::new();
    for (mode, defaulted_by_server) in [("client", false), ("server", true)] {
        let output = ns
            .suite(&format!("run --dry-run={mode} -o json"), &["pass-1", "pass-2"])
            .run()
            .success();
        let list = output.json();
        let jobs = list["items"].as_array().unwrap();
        assert_eq!(jobs.iter().map(test_of).collect::<Vec<_>>(), ["pass-1", "pass-2"]);
        assert_eq!(jobs[0]["spec"]["backoffLimit"], 0);
        assert_eq!(
            jobs[0]["spec"]["template"]["spec"]["dnsPolicy"].is_string(),
            defaulted_by_server
        );
    }
    assert_eq!(ns.contents(), [""; 0]);
}

#[test]
fn a_policy_against_bare_pods_lets_a_run_in() {
    let ns = Namespace::new();
    let (api, name) = ("admissionregistration.k8s.io/v1", ns.name());
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": name}});
    let items = json!([
        {"apiVersion": api, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name}, "spec": {
            "matchConstraints": {"resourceRules": [pods], "namespaceSelector": here},
            "validations": [{"expression": "has(object.metadata.ownerReferences)", "message": "no bare pods"}],
        }},
        {"apiVersion": api, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name},
         "spec": {"policyName": name, "validationActions": ["Deny"]}},
    ]);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    ns.admin().kubectl_with(&["create", "-f-"], &list).success();
    let bare = ["run", "bare", "--image=none", "--dry-run=server"];
    testjobs_tests::until("the policy", || {
        ns.admin().kubectl(&bare).stderr.contains("no bare pods")
    });
    ns.suite("run", &["pass"]).run().success();
    ns.admin().kubectl_with(&["delete", "-f-"], &list).success();
}
