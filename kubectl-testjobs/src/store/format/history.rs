//! The stored form of a history, version 1. `docs/internals/record.md` describes the format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::mirror::{all, mirror};
use super::{Damage, bytes};
use crate::model::{self, PastVerdict};

pub const VERSION: &str = "1";

const MARKS: [(char, PastVerdict); 5] = [
    ('-', PastVerdict::Nothing),
    ('s', PastVerdict::Skipped),
    ('p', PastVerdict::Passed),
    ('k', PastVerdict::Flaky),
    ('f', PastVerdict::Failed),
];

/// A history stored by columns, since similar values compress best side by side.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    runs: Vec<Run>,
    names: Vec<String>,
    verdicts: Vec<String>,
    milliseconds: Vec<Vec<u32>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Run {
    uid: String,
    id: String,
    finished_at: Timestamp,
}
mirror!(struct Run = model::PastRun { uid id finished_at });

pub fn pack(history: &model::History) -> std::io::Result<Vec<u8>> {
    let mut file = File { runs: all(history.runs.clone()), ..File::default() };
    let letter = |verdict: &PastVerdict| MARKS.iter().find(|it| it.1 == *verdict).map(|it| it.0);
    for (name, track) in &history.tests {
        file.names.push(name.clone());
        file.verdicts.push(track.verdicts.iter().filter_map(letter).collect());
        file.milliseconds.push(track.milliseconds.clone());
    }
    bytes::compress(&serde_json::to_vec(&file)?)
}

pub fn unpack(packed: &[u8]) -> Result<model::History, Damage> {
    let File { runs, names, verdicts, milliseconds } =
        serde_json::from_slice(&bytes::inflate(packed)?)?;
    if names.len() != verdicts.len() || names.len() != milliseconds.len() {
        return Err(Damage::History);
    }
    let verdict = |letter| MARKS.iter().find(|it| it.0 == letter).map(|it| it.1);
    let track = |(verdicts, milliseconds): (String, _)| {
        let verdicts = verdicts.chars().map(verdict).collect::<Option<Vec<_>>>();
        Some(model::Track {
            verdicts: verdicts.filter(|it| it.len() <= model::RUNS_KEPT)?,
            milliseconds,
        })
    };
    let tracks = verdicts.into_iter().zip(milliseconds).map(track);
    let tests: Option<_> =
        names.into_iter().zip(tracks).map(|(name, it)| Some((name, it?))).collect();
    Ok(model::History { runs: all(runs), tests: tests.ok_or(Damage::History)? })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Past, Urgency};

    /// This fixture is of a released version, and must never change.
    const FIXTURE: &str = include_str!("../../../fixtures/history-v1.json");

    fn open(json: &str) -> Result<model::History, Damage> {
        unpack(&bytes::compress(json.as_bytes()).unwrap())
    }

    #[test]
    fn version_1_opens_whole_and_is_written_as_it_was() {
        let history = open(FIXTURE).unwrap();
        let checkout = &history.tests["tests/test_cart.py::test_checkout"];
        assert_eq!(checkout.past(), Past { runs: 3, failed: 1, flaky: 1 });
        assert_eq!(checkout.median_seconds(), Some(4.1));
        let urgencies: Vec<_> = history.tests.keys().map(|name| history.urgency(name)).collect();
        assert_eq!(urgencies, [Urgency::Usual, Urgency::FailedLast, Urgency::Usual]);
        let json = |bytes: &[u8]| serde_json::from_slice::<serde_json::Value>(bytes).unwrap();
        assert_eq!(
            json(&bytes::inflate(&pack(&history).unwrap()).unwrap()),
            json(FIXTURE.as_bytes())
        );
    }

    #[test]
    fn columns_that_do_not_agree_are_damage() {
        for (from, to) in [(r#""pkf-""#, r#""pxf-""#), (r#""pkf-","#, "")] {
            assert!(matches!(open(&FIXTURE.replace(from, to)), Err(Damage::History)));
        }
    }
}
