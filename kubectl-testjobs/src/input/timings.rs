//! Reads `--timings`: how long each test took in an earlier run.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::file;
use crate::model::API_VERSION;

/// Seconds, by test name.
pub type Timings = HashMap<String, f64>;

/// The few fields of `run.json` that are needed. The other fields are skipped while the file is
/// read, so the file may come from any release.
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

/// Reads the timings. A CI cache has no file on its first run, and can leave an empty or truncated
/// file. Timings only order the tests, so these cases give a warning and no timings.
pub fn read(path: &Path, warnings: &mut Vec<String>) -> Result<Timings> {
    let name = file::name(path);
    let mut go_without = |why: String| {
        warnings.push(format!("--timings: {why}, so this run does not use earlier timings"));
        Ok(Timings::new())
    };
    let mut reader = match file::open(path).map(BufReader::new) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return go_without(format!("there is no {name}"));
        }
        opened => opened.with_context(|| format!("--timings: cannot read {name}"))?,
    };
    let parsed = serde_json::from_reader(&mut reader);
    // A file that ends inside a number gives a syntax error, and not an end-of-file error.
    let is_at_end = reader.fill_buf().is_ok_and(<[u8]>::is_empty);
    let run: Run = match parsed {
        Err(error) if error.is_eof() || (error.is_syntax() && is_at_end) => {
            return go_without(format!("{name} is empty or truncated"));
        }
        Err(error) if error.is_io() => {
            return Err(error).context(format!("--timings: cannot read {name}"));
        }
        parsed => parsed.with_context(|| {
            format!("--timings: {name} is not a run.json from an earlier run's results folder")
        })?,
    };
    ensure!(
        run.api_version == API_VERSION,
        "--timings: {name} has apiVersion {:?}, not {API_VERSION}: give a run.json that this release wrote",
        run.api_version
    );
    let mut timings = Timings::new();
    for test in run.tests {
        let cut_short = matches!(test.verdict.as_deref(), None | Some("error" | "cancelled"));
        if let Some(seconds) = test.duration_seconds.filter(|s| !cut_short && *s >= 0.0) {
            // Whole milliseconds stay the same when the plan is written as JSON and read back.
            let seconds = (seconds.min(1e7) * 1000.0).round() / 1000.0;
            let longest = timings.entry(test.name).or_default();
            *longest = longest.max(seconds);
        }
    }
    Ok(timings)
}
