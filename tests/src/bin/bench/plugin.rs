//! Runs a command as a user would, and measures its cost.

use std::time::Duration;
use std::{fs, thread};

use testjobs_tests::{CommandExt, Kind, Namespace, Output, RunReport, Shell, eventually_within};

/// A timeout that no benchmark comes near.
pub const LIMIT: Duration = Duration::from_mins(30);

/// The share of the machine's CPU that an idle cluster stays below.
const IDLE: f64 = 0.25;

/// What a process cost, as GNU time measured it.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// Runs a command that must succeed.
pub fn timed(shell: &Shell, command: &[&str]) -> (Usage, Output) {
    let mut time = shell.command("time");
    time.args(["--format=%e %U %S %M", "--output=usage"]).args(command);
    let output = time.start().wait_within(LIMIT).success();
    let usage = fs::read_to_string(shell.dir().join("usage")).unwrap();
    let usage: Vec<f64> = usage.split_whitespace().map(|it| it.parse().unwrap()).collect();
    let [seconds, user, system, peak_kib] = usage[..] else { panic!("time printed {usage:?}") };
    (Usage { seconds, cpu_seconds: user + system, peak_mib: peak_kib / 1024.0 }, output)
}

/// Times a whole `kubectl testjobs run` in which no test may fail. The results stay in `results/`.
pub fn run(shell: &Shell, args: &[&str]) -> (Usage, RunReport) {
    run_with("kubectl-testjobs", shell, args)
}

pub fn run_with(program: &str, shell: &Shell, args: &[&str]) -> (Usage, RunReport) {
    let results = shell.dir().join("results");
    let _ = fs::remove_dir_all(&results);
    // The plugin runs directly, since kubectl's own memory would count as the plugin's peak.
    let (usage, _) = timed(shell, &[&[program, "run", "--results-dir=results"], args].concat());
    (usage, RunReport::read(&results))
}

/// [`run`], in which exactly `tests` tests must pass, followed by [`clear`].
pub fn seconds_to_pass(ns: &Namespace, tests: u32, args: &[&str]) -> f64 {
    let (usage, report) = run(ns.editor(), args);
    assert_passed(&report, tests);
    clear(ns);
    usage.seconds
}

pub fn assert_passed(report: &RunReport, tests: u32) {
    assert_eq!(report.summary["passed"], tests as usize, "{:?}", report.summary);
}

/// Writes `tests.txt`, with a name on each line.
pub fn write_names(shell: &Shell, names: impl IntoIterator<Item = impl ToString>) {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).collect();
    shell.write("tests.txt", names.join("\n"));
}

/// Empties the namespace, so that the next measurement does not include the cleanup of the previous
/// one.
pub fn clear(ns: &Namespace) {
    eventually_within(LIMIT, "an empty namespace", || {
        let selected = "fieldSelector=metadata.name!=kube-root-ca.crt&propagationPolicy=Background";
        for kind in [Kind::Job, Kind::Pod, Kind::ConfigMap] {
            // The error is ignored, since deleting a large collection can take longer than one
            // request.
            let _ = ns.cluster().api().delete(&format!("{}?{selected}", kind.path(ns.name())));
        }
        ns.contents().is_empty().then_some(())
    });
    wait_for_idle();
}

/// The kubelet keeps removing containers long after their pods have left the API.
pub fn wait_for_idle() {
    if !(0..180).any(|_| busy_share() < IDLE) {
        println!("  The machine is not idle, which distorts these figures.");
    }
}

/// How much of all cores' time is in use over the next second.
fn busy_share() -> f64 {
    let idle_and_total = || {
        let stat = fs::read_to_string("/proc/stat").unwrap();
        let ticks = stat.split_whitespace().skip(1).take(8).map(|it| it.parse().unwrap());
        let ticks: Vec<f64> = ticks.collect();
        (ticks[3], ticks.iter().sum::<f64>())
    };
    let before = idle_and_total();
    thread::sleep(Duration::from_secs(1));
    let after = idle_and_total();
    1.0 - (after.0 - before.0) / (after.1 - before.1)
}
