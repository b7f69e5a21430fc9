//! `junit.xml`, with Maven Surefire's elements for reruns and flaky tests. The file is streamed, so
//! its size does not affect memory use.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use quick_xml::writer::ElementWriter;

use super::junit_cases::{Place, entries};
use super::markup::{Titles, printable};
use crate::model::{Attempt, Coverage, Reason, Run, TestResult, Verdict};

type Xml<'a> = Writer<&'a mut dyn io::Write>;

pub fn write(run: &Run, out: &mut dyn io::Write) -> io::Result<()> {
    let report = Report::new(run);
    let problems = report.problems();
    let test_at = |position: usize| match position.checked_sub(run.tests.len()) {
        Some(problem) => Cow::Borrowed(&problems[problem]),
        None => run.tests.at(position),
    };
    let (mut all, mut suites) = (Tally::default(), BTreeMap::<String, (Tally, Vec<usize>)>::new());
    for position in 0..run.tests.len() + problems.len() {
        let test = test_at(position);
        let (tally, positions) = suites.entry(Place::of(&test).suite).or_default();
        positions.push(position);
        for entry in entries(&test) {
            for tally in [&mut all, &mut *tally] {
                tally.counts[report.status(&entry) as usize] += 1;
                tally.seconds += entry.duration_seconds.unwrap_or_default();
            }
        }
    }
    let mut xml = Writer::new_with_indent(out, b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    all.heading(xml.create_element("testsuites"), &run.id).write_inner_content(|xml| {
        suites.iter().try_for_each(|(name, (tally, positions))| {
            report.suite(xml, name, tally, positions.iter().map(|&position| test_at(position)))
        })
    })?;
    writeln!(xml.get_mut())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Success,
    Failure,
    Error,
    Skipped,
}

#[derive(Default)]
struct Tally {
    /// Indexed by [`Status`].
    counts: [usize; 4],
    seconds: f64,
}

impl Tally {
    /// The schema of Jenkins' xUnit plugin allows `skipped` only on a suite.
    fn heading<'e, W>(&self, element: ElementWriter<'e, W>, name: &str) -> ElementWriter<'e, W> {
        let count = |status| self.counts[status as usize];
        element.with_attributes([
            ("name", printable(name).as_str()),
            ("tests", &self.counts.iter().sum::<usize>().to_string()),
            ("failures", &count(Status::Failure).to_string()),
            ("errors", &count(Status::Error).to_string()),
            ("time", &seconds(Some(self.seconds))),
        ])
    }
}

struct Report<'a> {
    run: &'a Run,
    titles: Titles,
    /// The status of a flaky test.
    flaky: Status,
    /// The status of a test that was cancelled or has no verdict.
    unjudged: Status,
}

impl<'a> Report<'a> {
    /// A run that did not succeed must not read as a success, so unjudged tests count as errors. If
    /// a test already shows the failure they count as skipped, or the thousands that `--max-fail`
    /// cancelled would bury that test.
    fn new(run: &'a Run) -> Self {
        let deciding = run.tests.iter().filter(|test| !test.quarantined);
        let mut verdicts = BTreeSet::new();
        verdicts.extend(deciding.filter_map(|test| test.verdict));
        let failures = verdicts.iter().any(|verdict| verdict.is_failure());
        let failed_by_flakiness = !failures
            && run.exit_code == Some(1)
            && !run.coverage.iter().any(Coverage::is_under_floor);
        Self {
            run,
            titles: Titles::of(run),
            flaky: if failed_by_flakiness { Status::Failure } else { Status::Success },
            unjudged: if failures || verdicts.contains(&Verdict::Error) {
                Status::Skipped
            } else {
                Status::Error
            },
        }
    }

    /// The run's failures outside any test, as extra test cases, because CI systems read only test
    /// cases.
    fn problems(&self) -> Vec<TestResult> {
        let run = self.run;
        if run.exit_code == Some(0) {
            return Vec::new();
        }
        let mut cases: Vec<_> = (run.problems.iter())
            .map(|it| {
                error_case(
                    format!("Job {}", it.job),
                    it.reason.as_str(),
                    &it.message,
                    it.log.as_deref(),
                )
            })
            .collect();
        for coverage in &run.coverage {
            let Some(message) = coverage.error.as_ref().or(coverage.message.as_ref()) else {
                continue;
            };
            let name =
                coverage.part.as_ref().map_or("Coverage".into(), |it| format!("Coverage of {it}"));
            let reason =
                if coverage.is_under_floor() { "UnderFloor" } else { "CoverageIncomplete" };
            cases.push(error_case(name, reason, message, None));
        }
        let shows =
            |test: Cow<'_, _>| matches!(self.status(&test), Status::Failure | Status::Error);
        if let Some(code) = run.exit_code
            && cases.is_empty()
            && !run.tests.iter().any(shows)
        {
            let message = run.message.clone().unwrap_or(format!("the run exited with code {code}"));
            cases.push(error_case("The run".into(), "RunFailed", &message, None));
        }
        cases
    }

