//! What large runs cost the control plane and the plugin.

use std::fs;
use std::num::NonZeroUsize;

use testjobs_tests::{Cluster, Flags, Kind, Namespace, Relay, RunReport, Suite, Verb, busybox};

use crate::Settings;
use crate::baselines::{Work, indexed_job, wait_for_complete};
use crate::plugin::{Usage, assert_passed, clear, run, seconds_to_pass, timed, write_names};
use crate::samples::Target::{AtLeast, AtMost};
use crate::samples::{Samples, compare, interleave};
use crate::simulated_node::SimulatedNode;

const MIB: f64 = 1024.0 * 1024.0;

fn number(count: impl TryInto<u32>) -> f64 {
    count.try_into().map_or(f64::INFINITY, f64::from)
}

pub fn stock_controller(settings: &Settings) {
    let tests = settings.size(500, 20);
    println!("  {tests} Jobs, 50 at a time, SIMULATED node, stock controller");
    let ns = Namespace::new();
    let _node = SimulatedNode::join(ns.cluster());
    write_names(ns.editor(), 0..tests);
    let args = [SimulatedNode::template(ns.editor()), "--tests-from=tests.txt"];
    let work = Work { tests, parallelism: 50, pod: &SimulatedNode::pod() };
    let [ours, complete, indexed] = compare([
        (settings.slow_repeats, &|| seconds_to_pass(&ns, tests, &args)),
        (settings.slow_repeats, &|| wait_for_complete(&ns, work)),
        (settings.slow_repeats, &|| indexed_job(&ns, work)),
    ]);
    ours.report("testjobs, s");
    complete.report("a Job each, waiting for Complete, s");
    indexed.report("an Indexed Job, s");
    complete.ratio_to(&ours).judge("speed against waiting for Complete, times", AtLeast(1.3));
    indexed.ratio_to(&ours).report("speed against the Indexed Job, times");
}

/// A run's demands on the API server.
struct Traffic {
    usage: Usage,
    requests: f64,
    watches: f64,
    /// Requests by verb and resource.
    detail: String,
}

pub fn many_jobs(settings: &Settings) {
    let (few, many) = settings.size((500, 5000), (20, 200));
    println!("  {many} Jobs, 50 at a time, SIMULATED node, controller limits raised");
    let controller_manager = "--kube-api-qps=1000 --kube-api-burst=2000 --concurrent-job-syncs=20";
    let cluster = Cluster::own(Flags { controller_manager, ..Flags::default() });
    let ns = cluster.namespace();
    let _node = SimulatedNode::join(&cluster);
    let through_relay = |tests| {
        let relay = Relay::start(ns.editor());
        write_names(relay.shell(), 0..tests);
        let args = [SimulatedNode::template(relay.shell()), "--tests-from=tests.txt"];
        let (usage, report) = run(relay.shell(), &args);
        assert_passed(&report, tests);
        clear(&ns);
        let calls = relay.calls();
        let watches = calls.iter().filter(|(call, _)| call.verb == Verb::Watch).count();
        let detail = format!("{:?}", relay.counts());
        Traffic { usage, requests: number(calls.len()), watches: number(watches), detail }
    };
    let [small, large] = interleave([
        (settings.slow_repeats, &|| through_relay(few)),
        (settings.slow_repeats, &|| through_relay(many)),
    ]);
    let cpu =
        |runs, tests| Samples::of(runs, |it: &Traffic| it.usage.cpu_seconds * 1e3 / number(tests));
    for (runs, tests) in [(&small, few), (&large, many)] {
        Samples::of(runs, |it| it.usage.seconds).report(&format!("{tests}: time, s"));
        cpu(runs, tests).report(&format!("{tests}: CPU per test, without TLS, ms"));
        Samples::of(runs, |it| it.usage.peak_mib).report(&format!("{tests}: memory, MiB"));
        Samples::of(runs, |it| it.watches)
            .report(&format!("{tests}: watches opened, renewals included"));
    }
    Samples::of(&large, |it| it.requests / number(many))
        .judge("API requests per test", AtMost(5.0));
    cpu(&large, many)
        .ratio_to(&cpu(&small, few))
        .report(&format!("CPU per test against {few}, times"));
    println!("  requests: {}", large[0].detail);
}

/// What a run of many tests cost.
struct Footprint {
    usage: Usage,
    record_bytes: f64,
    status_seconds: f64,
}

