//! The policy and the selectors, as a real API server applies them.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use serde_json::json;
use testjobs_tests::{Cluster, Kind, eventually, name_of, until};

use super::{
    SYSTEM, TEST_JOB, dry_run, is_mutated, is_untouched, jobs, kubectl_create, opt_in, plain_job,
    test_job,
};

#[test]
fn a_labelled_job_is_mutated_and_no_other() {
    let ns = Cluster::with_webhook().namespace();

    let created = kubectl_create(&ns, &test_job(&json!({}))).success();
    assert!(is_mutated(&created.json()));
    assert_eq!(created.json()["spec"]["ttlSecondsAfterFinished"], 3600);
    assert_eq!(created.stderr, "", "the server's defaults deserve no warning");

    assert!(is_untouched(&kubectl_create(&ns, &plain_job(&json!({}))).success().json()));
    for exempt in ["kube-system", SYSTEM] {
        assert!(is_untouched(&dry_run(ns.cluster(), exempt, &test_job(&json!({}))).unwrap()));
    }
}

#[test]
fn a_namespace_can_opt_in_and_a_job_in_it_can_opt_out() {
    let ns = Cluster::with_webhook().namespace();
    opt_in(&ns);

    assert!(is_mutated(&ns.add(Kind::Job, &plain_job(&json!({})))));
    assert!(is_mutated(&ns.add(Kind::Job, &test_job(&json!({})))));
    let opted_out = plain_job(&json!({"metadata": {"labels": {TEST_JOB: "false"}}}));
    assert!(is_untouched(&ns.add(Kind::Job, &opted_out)));
}

#[test]
fn kubectl_shows_each_override_and_the_reason_for_a_denial() {
    let ns = Cluster::with_webhook().namespace();

    let choices = test_job(&json!({"spec": {
        "backoffLimit": 3, "completions": 2, "template": {"spec": {"restartPolicy": "OnFailure"}},
    }}));
    let created = kubectl_create(&ns, &choices)
        .success()
        .says("Warning: testjobs: spec.backoffLimit was changed from 3 to 0")
        .says("spec.completions")
        .says("spec.template.spec.restartPolicy");
    assert!(is_mutated(&created.json()));

    let sharded = test_job(&json!({"spec": {"completionMode": "Indexed", "completions": 4}}));
    kubectl_create(&ns, &sharded).exits(1).says("an Indexed Job with 4 completions cannot be");
}

#[test]
fn kubectl_patch_cannot_undo_the_policy() {
    let ns = Cluster::with_webhook().namespace();
    let job = ns.add(Kind::Job, &test_job(&json!({"spec": {"completionMode": "Indexed"}})));
    let patch = |changes: &serde_json::Value| {
        let changes = changes.to_string();
        let args = ["patch", "job", name_of(&job), "--type=merge", "-o=json", "-p", &changes];
        ns.editor().kubectl(&args).success()
    };

    for (changes, field) in [
        (json!({"spec": {"backoffLimit": 6}}), "spec.backoffLimit"),
        (json!({"spec": {"parallelism": 5}}), "spec.parallelism"),
        (json!({"spec": {"parallelism": 5, "completions": 5}}), "spec.completions"),
        (json!({"spec": {"ttlSecondsAfterFinished": null}}), "spec.ttlSecondsAfterFinished"),
        (json!({"spec": {"activeDeadlineSeconds": null}}), "spec.activeDeadlineSeconds"),
        (json!({"metadata": {"labels": {TEST_JOB: "false"}}}), TEST_JOB),
        (json!({"metadata": {"labels": {TEST_JOB: null, "other": "x"}}}), TEST_JOB),
    ] {
        let patched = patch(&changes).says(field).json();
        assert!(is_mutated(&patched));
        assert_eq!(patched["spec"], job["spec"]);
    }

    for (asked, stored) in [(7200, 7200), (i32::MAX, 604_800)] {
        let patched = patch(&json!({"spec": {"ttlSecondsAfterFinished": asked}})).json();
        assert_eq!(patched["spec"]["ttlSecondsAfterFinished"], stored);
    }
}

#[test]
fn a_job_without_a_ttl_can_be_updated_and_lose_its_finalizers() {
    let ns = Cluster::with_webhook().namespace();
    let synced = test_job(&json!({"metadata": {
        "labels": {"kustomize.toolkit.fluxcd.io/name": "app"}, "finalizers": ["example.com/hold"],
    }}));
    let job = kubectl_create(&ns, &synced).success().says("Flux would run a deleted Job").json();
    assert!(job["spec"]["ttlSecondsAfterFinished"].is_null());

    let (api, path) = (ns.cluster().api(), ns.path(Kind::Job, name_of(&job)));
    api.merge_patch(&path, &json!({"metadata": {"annotations": {"note": "x"}}})).unwrap();
    api.delete(&format!("{path}?propagationPolicy=Background")).unwrap();
    api.merge_patch(&path, &json!({"metadata": {"finalizers": null}})).unwrap();
    until("the Job to go", || ns.contents().is_empty());
}

#[test]
fn the_api_server_accepts_after_mutation_whatever_it_accepted_before() {
    let ns = Cluster::with_webhook().namespace();
    opt_in(&ns);
    let (strategy, mut runner) = (jobs::jobs(), TestRunner::deterministic());
    let (mut mutated, mut denied) = (0, 0);

    for _ in 0..500 {
        let job = strategy.new_tree(&mut runner).unwrap().current();
        // The exempt namespace shows what the server makes of a Job without the webhook.
        let Ok(before) = dry_run(ns.cluster(), "kube-system", &job) else { continue };
        let spec = &before["spec"];
        let sharded = spec["completionMode"] == "Indexed" && spec["completions"] != 1;
        match dry_run(ns.cluster(), ns.name(), &job) {
            Ok(after) if !sharded && after["spec"]["backoffLimit"] == 0 => mutated += 1,
            Err(error) if sharded && error.to_string().contains("an Indexed Job") => denied += 1,
            unexpected => panic!("{job} gave {unexpected:?}"),
        }
    }
    assert!(mutated > 300 && denied > 20, "only {mutated} mutated and {denied} denied");
}

#[test]
fn a_job_of_over_a_megabyte_is_mutated_and_guarded() {
    let ns = Cluster::with_webhook().namespace();
    let mut large = test_job(&json!({}));
    // JSON takes six bytes for each `<`, so the update's review is over 4 MiB.
    let text = "<".repeat(400_000) + &"x".repeat(800_000);
    large["spec"]["template"]["spec"]["containers"][0]["args"] = json!([text]);
    // The create is retried, because a development build on a busy machine can miss the webhook's
    // timeout.
    let api = ns.cluster().api();
    let job = eventually("the create", || api.post(&Kind::Job.path(ns.name()), &large).ok());
    assert!(is_mutated(&job));

    let path = format!("{}?dryRun=All", ns.path(Kind::Job, name_of(&job)));
    let undo = json!({"spec": {"backoffLimit": 2}});
    until("a guarded update", || api.merge_patch(&path, &undo).is_ok_and(|job| is_mutated(&job)));
}