    fn status(&self, test: &TestResult) -> Status {
        match test.verdict {
            Some(Verdict::Passed) => Status::Success,
            Some(Verdict::Flaky) if test.quarantined => Status::Success,
            Some(Verdict::Failed | Verdict::Timeout | Verdict::Error) if test.quarantined => {
                Status::Skipped
            }
            Some(Verdict::Flaky) => self.flaky,
            Some(Verdict::Failed | Verdict::Timeout) => Status::Failure,
            Some(Verdict::Error) => Status::Error,
            Some(Verdict::Skipped) => Status::Skipped,
            Some(Verdict::Cancelled) | None => self.unjudged,
        }
    }

    fn suite<'t>(
        &self,
        xml: &mut Xml<'_>,
        name: &str,
        tally: &Tally,
        mut tests: impl Iterator<Item = Cow<'t, TestResult>>,
    ) -> io::Result<()> {
        let started = self.run.started_at.map(|at| format!("{at:.0}"));
        (tally.heading(xml.create_element("testsuite"), name))
            .with_attribute(("skipped", &*tally.counts[Status::Skipped as usize].to_string()))
            .with_attributes(started.as_deref().map(|at| ("timestamp", at)))
            .write_inner_content(|xml| {
                tests.try_for_each(|test| {
                    let class = Place::of(&test).class;
                    entries(&test).try_for_each(|entry| {
                        // Several parts may have a test of the same name.
                        let own = entry.location.junit.as_ref().filter(|_| test.part.is_none());
                        let (class, name) =
                            own.map_or((&class, &entry.name), |it| (&it.class, &it.name));
                        self.case(xml, class, name, &entry)
                    })
                })
            })?;
        Ok(())
    }

    fn case(
        &self,
        xml: &mut Xml<'_>,
        class: &str,
        name: &str,
        test: &TestResult,
    ) -> io::Result<()> {
        let case = xml.create_element("testcase").with_attributes([
            ("name", printable(&self.titles.numbered(name, test.iteration)).as_str()),
            ("classname", &printable(class)),
            ("time", &seconds(test.duration_seconds)),
        ]);
        let (file, line) = (
            test.location.file.as_deref().map(printable),
            test.location.line.map(|it| it.to_string()),
        );
        let place = [("file", &file), ("line", &line)];
        let case = case.with_attributes(
            place.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))),
        );
        let status = self.status(test);
        if status == Status::Success && test.verdict == Some(Verdict::Passed) {
            case.write_empty()?;
        } else {
            case.write_inner_content(|xml| outcome(xml, test, status))?;
        }
        Ok(())
    }
}

fn error_case(name: String, reason: &str, message: &str, log: Option<&str>) -> TestResult {
    let (verdict, reason, message) =
        (Some(Verdict::Error), Some(reason.into()), Some(message.into()));
    let log = log.map(Into::into);
    let attempts = vec![Attempt { verdict, message: message.clone(), log, ..Attempt::default() }];
    TestResult { name, iteration: 1, verdict, reason, message, attempts, ..TestResult::default() }
}

