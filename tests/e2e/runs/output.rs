//! What a run prints and saves, including when printing or saving fails.

use std::fs;
use std::process::{Command, Stdio};

use testjobs_tests::{CommandExt, Namespace, Relay, Shell, Signal, eventually};

use super::support::*;

/// `command` as one line for a shell.
fn line(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words
        .map(|word| format!("'{}' ", word.to_str().unwrap().replace('\'', r"'\''")))
        .collect::<Vec<_>>()
        .concat()
}

fn on_a_terminal(shell: &Shell, command: &Command) -> Command {
    let mut script = shell.command("script");
    script.args(["-qec", &format!("stty cols 100 rows 30; {}", line(command)), "/dev/null"]);
    script.env("TERM", "xterm").env("SHELL", "/bin/sh").env_remove("CI").env_remove("NO_COLOR");
    script
}

#[test]
fn without_a_terminal_progress_is_plain_lines_on_stderr_and_a_failure_shows_the_end_of_its_log() {
    let ns = Namespace::new();
    let script = r#"seq 5000 | sed "s/^/$1 line /"; test "$1" = good"#;

    let output = ns
        .script("run", &["good", "bad"], script)
        .run()
        .exits(1)
        .says("good")
        .says("bad line 5000\n");

    assert_eq!(output.stdout, "");
    assert!(!output.stderr.contains(['\x1b', '\r']));
    assert!(!output.stderr.contains("good line") && !output.stderr.contains("bad line 1\n"));
}

#[test]
fn a_terminal_gets_a_progress_bar_and_a_log_cannot_take_it_over() {
    let ns = Namespace::new();
    let run =
        ns.script("run", &["a", "b"], r"sleep 1; printf 'before\033]0;title\007after\n'; false");

    let output = on_a_terminal(ns.editor(), &run)
        .run()
        .exits(1)
        .prints("0/2")
        .prints("\x1b[2K")
        .prints("before");

    assert!(!output.stdout.contains("\x1b]"));
}

#[test]
fn ndjson_tells_each_step_as_it_happens() {
    let ns = Namespace::new();
    let mut run = ns.suite("run -o ndjson --retries 1", &["fail", "pass-held"]).start();
    judged(&mut run, 1);
    release(&ns, &running(&ns, "pass-held"));

    let output = run.wait().exits(1);

    let counts = ["runStarted", "attemptStarted", "attemptFinished", "testFinished", "runFinished"]
        .map(|kind| output.events(kind).len());
    assert_eq!(counts, [1, 3, 3, 2, 1]);
    let failure = &output.events("testFinished")[0];
    assert_eq!(
        (failure["name"].as_str(), failure["verdict"].as_str()),
        (Some("fail"), Some("failed"))
    );
    assert!(output.stdout.lines().next().unwrap().contains("runStarted"));
    assert!(output.stdout.lines().last().unwrap().contains("runFinished"));
}

#[test]
fn a_closed_stdout_and_stderr_lose_no_verdict() {
    let ns = Namespace::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut run = ns.suite("run -o ndjson", &["pass", "fail"]);

    let mut run = run
        .stdin(Stdio::null())
        .stdout(writer.try_clone().unwrap())
        .stderr(writer)
        .spawn()
        .unwrap();

    assert_eq!(eventually("the run's end", || run.try_wait().unwrap()).code(), Some(1));
    for report in [ns.saved(), ns.status()] {
        assert_eq!(report.verdicts(), [("fail", "failed"), ("pass", "passed")]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_loses_no_verdict() {
    let ns = Namespace::new();
    let run = ns.script(
        "run -o json --results-dir small/shop",
        &["good", "bad"],
        r#"seq 100000; test "$1" = good"#,
    );
    let on_a_small_disk =
        format!("mkdir small && mount -t tmpfs -o size=64k tmpfs small && exec {}", line(&run));

    let output = ns.editor().command("unshare").args(["-rm", "sh", "-c", &on_a_small_disk]).run();

    let output = output.exits(1).says("cannot save logs");
    for report in [output.report(), ns.status()] {
        assert_eq!(report.verdicts(), [("bad", "failed"), ("good", "passed")]);
    }
}

#[test]
fn a_log_is_saved_byte_for_byte() {
    let ns = Namespace::new();

    ns.script("run", &["bytes"], r"printf '\377\000\376\033[1m\nno newline'").run().success();

    let log = ns
        .editor()
        .results(RUN)
        .join(ns.saved().test("bytes").last_attempt().log.as_ref().unwrap());
    assert_eq!(fs::read(log).unwrap(), b"\xff\0\xfe\x1b[1m\nno newline");
}

#[test]
fn the_end_of_a_log_is_saved_though_its_follower_was_still_in_a_rotated_part() {
    let ns = Namespace::new();
    let relay = Relay::start(ns.editor());
    // The test prints more than the connections can buffer, and then gives the kubelet time to
    // rotate the log.
    let script = "echo log of $1; until [ -e /tmp/released ]; do sleep 0.2; done
        yes $(printf %04095d 0) | head -c 100663296; sleep 15; echo the end; false";
    let mut run = relay.shell().script("run", &["loud"], script).start();
    let pod = running(&ns, "loud");
    // A request that is still unanswered when the plugin is stopped would time out.
    run.until("the follower's first line", |run| has_open_file_with(run.pid(), "log of loud\n"));

    run.signal(Signal::Stop);
    release(&ns, &pod);
    nothing_runs(&ns);
    run.signal(Signal::Cont);

    run.wait().exits(1).says("| the end");
    let log = relay.shell().saved_log("loud");
    let (start, end) = (log.lines().next(), &log[log.len().saturating_sub(10)..]);
    assert_eq!((start, end), (Some("log of loud"), "0\nthe end\n"));
    assert_eq!(log.matches("the end").count(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_of_200_mib_is_whole_or_marked_incomplete_and_is_not_held_in_memory() {
    const MIB: u64 = 1 << 20;
    let ns = Namespace::new();
    // The output is spread over more than ten seconds, so that the kubelet rotates the log at least
    // once.
    let script =
        "for _ in $(seq 20); do yes $(printf %04095d 0) | head -c 10485760; sleep 0.6; done";
    let mut run = ns.script("run", &["loud"], script).start();

    let mut peak_kib = 0;
    eventually("the run's end", || {
        let status = fs::read_to_string(format!("/proc/{}/status", run.pid())).unwrap_or_default();
        let anonymous = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
        peak_kib = anonymous.map_or(0, |kib| kib.parse::<u64>().unwrap()).max(peak_kib);
        (!run.is_running()).then_some(())
    });

    run.wait().success();
    let attempt = ns.saved().test("loud").last_attempt().clone();
    let size = ns.editor().results(RUN).join(attempt.log.unwrap()).metadata().unwrap().len();
    println!("saved {size} bytes, incomplete: {}, peak {peak_kib} KiB", attempt.log_incomplete);
    assert!(
        size == 200 * MIB || (attempt.log_incomplete && size > 0),
        "{size} bytes, and not marked incomplete"
    );
    assert!((1..40 * 1024).contains(&peak_kib), "{peak_kib} KiB of memory");
}

/// Whether a process has a file open that holds exactly `text`. A log has no name until it is saved.
fn has_open_file_with(pid: u32, text: &str) -> bool {
    let open = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let mut files = open.map(|entry| entry.path()).filter(|path| path.is_file());
    files.any(|path| fs::read_to_string(path).is_ok_and(|content| content == text))
}
