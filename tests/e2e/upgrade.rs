//! Runs that earlier releases left half-finished, from saved objects. `make upgrade-test` runs the
//! last release itself.

use serde_json::{Value, json};
use testjobs_common::naming::job_name;
use testjobs_tests::{CommandExt, Kind, Namespace, Recorder, eventually, name_of, until};

/// `kubectl get jobs,configmaps -o json` after `kill -9`. Two tests have verdicts, the third runs until
/// `/tmp/released` exists, and two have not begun.
const VERSION_1: &str = include_str!("fixtures/abandoned-run-v1.json");
/// The same kind of run from the release 08d8d30, with `--source` and `--env TOKEN=made-up`.
const VERSION_2: &str = include_str!("fixtures/abandoned-run-v2.json");

const IN_FLIGHT: &str = "pass-3-held";

/// The objects of a list, without the fields that their original API server assigned.
fn objects(list: &str) -> Vec<Value> {
    let mut objects: Vec<Value> =
        serde_json::from_value(serde_json::from_str::<Value>(list).unwrap()["items"].take())
            .unwrap();
    for object in &mut objects {
        let mut remove = |pointer: &str, unwanted: &dyn Fn(&str) -> bool| {
            if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
                fields.retain(|key, _| !unwanted(key));
            }
        };
        remove("/metadata", &|key| ["namespace", "resourceVersion", "uid"].contains(&key));
        remove("/spec", &|key| key == "selector");
        remove("/spec/template/metadata/labels", &|key| !key.starts_with("testjobs.dev/"));
    }
    objects
}

fn is_owner(object: &Value) -> bool {
    name_of(object) == "shop-record"
}

/// The name of the first Job of the third test, which depends on the owner's UID.
fn job_in_flight(uid: &str) -> String {
    job_name(&"shop".parse().unwrap(), IN_FLIGHT, &format!("{uid} 2.0"))
}

/// Creates the saved objects, and replaces the old owner Job's UID with the new owner Job's UID.
fn restore(ns: &Namespace, list: &str) {
    let stored = objects(list);
    let head = stored.iter().find(|object| name_of(object).ends_with("-head")).unwrap();
    let old = head["metadata"]["labels"]["testjobs.dev/record"].as_str().unwrap();
    assert!(list.contains(&job_in_flight(old)), "Jobs are no longer named as they were");

    let owner = ns.add(Kind::Job, stored.iter().find(|object| is_owner(object)).unwrap());
    let new = owner["metadata"]["uid"].as_str().unwrap();
    let fitted = list
        .replace(&job_in_flight(old), &job_in_flight(new))
        .replace(old, new)
        .replace(&old[..8], &new[..8])
        // The driver's heartbeat must be long past, whatever this machine's clock says.
        .replace(r#"heartbeat\":\"2026"#, r#"heartbeat\":\"2016"#);
    for object in objects(&fitted).iter().filter(|object| !is_owner(object)) {
        ns.add(if object["kind"] == "Job" { Kind::Job } else { Kind::ConfigMap }, object);
    }
}

#[test]
fn a_half_finished_run_of_the_last_release_is_listed_finished_and_rerun() {
    let ns = Namespace::new();
    let pods = Recorder::begin(&ns, Kind::Pod);
    restore(&ns, VERSION_2);
    let pod = eventually("the test in flight to run", || {
        ns.tests(Kind::Pod).pop().filter(|pod| pod["status"]["phase"] == "Running")
    });

    ns.testjobs(&["list"]).run().success().prints("shop").prints("2/5");
    let mut wait = ns.testjobs(&["wait", "shop", "-o", "ndjson"]).start();
    wait.until("the stored verdicts", |wait| wait.events("testFinished").len() == 2);
    ns.admin().kubectl(&["exec", name_of(&pod), "--", "touch", "/tmp/released"]);
    wait.wait().exits(1).says("log of fail-1");

    let report = ns.testjobs(&["status", "shop", "-o", "json"]).run().success().report();
    assert_eq!(report.state, "finished");
    let expected = [
        ("fail-1", "failed"),
        ("fail-5", "failed"),
        ("pass-2", "passed"),
        (IN_FLIGHT, "passed"),
        ("pass-4", "passed"),
    ];
    assert_eq!(report.verdicts(), expected);
    assert_eq!(report.test(IN_FLIGHT).last_attempt().pod.as_deref(), Some(name_of(&pod)));
    assert_eq!(pods.tests(), ["fail-5", IN_FLIGHT, "pass-4"]);
    until("the tests' Jobs to go", || ns.tests(Kind::Job).is_empty());
    // The new version keeps the older release from misreading the new journal entries.
    let owner = ns.get(Kind::Job, "shop-record").unwrap();
    assert_ne!(owner["metadata"]["annotations"]["testjobs.dev/record-version"], json!("2"));

    let rerun = ns.testjobs(&["rerun", "shop", "-o", "json"]).run().exits(1).report();
    assert_eq!(rerun.verdicts(), expected[..2]);
    assert_eq!(rerun.test("fail-1").last_attempt().exit_code, Some(7));
    assert_eq!(
        rerun.test("fail-5").log(&ns.editor().results(&rerun.id)),
        "log of fail-5, given made-up\n"
    );
    let stored = |kind| ns.list(kind, &format!("testjobs.dev/run={}", rerun.id));
    assert_eq!((stored(Kind::Secret).len(), stored(Kind::ConfigMap).len()), (2, 2));
    assert!(!json!(stored(Kind::Job)).to_string().contains("made-up"));
}

#[test]
fn a_half_finished_run_of_record_version_1_is_read_cancelled_and_rerun_but_not_driven() {
    let ns = Namespace::new();
    restore(&ns, VERSION_1);

    ns.testjobs(&["list"]).run().success().prints("shop").prints("2/5");
    ns.testjobs(&["status", "shop"]).run().success().prints("failed");
    ns.testjobs(&["logs", "shop", "fail-1"]).run().success().prints("log of fail-1");
    ns.testjobs(&["wait", "shop"]).run().exits(2).says("rerun shop");
    ns.testjobs(&["cancel", "shop"]).run().success();
    until("the tests' Jobs to go", || ns.tests(Kind::Job).is_empty());

    let rerun = ns.testjobs(&["rerun", "shop", "--run-id", "again", "-o", "json"]).start();
    let pod = eventually("the held test to run again", || {
        let is_held = |pod: &Value| name_of(pod).starts_with(&format!("again-{IN_FLIGHT}"));
        ns.tests(Kind::Pod)
            .into_iter()
            .find(|pod| is_held(pod) && pod["status"]["phase"] == "Running")
    });
    ns.admin().kubectl(&["exec", name_of(&pod), "--", "touch", "/tmp/released"]);
    let rerun = rerun.wait().exits(1).report();
    let expected =
        [("fail-1", "failed"), ("fail-5", "failed"), (IN_FLIGHT, "passed"), ("pass-4", "passed")];
    assert_eq!(rerun.verdicts(), expected);
    ns.testjobs(&["delete", "shop", &rerun.id]).run().success();
    assert_eq!(ns.contents(), [""; 0]);
}