fn outcome(xml: &mut Xml<'_>, test: &TestResult, status: Status) -> io::Result<()> {
    let flaky = test.verdict == Some(Verdict::Flaky);
    // The deciding attempt need not be the last attempt: a failure stands when its retry is
    // evicted.
    let deciding = test.attempts.iter().rposition(|attempt| attempt.verdict == test.verdict);
    let element = match status {
        Status::Success => None,
        Status::Failure => Some("failure"),
        Status::Error => Some("error"),
        Status::Skipped => Some("skipped"),
    };
    if let Some(element) = element {
        let body = if flaky {
            flaky_evidence(test, deciding)
        } else {
            deciding.map(|index| evidence(&test.attempts[index])).unwrap_or_default()
        };
        let excused = test.verdict.filter(|verdict| test.quarantined && !verdict.is_good());
        let excused = excused.map(|verdict| {
            format!("quarantined, {verdict}: {}", test.message.as_deref().unwrap_or("no message"))
        });
        let message = excused.as_deref().or(test.message.as_deref());
        explained(xml.create_element(element), test.verdict, test.reason.as_ref(), message)
            .write_text_content(BytesText::new(&body))?;
    }
    // A test is flaky with no failed attempt after its framework's own retry, a fault of its batch
    // or an interruption.
    let has_failed = test.attempts.iter().any(|it| it.verdict.is_some_and(Verdict::is_failure));
    if flaky && status == Status::Success && !has_failed {
        let element = xml.create_element("flakyFailure");
        let element =
            explained(element, test.verdict, test.reason.as_ref(), test.message.as_deref());
        with_stack_trace(element, &flaky_evidence(test, deciding))?;
    }
    for (index, attempt) in test.attempts.iter().enumerate() {
        let element = match (attempt.verdict, flaky) {
            _ if Some(index) == deciding || status == Status::Skipped => continue,
            (Some(Verdict::Failed | Verdict::Timeout), true) => "flakyFailure",
            (Some(Verdict::Failed | Verdict::Timeout), false) => "rerunFailure",
            (Some(Verdict::Error), true) => "flakyError",
            (Some(Verdict::Error), false) => "rerunError",
            _ => continue,
        };
        let element = explained(
            xml.create_element(element),
            attempt.verdict,
            attempt.reason.as_ref(),
            attempt.message.as_deref(),
        );
        with_stack_trace(element, &evidence(attempt))?;
    }
    Ok(())
}

fn with_stack_trace<W: io::Write>(element: ElementWriter<'_, W>, body: &str) -> io::Result<()> {
    element.write_inner_content(|xml| {
        xml.create_element("stackTrace").write_text_content(BytesText::new(body)).map(drop)
    })?;
    Ok(())
}

/// Why a test is flaky, with the facts of the attempt `deciding`, or else of the first attempt that
/// did not pass.
fn flaky_evidence(test: &TestResult, deciding: Option<usize>) -> String {
    let troubled = || test.attempts.iter().find(|it| it.verdict != Some(Verdict::Passed));
    let attempt = deciding.map(|index| &test.attempts[index]).or_else(troubled);
    let attempt = attempt.or(test.attempts.last()).cloned().unwrap_or_default();
    let message = test.message.clone().or(attempt.message).or_else(|| Some("flaky".into()));
    evidence(&Attempt { message, ..attempt })
}

fn explained<'e, W>(
    element: ElementWriter<'e, W>,
    verdict: Option<Verdict>,
    reason: Option<&Reason>,
    message: Option<&str>,
) -> ElementWriter<'e, W> {
    let verdict = verdict.map_or_else(|| "unfinished".into(), |verdict| verdict.to_string());
    let kind = reason.map_or(&*verdict, Reason::as_str);
    element.with_attributes([
        ("type", printable(kind).as_str()),
        ("message", &printable(message.unwrap_or(kind))),
    ])
}

/// The log's tail and the attempt's facts as one text, because an element's text is the only part
/// that every CI system shows.
fn evidence(attempt: &Attempt) -> String {
    let facts = [
        ("Result", attempt.message.as_deref()),
        ("Pod", attempt.pod.as_deref()),
        ("Node", attempt.node.as_deref()),
        ("Log", attempt.log.as_deref()),
        ("Artifacts", attempt.artifacts.as_deref()),
    ];
    let tail = attempt.log_tail.iter().map(|tail| format!("{}\n", printable(tail).trim_end()));
    let facts = facts
        .into_iter()
        .filter_map(|(name, value)| value.map(|value| format!("{name}: {}", printable(value))));
    tail.chain(facts).collect::<Vec<_>>().join("\n")
}

