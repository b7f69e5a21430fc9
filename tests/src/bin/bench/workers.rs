//! Measures workers, compared with the other ways to run the same tests.

use std::fs;
use std::time::Duration;

use serde_json::json;
use testjobs_tests::{Namespace, RunReport, Shell, Suite, Wire, busybox};

use crate::Settings;
use crate::baselines::{Work, indexed_job, pod};
use crate::plugin::{Usage, assert_passed, clear, run, write_names};
use crate::samples::Target::{AtLeast, AtMost};
use crate::samples::{Samples, compare, interleave};

/// Runs `command` for `tests` tests, which must all pass on their first attempt.
fn commands(
    ns: &Namespace,
    shell: &Shell,
    tests: u32,
    workers: u32,
    command: &[&str],
) -> (Usage, RunReport) {
    write_names(shell, 0..tests);
    let workers = format!("--workers={workers}");
    let (usage, report) = run(
        shell,
        &[&["--image", busybox(), "--tests-from=tests.txt", &workers, "--"], command].concat(),
    );
    assert_passed(&report, tests);
    clear(ns);
    (usage, report)
}

pub fn short(settings: &Settings) {
    // An Indexed Job's rate does not depend on its size, so it runs fewer tests. All the tests
    // would take ten minutes.
    let (tests, indexed_tests) = settings.size((1000, 100), (20, 4));
    println!("  {tests} commands of 10ms, 4 workers, start-up included");
    let (ns, command) = (Namespace::new(), ["sleep", "0.01"]);
    let far = Wire::start(ns.editor(), Duration::from_millis(50));
    let work = Work { tests: indexed_tests, parallelism: 4, pod: &pod(busybox(), &command) };
    let [near, far, indexed] = compare([
        (settings.repeats, &|| commands(&ns, ns.editor(), tests, 4, &command).0.seconds),
        (settings.repeats, &|| commands(&ns, far.shell(), tests, 4, &command).0.seconds),
        (settings.slow_repeats, &|| indexed_job(&ns, work) * f64::from(tests / indexed_tests)),
    ]);
    near.report("testjobs --workers 4, s");
    far.report("the same with 50ms added each way to the API server, s");
    indexed.report(&format!("an Indexed Job, at its rate for {indexed_tests} tests, s"));
    indexed.ratio_to(&near).judge("speed against the Indexed Job, times", AtLeast(50.0));
    far.ratio_to(&near).judge("time with the delay against that without, times", AtMost(1.3));
}

pub fn wide(settings: &Settings) {
    let (tests, workers) = settings.size((1000, 25), (20, 2));
    println!("  {tests} tests that sleep 1s, {workers} workers");
    let ns = Namespace::new();
    let [runs] = interleave([(settings.pairs, &|| {
        commands(&ns, ns.editor(), tests, workers, &["sleep", "1"])
    })]);
    let once_up = |(_, report): &(Usage, RunReport)| {
        let attempts = || report.tests.iter().map(|test| test.last_attempt());
        let first_of = |worker| {
            attempts().filter(|it| it.worker == Some(worker)).filter_map(|it| it.started_at).min()
        };
        let all_up = (1..=workers).filter_map(first_of).max().unwrap();
        let end = attempts().filter_map(|it| it.finished_at).max().unwrap();
        // Each test counts for the part of its one second that came after all workers were up.
        let since = |at: jiff::Timestamp| at.duration_since(all_up).as_secs_f64();
        let work: f64 = attempts().map(|it| since(it.finished_at.unwrap()).clamp(0.0, 1.0)).sum();
        100.0 * work / f64::from(workers) / since(end)
    };
    Samples::of(&runs, |it| it.0.seconds).report("time, s");
    Samples::of(&runs, once_up).judge("share of ideal once all workers are up, %", AtLeast(95.0));
    Samples::of(&runs, |it| it.0.seconds / f64::from(tests / workers))
        .judge("time from cold against the ideal, times", AtMost(1.15));
}

