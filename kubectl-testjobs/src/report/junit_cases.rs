//! Decides a test's suite and class in `junit.xml`, and which `<testcase>` elements represent the
//! test.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::model::{Attempt, Case, Reason, TestResult, Verdict};

/// The suite of a test whose name has no location. The run's id would not do, because CI systems
/// track a test by its suite and class.
const NOWHERE: &str = "testjobs";

/// Each failed case repeats the end of its test's log, so only this many cases of a test include
/// the log.
const CASES_WITH_LOGS: usize = 20;

#[derive(Debug, PartialEq)]
pub struct Place {
    pub suite: String,
    pub class: String,
}

impl Place {
    pub fn of(test: &TestResult) -> Self {
        let part = test.part.as_deref();
        let name = part.and_then(|part| test.name.strip_prefix(part)?.strip_prefix("::"));
        let name = name.unwrap_or(&test.name);
        let group = test.group.as_deref();
        let file = name.split_once(".py::");
        let (suite, class): (&str, Cow<'_, str>) = match (file, group) {
            _ if !listed_cases(test).is_empty() => (name, class_of_file(name)),
            // Follow pytest's own report. Parameters may contain any text, so ignore them.
            (Some((module, rest)), _) => {
                let names = rest.split('[').next().unwrap_or_default();
                let classes = names.rsplit_once("::").map(|(classes, _)| classes.split("::"));
                let words: Vec<&str> =
                    module.split('/').chain(classes.into_iter().flatten()).collect();
                (&name[..module.len() + ".py".len()], words.join(".").into())
            }
            (None, Some(group)) => {
                // The class is a GoogleTest suite, a Rust module or a Go package.
                let own = name.rsplit("::").next().unwrap_or_default();
                let suite = own.find('.').map(|dot| &name[..name.len() - own.len() + dot]);
                (group, suite.or(name.rsplit_once("::").map(|it| it.0)).unwrap_or(group).into())
            }
            (None, None) => {
                let prefix = name.split_once("::").map(|(prefix, _)| prefix);
                // A file that failed before its first case keeps the place that its cases have in
                // other runs.
                let file = Some(name).filter(|name| name.contains('/') && !name.contains(' '));
                let place = prefix.or(file).unwrap_or(NOWHERE);
                (place, class_of_file(place))
            }
        };
        match part {
            Some(part) => {
                Self { suite: format!("{part}::{suite}"), class: format!("{part}.{class}") }
            }
            None => Self { suite: suite.to_owned(), class: class.into_owned() },
        }
    }
}

/// Jenkins takes what follows a class's last dot for its name, so a script's class has no extension.
fn class_of_file(name: &str) -> Cow<'_, str> {
    let is_script = |extension: &str| {
        ["js", "ts", "jsx", "tsx"].contains(&extension.trim_start_matches(['c', 'm']))
    };
    match name.rsplit_once('.') {
        Some((stem, extension)) if is_script(extension) => {
            stem.replace('.', "_").replace('/', ".").into()
        }
        _ => name.into(),
    }
}

/// The cases that get a `<testcase>`. Go's subtests, which are named after their test as in
/// `TestCart/db`, get none: the test has a verdict and a duration of its own, and CI systems track
/// it by its name.
fn listed_cases(test: &TestResult) -> &[Case] {
    let own = test.name.rsplit("::").next().unwrap_or_default();
    let is_subtest =
        |case: &Case| case.name.strip_prefix(own).is_some_and(|it| it.starts_with('/'));
    if test.cases.iter().all(is_subtest) { &[] } else { &test.cases }
}

/// Each of a test's cases as a test of its own. The test itself is added unless a case already
/// shows the test's verdict.
pub fn entries(test: &TestResult) -> impl Iterator<Item = Cow<'_, TestResult>> {
    let listed = listed_cases(test);
    let is_shown = listed.iter().any(|case| {
        Some(case.verdict) == test.verdict
            && (test.quarantined || !case.quarantined || case.verdict == Verdict::Passed)
    });
    let (mut seen, mut troubled) = (HashMap::<&str, usize>::new(), 0);
    let cases = listed.iter().map(move |case| {
        let mut location = case.location.clone();
        let count = seen.entry(&case.name).or_default();
        *count += 1;
        location
            .junit
            .iter_mut()
            .filter(|_| *count > 1)
            .for_each(|it| it.name = format!("{} ({count})", it.name));
        // CI systems show only one test of each name, so number the duplicates.
        let name = if *count > 1 { format!("{} ({count})", case.name) } else { case.name.clone() };
        troubled += usize::from(matches!(case.verdict, Verdict::Failed | Verdict::Flaky));
        Cow::Owned(TestResult {
            name,
            part: None,
            group: None,
            iteration: test.iteration,
            verdict: Some(case.verdict),
            reason: (case.verdict == Verdict::Failed).then_some(Reason::TestFailed),
            message: case.message.clone(),
            duration_seconds: case.duration_seconds,
            quarantined: case.quarantined,
            history: None,
            cases: Vec::new(),
            location,
            attempts: attempts(test, case, troubled <= CASES_WITH_LOGS),
        })
    });
    cases.chain((!is_shown).then_some(Cow::Borrowed(test)))
}

/// The attempt in which a case failed. If the framework itself retried the case, that attempt
/// passed as a whole, and is reported as failed here.
fn attempts(test: &TestResult, case: &Case, with_log: bool) -> Vec<Attempt> {
    if !matches!(case.verdict, Verdict::Failed | Verdict::Flaky) {
        return Vec::new();
    }
    let failed = test.attempts.iter().rfind(|it| it.verdict.is_some_and(Verdict::is_failure));
    let mut attempt = failed.or(test.attempts.last()).cloned().unwrap_or_default();
    (attempt.verdict, attempt.reason) = (Some(Verdict::Failed), Some(Reason::TestFailed));
    attempt.message.clone_from(&case.message);
    attempt.log_tail.take_if(|_| !with_log);
    vec![attempt]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::markup::sample_run;

    #[test]
    fn a_test_is_filed_where_its_framework_would_file_it() {
        for (part, group, name, suite, class) in [
            (
                None,
                None,
                "tests/test_cart.py::test_a[x::y]",
                "tests/test_cart.py",
                "tests.test_cart",
            ),
            (
                None,
                None,
                "test_cart.py::Outer::Inner::test_a",
                "test_cart.py",
                "test_cart.Outer.Inner",
            ),
            (Some("api[db=a]"), None, "api[db=a]::t.py::a", "api[db=a]::t.py", "api[db=a].t"),
            (
                None,
                Some("example.com/cart"),
                "example.com/cart::TestA",
                "example.com/cart",
                "example.com/cart",
            ),
            (None, Some("/t/cart"), "All/Sizes.Fit/0", "/t/cart", "All/Sizes"),
            (None, Some("/t/cart"), "cart::tests::total", "/t/cart", "cart::tests"),
            (None, Some("/t/cart"), "total", "/t/cart", "/t/cart"),
            (None, None, "src/cart.test.js", "src/cart.test.js", "src.cart_test"),
            (None, None, "smoke", "testjobs", "testjobs"),
        ] {
            let (part, group) = (part.map(String::from), group.map(Into::into));
            let test = TestResult {
                name: name.into(),
                part,
                group,
                ..sample_run().tests.into_vec().remove(0)
            };
            assert_eq!(Place::of(&test), Place { suite: suite.into(), class: class.into() });
        }
    }
}
