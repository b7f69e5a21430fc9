//! `bisect`, test files that do not load, and what a pull request shows of a failure.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use testjobs_tests::{CommandExt, Kind, Namespace, Output, Project, Signal, Suite, until};

use super::{run_project, testjobs};
use crate::runs::support::Plugin;

const LIMIT: Duration = Duration::from_mins(10);

/// Runs the printed command that begins with `start` through a shell, with more words after it.
fn paste(ns: &Namespace, printed: &str, start: &str, more: &str) -> Output {
    let at = printed
        .find(&format!("kubectl testjobs {start}"))
        .unwrap_or_else(|| panic!("no {start} in {printed}"));
    let line = printed[at..].lines().next().unwrap();
    ns.editor().command("sh").args(["-c", &format!("{line} {more}")]).start().wait_within(LIMIT)
}

const POLLUTED: &str = "import pytest
state = []
@pytest.mark.parametrize('number', range(2000))
def test(number):
    if number == 1234: state.append(number)
@pytest.mark.parametrize('name', [\"it's $HOME\"])
def test_victim(name):
    assert not state
";

#[test]
fn bisect_finds_one_pytest_test_among_2000_and_its_commands_work_when_pasted() {
    let (ns, project) =
        (Namespace::new(), Project::new(Suite::Pytest, &[("test_it.py", POLLUTED)]));
    let run =
        run_project(&ns, &project, "pytest").arg("--workers=1").start().wait_within(LIMIT).exits(1);

    let found = paste(&ns, &run.stderr, "bisect", "--parallelism=16 -o json")
        .success()
        .says("Round 1")
        .json();

    assert_eq!(
        (&found["cause"], &found["after"]),
        (&json!("order"), &json!(["test_it.py::test[1234]"]))
    );
    assert!(found["rounds"].as_u64().unwrap() <= 5, "{found}");
    let again =
        paste(&ns, found["command"].as_str().unwrap(), "rerun", "-o json").exits(1).report();
    assert_eq!((again.summary["passed"], again.summary["failed"]), (1, 1));
}

#[test]
fn bisect_finds_two_tests_that_share_a_workers_files_and_ctrl_c_leaves_nothing() {
    let ns = Namespace::new();
    let script = "touch /dev/shm/$1; [ $1 != e ] || [ ! -e /dev/shm/a ] || [ ! -e /dev/shm/c ]";
    let run =
        ns.script("run --workers=1 --keep=none", &["a", "b", "c", "e"], script).run().exits(1);
    let job = ns.saved().test("e").attempts[0].job.clone().unwrap();
    let others = || ns.list(Kind::Job, "").len() - 1;

    let found = paste(&ns, &run.stderr, "bisect", "--parallelism=5").success();
    found.prints("e passes alone, and fails after:\n  a\n  c\n");

    let stopped = ns.plugin("bisect shop e").start();
    until("a trial", || others() > 2);
    stopped.signal(Signal::Int);
    stopped.wait().exits(130);
    until("the trials to go", || others() == 0 && ns.list(Kind::Pod, "").is_empty());

    let again = ns.plugin(&format!("rerun shop --job {job} -o json")).run().exits(1).report();
    assert_eq!((again.summary["passed"], again.test("e").outcome().0), (3, "failed"));
}

#[test]
fn tests_that_are_rerun_by_name_keep_their_order_and_get_no_retry() {
    let source = r#"package cart
import ("os"; "testing")
func TestFirst(t *testing.T) { if _, err := os.Stat("/dev/shm/left"); err == nil { t.Fail() } }
func TestSecond(t *testing.T) { os.Create("/dev/shm/left") }
"#;
    let files = [("go.mod", "module shop\n"), ("cart/cart_test.go", source)];
    let (ns, project) = (Namespace::new(), Project::new(Suite::Go, &files));
    project.compile_go();
    let flags = ["--binary=/project/cart.test", "--run-id=shop", "--batch=2", "--retries=1"];
    run_project(&ns, &project, "go").args(flags).run().success();

    let again =
        ns.plugin("rerun shop --test=TestSecond --test=TestFirst -o json").run().exits(1).report();

    assert_eq!(again.test("TestFirst").history(), ["failed"]);
}

#[test]
fn bisect_says_that_a_go_test_of_a_batch_fails_alone() {
    let ns = Namespace::new();
    let flags = [
        "--binary=/tests/unrulypairs",
        "--run-id=shop",
        "--batch=2",
        "--test=TestPasses",
        "--test=TestLeaks",
    ];
    testjobs(&ns, "run", Suite::Go, &flags).run().exits(1);

    let found = ns
        .plugin("bisect shop TestLeaks --parallelism=4 -o json")
        .start()
        .wait_within(LIMIT)
        .success()
        .json();

    assert_eq!((&found["cause"], &found["after"]), (&json!("alone"), &json!([])));
    ns.plugin("bisect shop TestPasses").run().exits(2).says("has not failed");
}

/// Each test's name and verdict, and its place if it has one.
fn places(run: &Value) -> Vec<String> {
    let place = |it: &Value| {
        format!("{} {} {}:{}", it["name"], it["verdict"], it["file"], it["line"]).replace('"', "")
    };
    run["tests"].as_array().unwrap().iter().map(place).collect()
}

#[test]
fn a_bad_import_fails_its_file_and_shows_in_the_pull_request() {
    let files = [
        ("test_bad.py", "import os\nimport no_such_module\n"),
        ("test_good.py", "\ndef test():\n    print('::stop-commands::x')\n    assert 0\n"),
    ];
    let (ns, project) = (Namespace::new(), Project::new(Suite::Pytest, &files));
    let summary = ns.editor().dir().join("step.md");
    let run = |flags: &[&str]| {
        let mut run = run_project(&ns, &project, "pytest");
        run.args(flags)
            .env("GITHUB_ACTIONS", "true")
            .env("GITHUB_STEP_SUMMARY", &summary)
            .run()
            .exits(1)
    };

    let stopped = run(&["--run-id=stopped"])
        .says("::error file=test_bad.py,line=2,title=test_bad.py::ModuleNotFoundError");
    assert_eq!(places(&stopped.json()), ["test_bad.py failed test_bad.py:2"]);
    let results = ns.editor().results("stopped");
    let written = fs::read_to_string(results.join("summary.md")).unwrap();
    assert_eq!(fs::read_to_string(&summary).unwrap(), written);
    assert!(fs::read_to_string(results.join("junit.xml")).unwrap().contains("<failure"));
    assert!(!written.contains("rerun"), "{written}");
    paste(&ns, &written, "logs", "").success().prints("import no_such_module");

    let continued = run(&["--workers=1", "--", "--continue-on-collection-errors"]);
    assert_eq!(
        places(&continued.json()),
        ["test_good.py::test failed test_good.py:2", "test_bad.py failed test_bad.py:2"]
    );
    assert!(
        !continued.stderr.lines().any(|it| it.trim_start().starts_with("::stop-commands::x")),
        "{continued}"
    );
}

#[test]
fn a_file_that_does_not_load_is_a_failed_test_under_each_framework() {
    let go =
        [("go.mod", "module shop\n"), ("cart/cart_test.go", "package cart\n\nvar _ = missing\n")];
    let cases: [(_, _, &[_], _); 4] = [
        (
            Suite::Pytest,
            "pytest",
            &[("conftest.py", "raise OSError('no')\n"), ("test_a.py", "def test(): pass\n")],
            "conftest.py failed conftest.py:1",
        ),
        (
            Suite::Rspec,
            "rspec",
            &[("spec/a_spec.rb", "\nrequire 'nothing'\n")],
            "spec/a_spec.rb failed spec/a_spec.rb:2",
        ),
        (
            Suite::Playwright,
            "playwright",
            &[("a.spec.js", "\nrequire('nothing');\n")],
            "a.spec.js failed a.spec.js:2",
        ),
        (Suite::Go, "go", &go, "cart/cart_test.go failed cart/cart_test.go:3"),
    ];
    let ns = Namespace::new();
    for (suite, framework, files, expected) in cases {
        let project = Project::new(suite, files);
        let run = run_project(&ns, &project, framework).start().wait_within(LIMIT).exits(1).json();
        assert_eq!(
            (places(&run), &run["tests"][0]["reason"]),
            (vec![expected.to_owned()], &json!("DoesNotLoad"))
        );
    }
}
