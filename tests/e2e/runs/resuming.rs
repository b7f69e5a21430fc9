//! A run has one driver at a time, and another driver takes over when the first dies.

use testjobs_tests::{CommandExt, Kind, Namespace, Recorder, Signal, until};

use super::support::*;

const TESTS: [&str; 5] = ["fail-1", "pass-2", "pass-3-held", "pass-4", "pass-5"];
const VERDICTS: [(&str, &str); 5] = [
    ("fail-1", "failed"),
    ("pass-2", "passed"),
    ("pass-3-held", "passed"),
    ("pass-4", "passed"),
    ("pass-5", "passed"),
];

/// Leaves a run in which two tests have verdicts, one test ended with no driver watching, and two
/// tests have not begun.
fn abandon_a_run(ns: &Namespace) {
    let mut run = ns.suite("run -o ndjson --parallelism 1 --keep none", &TESTS).start();
    judged(&mut run, 2);
    let pod = running(ns, "pass-3-held");
    run.signal(Signal::Kill);
    assert_eq!(run.wait().code, None);
    release(ns, &pod);
}

#[test]
fn after_kill_9_wait_from_an_empty_folder_finishes_the_run_and_repeats_no_test() {
    let ns = Namespace::new();
    let pods = Recorder::begin(&ns, Kind::Pod);
    abandon_a_run(&ns);
    until("the run to count as abandoned", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        ns.status().state == "abandoned"
    });
    let away = ns.editor().elsewhere();

    away.plugin("wait shop").run().exits(1).says("log of fail-1");

    assert_eq!(away.saved().verdicts(), VERDICTS);
    assert_eq!(pods.tests(), TESTS);
    only_these_remain(&ns, &[]);
}

#[test]
fn a_driver_that_wakes_after_being_replaced_changes_nothing_and_reports_the_same() {
    let ns = Namespace::new();
    let pods = Recorder::begin(&ns, Kind::Pod);
    let mut sleeper = ns.suite("run -o ndjson --parallelism 1", &TESTS).start();
    judged(&mut sleeper, 2);
    let pod = running(&ns, "pass-3-held");
    sleeper.signal(Signal::Stop);
    release(&ns, &pod);
    ns.editor().elsewhere().plugin("wait shop").run().exits(1);

    sleeper.signal(Signal::Cont);

    assert_eq!(sleeper.wait().exits(1).events("testFinished").len(), TESTS.len());
    assert_eq!(
        (ns.saved().verdicts(), ns.status().verdicts()),
        (VERDICTS.to_vec(), VERDICTS.to_vec())
    );
    assert_eq!(pods.tests(), TESTS);
}

#[test]
fn a_wait_that_follows_another_driver_tells_why_a_test_waits() {
    let ns = Namespace::new();
    let mut run = ns.suite("run --requests cpu=4000", &["pass"]).start();
    run.until("the driver's notice", |run| run.stderr().contains("Insufficient cpu"));

    let away = ns.editor().elsewhere();
    let mut follower = away.plugin("wait shop").start();

    follower.until("the same notice", |follower| follower.stderr().contains("Insufficient cpu"));
    assert!(follower.stderr().contains("another client"));
}
