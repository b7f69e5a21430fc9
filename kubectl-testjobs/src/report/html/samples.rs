//! Sample runs for the page's tests.

use jiff::ToSpan;

use crate::model::{Attempt, Case, Reason, Run, TestResult, Verdict};
use crate::report::markup::sample_run;

/// The sample run, followed by `count` passing tests that run 50 at a time.
pub fn large_run(count: i64) -> Run {
    let mut run = sample_run();
    let (start, passed) = (run.finished_at.unwrap(), run.tests.at(0).into_owned());
    run.tests.to_mut().extend((0..count).map(|n| {
        let created = start + (n / 50 * 5).seconds();
        let attempt = Attempt {
            job: Some(format!("job-{n}")),
            created_at: Some(created),
            started_at: Some(created + 2.seconds()),
            finished_at: Some(created + (3 + n % 3).seconds()),
            ..passed.attempts[0].clone()
        };
        TestResult { name: format!("bulk::case_{n}"), attempts: vec![attempt], ..passed.clone() }
    }));
    run
}

/// A test whose Job was created, started and finished at these seconds of the sample run.
pub fn test(name: &str, job: &str, verdict: Verdict, seconds: [i64; 3]) -> TestResult {
    let Run { started_at, tests, .. } = sample_run();
    let [created_at, started_at, finished_at] =
        seconds.map(|it| started_at.map(|at| at + it.seconds()));
    let attempt = Attempt {
        verdict: Some(verdict),
        job: Some(job.into()),
        log: Some(format!("logs/{job}.log").into()),
        created_at,
        started_at,
        finished_at,
        ..Attempt::default()
    };
    let attempts = vec![attempt];
    TestResult { name: name.into(), verdict: Some(verdict), attempts, ..tests.into_vec().remove(0) }
}

pub fn failure(name: &str, reason: Reason, message: &str, tail: &str) -> TestResult {
    let mut test = test(name, name, Verdict::Failed, [0, 2, 5]);
    test.attempts[0].log_tail = Some(tail.into());
    TestResult { reason: Some(reason), message: Some(message.into()), ..test }
}

pub fn case(name: &str, verdict: Verdict, message: Option<&str>) -> Case {
    let message = message.map(Into::into);
    Case { message, duration_seconds: Some(0.012), ..Case::new(name, verdict) }
}

pub fn run_of(tests: Vec<TestResult>) -> Run {
    Run { tests: tests.into(), finished_at: None, ..sample_run() }
}

/// A large run in two parts, with cases. In one part, seven tests fail because a database is
/// missing.
pub fn red_run(count: i64) -> Run {
    let mut run = large_run(count);
    run.tests.to_mut().extend((0..7).map(|n| {
        let why = format!("connect ECONNREFUSED 10.0.0.{n}:5432\n    at connect (db.js:12:3)");
        let cases = vec![
            case("saves an order", Verdict::Failed, Some(&why)),
            case("adds up", Verdict::Passed, None),
            case("refunds", Verdict::Skipped, Some("not written")),
        ];
        let name = format!("orders/{n}.test.js");
        TestResult { cases, ..failure(&name, Reason::TestFailed, "1 case failed", "FAIL") }
    }));
    for (position, test) in run.tests.to_mut().iter_mut().enumerate() {
        let part = if test.cases.is_empty() { "web" } else { "api[db=postgres]" };
        (test.name, test.part) = (format!("{part}::{}", test.name), Some(part.into()));
        if test.name.contains("bulk") {
            test.cases = vec![case(&format!("holds <{position}> & more"), Verdict::Passed, None)];
        }
    }
    run
}

/// Two workers take 4s to start. They run 40 short tests, of which the tenth fails, and then a test hangs three times.
pub fn run_on_workers() -> Run {
    let assigned = |name: &str, worker: u32, number: i64, verdict, [from, to]: [i64; 2]| {
        let mut test = test(name, &format!("worker-{worker}"), verdict, [0, from, to]);
        let attempt = &mut test.attempts[0];
        attempt.created_at.take_if(|_| number > 0);
        (attempt.worker, attempt.turn) = (Some(worker), Some(format!("worker-{worker}-{number}")));
        attempt.worker_log = Some(format!("logs/worker-{worker}.log"));
        attempt.duration_seconds = Some(0.25);
        test
    };
    let short = |n: u32| {
        let (verdict, number) =
            (if n == 10 { Verdict::Failed } else { Verdict::Passed }, i64::from(n / 2));
        assigned(
            &format!("short_{n}"),
            n % 2,
            number,
            verdict,
            [4 + number / 8, 4 + (number + 1) / 8],
        )
    };
    let mut tests: Vec<_> = (0..40).map(short).collect();
    let diff: Vec<_> = (0..12).map(|n| format!("E     - line {n}")).collect();
    let tail = format!(
        "    def test():\n>       assert cart == []\nE   AssertionError\n{}\n\ntest.py:3",
        diff.join("\n")
    );
    tests[10].attempts[0].log_tail = Some(tail);
    let mut hung = assigned("hangs", 0, 20, Verdict::Timeout, [6, 22]);
    for (job, times) in [("second", [22, 23, 38]), ("third", [38, 39, 53])] {
        hung.attempts.extend(test("hangs", job, Verdict::Timeout, times).attempts);
    }
    tests.push(hung);
    run_of(tests)
}
