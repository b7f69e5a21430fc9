//! Compares a run of the plugin with the plain run, which is the framework's own run of the same
//! suite.

use std::collections::{BTreeMap, BTreeSet};

use testjobs_tests::RunReport;

use super::generate::{Behaviour, Framework, Generated, Test};
use super::plain::Plain;

/// Each way in which a run departs from the plain run, as a sentence.
pub fn differences(
    suite: &Generated,
    plain: &Plain,
    run: &RunReport,
    exit_code: Option<i32>,
) -> Vec<String> {
    let (tests, mut found) = (suite.tests(), Vec::new());

    // A plain run that exits 0 before it has reported every test does not count as green.
    let is_green = plain.exit_code == Some(0) && plain.tests.len() == tests.len();
    let blames_a_test = run.summary["failed"] + run.summary["timeout"] > 0;
    let expected = match (is_green, blames_a_test) {
        (true, _) => 0,
        (false, true) => 1,
        (false, false) => 3,
    };
    if exit_code != Some(expected) {
        found.push(format!("the exit code is {exit_code:?}, not {expected}"));
    }
    if exit_code == Some(3) && run.summary["error"] == 0 && run.problems.is_empty() {
        found.push("the exit code is 3, with no error and no problem to show for it".into());
    }
    if run.tests.len() != tests.len() {
        found.push(format!("there are {} tests, not {}", run.tests.len(), tests.len()));
    }
    for test in &tests {
        let name = &test.name;
        let Some(ours) = run.tests.iter().find(|it| it.name == *name) else {
            found.push(format!("{name} is missing"));
            continue;
        };
        let (verdict, allowed) = (ours.outcome().0, allowed(suite.framework, test, plain));
        if !allowed.contains(verdict) {
            found.push(format!("{name} is {verdict:?}, not one of {allowed:?}"));
        }
        let cases: BTreeMap<_, _> =
            ours.cases.iter().map(|case| (case.name.clone(), case.verdict.as_str())).collect();
        if let Some(expected) = plain.cases.get(name).filter(|expected| **expected != cases) {
            found.push(format!("{name} has the cases {cases:?}, not {expected:?}"));
        }
    }
    found
}

/// The verdicts that a test may have. There is more than one only for a fault that shows after its
/// test has ended.
fn allowed(framework: Framework, test: &Test<'_>, plain: &Plain) -> BTreeSet<&'static str> {
    let has = |behaviour| test.functions.iter().any(|it| it.behaviour == behaviour);
    let mut allowed = match plain.tests.get(&test.name) {
        Some(reported) => BTreeSet::from([*reported]),
        // The plain run died or hung in this test, or never reached it.
        None => generated_verdicts(framework, test),
    };
    // A fault at exit or in a shared hook may be blamed on the test that causes it.
    if has(Behaviour::FailsAtExit) || has(Behaviour::SpoilsSharedTeardown) {
        allowed.insert("failed");
    }
    // pytest and Playwright blame a shared teardown's failure on whichever test runs last before it,
    // which depends on which tests share a process.
    if matches!(framework, Framework::Pytest | Framework::Playwright)
        && test.file.has(Behaviour::SpoilsSharedTeardown)
    {
        allowed.extend(generated_verdicts(framework, test));
        allowed.insert("failed");
    }
    allowed
}

/// The verdicts that a test was generated to have. A file with several faults may get the
/// verdict of any fault that it reaches.
fn generated_verdicts(framework: Framework, test: &Test<'_>) -> BTreeSet<&'static str> {
    let mut faults = BTreeSet::new();
    for function in test.functions {
        let (verdict, ends_the_process) = match function.behaviour {
            Behaviour::SpoilsSharedTeardown if framework.has_cases() => ("failed", false),
            Behaviour::Passes
            | Behaviour::Skips
            | Behaviour::SpoilsSharedTeardown
            | Behaviour::FailsAtExit => continue,
            Behaviour::Fails | Behaviour::FailsInSetUp | Behaviour::FailsInTeardown => {
                ("failed", false)
            }
            Behaviour::Exits(0) if !framework.has_cases() && framework != Framework::Playwright => {
                ("error", true)
            }
            Behaviour::Crashes | Behaviour::Exits(_) => ("failed", true),
            Behaviour::Hangs => ("timeout", true),
        };
        faults.insert(verdict);
        if ends_the_process {
            break;
        }
    }
    if faults.is_empty() {
        let all_skip = test.functions.iter().all(|it| it.behaviour == Behaviour::Skips);
        faults.insert(if all_skip { "skipped" } else { "passed" });
    }
    faults
}
