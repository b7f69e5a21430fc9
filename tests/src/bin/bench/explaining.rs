//! Measures `bisect` against halving one candidate at a time, and `debug` against a plain pod.

use std::time::Instant;

use futures::StreamExt;
use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Project, Suite, busybox, runtime};

use crate::Settings;
use crate::baselines::{pod, watch};
use crate::plugin::{clear, timed, wait_for_idle};
use crate::samples::Target::AtMost;
use crate::samples::{Samples, compare};

const POLLUTED: &str = "import os, pytest, time
COUNT, state = int(os.environ['COUNT']), []
@pytest.mark.parametrize('number', range(COUNT))
def test(number):
    time.sleep(0.05)
    if number == COUNT * 5 // 8: state.append(number)
def test_victim():
    assert not state
";

const VICTIM: &str = "test_it.py::test_victim";

pub fn bisect(settings: &Settings) {
    let count: usize = settings.size(2000, 20);
    println!("  one of {count} pytest tests that sleep 50ms makes a later test fail");
    let (ns, project) =
        (Namespace::new(), Project::new(Suite::Pytest, &[("test_it.py", POLLUTED)]));
    let name = |number| format!("test_it.py::test[{number}]");
    let mut run = ns.testjobs(&["run", "--run-id=shop", "--framework=pytest", "--workers=1"]);
    run.args(["--image", &Suite::Pytest.load(ns.cluster()), &format!("--env=COUNT={count}")]);
    run.args(project.flags()).start().wait_within(crate::plugin::LIMIT).exits(1);

    let ours = || {
        wait_for_idle();
        let (usage, output) =
            timed(ns.editor(), &["kubectl-testjobs", "bisect", "shop", VICTIM, "-o=json"]);
        assert_eq!(output.json()["after"], json!([name(count * 5 / 8)]));
        println!("  bisect took {} rounds", output.json()["rounds"]);
        usage.seconds
    };
    // Each step runs the first half of the suspects in a pod. Nothing confirms the answer.
    let halving = || {
        wait_for_idle();
        let (start, mut suspects) = (Instant::now(), 0..count);
        while suspects.len() > 1 {
            let middle = suspects.start.midpoint(suspects.end);
            let tests = (suspects.start..middle).map(name).chain([VICTIM.into()]);
            let mut step = ns.testjobs(&["rerun", "shop"]);
            let output = step
                .args(tests.map(|it| format!("--test={it}")))
                .start()
                .wait_within(crate::plugin::LIMIT);
            suspects =
                if output.code == Some(1) { suspects.start..middle } else { middle..suspects.end };
        }
        assert_eq!(suspects.start, count * 5 / 8);
        start.elapsed().as_secs_f64()
    };
    let [ours, halving] =
        compare([(settings.slow_repeats, &ours), (settings.slow_repeats, &halving)]);
    halving.report("halving, one pod at a time, s");
    ours.report("bisect --parallelism 16, s");
    ours.ratio_to(&halving).report("  against halving, times");
    clear(&ns);
}

pub fn debug(settings: &Settings) {
    let ns = Namespace::new();
    ns.testjobs(&["run", "--run-id=shop", "--test=a", "--image", busybox(), "--", "false"])
        .run()
        .exits(1);
    let ours = || {
        wait_for_idle();
        let start = Instant::now();
        let session =
            ns.testjobs(&["debug", "shop", "a"]).start_with("echo prompt $((1 + 1)) >&2\n");
        let seconds = crate::edit::seconds_until(start, &session, "prompt 2", 1);
        session.wait().success();
        seconds
    };
    let plain = || {
        wait_for_idle();
        let mut pods = watch(ns.cluster().api(), &Kind::Pod.path(ns.name()), "metadata.name=plain");
        let start = Instant::now();
        ns.add(
            Kind::Pod,
            &json!({"metadata": {"name": "plain"}, "spec": pod(busybox(), &["sleep", "600"])}),
        );
        while runtime().block_on(pods.next()).unwrap()["status"]["phase"] != "Running" {}
        let seconds = start.elapsed().as_secs_f64();
        ns.admin().kubectl(&["delete", "pod", "plain", "--now"]).success();
        seconds
    };
    let [ours, plain]: [Samples; 2] = compare([(settings.pairs, &ours), (settings.pairs, &plain)]);
    plain.report("a plain pod is running after, s");
    ours.report("debug's shell answers after, s");
    ours.excess_over(&plain).judge("  more than the plain pod, s", AtMost(3.0));
    clear(&ns);
}
