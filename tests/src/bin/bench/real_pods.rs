//! How long a suite takes on real pods, beside the other ways to run it.

use std::fs;

use serde_json::json;
use testjobs_tests::{Namespace, Suite, busybox};

use crate::Settings;
use crate::baselines::{Work, indexed_job, kubectl_loop, pod, wait_for_complete};
use crate::plugin::{clear, run, seconds_to_pass, write_names};
use crate::samples::Target::{AtLeast, AtMost};
use crate::samples::{Samples, compare};

pub fn job_each(settings: &Settings) {
    let tests = settings.size(64, 4);
    println!("  {tests} tests of 0.5s, 4 at a time, real pods, a Job each");
    let ns = Namespace::new();
    write_names(ns.editor(), 0..tests);
    let args =
        ["--image", busybox(), "--tests-from=tests.txt", "--parallelism=4", "--", "sleep", "0.5"];
    let work = Work { tests, parallelism: 4, pod: &pod(busybox(), &["sleep", "0.5"]) };
    let [ours, indexed, looped] = compare([
        (settings.repeats, &|| seconds_to_pass(&ns, tests, &args)),
        (settings.slow_repeats, &|| indexed_job(&ns, work)),
        (settings.slow_repeats, &|| kubectl_loop(&ns, work)),
    ]);
    ours.report("testjobs, s");
    indexed.report("an Indexed Job, s");
    looped.report("a loop of kubectl create and kubectl wait, s");
    indexed.ratio_to(&ours).judge("speed against the Indexed Job, times", AtLeast(1.7));
    looped.ratio_to(&ours).judge("speed against the kubectl loop, times", AtLeast(1.5));
}

pub fn batches(settings: &Settings) {
    let tests = settings.size(500, 8);
    println!("  {tests} GoogleTest tests of 10ms, 50 pods at a time, real pods");
    let ns = Namespace::new();
    let image = Suite::Gtest.load(ns.cluster());
    let count = format!("--env=TESTS={tests}");
    let suite = ["--image", &image, "--framework=gtest", "--binary=/tests/many"];
    let args = [&suite[..], &[&count, "--env=MILLISECONDS=10", "--batch=auto"]].concat();
    let mut pod = pod(&image, &["/tests/many", "--gtest_filter=Many.T$(JOB_COMPLETION_INDEX)"]);
    pod["containers"][0]["env"] = json!([{"name": "TESTS", "value": tests.to_string()}, {"name": "MILLISECONDS", "value": "10"}]);
    let [ours, indexed] = compare([
        (settings.repeats, &|| seconds_to_pass(&ns, tests, &args)),
        (settings.slow_repeats, &|| indexed_job(&ns, Work { tests, parallelism: 50, pod: &pod })),
    ]);
    ours.report("testjobs --batch auto, discovery included, s");
    indexed.report("an Indexed Job with a pod per test, s");
    indexed.ratio_to(&ours).judge("speed against the Indexed Job, times", AtLeast(10.0));
}

pub fn pytest(settings: &Settings) {
    let folder = settings.size("networkx/algorithms", "networkx/utils");
    println!("  the pytest suite in {folder}, 2 at a time, real pods");
    let ns = Namespace::new();
    let image = Suite::Pytest.load(ns.cluster());
    let suite = ["--image", &image, "--framework=pytest", "--workdir", Suite::PYTHON_PACKAGES];
    let args = [&suite[..], &["--list-arg", folder, "--batch=auto", "--parallelism=2"]].concat();
    let mut pod = pod(&image, &["pytest", "-n", "2", folder]);
    pod["containers"][0]["workingDir"] = json!(Suite::PYTHON_PACKAGES);
    let ours = || {
        let (usage, report) = run(ns.editor(), &args);
        assert!(report.summary["passed"] > 0);
        clear(&ns);
        usage.seconds
    };
    let [ours, xdist] = compare([
        (settings.slow_repeats, &ours),
        (settings.slow_repeats, &|| {
            wait_for_complete(&ns, Work { tests: 1, parallelism: 1, pod: &pod })
        }),
    ]);
    ours.report("testjobs --batch auto, discovery included, s");
    xdist.report("pytest -n 2 in one Job, s");
    ours.ratio_to(&xdist).judge("time against pytest -n 2, times", AtMost(1.3));
}

pub fn skewed(settings: &Settings) {
    const SLOTS: u32 = 4;
    // The long tests come last, where they hurt most.
    let full = [&[0.5; 12][..], &[2.0; 4], &[5.0, 8.0, 14.0]].concat();
    let durations = settings.size(full, vec![0.1, 0.1, 0.1, 0.1, 2.0]);
    let tests = u32::try_from(durations.len()).unwrap();
    let longest = durations.last().unwrap();
    println!("  {tests} tests of up to {longest}s, {SLOTS} at a time, real pods, a Job each");
    let ns = Namespace::new();
    write_names(
        ns.editor(),
        durations.iter().zip(0..).map(|(seconds, test)| format!("{test}-{seconds}")),
    );
    let parallelism = format!("--parallelism={SLOTS}");
    let sleep = |tests, source: &[&str]| {
        let command =
            ["--image", busybox(), &parallelism, "--", "sh", "-c", "sleep ${TESTJOBS_TEST#*-}"];
        seconds_to_pass(&ns, tests, &[source, &command].concat())
    };
    let unordered = Samples::from_iter([sleep(tests, &["--tests-from=tests.txt"])]);
    let folder = ns.editor().dir();
    fs::copy(folder.join("results/run.json"), folder.join("timings.json")).unwrap();
    let [ordered, start_up] = compare([
        (settings.repeats, &|| sleep(tests, &["--tests-from=tests.txt", "--timings=timings.json"])),
        (settings.repeats, &|| sleep(1, &["--test=instant-0"])),
    ]);
    // No schedule beats its longest test, or the work spread evenly.
    let costs = || durations.iter().map(|seconds| seconds + start_up.median());
    let even = costs().sum::<f64>() / f64::from(SLOTS);
    let best = Samples::from_iter([costs().fold(even, f64::max)]);
    unordered.report("in the order given, s");
    ordered.report("with --timings, s");
    start_up.report("start-up cost: a run of one instant test, s");
    best.report("a lower bound for any schedule, with that cost per test, s");
    ordered.ratio_to(&best).judge("time against the bound, times", AtMost(1.15));
}
