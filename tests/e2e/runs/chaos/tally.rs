//! Compares what a chaos run reported with what its tests really did.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use testjobs_tests::{Output, RunReport, TestReport};

use super::faults::Outages;

pub const HANG_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Tally {
    tests: usize,
    attempts: usize,
    wrong: Vec<TestReport>,
    missing: Vec<String>,
    doubled: Vec<String>,
    /// The time from each test's end to the announcement of its verdict, not counting outages, in
    /// sorted order.
    notices: Vec<(Duration, String)>,
}

impl Tally {
    /// `outputs` holds each driver's `-o ndjson`. In `endings`, each pod wrote a line `POD SECONDS`
    /// when its test ended.
    pub fn of(
        tests: &[String],
        report: &RunReport,
        outputs: &[Output],
        endings: &str,
        outages: &Outages,
    ) -> Self {
        let endings: HashMap<_, _> =
            endings.lines().filter_map(|line| line.split_once(' ')).collect();
        let announcements: Vec<_> =
            outputs.iter().map(|output| output.events("testFinished")).collect();
        let attempts = report.tests.iter().map(|test| test.attempts.len()).sum();
        let mut tally = Self { tests: tests.len(), attempts, ..Self::default() };
        for name in tests {
            let reported: Vec<_> = report.tests.iter().filter(|test| test.name == *name).collect();
            let Some(&test) = reported.first().filter(|test| test.verdict.is_some()) else {
                tally.missing.push(name.clone());
                continue;
            };
            let verdict = test.outcome().0;
            if verdict != expected(name) {
                tally.wrong.push(test.clone());
                continue;
            }
            // A driver that takes over announces the earlier verdicts again, and they must be the
            // same.
            let told: Vec<Vec<_>> = announcements
                .iter()
                .map(|all| all.iter().filter(|event| event["name"] == **name).collect())
                .collect();
            if reported.len() > 1
                || test.history().iter().filter(|verdict| **verdict != "error").count() > 1
                || told.iter().any(|told| {
                    told.len() > 1 || told.iter().any(|event| event["verdict"] != verdict)
                })
            {
                tally.doubled.push(name.clone());
            }
            let Some(first) = told.iter().flatten().next() else {
                tally.missing.push(name.clone());
                continue;
            };
            let attempt = test.last_attempt();
            let ended = match endings.get(attempt.pod.as_deref().unwrap()) {
                Some(second) => Timestamp::from_second(second.parse().unwrap()).unwrap(),
                None if verdict == "timeout" => attempt.started_at.unwrap() + HANG_TIMEOUT,
                None => {
                    tally.wrong.push(test.clone());
                    continue;
                }
            };
            let noticed = first["time"].as_str().unwrap().parse().unwrap();
            tally.notices.push((outages.outside(&(ended..noticed)), name.clone()));
        }
        tally.notices.sort();
        tally
    }

    pub fn is_clean(&self) -> bool {
        self.wrong.is_empty() && self.missing.is_empty() && self.doubled.is_empty()
    }

    pub fn worst_notice(&self) -> Duration {
        self.notices.last().map_or(Duration::MAX, |(time, _)| *time)
    }
}

fn expected(name: &str) -> &'static str {
    match name.split('-').next() {
        Some("pass") => "passed",
        Some("hang") => "timeout",
        _ => "failed",
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [wrong, missing, doubled] = [self.wrong.len(), self.missing.len(), self.doubled.len()];
        writeln!(f, "{} tests in {} attempts", self.tests, self.attempts)?;
        write!(f, "verdicts: {wrong} wrong, {missing} missing, {doubled} doubled")?;
        if let Some((worst, test)) = self.notices.last() {
            let median = self.notices[self.notices.len() / 2].0;
            write!(
                f,
                "\ntime to notice an ending, outages aside: median {median:.1?}, worst {worst:.1?} ({test})"
            )?;
        }
        Ok(())
    }
}
