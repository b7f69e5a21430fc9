//! What stays in the cluster, and for how long.

use serde_json::json;
use testjobs_tests::{
    CommandExt, Fate, Kind, Namespace, Relay, Signal, Verb, busybox, name_of, until,
};

use super::support::*;

/// Fault F3 of docs/internals/faults.md: Jobs were deleted and their pods stayed.
#[test]
fn jobs_that_are_not_kept_go_with_their_pods() {
    for (keep, kept) in
        [("", &["fail"][..]), ("--keep all", &["fail", "pass"]), ("--keep none", &[])]
    {
        let ns = Namespace::new();
        ns.suite(&format!("run {keep}"), &["pass", "fail"]).run().exits(1);
        only_these_remain(&ns, kept);
        assert_eq!(ns.saved_log("pass"), "log of pass\n");
    }
}

/// Fault F3 of docs/internals/faults.md, for the orphaned pods of other clients.
#[test]
fn gc_removes_finished_orphans_and_touches_nothing_else() {
    let ns = Namespace::new();
    let mut unlabelled = foreign_job("pass-unlabelled", None);
    unlabelled["spec"]["template"]["metadata"].take();
    for job in [
        foreign_job("fail-orphan", None),
        foreign_job("hang", None),
        foreign_job("pass-owned", None),
        unlabelled,
    ] {
        ns.add(Kind::Job, &job);
    }
    let still_running = running_pod(&ns, |pod| job_of(pod) == "hang");
    for name in ["fail-orphan", "pass-owned", "pass-unlabelled"] {
        job_ended(&ns, name);
    }
    let orphan = ns.list(Kind::Pod, "job-name=fail-orphan").remove(0);
    for name in ["fail-orphan", "hang", "pass-unlabelled"] {
        delete_job(&ns, name, "Orphan").unwrap();
    }
    until("the Jobs to go", || ns.list(Kind::Job, "").len() == 1);
    let mut contents = ns.contents();

    ns.plugin("gc --dry-run").run().success().prints(name_of(&orphan));
    assert_eq!(ns.contents(), contents);
    let collected = ns.plugin("gc").run().success().prints(name_of(&orphan));

    assert!(format!("{}{}", collected.stdout, collected.stderr).contains(name_of(&still_running)));
    contents.retain(|object| !object.ends_with(name_of(&orphan)));
    assert_eq!(contents.len(), 4);
    until("only the orphan to go", || ns.contents() == contents);
}

/// Fault F2 of docs/internals/faults.md: a client crashed, and its pods stayed for ever.
#[test]
fn after_kill_9_and_nothing_else_the_namespace_empties_by_itself() {
    let ns = Namespace::new();
    let mut run =
        ns.suite("run -o ndjson --record-ttl 1s --keep all", &["pass", "fail", "hang"]).start();
    judged(&mut run, 2);
    running(&ns, "hang");

    run.signal(Signal::Kill);

    run.wait();
    for kind in ["Job/", "Pod/", "ConfigMap/"] {
        assert!(ns.contents().iter().any(|object| object.starts_with(kind)));
    }
    until("the namespace to empty", || ns.contents().is_empty());
}

#[test]
fn a_live_driver_keeps_its_record_past_the_record_ttl() {
    let ns = Namespace::new();
    ns.script("run --record-ttl 1s", &["long"], "sleep 45").run().success();
    assert_eq!(ns.saved().test("long").history(), ["passed"]);
}

#[test]
fn every_job_has_a_ttl_and_every_test_job_and_pod_a_deadline() {
    let ns = Namespace::new();
    ns.suite("submit", &["hang"]).run().success();

    assert!(running(&ns, "hang")["spec"]["activeDeadlineSeconds"].as_u64() >= Some(30 * 60));
    assert!(ns.tests(Kind::Job)[0]["spec"]["activeDeadlineSeconds"].as_u64() >= Some(30 * 60));
    let jobs = ns.list(Kind::Job, "");
    assert_eq!(jobs.len(), 2);
    assert!(
        jobs.iter().all(|job| job["spec"]["ttlSecondsAfterFinished"].as_u64() >= Some(24 * 3600))
    );
}

/// A pod with a second container, which runs `script` once the test has said that it is done.
fn template_with_sidecar(ns: &Namespace, script: &str) {
    let mounts = json!([{"name": "state", "mountPath": "/state"}]);
    let script =
        format!("trap 'exit 1' TERM; until [ -e /state/endings ]; do sleep 0.2; done; {script}");
    ns.template(&json!({
        "containers": [
            {"name": "test", "volumeMounts": mounts},
            {"name": "uploader", "image": busybox(), "command": ["sh", "-c", script], "volumeMounts": mounts},
        ],
        "volumes": [{"name": "state", "emptyDir": {}}],
    }));
}

/// Fault F2 of docs/internals/faults.md: a pod was deleted while its sidecar was still uploading.
#[test]
fn a_sidecar_may_finish_its_upload_after_the_test_has_ended() {
    let ns = Namespace::new();
    template_with_sidecar(&ns, "sleep 8 & wait; echo uploaded");

    ns.suite("run --pod-template pod.json --linger 3m", &["pass"]).run().success();

    ns.editor()
        .command("grep")
        .args(["-rqx", "uploaded", "testjobs-results/shop/logs"])
        .run()
        .success();
    only_these_remain(&ns, &[]);
}

#[test]
fn a_sidecar_that_never_ends_is_stopped_after_the_linger_and_spoils_no_pass() {
    let ns = Namespace::new();
    template_with_sidecar(&ns, "sleep 3600 & wait");

    ns.suite("run --pod-template pod.json --linger 2s --keep all", &["pass"]).run().success();

    nothing_runs(&ns);
    assert_eq!(ns.status().test("pass").history(), ["passed"]);
}

#[test]
fn an_owner_that_a_queue_suspends_completes_so_that_its_ttl_runs() {
    let ns = Namespace::new();
    let relay = Relay::start(ns.editor());
    relay.on_request(|call| if call.is(Verb::Create, "jobs") { Fate::Suspend } else { Fate::Pass });

    relay.shell().suite("submit", &["pass"]).run().success();

    let owner = &ns.list(Kind::Job, "testjobs.dev/record-part=owner")[0];
    assert_eq!(owner["spec"]["suspend"], false);
    job_ended(&ns, name_of(owner));
    assert_eq!(ns.tests(Kind::Job)[0]["spec"]["suspend"], true);
}
