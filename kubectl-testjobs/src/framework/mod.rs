//! How each test framework lists tests, selects them and reports on them. No I/O.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Pytest,
    Go,
    Libtest,
    Gtest,
}

/// A framework as the user set it up. Part of the stored plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    pub kind: Kind,
    /// `--binary`: prebuilt test programs, each a group.
    pub binaries: Vec<String>,
    /// `--list-arg`: for listing only.
    pub list_args: Vec<String>,
}

/// A command that prints tests' names.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The group of all that it finds, where the output does not say.
    pub group: Option<String>,
    pub command: Vec<String>,
}

/// A test as its framework knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// For people, and unique among those found together.
    pub name: String,
    pub group: Option<String>,
    pub selector: String,
}

/// What a framework said about one test.
#[derive(Clone, Debug, PartialEq)]
pub enum Reported {
    Nothing,
    /// It began and was never finished, so it is the likely cause of a crash or a hang.
    Started,
    Ended(Report),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub status: Status,
    pub duration: Option<Duration>,
    /// One line: why it failed or was skipped.
    pub message: Option<String>,
    /// For a failure, the end of this test's own output, readable, in at most 4 KiB.
    pub output: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    Failed,
    /// An expected failure too.
    Skipped,
}

/// Finds the framework's reports in a log as it streams by, in bounded memory.
pub struct Reader;

impl Reader {
    /// Takes the next bytes, cut anywhere.
    pub fn feed(&mut self, _bytes: &[u8]) {
        todo!()
    }

    /// One for each selector that the reader was made with, in that order.
    pub fn finish(self) -> Vec<Reported> {
        todo!()
    }
}

// `base` is the user's `-- COMMAND`, and empty when there is none. Errors are for the user.
impl Config {
    /// Refuses settings that cannot work, before anything is created.
    pub fn check(&self, _base: &[String]) -> Result<(), String> {
        todo!()
    }

    /// Variables for listing and running alike, unless the user sets them.
    pub fn env(&self) -> &'static [(&'static str, &'static str)] {
        todo!()
    }

    pub fn listings(&self, _base: &[String]) -> Vec<Listing> {
        todo!()
    }

    /// Whether a listing's non-zero exit code only means that there are no tests.
    pub fn means_no_tests(&self, _exit_code: i32) -> bool {
        todo!()
    }

    /// The tests in the logs of [`Self::listings`], given in that order.
    pub fn found(&self, _base: &[String], _logs: &[String]) -> Result<Vec<Found>, String> {
        todo!()
    }

    /// The tests that the user named, or `None` if it takes a listing to place them in groups.
    pub fn named(&self, _names: &[String]) -> Option<Vec<Found>> {
        todo!()
    }

    /// The command that runs exactly these tests of one group.
    pub fn command(
        &self,
        _base: &[String],
        _group: Option<&str>,
        _selectors: &[&str],
    ) -> Vec<String> {
        todo!()
    }

    pub fn reader(&self, _group: Option<&str>, _selectors: &[&str]) -> Reader {
        todo!()
    }
}
