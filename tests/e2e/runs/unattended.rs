//! What users see of runs that have no driver, that lack some of their Jobs, or that never began.

use serde_json::{Value, json};
use testjobs_tests::{CommandExt, Fate, Kind, Namespace, Relay, Signal, Verb, until};

use super::support::*;

fn listed(ns: &Namespace) -> Value {
    ns.plugin("list -o json").run().success().json()["items"][0].take()
}

#[test]
fn list_counts_the_tests_that_ended_with_no_driver() {
    let ns = Namespace::new();
    ns.suite("submit", &["pass", "fail"]).run().success();
    until("both verdicts", || ns.status().tests.iter().all(|test| test.verdict.is_some()));

    let summary = &listed(&ns)["summary"];

    assert_eq!((&summary["passed"], &summary["failed"]), (&json!(1), &json!(1)));
}

#[test]
fn a_missing_job_of_another_clients_run_is_an_error() {
    let ns = Namespace::new();
    ns.add(Kind::Job, &foreign_job("pass", Some(RUN)));
    job_ended(&ns, "pass");

    let output = ns.plugin("wait shop --expect 2 --join-timeout 2s -o json").run();
    let report = output.exits(3).says("1 of its 2 Jobs").report();
    assert_eq!(report.test("(missing-1)").outcome(), ("error", "Missing"));

    let size = json!({"metadata": {"annotations": {"testjobs.dev/run-size": "2"}}});
    ns.cluster().api().merge_patch(&ns.path(Kind::Job, "pass"), &size).unwrap();
    assert_eq!(ns.status().summary["total"], 2);
    assert_eq!(listed(&ns)["summary"]["total"], 2);
    assert_ne!(listed(&ns)["exitCode"], 0);

    let mut waiting = ns.plugin("wait shop --join-timeout 10m -o json").start();
    waiting.until("the wait's cause", |run| run.stderr().contains("1 of its 2 Jobs"));
    ns.add(Kind::Job, &foreign_job("pass-late", Some(RUN)));
    let report = waiting.wait().success().report();
    assert_eq!(report.verdicts(), [("pass", "passed"), ("pass-late", "passed")]);
}

#[test]
fn waiting_for_another_clients_job_tells_of_events_and_of_possible_expiry() {
    let ns = Namespace::new();
    let mut job = foreign_job("pass", Some(RUN));
    job["spec"]["ttlSecondsAfterFinished"] = json!(0);
    job["spec"]["template"]["spec"]["serviceAccountName"] = json!("nobody");
    ns.add(Kind::Job, &job);

    let mut waiting = ns.plugin("wait shop").start();

    waiting.until("the cause", |run| run.stderr().contains("\"nobody\" not found"));
    assert!(waiting.stderr().contains("may have expired"));
}

#[test]
fn a_run_cut_off_before_it_has_a_head_does_not_keep_its_id() {
    let ns = Namespace::new();
    let cut_off = |signal| {
        let relay = Relay::start(ns.editor());
        relay.on_request(
            |call| if call.is(Verb::Create, "configmaps") { Fate::Hang } else { Fate::Pass },
        );
        let run = relay.shell().suite("run", &["pass"]).start();
        until("the held create", || relay.met(Fate::Hang) > 0);
        run.signal(signal);
        run.wait()
    };

    cut_off(Signal::Term).exits(143);
    assert_eq!(ns.contents(), [""; 0]);

    cut_off(Signal::Kill);
    assert_eq!(listed(&ns)["id"], RUN);
    ns.plugin("wait shop").run().exits(3).says("was cut off");
    ns.plugin("gc --dry-run").run().success().prints("run shop deleted (dry run)");
    ns.suite("run", &["pass"]).run().success();
}
