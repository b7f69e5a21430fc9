//! `debug`: a shell or a command in a pod like a test's own.

use std::fs::OpenOptions;
use std::io::Write;
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Signal, Suite, eventually_within, until};

use super::support::Plugin;

fn failed_run(ns: &Namespace) {
    ns.editor().save("project/note.txt", "from the source\n");
    let mut run = ns.plugin("run --source=project --workdir=/project --env=COLOUR=red --keep=none --run-id=shop --test=it's");
    run.args(["--image", testjobs_tests::busybox(), "--setup", "export READY=yes"]);
    run.args(["--", "sh", "-c", "echo \"testing $1\"; exit 7", "sh", "{test}"]);
    run.run().exits(1).says(r"kubectl testjobs debug shop 'it'\''s'");
}

fn has_only_the_record(ns: &Namespace) -> bool {
    ns.list(Kind::Job, "").len() == 1 && ns.list(Kind::Pod, "").is_empty()
}

#[test]
fn a_command_gets_the_tests_surroundings_and_pipes_and_a_killed_client_leaves_no_pod() {
    let ns = Namespace::new();
    failed_run(&ns);

    let script = "cat note.txt - && echo $COLOUR $READY >&2 && eval \"$TESTJOBS_COMMAND\"";
    let piped = ns
        .plugin("debug shop it's -- sh -c")
        .arg(script)
        .start_with("from a pipe\n")
        .wait()
        .exits(7);
    assert_eq!(piped.says("red yes").stdout, "from the source\nfrom a pipe\ntesting it's\n");
    until("the pod to go", || has_only_the_record(&ns));

    let reader = json!([{"apiGroups": ["", "batch"], "resources": ["jobs", "pods", "configmaps"], "verbs": ["get", "list", "watch", "create"]}]);
    ns.user_with(&reader).testjobs(&["debug", "shop", "it's"]).run().exits(3).says("pods/exec");

    let mut killed = ns
        .editor()
        .command("kubectl-testjobs")
        .args(["debug", "shop", "it's", "--", "sleep", "600"])
        .start();
    killed.until("the pod", |it| it.stderr().contains("You are in pod"));
    killed.signal(Signal::Kill);
    eventually_within(Duration::from_mins(2), "the pod to go", || {
        has_only_the_record(&ns).then_some(())
    });
    assert_eq!(ns.plugin("status shop -o json").run().success().report().summary["failed"], 1);
}

#[test]
fn a_terminal_resizes_and_its_ctrl_c_is_for_the_program_inside() {
    let ns = Namespace::new();
    failed_run(&ns);
    let keys = ns.editor().dir().join("keys");
    Command::new("mkfifo").arg(&keys).run().success();
    let mut keys = OpenOptions::new().read(true).write(true).open(keys).unwrap();
    let inside = "tty >terminal; stty rows 20 cols 70; exec kubectl-testjobs debug shop \"it's\"";
    let mut session = ns
        .editor()
        .command("sh")
        .args(["-c", "exec script -qec \"$0\" /dev/null <keys", inside])
        .start();
    let mut answer = |typed: &str, expected: &str| {
        keys.write_all(typed.as_bytes()).unwrap();
        session.until(expected, |it| it.stdout().contains(expected));
    };
    let wait_for_size = |size: &str| {
        format!("until [ \"$(stty size)\" = '{size}' ]; do sleep 0.1; done; echo is $(stty size)\r")
    };

    answer("", "You are in pod");
    answer(&wait_for_size("20 70"), "is 20 70");
    ns.editor().command("sh").args(["-c", "stty rows 30 cols 90 <$(cat terminal)"]).run().success();
    answer(&wait_for_size("30 90"), "is 30 90");
    answer("sh -c 'echo asleep $((1 + 1)); exec sleep 600'\r", "asleep 2");
    answer("\x03", "^C");
    answer("echo code $?; exit 9\r", "code 130");

    session.wait().exits(9);
}

#[test]
fn an_image_with_no_shell_is_named_as_the_cause() {
    let ns = Namespace::new();
    let image = Suite::Gtest.load(ns.cluster());
    ns.plugin(&format!("run --run-id=shop --test=a --image={image} -- /no/such/program")).run();

    ns.plugin("debug shop a").run().exits(3).says("the image has no sh");
}
