//! Tests `hand-over.sh` together with its parser, under the local `sh`.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use super::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/framework/formats/hand-over.sh");

/// Runs the shell line `test` under the script. With `bare`, no program is on the `PATH`.
fn script(folder: &Path, glob: &str, bare: bool, test: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args([SCRIPT, glob, "/bin/sh", "-c", test]).current_dir(folder);
    if bare {
        command.env("PATH", "/nowhere");
    }
    command
}

fn log(glob: &str, bare: bool, test: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("a b/$(c)")).unwrap();
    fs::write(folder.path().join("old.tap"), "1..1\nok 1 old\n").unwrap();
    String::from_utf8(script(folder.path(), glob, bare, test).output().unwrap().stdout).unwrap()
}

#[test]
fn new_report_files_are_read_and_an_unchanged_file_is_not() {
    let write =
        r"printf '1..1\nok 1 a' >'a b/$(c)/*.tap'; printf '1..1\nok 1 b\n' >b.tap; printf x";
    for bare in [false, true] {
        for (glob, test, expected) in [
            ("**/*.tap", write, "Passed [b=Passed, a=Passed]"),
            ("a b/$(c)/[*].tap", write, "Passed [a=Passed]"),
            ("*.tap", ":", "is missing: old.tap was there before the test ran"),
            ("*.xml", ":", "is missing: no file matches G"),
            ("*.tap", ": >b.tap", "its report b.tap is empty"),
        ] {
            let outcome = of_log("tap:G", log(glob, bare, test));
            assert!(outcome.contains(expected), "{glob}, {bare}: {outcome}");
        }
    }
    let again = log("*.tap", false, r"printf '1..1\nok 1 new\n' >n; mv n old.tap");
    assert_eq!(of_log("tap:G", again), "Passed [new=Passed]");
}

#[test]
fn a_very_long_line_arrives_and_a_file_over_the_limit_is_no_pass() {
    let wide = |n| format!("printf '<testsuite><testcase name=\"a\"/>%{n}s</testsuite>' '' >r");
    assert_eq!(of_log("junit:r", log("r", true, &wide(300_000))), "Passed [a=Passed]");
    assert!(of_log("junit:r", log("r", false, &wide(32 << 20))).contains("limit of 32 MiB"));
}

#[test]
fn a_log_that_lacks_any_line_of_the_transfer_is_not_a_pass() {
    for bare in [false, true] {
        let log = log("r", bare, r"printf '1..1\n# note\nok 1 a\n' >r");
        let lines: Vec<&str> = log.lines().filter(|line| !line.is_empty()).collect();
        for lost in 0..lines.len() {
            let outcome = of_log("tap:r", [&lines[..lost], &lines[lost + 1..]].concat().join("\n"));
            // The first line is not part of the transfer, and log rotation may remove that line.
            assert!(
                outcome.starts_with(if lost == 0 { "Passed" } else { "Unusable" }),
                "{outcome}"
            );
        }
    }
}

#[test]
fn frames_that_a_test_prints_are_only_its_output() {
    let other = log("r", true, r"printf '1..1\nok 1 a\n' >r");
    let log = log("r", true, &format!("echo '{other}'; echo the end"));
    assert!(of_log("tap:r", &log).contains("is missing"));
    assert!(of_log("tap:r", format!("{log}{other}")).contains("is missing"));
    assert!(reader("tap:r", log.as_bytes()).tail().unwrap().ends_with("\nthe end"));
}

#[test]
fn a_signal_reaches_the_command_whose_exit_code_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let test = r#"trap 'printf "1..1\nnot ok 1 a" >r; exit 7' TERM; echo up; while sleep 0.05; do :; done"#;
    let mut child = script(folder.path(), "r", false, test).stdout(Stdio::piped()).spawn().unwrap();
    let (mut output, mut log) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    while !log.ends_with("up\n") {
        assert!(output.read_line(&mut log).unwrap() > 0);
    }
    Command::new("sh").args(["-c", &format!("kill {}", child.id())]).status().unwrap();
    output.read_to_string(&mut log).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(7));
    assert_eq!(of_log("tap:r", log), "Failed [a=Failed] a");
}
