//! Tests with known outcomes, under every fault at once. `make chaos` runs it large, through `CHAOS_TESTS`.

mod faults;
mod tally;
mod workers;

use std::env;
use std::sync::atomic::{AtomicBool, Ordering};

fn setting(name: &str) -> Option<usize> {
    env::var(name).ok().map(|value| value.parse().expect("a whole number"))
}

/// Stops the injection of small faults when dropped, even if the test fails.
struct Calm<'a>(&'a AtomicBool);

impl Drop for Calm<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

mod disruptive {
    use std::sync::atomic::AtomicBool;
    use std::time::Duration;

    use serde_json::json;
    use testjobs_tests::{Cluster, CommandExt, Component, Fate, Flags, NODES, Relay, Signal};

    use super::super::support::*;
    use super::faults::{self, Outages};
    use super::tally::{HANG_TIMEOUT, Tally};
    use super::{Calm, setting};

    const NOTICE_WITHIN: Duration = Duration::from_secs(30);

    /// Test names that state their outcomes. The slow tests run for long enough to be hit by
    /// faults.
    fn known_outcomes(count: usize) -> Vec<String> {
        let kinds = [
            "pass",
            "fail-slow",
            "pass-slow",
            "pass",
            "fail",
            "pass-slow",
            "pass",
            "fail-slow",
            "pass",
        ];
        let kind = |number: usize| match number % 20 {
            7 => "oom",
            13 => "hang",
            _ => kinds[number % kinds.len()],
        };
        (0..count).map(|number| format!("{}-{number}", kind(number))).collect()
    }

    #[test]
    fn every_test_gets_one_true_verdict_under_all_faults_at_once() {
        let large = setting("CHAOS_TESTS");
        let tests = known_outcomes(large.unwrap_or(40));
        let seed = setting("CHAOS_SEED").unwrap_or(1) as u64;
        // Only the large run cuts a node off for so long that the node's pods count as lost.
        let [node_away, server_down] =
            if large.is_some() { [60, 20] } else { [5, 3] }.map(Duration::from_secs);
        let cluster = Cluster::own(Flags::three_nodes());
        let ns = cluster.namespace();
        let relay = Relay::start(ns.editor());
        let state = cluster.dir().join("state");
        let suite = json!({
            "apiVersion": "testjobs.dev/v1", "kind": "Suite",
            "parallelism": if large.is_some() { 16 } else { 6 }, "infraRetries": 20, "keep": "none",
            "limits": {"memory": "32Mi"},
            "overrides": [{"match": "^hang", "testTimeout": format!("{}s", HANG_TIMEOUT.as_secs())}],
        });
        relay.shell().write("suite.json", suite.to_string());
        relay.shell().template(&pod_with_state(state.to_str().unwrap()));
        let heir = relay.shell().elsewhere();
        let (calm, mut outages) = (AtomicBool::new(false), Outages::default());
        let fifth = tests.len() / 5;

        let (outputs, fault_counts) = std::thread::scope(|scope| {
            faults::disrupt_traffic(&relay, seed);
            let fault_counts =
                scope.spawn(|| faults::inject_faults_until(&calm, &ns, &relay, seed));
            let calm = Calm(&calm);

            let mut run = relay
                .shell()
                .suite("run -o ndjson -f suite.json --pod-template pod.json", &tests)
                .start();
            judged(&mut run, fifth);
            outages.cause(node_away, || cluster.cut(NODES[0]), || cluster.join(NODES[0]));
            judged(&mut run, 2 * fifth);
            outages.cause(
                server_down,
                || cluster.stop(Component::ApiServer),
                || cluster.start(Component::ApiServer),
            );
            judged(&mut run, 5 * fifth / 2);
            let two = &NODES[1..];
            outages.cause(
                node_away,
                || two.iter().for_each(|node| cluster.cut(node)),
                || two.iter().for_each(|node| cluster.join(node)),
            );
            judged(&mut run, 3 * fifth);
            let go_silent = || {
                relay.on_request(|_| Fate::Hang);
                relay.silence_connections();
            };
            outages.cause(server_down, go_silent, || faults::disrupt_traffic(&relay, seed + 1));
            let so_far = run.events("testFinished").len();
            judged(&mut run, so_far + 1);
            run.signal(Signal::Kill);
            let killed = run.wait();
            assert_eq!(killed.code, None, "the run was over before it could be killed");
            let limit = Duration::from_mins(5) + Duration::from_secs(tests.len() as u64);
            let finished = heir.plugin("wait shop -o ndjson").start().wait_within(limit);

            drop(calm);
            ([killed, finished.exits(1)], fault_counts.join().unwrap())
        });

        let report = heir.saved();
        let endings = std::fs::read_to_string(state.join("endings")).unwrap();
        let tally = Tally::of(&tests, &report, &outputs, &endings, &outages);
        println!("seed {seed}\n{}\n{tally}", faults::describe(&relay, fault_counts));
        assert!(tally.is_clean(), "{tally:#?}");
        assert_eq!(ns.status().verdicts(), report.verdicts());
        only_these_remain(&ns, &[]);
        // The small run shares its machine with other tests, so its times are meaningless.
        assert!(large.is_none() || tally.worst_notice() <= NOTICE_WITHIN);
    }
}
