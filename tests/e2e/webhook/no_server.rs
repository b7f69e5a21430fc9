//! `manifests/policy` admits the same Jobs as the webhook, and each can take over from the other.

use std::thread;
use std::time::Duration;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use testjobs_tests::{Cluster, CommandExt, Flags, Kind, Namespace, Shell, until};

use super::{
    Install, TEST_JOB, dry_run, is_mutated, jobs, opt_in, overlay, plain_job, policy_overlay,
    test_job,
};

const SETTINGS: &str = "ttlSecondsAfterFinished: {default: 600, min: 100, max: 7200}
activeDeadlineSeconds: 900
labels: {team: platform}
";

/// The overlay of `manifests/policy` with [`SETTINGS`].
fn serverless_overlay(cluster: &Cluster) -> Shell {
    let values = [r#"{"default": 600, "min": 100, "max": 7200}"#, "900", r#"{"team": "platform"}"#];
    let replace = |(at, value)| json!({"op": "replace", "path": format!("/spec/variables/{at}/expression"), "value": value});
    let patch = values.into_iter().enumerate().map(replace).collect::<Value>().to_string();
    overlay(
        cluster,
        &json!({
            "resources": ["manifests/policy"],
            "components": ["manifests/components/policy-beta"],
            "patches": [{"target": {"kind": "MutatingAdmissionPolicy"}, "patch": patch}],
        }),
    )
}

fn table() -> Vec<Value> {
    let owner = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "1", "controller": true}]);
    let metadata = [
        json!({"labels": {TEST_JOB: "false"}}),
        json!({"labels": {"argocd.argoproj.io/instance": "app"}}),
        json!({"labels": {"helm.toolkit.fluxcd.io/name": "app"}}),
        json!({"labels": {"argocd.argoproj.io/instance": "app"}, "annotations": {"argocd.argoproj.io/hook": "Sync"}}),
        json!({"labels": {"argocd.argoproj.io/instance": "app"}, "ownerReferences": owner}),
    ];
    let named = |mut metadata: Value| {
        metadata["name"] = "table".into();
        plain_job(&json!({"metadata": metadata}))
    };
    metadata.into_iter().map(named).collect()
}

/// The labels and the spec of an admitted Job without what the server has made up, or else why it was refused.
fn outcome(admitted: anyhow::Result<Value>) -> String {
    match admitted {
        Ok(job) => {
            let text = format!("{} {}", job["metadata"]["labels"], job["spec"]);
            ["uid", "name"]
                .iter()
                .fold(text, |text, it| text.replace(job["metadata"][it].as_str().unwrap(), ""))
        }
        Err(error) if error.to_string().contains("cannot be a test Job") => "sharded".into(),
        Err(error) if error.to_string().contains("is invalid") => "invalid".into(),
        Err(error) => panic!("{error}"),
    }
}

/// What becomes of new Jobs with and without the namespace's opt-in, and of updates to stored Jobs.
fn outcomes(enabled: &Namespace, other: &Namespace) -> Vec<(Value, String)> {
    let (cluster, mut runner, mut all) = (other.cluster(), TestRunner::deterministic(), Vec::new());
    let generated = (0..200).map(|_| jobs::jobs().new_tree(&mut runner).unwrap().current());
    for job in table().into_iter().chain(generated) {
        // The exempt namespace shows whether a Job is valid as it is.
        if dry_run(cluster, "kube-system", &job).is_ok() {
            all.extend(
                [enabled, other]
                    .map(|ns| (job.clone(), outcome(dry_run(cluster, ns.name(), &job)))),
            );
        }
    }
    let removals = [
        json!({"spec": {"ttlSecondsAfterFinished": null, "activeDeadlineSeconds": null}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"labels": {TEST_JOB: "false", "team": "shop"}}}),
    ];
    let generated = (0..20).map(|_| {
        let mut patch = json!({});
        jobs::changes()
            .new_tree(&mut runner)
            .unwrap()
            .current()
            .iter()
            .for_each(|it| json_patch::merge(&mut patch, it));
        patch
    });
    for patch in removals.into_iter().chain(generated) {
        for name in ["indexed", "synced", "ordinary"] {
            let path = format!("{}?dryRun=All", other.path(Kind::Job, name));
            all.push((json!([name, patch]), outcome(cluster.api().merge_patch(&path, &patch))));
        }
    }
    all
}

/// Checks that every test Job is admitted and changed while `change` runs.
fn with_no_gap(ns: &Namespace, change: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let changing = scope.spawn(change);
        while !changing.is_finished() {
            assert!(is_mutated(&dry_run(ns.cluster(), ns.name(), &test_job(&json!({}))).unwrap()));
            thread::sleep(Duration::from_millis(20));
        }
    });
}

/// Kubernetes has no beta API for mutating admission policies before 1.34.
fn has_policies() -> bool {
    let version = Cluster::shared().api().get("/version").unwrap();
    version["minor"].as_str().unwrap().parse::<u32>().unwrap() >= 34
}

#[test]
fn the_admission_policy_and_the_webhook_admit_the_same_jobs_and_hand_over_with_no_gap() {
    if !has_policies() {
        let shell = serverless_overlay(&Cluster::shared());
        shell.kubectl(&["apply", "-k.", "--dry-run=server"]).exits(1).says("no matches for kind");
        return;
    }
    let api_server = "--feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true";
    let cluster = Cluster::own(Flags { api_server, ..Flags::default() });
    let (enabled, other, install) =
        (cluster.namespace(), cluster.namespace(), Install(cluster.clone()));
    let (webhook, policy) = (policy_overlay(&cluster, SETTINGS), serverless_overlay(&cluster));
    let is_named = || {
        other
            .testjobs(&["doctor", "--require-webhook"])
            .run()
            .success()
            .stdout
            .contains("an admission policy")
    };
    cluster.load_webhook();
    install.apply(&webhook);
    install.await_admission();
    opt_in(&enabled);
    other.add(
        Kind::Job,
        &test_job(&json!({"metadata": {"name": "indexed"}, "spec": {"completionMode": "Indexed"}})),
    );
    other.add(Kind::Job, &test_job(&json!({"metadata": {"name": "synced", "labels": {"argocd.argoproj.io/instance": "app"}}})));
    other.add(Kind::Job, &plain_job(&json!({"metadata": {"name": "ordinary"}})));
    let expected = outcomes(&enabled, &other);
    assert!(expected.len() > 300 && expected.iter().any(|it| it.1 == "sharded") && !is_named());

    with_no_gap(&other, || {
        policy.kubectl(&["apply", "-k."]).success();
        until("the policy to be in force", is_named);
        install.kubectl(&["delete", "mutatingwebhookconfiguration", "testjobs"]).success();
        install.kubectl(&["delete", "deployment", "testjobs-webhook"]).success();
        until("the webhook's pods to end", || install.pods().is_empty());
    });
    for ((input, expected), (_, actual)) in expected.iter().zip(outcomes(&enabled, &other)) {
        assert_eq!(actual, *expected, "{input}");
    }

    with_no_gap(&other, || {
        install
            .apply(&overlay(&cluster, &json!({"components": ["manifests/components/fail-open"]})));
        install.apply(&overlay(&cluster, &json!({})));
        policy.kubectl(&["delete", "-k."]).success();
        until("the policy to be out of use", || !is_named());
    });
}
