//! How long tests took in an earlier run.

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::file;
use crate::model::API_VERSION;

/// Seconds, by test's name.
pub type Timings = HashMap<String, f64>;

/// The little that is needed of `run.json`, so that the rest is skipped as it streams by, and may
/// be of any release.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a run")]
struct Run {
    api_version: String,
    #[serde(default)]
    tests: Vec<Test>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Test {
    name: String,
    verdict: Option<String>,
    duration_seconds: Option<f64>,
}

/// `None` if there is no such file, as on the first run with a CI system's cache.
pub fn read(path: &Path) -> Result<Option<Timings>> {
    let name = file::name(path);
    let reader = match file::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened.with_context(|| format!("cannot read {name}"))?,
    };
    let run: Run = serde_json::from_reader(BufReader::new(reader))
        .with_context(|| format!("--timings: {name} is not a run.json"))?;
    ensure!(
        run.api_version == API_VERSION,
        "--timings: {name} has apiVersion {:?}, not {API_VERSION}",
        run.api_version
    );
    let mut timings = Timings::new();
    for test in run.tests {
        let cut_short = matches!(test.verdict.as_deref(), None | Some("error" | "cancelled"));
        if let Some(seconds) = test.duration_seconds.filter(|s| !cut_short && *s >= 0.0) {
            // Whole milliseconds survive the plan's way through JSON unchanged.
            let seconds = (seconds.min(1e7) * 1000.0).round() / 1000.0;
            let longest = timings.entry(test.name).or_default();
            *longest = longest.max(seconds);
        }
    }
    Ok(Some(timings))
}
