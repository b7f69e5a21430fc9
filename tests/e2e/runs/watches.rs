//! A network and an API server that lose, repeat and refuse things.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testjobs_tests::{
    Background, Call, CommandExt, Delivery, Fate, Kind, Namespace, Recorder, Relay, Verb, name_of,
    test_of,
};

use super::support::*;

/// Starts a test that waits to be released, through the relay, and waits until the plugin has seen
/// the test running.
fn start_held(ns: &Namespace, relay: &Relay) -> (Background, Value) {
    let mut run = relay.shell().suite("run -o ndjson", &["fail-held"]).start();
    let pod = running(ns, "fail-held");
    let lists = relay.count(Verb::List, "pods");
    run.until("a list with the running pod", |_| relay.count(Verb::List, "pods") > lists);
    (run, pod)
}

#[track_caller]
fn ends_with_one_failure(run: Background, relay: &Relay) {
    assert_eq!(run.wait().exits(1).events("testFinished").len(), 1);
    assert_eq!(relay.shell().saved().test("fail-held").history(), ["failed"]);
}

/// Fault F1 of docs/internals/faults.md: events went missing, and finished tests went unnoticed.
#[test]
fn an_ending_is_noticed_though_none_of_its_jobs_events_arrive() {
    let ns = Namespace::new();
    let relay = Relay::start(ns.editor());
    relay.on_event(|event| {
        if test_of(&event["object"]) == "fail-unheard" { Delivery::Never } else { Delivery::Once }
    });

    relay
        .shell()
        .suite("run --parallelism 1", &["pass-1", "fail-unheard", "pass-2"])
        .run()
        .exits(1);

    assert!(relay.dropped_events() > 0);
    let report = relay.shell().saved();
    assert_eq!(
        report.verdicts(),
        [("fail-unheard", "failed"), ("pass-1", "passed"), ("pass-2", "passed")]
    );
    assert_eq!(report.test("fail-unheard").history(), ["failed"]);
}

/// Fault F1 of docs/internals/faults.md: a load balancer dropped a quiet connection without closing
/// it.
#[test]
fn an_ending_is_noticed_though_every_connection_has_gone_silent() {
    let ns = Namespace::new();
    let relay = Relay::start(ns.editor());
    let (run, pod) = start_held(&ns, &relay);

    relay.silence_connections();
    release(&ns, &pod);

    ends_with_one_failure(run, &relay);
    assert_eq!(relay.shell().saved_log("fail-held"), "log of fail-held\nreleased fail-held\n");
}

/// Fault F4 of docs/internals/faults.md: a watch failed because its resource version was too old
/// for the server.
#[test]
fn watching_goes_on_after_its_version_has_left_the_servers_window() {
    for too_old in [Fate::Expire, Fate::Refuse(410)] {
        let ns = Namespace::new();
        let relay = Relay::start(ns.editor());
        let (mut run, pod) = start_held(&ns, &relay);
        let touch = json!({"metadata": {"annotations": {"touched": "yes"}}});
        let pod_path = ns.path(Kind::Pod, name_of(&pod));
        let job_path = ns.path(Kind::Job, job_of(&pod));
        // Every version that the plugin has seen so far is now too old.
        relay.on_event(|_| Delivery::Never);
        let touched =
            [pod_path, job_path].map(|path| ns.cluster().api().merge_patch(&path, &touch).unwrap());
        let oldest: u64 =
            touched[0]["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        let window = move |call: &Call| {
            let version =
                call.parameter("resourceVersion").and_then(|version| version.parse().ok());
            if call.verb == Verb::Watch
                && version.is_some_and(|version| (1..oldest).contains(&version))
            {
                too_old
            } else {
                Fate::Pass
            }
        };
        relay.on_request(window);
        let before = relay.calls().len();
        relay.expire_watches();
        relay.on_event(|_| Delivery::Once);
        run.until("a new watch of pods", |_| {
            relay.calls()[before..]
                .iter()
                .any(|(call, fate)| call.is(Verb::Watch, "pods") && *fate == Fate::Pass)
        });

        // From here on lists fail, so only the watch can report the test's end.
        relay.on_request(move |call| {
            if call.is(Verb::List, "pods") { Fate::Refuse(500) } else { window(call) }
        });
        release(&ns, &pod);
        judged(&mut run, 1);

        relay.on_request(window);
        ends_with_one_failure(run, &relay);
    }
}

/// Fault F5 of docs/internals/faults.md: a finished pod was handled twice.
#[test]
fn repeated_events_and_stale_lists_change_no_verdict() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    let relay = Relay::start(ns.editor());
    relay.on_event(|_| Delivery::Twice);
    let mut run =
        relay.shell().suite("run -o ndjson --parallelism 1", &["fail-held", "pass-held"]).start();
    let first = running(&ns, "fail-held");
    let lists = relay.count(Verb::List, "pods");
    run.until("a list with the running pod", |_| relay.count(Verb::List, "pods") > lists);

    // The stale lists show the first test running for ever, and lack the second test.
    relay.on_request(|call| {
        if call.verb == Verb::List && call.resource != "configmaps" {
            Fate::Stale
        } else {
            Fate::Pass
        }
    });
    release(&ns, &first);
    let second = running(&ns, "pass-held");
    let lists = relay.count(Verb::List, "jobs");
    run.until("two stale lists", |_| relay.count(Verb::List, "jobs") > lists + 1);
    relay.on_request(|_| Fate::Pass);
    release(&ns, &second);

    assert_eq!(run.wait().exits(1).events("testFinished").len(), 2);
    assert_eq!(
        relay.shell().saved().verdicts(),
        [("fail-held", "failed"), ("pass-held", "passed")]
    );
    assert_eq!(jobs.tests(), ["fail-held", "pass-held"]);
}

#[test]
fn a_write_whose_reply_is_lost_takes_effect_once() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    let relay = Relay::start(ns.editor());
    // Lose the reply to every third write of each kind, including writes to the record.
    let mut writes = BTreeMap::new();
    relay.on_request(move |call| {
        let write = call.is(Verb::Create, "jobs")
            || (call.resource == "configmaps" && matches!(call.verb, Verb::Create | Verb::Update));
        let count = writes.entry((call.verb, call.resource.clone())).or_insert(0);
        *count += usize::from(write);
        if write && *count % 3 == 1 { Fate::LoseReply } else { Fate::Pass }
    });
    let tests = numbered("pass", 4);

    let output = relay.shell().suite("run --parallelism 1", &tests).run().success();

    assert!(relay.met(Fate::LoseReply) >= 4);
    assert!(!output.stderr.contains("another client"));
    assert_eq!(jobs.tests(), tests);
    assert!(ns.status().tests.iter().all(|test| test.history() == ["passed"]));
}
