//! A results folder describes the last run that was told to use the folder, and no other run.

use std::fs;
use std::path::Path;
use std::process::Command;

use testjobs_tests::{CommandExt, Namespace, RunReport, Signal, busybox};

use super::support::*;

fn files(folder: &Path) -> Vec<String> {
    let found = Command::new("find").arg(folder).args(["-type", "f", "-printf", "%P\n"]).run();
    let mut files: Vec<String> = found.success().stdout.lines().map(Into::into).collect();
    files.sort();
    files
}

#[test]
fn however_early_a_run_fails_the_earlier_results_are_gone_and_other_files_stay() {
    let ns = Namespace::new();
    let (user, image) = (ns.editor(), busybox());
    let out = user.dir().join("out");
    ns.suite("run --results-dir green", &["pass"]).run().success();
    user.write("green/logs/mine.log", "not theirs");
    user.write(
        "broken.yaml",
        "apiVersion: testjobs.dev/v1\nkind: Suite\nresultsDir: out\nparalelism: 2\n",
    );
    let refill = || user.command("cp").args(["-rT", "green", "out"]).run().success();
    let run = format!("run --results-dir out --image {image}");

    for (words, code, cause) in [
        (format!("{run} --service-account nobody -- true"), 3, "nobody"),
        (format!("{run} --test a --filter b -- true"), 4, "no tests"),
        (format!("{run} --paralelism 2"), 2, "--paralelism"),
        ("run -f broken.yaml".into(), 2, "paralelism"),
        ("wait absent --results-dir out".into(), 2, "absent"),
        ("rerun absent --results-dir out".into(), 2, "absent"),
    ] {
        refill();
        ns.plugin(&words).run().exits(code).says(cause);
        assert_eq!(files(&out), ["logs/mine.log"], "{words}");
    }

    refill();
    user.command("mkfifo").arg("list").run().success();
    let reading = ns.plugin(&format!("{run} --tests-from list -- true")).start();
    // Opening the pipe blocks until the plugin has opened the other end.
    let _pipe = fs::OpenOptions::new().write(true).open(user.dir().join("list")).unwrap();
    reading.signal(Signal::Term);
    reading.wait().exits(143);
    assert_eq!(files(&out), ["logs/mine.log"]);

    refill();
    ns.plugin(&format!("{run} --dry-run -- true")).run().success();
    assert_eq!(files(&out), files(&user.dir().join("green")));
}

#[test]
fn a_run_keeps_its_own_logs_and_reads_the_timings_of_the_run_that_it_replaces() {
    let ns = Namespace::new();
    let results = ns.editor().results(RUN);
    ns.suite("run", &["pass-old"]).run().success();
    ns.plugin("wait shop").run().success();
    assert_eq!(ns.saved_log("pass-old"), "log of pass-old\n");

    let again = "run --if-exists replace --timings testjobs-results/shop/run.json";
    let output = ns.suite(again, &["pass-new"]).run().success();

    assert!(!output.stderr.contains("--timings"), "{}", output.stderr);
    let log = RunReport::read(&results).test("pass-new").last_attempt().log.clone().unwrap();
    assert_eq!(
        files(&results),
        ["junit.xml", log.to_str().unwrap(), "report.html", "run.json", "summary.md"]
    );
}
