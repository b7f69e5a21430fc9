//! Checks that the plugin gives the same results as the framework's own run. Each seed generates a
//! small suite, which runs without the plugin, with a Job for each test, in batches and on workers.
//! `PARITY_SEEDS=FROM..TO` chooses the seeds.

mod compare;
mod generate;
mod plain;
mod sources;

use std::env;
use std::fmt::Write;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use testjobs_tests::{CommandExt, Namespace, Project, RunReport};

use self::generate::{Framework, Generated};
use super::run_project;

/// One seed for each framework. None of these suites hangs.
const FEW_SEEDS: [u64; 6] = [15, 37, 40, 43, 46, 2];
const SEEDS_AT_ONCE: usize = 3;

#[test]
fn generated_suites_get_the_results_of_their_plain_runs() {
    let seeds = env::var("PARITY_SEEDS").map_or(FEW_SEEDS.to_vec(), |range| {
        let (from, to) = range.split_once("..").expect("PARITY_SEEDS=FROM..TO");
        (from.parse().unwrap()..to.parse().unwrap()).collect()
    });
    assert!(!seeds.is_empty(), "PARITY_SEEDS has no seed");
    let (seeds, failed) = (Mutex::new(seeds.into_iter()), Mutex::new(Vec::new()));
    let next = || seeds.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..SEEDS_AT_ONCE {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    // Each seed has its own thread, so that a panic names the seed and does not
                    // stop the other seeds.
                    let thread = thread::Builder::new().name(format!("seed {seed}"));
                    if thread.spawn(move || check(seed)).unwrap().join().is_err() {
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });
    let mut failed = failed.into_inner().unwrap();
    failed.sort_unstable();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

fn check(seed: u64) {
    let suite = Generated::from_seed(seed);
    let files = sources::files(&suite);
    let project = Project::new(suite.framework.image(), &files);
    let plain = plain::run(&suite, &project);

    let ns = Namespace::new();
    // Only a test that hangs may reach the timeout, however busy the machine is.
    let timeout = if suite.hangs() { "--test-timeout=60s" } else { "--test-timeout=3m" };
    let mut flags = vec![timeout.to_owned(), "--parallelism=2".to_owned()];
    if suite.framework == Framework::GoBinaries {
        project.compile_go();
        flags.extend(suite.files.iter().map(|it| format!("--binary=/project/{}.test", it.name)));
    }
    // These frameworks are slow to start, and a listing is the same for every way to run, so only the
    // first run lists.
    let mut names: Vec<_> = suite.tests().iter().map(|it| format!("--test={}", it.name)).collect();
    if !suite.framework.has_cases() {
        names.clear();
    }
    let ways = [
        ("--batch=1".to_owned(), &[][..]),
        (format!("--batch={}", suite.batch), &names),
        (format!("--workers={}", suite.workers), &names),
    ];
    let runs = ways.map(|(way, names)| {
        let mut command = run_project(&ns, &project, suite.framework.flag());
        let run = command.args(&flags).args(names).arg(&way).start();
        (way, run)
    });

    let mut findings = String::new();
    for (way, run) in runs {
        let output = run.wait_within(Duration::from_mins(10));
        let (differences, results) = match serde_json::from_str::<RunReport>(&output.stdout) {
            Ok(report) => {
                (compare::differences(&suite, &plain, &report, output.code), results(&report))
            }
            Err(error) => (vec![format!("no report: {error}")], String::new()),
        };
        if !differences.is_empty() {
            let (differences, stderr) = (differences.join("\n"), &output.stderr);
            writeln!(findings, "=== {way} differs:\n{differences}\n--- results\n{results}{stderr}")
                .unwrap();
        }
    }
    let listing: Vec<_> = files.iter().map(|(path, text)| format!("--- {path}\n{text}")).collect();
    assert!(
        findings.is_empty(),
        "PARITY_SEEDS={seed}..{}: {suite}\n{}\n=== the plain run: {plain:#?}\n{findings}",
        seed + 1,
        listing.join("\n"),
    );
    println!("seed {seed} agrees: {suite}");
}

fn results(report: &RunReport) -> String {
    let mut text = format!("problems: {:?}\n", report.problems);
    for test in &report.tests {
        let (name, outcome, history) = (&test.name, test.outcome(), test.history());
        writeln!(text, "{name}: {outcome:?} from {history:?}, cases {:?}", test.cases).unwrap();
    }
    text
}
