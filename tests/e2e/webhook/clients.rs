//! Jobs from clients other than the plugin.

use std::path::PathBuf;
use std::{env, fs};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use testjobs_tests::{Cluster, CommandExt, Kind, eventually, name_of};

use super::{is_mutated, test_job};

/// Makes the controller start a CronJob now, by making the CronJob look as if it had missed its
/// schedule.
pub fn trigger(cluster: &Cluster, namespace: &str, name: &str) {
    let path = format!("/apis/batch/v1/namespaces/{namespace}/cronjobs/{name}/status");
    let long_ago = Timestamp::now() - SignedDuration::from_mins(20);
    cluster.api().merge_patch(&path, &json!({"status": {"lastScheduleTime": long_ago}})).unwrap();
}

#[test]
fn a_job_from_a_cron_job_is_mutated() {
    let ns = Cluster::with_webhook().namespace();
    let template = test_job(&json!({"apiVersion": null, "kind": null}));
    let cron_job = json!({
        "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
        "spec": {"schedule": "* * * * *", "jobTemplate": template},
    });
    ns.editor().kubectl_with(&["create", "-f-"], cron_job.to_string()).success();
    trigger(ns.cluster(), ns.name(), "nightly");

    let job = eventually("the CronJob's Job", || ns.list(Kind::Job, "").pop());
    assert_eq!(job["metadata"]["ownerReferences"][0]["kind"], "CronJob");
    assert!(is_mutated(&job), "{job}");
}

#[test]
fn a_failing_helm_test_runs_once() {
    let ns = Cluster::with_webhook().namespace();
    let shell = ns.editor();
    let hook = test_job(&json!({
        "metadata": {"name": "smoke", "annotations": {"helm.sh/hook": "test"}},
        "spec": {"suspend": false},
    }));
    fs::create_dir_all(shell.dir().join("shop/templates")).unwrap();
    shell.write("shop/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    shell.write("shop/templates/smoke.yaml", hook.to_string());
    let tools =
        env::var_os("TESTJOBS_TOOLS").map_or("/var/tmp/testjobs-tools".into(), PathBuf::from);
    let helm = |args: &[&str]| {
        shell.command(tools.join("helm/bin/helm")).env("HOME", shell.dir()).args(args).run()
    };

    helm(&["install", "shop", "./shop"]).success();
    helm(&["test", "shop"]).exits(1).prints("Failed");

    let job = ns.get(Kind::Job, "smoke").unwrap();
    assert!(is_mutated(&job), "{job}");
    assert_eq!(job["status"]["failed"], 1);
    assert_eq!(ns.tests(Kind::Pod).len(), 1);
}

#[test]
fn server_side_apply_creates_a_mutated_job_and_can_be_repeated() {
    let ns = Cluster::with_webhook().namespace();
    let job = test_job(&json!({
        "metadata": {"name": "applied"}, "spec": {"backoffLimit": 4, "completions": 3},
    }));
    for _ in 0..2 {
        let apply = ["apply", "--server-side", "-f-", "-o=json"];
        let applied = ns.editor().kubectl_with(&apply, job.to_string()).success();
        assert!(is_mutated(&applied.says("spec.backoffLimit was changed from 4 to 0").json()));
    }
}

#[test]
fn a_job_that_has_no_name_yet_is_mutated() {
    let ns = Cluster::with_webhook().namespace();
    let job = ns.add(Kind::Job, &test_job(&json!({"metadata": {"generateName": "unnamed-"}})));
    assert!(name_of(&job).starts_with("unnamed-") && is_mutated(&job), "{job}");
}
