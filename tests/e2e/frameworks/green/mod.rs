//! Tests when a run may be green. A fault keeps the run red until something explains that same
//! fault.

mod batches;
mod quarantine;
mod retries;
mod timeouts;
mod workers;

use std::process::Command;

use testjobs_tests::{Namespace, Output, Project, Suite, TestReport};

use super::run_project;

/// A pytest project whose tests are in `test_it.py`.
fn python(conftest: &str, tests: &str) -> Project {
    Project::new(Suite::Pytest, &[("conftest.py", conftest), ("test_it.py", tests)])
}

fn pytest(ns: &Namespace, project: &Project, flags: &str) -> Command {
    let mut command = run_project(ns, project, "pytest");
    command.args(flags.split_whitespace());
    command
}

/// Like `pytest`, with one of the plugins that the image has but does not load by default.
fn pytest_with(plugin: &str, ns: &Namespace, project: &Project, flags: &str) -> Command {
    let mut command = pytest(ns, project, flags);
    command.arg(format!("--env=PYTHONPATH={}:/awkward/.plugins", Suite::PYTHON_PACKAGES));
    command.args(["--env=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", "--", "-p", plugin]);
    command
}

/// A compiled Go package with this test file.
fn go_package(tests: &str) -> Project {
    let files = [("go.mod", "module it\ngo 1.20\n"), ("it_test.go", tests)];
    let project = Project::new(Suite::Go, &files);
    project.compile_go();
    project
}

fn go(ns: &Namespace, project: &Project, flags: &str) -> Command {
    let mut command = run_project(ns, project, "go");
    command.arg("--binary=/project/it.test").args(flags.split_whitespace());
    command
}

#[track_caller]
fn assert_message_says(test: &TestReport, text: &str) {
    assert!(test.message.as_deref().is_some_and(|it| it.contains(text)), "{test:#?}");
}

/// Asserts that a run is red because of a fault that `culprit` left for a later check. The fault
/// fails that test if the test runs in its own Job, and is a problem of the run if the test shares
/// a process.
#[track_caller]
fn assert_red_because_of(culprit: &str, output: Output) {
    let report = output.report();
    let failed = report.verdicts().into_iter().filter(|(_, verdict)| *verdict == "failed");
    assert_ne!(output.code, Some(0), "the run is green");
    if report.problems.is_empty() || report.summary["failed"] > 0 {
        assert_eq!(failed.collect::<Vec<_>>(), [(culprit, "failed")]);
        output.exits(1);
    } else {
        output.exits(3);
    }
}
