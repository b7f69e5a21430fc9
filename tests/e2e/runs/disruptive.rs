//! Parts of the cluster die.

use http::Request;
use testjobs_tests::{Cluster, CommandExt, Component, Flags, Kind, runtime, until};

use super::support::*;

/// Fault F2 of docs/internals/faults.md: a node died, and its test did not run again.
#[test]
fn a_test_on_a_lost_node_runs_again() {
    let cluster = Cluster::own(Flags {
        controller_manager: "--node-monitor-grace-period=20s",
        ..Flags::default()
    });
    let ns = cluster.namespace();
    let mut run = ns.suite("run -o ndjson", &["pass-held"]).start();
    let first = running(&ns, "pass-held");

    cluster.stop(Component::Kubelet);
    // With no kubelet to confirm a deletion, the pod stays even if it is evicted, and its Job never
    // fails.
    run.until("a second attempt", |run| run.events("attemptStarted").len() == 2);
    cluster.start(Component::Kubelet);
    release(&ns, &running_again(&ns, &first));

    run.wait().success();
    assert_eq!(ns.saved().test("pass-held").history(), ["error", "passed"]);
    only_these_remain(&ns, &[]);
}

/// Fault F4 of docs/internals/faults.md, with no relay: after a restart, the server can no longer
/// watch from old versions.
#[test]
fn a_run_outlives_the_api_server_and_wait_works_on_a_job_older_than_its_window() {
    let cluster = Cluster::own(Flags::default());
    let ns = cluster.namespace();
    ns.add(Kind::Job, &foreign_job("fail-held-old", None));
    let old_pod = running_pod(&ns, |_| true);
    let old_version =
        ns.get(Kind::Job, "fail-held-old").unwrap()["metadata"]["resourceVersion"].take();
    let run = ns.suite("run --parallelism 2", &["pass-slow", "fail-slow", "pass-later"]).start();
    until("the first Jobs", || ns.tests(Kind::Job).len() > 2);

    cluster.stop(Component::ApiServer);
    // The outage is longer than a request may take, and longer than a driver may go without a
    // heartbeat.
    std::thread::sleep(std::time::Duration::from_secs(16));
    cluster.start(Component::ApiServer);

    let jobs = Kind::Job.path(ns.name());
    let watch = format!(
        "{jobs}?watch=true&timeoutSeconds=5&resourceVersion={}",
        old_version.as_str().unwrap()
    );
    let reply = runtime()
        .block_on(cluster.api().client().request_text(Request::get(watch).body(vec![]).unwrap()));
    assert!(reply.unwrap().contains("too old resource version"));
    let waiting = ns.plugin("wait fail-held-old -o json").start();
    release(&ns, &old_pod);
    assert_eq!(waiting.wait().exits(1).report().verdicts(), [("fail-held-old", "failed")]);

    run.wait().exits(1);
    let report = ns.saved();
    assert_eq!(
        report.verdicts(),
        [("fail-slow", "failed"), ("pass-later", "passed"), ("pass-slow", "passed")]
    );
    assert!(report.tests.iter().all(|test| test.attempts.len() == 1));
}
