//! Groups failures into kinds, so that the page shows one cause once, however many tests the cause
//! broke.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::{brief, needs_attention, urgency};
use crate::model::{Attempt, Case, Reason, TestResult, Verdict};
use crate::report::markup::printable;

/// How many lines of a log a kind shows. The test's row has the rest.
const LINES: usize = 8;

/// Tests that went wrong in the same way.
pub struct Kind<'a> {
    /// Identifies the kind within the run.
    pub number: usize,
    pub verdict: Verdict,
    pub quarantined: bool,
    /// The evidence of the kind's first test.
    pub evidence: Evidence<'a>,
    /// The positions of the kind's tests in the run.
    pub tests: Vec<usize>,
    parts: BTreeSet<&'a str>,
}

/// The facts that best explain why a test went wrong.
pub struct Evidence<'a> {
    reason: Option<&'a Reason>,
    case: Option<&'a Case>,
    message: Option<&'a str>,
    tail: &'a str,
}

impl<'a> Kind<'a> {
    /// The kinds of all failed and flaky tests, largest first.
    pub fn all(tests: &'a [(usize, TestResult)]) -> Vec<Self> {
        let (mut kinds, mut numbers) = (Vec::new(), HashMap::new());
        for (position, test) in tests {
            let troubled = |it: &Verdict| needs_attention(Some(*it)) || *it == Verdict::Flaky;
            let Some(verdict) = test.verdict.filter(troubled) else { continue };
            let evidence = Evidence::of(test);
            let key =
                (test.quarantined, urgency(test.verdict), evidence.reason, evidence.shape(test));
            let number = *numbers.entry(key).or_insert(kinds.len());
            if number == kinds.len() {
                let (tests, parts, quarantined) = (Vec::new(), BTreeSet::new(), test.quarantined);
                kinds.push(Self { number, verdict, quarantined, evidence, tests, parts });
            }
            kinds[number].tests.push(*position);
            kinds[number].parts.extend(test.part.as_deref());
        }
        kinds.sort_by_key(|kind| (Reverse(kind.tests.len()), urgency(Some(kind.verdict))));
        kinds
    }

    pub fn location(&self) -> Option<String> {
        Some(match self.parts.len() {
            0 | 1 => format!("only in {}", printable(self.parts.first()?)),
            count => format!("in {count} parts"),
        })
    }

    /// What distinguishes `test` from the kind's first test: the failed case, and the message if
    /// that differs.
    pub fn difference(&self, test: &TestResult) -> String {
        let own = Evidence::of(test);
        let message = Some(own.headline()).filter(|it| *it != self.evidence.headline());
        let words: Vec<_> = own.case.map(|it| brief(&it.name)).into_iter().chain(message).collect();
        words.join(": ")
    }
}

impl<'a> Evidence<'a> {
    fn of(test: &'a TestResult) -> Self {
        let last = |wanted: fn(Option<Verdict>) -> bool| {
            test.attempts.iter().rfind(|it: &&Attempt| wanted(it.verdict))
        };
        let attempt = last(|it| it.is_some_and(Verdict::is_failure));
        let attempt = attempt.filter(|_| test.verdict != Some(Verdict::Error));
        let attempt = attempt.or_else(|| last(needs_attention));
        let (reason, message) = match attempt.filter(|_| test.verdict == Some(Verdict::Flaky)) {
            Some(attempt) => (attempt.reason.as_ref(), attempt.message.as_deref()),
            None => (test.reason.as_ref(), test.message.as_deref()),
        };
        // A failed case does not explain a timeout or an out-of-memory kill.
        let case = test.cases.iter().find(|case| needs_attention(Some(case.verdict)));
        let case = case.filter(|_| reason == Some(&Reason::TestFailed));
        let message = match case {
            Some(case) => case.message.as_deref(),
            None => message,
        };
        let message = message.filter(|it| !it.trim().is_empty());
        let tail = attempt.and_then(|it| it.log_tail.as_deref()).unwrap_or_default();
        Self { reason, case, message, tail }
    }

    /// Whether only the log distinguishes this failure from others, as with `exited with code 1`.
    fn is_vague(&self) -> bool {
        self.message.is_none() || self.reason == Some(&Reason::ExitCode)
    }

    fn first_line(&self) -> String {
        brief(self.message.unwrap_or_default().trim().lines().next().unwrap_or_default())
    }

    /// A key that similar failures share: the failure's words, with the test's name and every word
    /// that has a digit masked.
    fn shape(&self, test: &TestResult) -> Vec<String> {
        // Ignore the stack, because one cause gives a different stack in each test.
        let message = self.message.unwrap_or_default();
        let stack = ["\n    at ", "\n\tat "].iter().filter_map(|it| message.find(it)).min();
        let text =
            if self.is_vague() { self.tail } else { &message[..stack.unwrap_or(message.len())] };
        let name = test.part.as_ref().and_then(|it| test.name.strip_prefix(it)?.strip_prefix("::"));
        let (text, own) = (printable(text), words(name.unwrap_or(&test.name)).collect::<Vec<_>>());
        let mut all: Vec<&str> = words(&text).collect();
        let mut at = 0;
        while at < all.len() {
            if !own.is_empty() && all[at..].starts_with(&own) {
                all.splice(at..at + own.len(), ["0"]);
            }
            at += 1;
        }
        let plain = |word: &str| !word.contains(|c: char| c.is_ascii_digit());
        let shape: Vec<_> = all.into_iter().map(|it| if plain(it) { it } else { "0" }).collect();
        // Keep a vague message unmasked, because different exit codes are different failures.
        vec![shape.join(" "), if self.is_vague() { self.first_line() } else { String::new() }]
    }

    pub fn headline(&self) -> String {
        let reason =
            self.reason.filter(|it| !it.repeats_the_verdict()).map(|it| brief(it.as_str()));
        let said = self.is_vague().then(|| self.tail.trim().lines().last()).flatten().map(brief);
        let all = [reason, Some(self.first_line()), said].into_iter().flatten();
        let all: Vec<String> = all.filter(|it| !it.is_empty()).collect();
        if all.is_empty() { "no message".into() } else { all.join(": ") }
    }

    /// The failing line and what follows it, if the log marks that line as pytest does. Otherwise the start of a
    /// multi-line message, or else the end of the log.
    pub fn excerpt(&self) -> String {
        let message = self.message.unwrap_or_default().trim().lines();
        let log: Vec<&str> = self.tail.lines().collect();
        let explanation = log.iter().position(|line| line.starts_with("E   "));
        let failing = explanation
            .map(|at| log[..at].iter().rposition(|line| line.starts_with(">  ")).unwrap_or(at));
        let mut lines: Vec<&str> = match failing {
            Some(at) => log[at..]
                .iter()
                .copied()
                .take_while(|line| !line.is_empty())
                .take(3 * LINES)
                .collect(),
            None => message.skip(1).take(LINES).collect(),
        };
        if lines.is_empty() {
            lines.extend(self.tail.trim_end().lines().rev().take(LINES));
            lines.reverse();
        }
        printable(&lines.join("\n"))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}
