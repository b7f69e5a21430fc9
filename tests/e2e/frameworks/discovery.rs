//! Finding tests without running them.

use testjobs_tests::{CommandExt, Namespace, Suite, busybox, until};

use super::testjobs;

#[test]
fn discover_prints_the_chosen_names_and_leaves_nothing() {
    let ns = Namespace::new();
    let args = ["--binary=/tests/cart", "--binary=/tests/stock", "--filter=::total", "--skip=tax$"];
    let names = testjobs(&ns, "discover", Suite::Libtest, &args).run().success();
    assert_eq!(names.stdout, "cart::total\nstock::total\n");
    until("an empty namespace", || ns.contents().is_empty());
}

#[test]
fn a_failing_listing_shows_its_log_and_runs_no_test() {
    let ns = Namespace::new();
    let args = ["--list-arg=cart", "--list-arg=missing.py"];
    testjobs(&ns, "run", Suite::Pytest, &args).run().exits(3).says("not found: missing.py");
    until("an empty namespace", || ns.contents().is_empty());
}

#[test]
fn a_program_of_another_framework_is_no_empty_suite() {
    let ns = Namespace::new();
    let image = super::image(Suite::Gtest);
    let args = ["discover", "--image", image, "--framework=libtest", "--binary=/tests/many"];
    ns.testjobs(&args).run().exits(3).says("cannot read the list of tests of /tests/many");
}

#[test]
fn a_suite_with_no_tests_exits_4() {
    let ns = Namespace::new();
    let runs = [
        testjobs(&ns, "run", Suite::Pytest, &["--", "-k", "nothing"]).start(),
        testjobs(&ns, "run", Suite::Go, &["--list-arg=./empty"]).start(),
    ];
    for run in runs {
        run.wait().exits(4).says("no tests");
    }
}

#[test]
fn a_list_that_outgrows_the_nodes_log_file_is_whole() {
    let ns = Namespace::new();
    let list = r#"awk 'BEGIN { for (i = 0; i < 120000; i++) printf "%090d\n", i }'"#;
    let args = ["discover", "--image", busybox(), "--list-command", list];
    assert_eq!(ns.testjobs(&args).run().success().stdout.lines().count(), 120_000);
}

#[test]
fn an_image_with_no_command_and_no_framework_stops_the_run_at_once() {
    let ns = Namespace::new();
    let args = ["run", "-o=json", "--start-timeout=1h", "--image", super::image(Suite::Pytest)];
    let output =
        ns.testjobs(&args).run().exits(3).says("with --framework, give a command after --");
    assert_eq!(output.report().tests[0].outcome(), ("error", "CreateContainerError"));
}
