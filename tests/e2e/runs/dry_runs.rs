//! `--dry-run` on large plans and on batches.

use std::fs::OpenOptions;
use std::io::Read;

use testjobs_tests::{CommandExt, Namespace, Signal, bin_dir, busybox};

use super::support::*;

#[test]
fn a_dry_run_shows_the_batches_of_its_own_command() {
    let ns = Namespace::new();
    ns.editor().write("list", numbered("t.py::test", 40).join("\n"));
    let sizes = |how: &str| {
        let flags = "--framework pytest --tests-from list --batch auto --dry-run -o json";
        let list = ns.plugin(&format!("{how} --image a {flags}")).run().success().json();
        let size = |job: &serde_json::Value| {
            let indexes = &job["metadata"]["annotations"]["testjobs.dev/test-indexes"];
            indexes.as_str().unwrap().split(',').count()
        };
        list["items"].as_array().unwrap().iter().map(size).collect::<Vec<_>>()
    };

    assert_eq!(sizes("run --parallelism 2"), [10, 10, 10, 10]);
    assert_eq!(sizes("submit --parallelism 2"), [20, 20]);
    let too_many = ns.suite("submit --dry-run --parallelism 1", &["a", "b"]).run();
    too_many.exits(2).says("--parallelism 1");
}

#[test]
fn a_million_jobs_are_printed_as_they_are_made_and_a_signal_ends_that() {
    let ns = Namespace::new();
    let user = ns.editor();
    user.command("mkfifo").arg("jobs").run().success();
    // Holding all the Jobs in memory at once would take over 10 GB.
    let script = r#"ulimit -v 2000000; exec "$@" >jobs"#;
    for output in ["json", "yaml"] {
        let mut command = user.command("sh");
        command.args(["-c", script, "sh"]).arg(bin_dir().join("kubectl-testjobs"));
        command.args(["run", "--image", busybox(), "--test=a", "--repeat=1000000", "--dry-run"]);
        let run = command.args(["-o", output, "--", "true"]).start();
        let mut jobs = OpenOptions::new().read(true).open(user.dir().join("jobs")).unwrap();
        let mut start = [0; 4096];
        jobs.read_exact(&mut start).unwrap();
        assert!(String::from_utf8_lossy(&start).contains("batch/v1"));

        run.signal(Signal::Int);

        run.wait().exits(130);
    }
}
