//! Measures how long a suite takes on real pods, compared with the other ways to run the suite.

use std::fs;

use serde_json::json;
use testjobs_tests::{Namespace, Suite, busybox};

use crate::Settings;
use crate::baselines::{Work, indexed_job, kubectl_loop, pod};
use crate::plugin::{seconds_to_pass, write_names};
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

pub fn skewed(settings: &Settings) {
    const SLOTS: u32 = 4;
    const IN_A_ROW: u32 = 10;
    // The long tests come last, where they delay the run most.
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
    let sleep = |tests, slots: u32, source: &[&str]| {
        let parallelism = format!("--parallelism={slots}");
        let command =
            ["--image", busybox(), &parallelism, "--", "sh", "-c", "sleep ${TESTJOBS_TEST#*-}"];
        seconds_to_pass(&ns, tests, &[source, &command].concat())
    };
    let unordered = Samples::from_iter([sleep(tests, SLOTS, &["--tests-from=tests.txt"])]);
    let folder = ns.editor().dir();
    fs::copy(folder.join("results/run.json"), folder.join("timings.json")).unwrap();
    let instants = |count| sleep(count, 1, &["--test=instant-0", &format!("--repeat={count}")]);
    let [ordered, one, several] = compare([
        (settings.repeats, &|| {
            sleep(tests, SLOTS, &["--tests-from=tests.txt", "--timings=timings.json"])
        }),
        (settings.repeats, &|| instants(1)),
        (settings.repeats, &|| instants(1 + IN_A_ROW)),
    ]);
    // These tests ran one at a time on an idle machine, so this is the least that starting a test
    // can cost.
    let per_test = (several.median() - one.median()) / f64::from(IN_A_ROW);
    let per_run = one.median() - per_test;
    // No schedule is shorter than its longest test, or than the work spread evenly.
    let costs = || durations.iter().map(|seconds| seconds + per_test);
    let best = costs().fold(costs().sum::<f64>() / f64::from(SLOTS), f64::max);
    unordered.report("in the order given, s");
    ordered.report("with --timings, s");
    println!("  start-up costs {per_test:.2}s for each test and {per_run:.2}s for the run");
    println!("  with those, no schedule takes less than {:.2}s", best + per_run);
    let against = |seconds| ordered.ratio_to(&Samples::from_iter([seconds]));
    against(best + per_run).judge("time against that, times", AtMost(1.15));
    against(best).report("time against that without the run's own cost, times");
}
