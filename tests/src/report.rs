//! `run.json` as its documentation states it. The plugin's own types are not used, so that an
//! accidental change to those types fails a test.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunReport {
    pub api_version: String,
    pub kind: String,
    pub id: String,
    pub namespace: String,
    pub image: Option<String>,
    #[serde(default)]
    pub image_digests: BTreeMap<String, String>,
    pub state: String,
    pub exit_code: Option<i32>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    #[serde(deserialize_with = "counts_of_tests")]
    pub summary: BTreeMap<String, usize>,
    #[serde(default)]
    pub problems: Vec<Problem>,
    pub tests: Vec<TestReport>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
}

/// The summary without its `cases`.
fn counts_of_tests<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, usize>, D::Error> {
    let mut summary = serde_json::Map::deserialize(from)?;
    summary.remove("cases");
    serde_json::from_value(summary.into()).map_err(serde::de::Error::custom)
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestReport {
    pub name: String,
    pub group: Option<String>,
    pub iteration: u32,
    pub verdict: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub duration_seconds: Option<f64>,
    #[serde(default)]
    pub cases: Vec<Case>,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Case {
    pub name: String,
    pub verdict: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    pub verdict: Option<String>,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub exit_code: Option<i32>,
    pub job: Option<String>,
    pub worker: Option<u32>,
    pub turn: Option<String>,
    pub pod: Option<String>,
    pub node: Option<String>,
    #[serde(rename = "imageID")]
    pub image_id: Option<String>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub log: Option<PathBuf>,
    #[serde(default)]
    pub log_incomplete: bool,
    pub artifacts: Option<PathBuf>,
}

impl RunReport {
    #[track_caller]
    pub fn parse(json: &str) -> Self {
        serde_json::from_str(json).expect("a run in JSON")
    }

    /// Reads `run.json` from a results folder.
    #[track_caller]
    pub fn read(results: &Path) -> Self {
        Self::parse(&fs::read_to_string(results.join("run.json")).expect("run.json"))
    }

    /// The only test of this name.
    #[track_caller]
    pub fn test(&self, name: &str) -> &TestReport {
        let found: Vec<_> = self.tests.iter().filter(|test| test.name == name).collect();
        assert_eq!(found.len(), 1, "tests called {name:?} among {:?}", self.verdicts());
        found[0]
    }

    /// Names and verdicts, sorted.
    pub fn verdicts(&self) -> Vec<(&str, &str)> {
        let mut verdicts: Vec<_> =
            self.tests.iter().map(|test| (test.name.as_str(), test.outcome().0)).collect();
        verdicts.sort_unstable();
        verdicts
    }

    /// The reason of each problem.
    pub fn problem_reasons(&self) -> Vec<&str> {
        self.problems.iter().map(|problem| problem.reason.as_str()).collect()
    }
}

impl TestReport {
    /// Verdict and reason, each empty if null.
    pub fn outcome(&self) -> (&str, &str) {
        (self.verdict.as_deref().unwrap_or_default(), self.reason.as_deref().unwrap_or_default())
    }

    /// The verdict of each attempt, empty if null.
    pub fn history(&self) -> Vec<&str> {
        self.attempts.iter().map(|attempt| attempt.verdict.as_deref().unwrap_or_default()).collect()
    }

    #[track_caller]
    pub fn last_attempt(&self) -> &Attempt {
        self.attempts.last().expect("an attempt")
    }

    /// The saved log of the last attempt.
    #[track_caller]
    pub fn log(&self, results: &Path) -> String {
        let path = results.join(self.last_attempt().log.as_ref().expect("a saved log"));
        String::from_utf8_lossy(&fs::read(path).expect("the log that run.json names")).into_owned()
    }
}