pub fn skewed(settings: &Settings) {
    const WORKERS: u32 = 4;
    // The long tests come last, where they delay the run most.
    let full = [&[0.05; 200][..], &[0.5; 40], &[2.0; 8], &[5.0, 8.0, 14.0]].concat();
    let durations = settings.size(full, vec![0.1, 0.1, 0.1, 0.1, 2.0]);
    println!(
        "  {} pytest tests of up to {}s, {WORKERS} at a time",
        durations.len(),
        durations.last().unwrap()
    );
    let ns = Namespace::new();
    let image = Suite::Pytest.load(ns.cluster());
    let folder = ns.editor().dir();
    let sleep = |durations: &[f64], how: &[&str]| {
        let list = format!("--env=DURATIONS={}", json!(durations));
        let suite = ["--image", &image, "--framework=pytest", "--list-arg=sleepers.py", &list];
        let (usage, report) = run(ns.editor(), &[&suite, how].concat());
        assert_eq!(report.summary["passed"], durations.len());
        clear(&ns);
        usage.seconds
    };
    let (workers, window) = (format!("--workers={WORKERS}"), format!("--parallelism={WORKERS}"));
    let untimed = || {
        let seconds = sleep(&durations, &[&workers]);
        fs::copy(folder.join("results/run.json"), folder.join("timings.json")).unwrap();
        seconds
    };
    let remembered = || {
        // This first run fills the history. It does not use `sleep`, which would clear the
        // namespace afterwards.
        let list = format!("--env=DURATIONS={}", json!(durations));
        run(
            ns.editor(),
            &[
                "--image",
                &image,
                "--framework=pytest",
                "--list-arg=sleepers.py",
                &list,
                &workers,
                "--history=skewed",
            ],
        );
        sleep(&durations, &[&workers, "--history=skewed"])
    };
    let [untimed, timed, remembered, batches, empty] = compare([
        (settings.repeats, &untimed),
        (settings.repeats, &|| sleep(&durations, &[&workers, "--timings=timings.json"])),
        (settings.slow_repeats, &remembered),
        (settings.repeats, &|| sleep(&durations, &["--batch=auto", &window])),
        (settings.repeats, &|| sleep(&[0.0; WORKERS as usize], &[&workers])),
    ]);
    // No schedule is shorter than its longest test, or than the work spread evenly.
    let best =
        durations.iter().fold(durations.iter().sum::<f64>() / f64::from(WORKERS), |a, &b| a.max(b));
    untimed.report("workers, no timings, s");
    timed.report("workers, --timings, s");
    batches.report("--batch auto, no timings, s");
    println!("  no schedule takes less than {best:.2}s, and a run of instant tests takes {empty}s");
    let against = |seconds| timed.ratio_to(&Samples::from_iter([seconds]));
    against(best + empty.median())
        .judge("with timings, against the two together, times", AtMost(1.1));
    against(best).report("against the schedule alone, times");
    remembered
        .ratio_to(&Samples::from_iter([best + empty.median()]))
        .judge("with --history in place of timings, against the two together, times", AtMost(1.1));
    untimed.ratio_to(&batches).judge("without timings, against --batch auto, times", AtMost(1.0));
}

pub fn loud(settings: &Settings) {
    let tests = settings.size(800, 20);
    println!("  one worker, {tests} tests that each print 256 KiB");
    let ns = Namespace::new();
    let script = format!("yes {} | head -c 262144", "x".repeat(1023));
    let print = |tests| commands(&ns, ns.editor(), tests, 1, &["sh", "-c", &script]);
    let [quiet, loud] = interleave([
        (settings.slow_repeats, &|| print(4)),
        (settings.slow_repeats, &|| print(tests)),
    ]);
    Samples::of(&quiet, |run| run.0.peak_mib).report("the plugin's memory with 4 such tests, MiB");
    Samples::of(&loud, |run| run.0.peak_mib)
        .report(&format!("the plugin's memory with {tests}, MiB"));
    Samples::of(&loud, |run| run.0.seconds).report("time, s");
    let again =
        loud.iter().flat_map(|run| &run.1.tests).filter(|test| test.attempts.len() > 1).count();
    println!(
        "  every test passed; {again} ran again in a Job, since rotation took the end of their assignment"
    );
}
