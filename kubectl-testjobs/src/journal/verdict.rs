//! A test's one verdict, from all its attempts.

use std::collections::{HashMap, HashSet};

use crate::model::{Case, Outcome, Reason, Verdict, Why};

pub struct Judgement<'a> {
    pub verdict: Verdict,
    /// The attempt that the verdict rests on: the last with an unexplained failure, or else the last.
    pub attempt: &'a Outcome,
    /// The test is flaky only for a failure that an interruption may have caused.
    pub by_interruption: bool,
}

/// A case's name, and its number among the cases of that name.
type CaseKey<'a> = (&'a str, usize);

/// Every failure stands until a later attempt explains it. A failed case needs that very case to
/// pass. The cases that `counts` rejects are left out.
pub fn verdict<'a>(
    attempts: impl Iterator<Item = &'a Outcome>,
    counts: impl Fn(&Case) -> bool,
) -> Option<Judgement<'a>> {
    // The failures so far, each of a case or of the test outside its cases.
    let mut open: Vec<(Option<CaseKey<'a>>, &'a Outcome)> = Vec::new();
    let (mut flaky, mut in_doubt, mut last) = (false, false, None);
    for attempt in attempts {
        let is_pass = |verdict| matches!(verdict, Verdict::Passed | Verdict::Flaky);
        if !open.is_empty() && !is_in_doubt(attempt) {
            let cases = numbered(&attempt.cases).filter(|(_, case)| is_pass(case.verdict));
            let whole = (is_pass(attempt.verdict) || attempt.cases_say_all).then_some(None);
            let passed: HashSet<_> = cases.map(|(key, _)| Some(key)).chain(whole).collect();
            for (_, failure) in
                open.extract_if(.., |(key, it)| passed.contains(key) && may_pass_later(it))
            {
                *(if is_in_doubt(failure) { &mut in_doubt } else { &mut flaky }) = true;
            }
        }
        if attempt.verdict.is_failure() || is_in_doubt(attempt) {
            let cases =
                numbered(&attempt.cases).filter(|(_, it)| it.verdict.is_failure() && counts(it));
            let whole = (!attempt.cases_say_all).then_some(None);
            open.extend(cases.map(|(key, _)| Some(key)).chain(whole).map(|key| (key, attempt)));
        }
        flaky |= (attempt.verdict == Verdict::Flaky && !attempt.cases_say_all)
            || attempt.cases.iter().any(|case| case.verdict == Verdict::Flaky && counts(case));
        last = Some(attempt);
    }
    if let Some((_, attempt)) = open.into_iter().max_by_key(|(_, it)| it.verdict.is_failure()) {
        return Some(Judgement { verdict: attempt.verdict, attempt, by_interruption: false });
    }
    let attempt = last?;
    let verdict = match attempt.verdict {
        _ if attempt.next.runs_again() => Verdict::Cancelled,
        Verdict::Error | Verdict::Cancelled => attempt.verdict,
        _ if flaky || in_doubt => Verdict::Flaky,
        Verdict::Skipped => Verdict::Skipped,
        _ => Verdict::Passed,
    };
    Some(Judgement { verdict, attempt, by_interruption: verdict == Verdict::Flaky && !flaky })
}

fn is_in_doubt(attempt: &Outcome) -> bool {
    attempt.reason == Some(Reason::Interrupted)
}

/// Whether a later pass explains a failure. To run a test alone after a crash or a hang is no retry,
/// but a lack of memory beside other tests came of our choice to pack them.
fn may_pass_later(failure: &Outcome) -> bool {
    match failure.next.why() {
        Some(Why::Retry | Why::Interrupted) => true,
        Some(Why::Isolate) => failure.reason == Some(Reason::OutOfMemory),
        _ => false,
    }
}

/// The cases of the attempt `deciding`. A case that passed after it had failed is flaky.
pub fn cases<'a>(attempts: impl Iterator<Item = &'a Outcome>, deciding: &Outcome) -> Vec<Case> {
    let earlier =
        attempts.take_while(|&it| !deciding.cases.is_empty() && !std::ptr::eq(it, deciding));
    let failed: HashMap<_, _> = (earlier.flat_map(|it| numbered(&it.cases)))
        .filter(|(_, case)| case.verdict.is_failure())
        .collect();
    let judge = |(key, case): (_, &Case)| match failed.get(&key) {
        Some(failure) if case.verdict == Verdict::Passed => {
            Case { verdict: Verdict::Flaky, message: failure.message.clone(), ..case.clone() }
        }
        _ => case.clone(),
    };
    numbered(&deciding.cases).map(judge).collect()
}

fn numbered(cases: &[Case]) -> impl Iterator<Item = (CaseKey<'_>, &Case)> {
    let mut seen = HashMap::<&str, usize>::new();
    cases.iter().map(move |case| {
        let count = seen.entry(&case.name).or_default();
        *count += 1;
        ((case.name.as_str(), *count), case)
    })
}
