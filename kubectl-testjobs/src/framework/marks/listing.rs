//! Parses the marks with which testjobs' scripts list tests.

use serde::Deserialize;

use super::MarkReader;
use crate::framework::{Listed, Unloadable, counted};

/// A `TESTS` mark: the start that some names share, the group that those tests must stay in, the
/// rest of each name, and the size of their file if that hints at their duration.
#[derive(Deserialize)]
struct Tests(String, Option<String>, Vec<String>, #[serde(default)] u32);

/// The tests of a listing, checked against the count in its `LISTED` mark.
pub fn listed(log: &str) -> Result<Vec<Listed>, String> {
    let (mut marks, mut listed, mut count) = (MarkReader::default(), Vec::new(), None);
    for mark in log.lines().filter_map(|line| marks.find(line)) {
        if mark.word == "TESTS" {
            let Tests(start, unit, rests, bytes) =
                serde_json::from_str(mark.text).map_err(|_| "a line of the list is damaged")?;
            let test = |rest| Listed {
                unit: unit.clone(),
                bytes,
                ..Listed::new(format!("{start}{rest}"))
            };
            listed.extend(rests.into_iter().map(test));
        } else if mark.word == "LISTED" {
            count = mark.text.parse().ok();
        }
    }
    counted(listed, count)
}

/// The files of a listing's `BROKEN` marks.
pub fn unloadable(log: &str) -> Vec<Unloadable> {
    let mut marks = MarkReader::default();
    let broken = log.lines().filter_map(|line| marks.find(line)).filter(|it| it.word == "BROKEN");
    let parsed =
        broken.filter_map(|it| serde_json::from_str::<(String, _, String, String)>(it.text).ok());
    parsed
        .map(|(file, line, message, details)| Unloadable::new(&file, line, &message, &details))
        .collect()
}

/// Whether a listing says that a plugin or a hook has chosen the order of its tests.
pub fn is_ordered(log: &str) -> bool {
    let mut marks = MarkReader::default();
    log.lines().filter_map(|line| marks.find(line)).any(|mark| mark.word == "ORDERED")
}

/// Why a listing has failed, if its script says so.
pub fn problem(log: &str) -> Option<String> {
    let mut marks = MarkReader::default();
    let mark = log.lines().filter_map(|line| marks.find(line)).find(|it| it.word == "PROBLEM")?;
    serde_json::from_str(mark.text).ok()
}