fn seconds(seconds: Option<f64>) -> String {
    format!("{:.3}", seconds.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::Counts;
    use crate::report::markup::{run_with_a_problem, sample_run};

    fn xml(run: &Run) -> String {
        let mut out = Vec::new();
        write(run, &mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    /// The sample run, reduced to its one test with this verdict.
    fn only(verdict: Verdict, exit_code: u8) -> Run {
        let mut run = sample_run();
        run.tests.to_mut().retain(|test| test.verdict == Some(verdict));
        run.summary.tests = Counts { total: 1, ..Counts::default() };
        run.summary.tests.change(verdict, 1);
        Run { exit_code: Some(exit_code), ..run }
    }

    #[test]
    fn every_verdict_has_its_element() {
        insta::assert_snapshot!(xml(&sample_run()));
    }

    #[test]
    fn a_run_that_did_not_succeed_never_reads_as_a_success() {
        assert!(xml(&only(Verdict::Cancelled, 130)).contains(r#"failures="0" errors="1""#));
        assert!(xml(&only(Verdict::Flaky, 1)).contains(r#"<failure type="flaky""#));
        assert!(xml(&only(Verdict::Flaky, 0)).contains(r#"failures="0" errors="0""#));
    }

    #[test]
    fn a_problem_is_an_error_unless_the_run_succeeded() {
        let failed = xml(&run_with_a_problem(3));
        assert!(failed.contains(r#"tests="2" failures="0" errors="1""#), "{failed}");
        assert!(failed.contains(r#"<error type="Crashed""#) && failed.contains("Log: logs/b.log"));
        assert!(xml(&run_with_a_problem(0)).contains(r#"tests="1" failures="0" errors="0""#));
        assert!(xml(&only(Verdict::Passed, 3)).contains(r#"<error type="RunFailed""#));
    }

    #[test]
    fn each_case_is_a_testcase_and_a_failure_outside_them_one_more() {
        let mut run = only(Verdict::Failed, 1);
        let case = |name: &str, verdict| crate::model::Case::new(name, verdict);
        run.tests.to_mut()[0].name = "cart.test.js".into();
        run.tests.to_mut()[0].cases =
            vec![case("adds", Verdict::Passed), case("adds", Verdict::Skipped)];
        let hook_failed = xml(&run);
        assert!(
            hook_failed.contains(r#"tests="3" failures="1" errors="0" time="4.000" skipped="1""#),
            "{hook_failed}"
        );
        assert!(hook_failed.contains(r#"name="adds (2)" classname="cart_test""#), "{hook_failed}");

        run.tests.to_mut()[0].cases[1].verdict = Verdict::Failed;
        assert!(
            xml(&run).contains(r#"tests="2" failures="1" errors="0" time="0.000" skipped="0""#)
        );
    }

    #[test]
    fn a_go_test_is_one_testcase_whatever_its_subtests() {
        let mut run = only(Verdict::Failed, 1);
        run.tests.to_mut()[0].name = "example.com/cart::TestA".into();
        let without = xml(&run);
        run.tests.to_mut()[0].cases = vec![crate::model::Case::new("TestA/db", Verdict::Failed)];
        assert_eq!(xml(&run), without);
    }

    #[test]
    fn a_flaky_test_with_no_failed_attempt_is_explained_by_its_message() {
        for verdict in [Verdict::Flaky, Verdict::Passed, Verdict::Error] {
            for (exit_code, element) in [(0, "<flakyFailure "), (1, "<failure ")] {
                let mut run = only(Verdict::Flaky, exit_code);
                let test = &mut run.tests.to_mut()[0];
                test.message = Some("passed at last".into());
                test.attempts = vec![Attempt { verdict: Some(verdict), ..Attempt::default() }];
                let xml = xml(&run);
                assert_eq!(xml.matches(element).count(), 1, "{xml}");
                assert!(xml.contains(">Result: passed at last<"), "{xml}");
            }
        }
    }

    #[test]
    fn iterations_have_names_of_their_own() {
        let mut run = only(Verdict::Passed, 0);
        let again = TestResult { iteration: 2, ..run.tests.at(0).into_owned() };
        run.tests.to_mut().push(again);
        let xml = xml(&run);
        assert!(xml.contains("\"cart::empty #1\"") && xml.contains("\"cart::empty #2\""), "{xml}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_stays_text(text in r#"([\x00-\x1f]|\x1b\[|]]>|[<>&"\x{fffe}\x{ffff}]|.)*"#) {
            let mut run = only(Verdict::Failed, 1);
            let tags = xml(&run).matches('<').count();
            let test = &mut run.tests.to_mut()[0];
            (test.name, test.group, test.message) = (text.clone(), Some(text.as_str().into()), Some(text.clone()));
            test.attempts[0].log_tail = Some(text);
            let xml = xml(&run);
            // XML 1.0's production Char.
            let allowed = |c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
            prop_assert!(xml.chars().all(allowed) && !xml.contains("]]>"), "{xml:?}");
            prop_assert_eq!(xml.matches('<').count(), tags);
        }
    }
}
