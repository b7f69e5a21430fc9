//! Quarantine excuses the test or case that it names, but not the tests that the quarantined
//! failure kept from running.

use testjobs_tests::{CommandExt, Namespace, Project, Suite};

use super::{go, go_package, pytest_with, python, run_project};

#[test]
fn a_test_whose_prerequisite_fails_in_quarantine_is_an_error() {
    let tests = "
import pytest
@pytest.mark.dependency()
def test_a(): assert False
@pytest.mark.dependency(depends=['test_a'])
def test_b(): assert False
@pytest.mark.skipif(True, reason='of its own accord')
def test_c(): assert False
";
    let (ns, project) = (Namespace::new(), python("", tests));
    ns.editor().write("quarantine.txt", "test_it.py::test_a");

    let flags = "--together=file --quarantine=quarantine.txt";
    let output = pytest_with("pytest_dependency", &ns, &project, flags).run().exits(3);

    assert_eq!(
        output.report().verdicts(),
        [
            ("test_it.py::test_a", "failed"),
            ("test_it.py::test_b", "error"),
            ("test_it.py::test_c", "skipped")
        ]
    );
}

#[test]
fn a_case_in_quarantine_does_not_make_mocha_bail_before_a_failing_case() {
    let cases = "
it('shaky', () => { throw new Error('no') });
it('broken', () => { throw new Error('no') });
";
    let in_a_suite = format!("describe('cart', function () {{ this.bail(true); {cases} }});");
    let files = [
        ("package.json", "{}"),
        (".mocharc.json", "{}"),
        ("flag.js", cases),
        ("suite.js", &in_a_suite),
    ];
    let (ns, project) = (Namespace::new(), Project::new(Suite::Javascript, &files));
    ns.editor().write("quarantine.txt", "shaky\ncart shaky\n");

    let mut run = run_project(&ns, &project, "mocha");
    run.args(["--quarantine=quarantine.txt", "--test=flag.js", "--test=suite.js", "--", "--bail"]);
    let output = run.run().exits(1);

    for (test, json) in output.report().tests.iter().zip(output.json()["tests"].as_array().unwrap())
    {
        let cases: Vec<_> = test.cases.iter().map(|case| case.verdict.as_str()).collect();
        assert_eq!((test.outcome().0, cases), ("failed", vec!["failed"; 2]), "{}", test.name);
        assert_eq!(json["quarantined"], false, "{}", test.name);
    }
}

#[test]
fn a_bail_that_a_mocha_hook_turns_on_hides_no_case_behind_one_in_quarantine() {
    let tests = "
describe('cart', () => {
  before(function () { this.test.parent.bail(true) });
  it('shaky', () => { throw new Error('no') });
  it('broken', () => { throw new Error('no') });
});
";
    let files = [("package.json", "{}"), (".mocharc.json", "{}"), ("it.js", tests)];
    let (ns, project) = (Namespace::new(), Project::new(Suite::Javascript, &files));
    ns.editor().write("quarantine.txt", "cart shaky");

    let mut run = run_project(&ns, &project, "mocha");
    let output = run.args(["--quarantine=quarantine.txt", "--test=it.js"]).run().exits(1);

    assert_eq!(output.report().verdicts(), [("it.js", "failed")]);
}

#[test]
fn a_test_that_failfast_left_out_after_one_in_quarantine_runs_or_is_an_error() {
    let tests = r#"package it
import "testing"
func TestShaky(t *testing.T) { t.Fail() }
func TestBroken(t *testing.T) { t.Fail() }
"#;
    let (ns, project) = (Namespace::new(), go_package(tests));
    ns.editor().write("quarantine.txt", "TestShaky");

    let flags = "--together=file --quarantine=quarantine.txt -- -test.failfast";
    let output = go(&ns, &project, flags).run();

    let report = output.report();
    let result = (report.test("TestBroken").outcome().0, output.code);
    assert!(matches!(result, ("failed", Some(1)) | ("error", Some(3))), "{result:?}");
}