pub fn many_tests(settings: &Settings) {
    let sizes = settings.size((5000, 50_000), (50, 500));
    println!("  {} instant GoogleTest tests, --batch auto, 4 at a time, real pods", sizes.1);
    let ns = Namespace::new();
    let image = Suite::Gtest.load(ns.cluster());
    let large = growth(&ns, sizes, settings.repeats, 10.0, |tests| {
        let suite = ["--image", &image, "--framework=gtest", "--binary=/tests/many"];
        let count = format!("--env=TESTS={tests}");
        run(ns.editor(), &[&suite[..], &[&count, "--batch=auto", "--parallelism=4"]].concat())
    });
    Samples::of(&large, |it| it.usage.peak_mib).judge("the plugin's memory, MiB", AtMost(150.0));
    Samples::of(&large, |it| it.status_seconds).judge("status, s", AtMost(2.0));
}

pub fn million_tests(settings: &Settings) {
    let sizes = settings.size((100_000, 1_000_000), (50, 500));
    println!("  {} instant tests of a script that answers as libtest does, 2 workers", sizes.1);
    let ns = Namespace::new();
    let large = growth(&ns, sizes, settings.slow_repeats, 12.0, |tests| {
        write_names(ns.editor(), (0..tests).map(|number| format!("many::test_{number}")));
        let suite = ["--image", busybox(), "--framework=libtest", "--tests-from=tests.txt"];
        let command = ["--workers=2", "--", "sh", "-c", include_str!("instant.sh"), "sh"];
        run(ns.editor(), &[&suite[..], &command].concat())
    });
    Samples::of(&large, |it| it.usage.peak_mib).judge("the plugin's memory, MiB", AtMost(500.0));
}

/// Compares two sizes of a run, and returns the footprint of the larger run.
fn growth(
    ns: &Namespace,
    (few, many): (u32, u32),
    repeats: NonZeroUsize,
    most: f64,
    run: impl Fn(u32) -> (Usage, RunReport),
) -> Vec<Footprint> {
    let footprint = |tests| {
        let (usage, report) = run(tests);
        assert_passed(&report, tests);
        let record = ns.list(Kind::ConfigMap, &format!("testjobs.dev/run={}", report.id));
        let record_bytes = record.iter().map(|chunk| number(chunk.to_string().len())).sum();
        let (status, _) =
            timed(&ns.editor().elsewhere(), &["kubectl-testjobs", "status", &report.id]);
        clear(ns);
        Footprint { usage, record_bytes, status_seconds: status.seconds }
    };
    let [small, large] =
        interleave([(repeats, &|| footprint(few)), (repeats, &|| footprint(many))]);
    let growth = |what: &str, unit: &str, quantity: fn(&Footprint) -> f64| {
        let (small, large) = (Samples::of(&small, quantity), Samples::of(&large, quantity));
        small.report(&format!("{few}: {what}, {unit}"));
        large.report(&format!("{many}: {what}, {unit}"));
        large.ratio_to(&small).judge(&format!("growth of {what}, times"), AtMost(most));
    };
    growth("time", "s", |it| it.usage.seconds);
    growth("memory", "MiB", |it| it.usage.peak_mib);
    growth("the record, as JSON", "KiB", |it| it.record_bytes / 1024.0);
    large
}

pub fn big_log(settings: &Settings) {
    let mib = settings.size(200, 20);
    println!("  a test that prints {mib} MiB as fast as it can, real pod");
    let ns = Namespace::new();
    let print = |mib: u32| {
        let bytes = mib * 1024 * 1024;
        let script = format!("yes {} | head -c {bytes}", "x".repeat(1023));
        let (usage, report) = run(ns.editor(), &["--image", busybox(), "--", "sh", "-c", &script]);
        assert_passed(&report, 1);
        let attempt = report.tests[0].last_attempt();
        let log = ns.editor().dir().join("results").join(attempt.log.as_ref().expect("a log"));
        let saved = fs::metadata(log).unwrap().len();
        assert!(
            attempt.log_incomplete || saved == u64::from(bytes),
            "{saved} of {bytes} bytes pass for whole"
        );
        clear(&ns);
        (usage.peak_mib, number(saved) / MIB, attempt.log_incomplete)
    };
    let [quiet, loud] =
        interleave([(settings.repeats, &|| print(1)), (settings.repeats, &|| print(mib))]);
    Samples::of(&quiet, |run| run.0).report("the plugin's memory with 1 MiB of log, MiB");
    Samples::of(&loud, |run| run.0)
        .report(&format!("the plugin's memory with {mib} MiB of log, MiB"));
    Samples::of(&loud, |run| run.1).report("log saved, MiB");
    let marked = loud.iter().filter(|run| run.2).count();
    println!("  {} logs whole, {marked} marked incomplete", loud.len() - marked);
}
