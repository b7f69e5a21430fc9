//! Test files that do not load, as a listing reports them.

use std::num::NonZeroU32;

use super::output::{MESSAGE_BYTES, OUTPUT_BYTES, last_bytes};
use crate::model::LoadError;

/// One broken import can fail every file of a suite, and each error is stored in the plan.
const MOST_WITH_DETAILS: usize = 50;

#[derive(Debug, PartialEq)]
pub struct Unloadable {
    /// The file or, if the framework names none, the package.
    pub name: String,
    pub error: LoadError,
}

impl Unloadable {
    pub(super) fn new(name: &str, line: Option<NonZeroU32>, message: &str, details: &str) -> Self {
        let message = message.lines().map(str::trim).find(|it| !it.is_empty()).unwrap_or_default();
        let message = message[..message.floor_char_boundary(MESSAGE_BYTES)].to_owned();
        let error = LoadError {
            line,
            message,
            details: last_bytes(details.trim_end(), OUTPUT_BYTES).into(),
        };
        Self { name: name.trim_start_matches("./").into(), error }
    }

    /// Keeps the first error of each file.
    pub(super) fn tidy(mut all: Vec<Self>) -> Vec<Self> {
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.dedup_by(|a, b| a.name == b.name);
        all.iter_mut().skip(MOST_WITH_DETAILS).for_each(|it| it.error.details.clear());
        all
    }
}
