//! The fixed facts about a framework: what it supports, and its limits and conventions.

use std::time::Duration;

use super::{Bundle, PathSyntax, Together};
use crate::model::FrameworkConfig;

/// One long-lived process of a framework, which runs all the tests of a worker.
pub struct Resident {
    pub command: Vec<String>,
    pub bundle: Bundle,
    /// Whether the process reads a driver's commands itself. Otherwise `worker.sh` does that.
    pub reads_commands: bool,
}

/// Builds a resident process from the program and the test timeout.
type StartResident = fn(&FrameworkConfig, &[String], Duration) -> Resident;

/// A framework sets the fields in which it differs from [`Self::DEFAULT`].
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct Capabilities {
    /// The program to start when the user names none.
    pub default_program: &'static [&'static str],
    /// Whether `--binary` names the test programs.
    pub takes_binaries: bool,
    /// How the listing takes the paths of `run PATH...`, or else what to use in their place.
    pub paths: Result<PathSyntax, &'static str>,
    /// Whether only a listing can say which group, such as a Go package, a test is in.
    pub finds_groups: bool,
    /// Whether a listing states its number of tests, so that a lost line is noticed.
    pub counts_its_list: bool,
    /// The non-zero exit code of a listing that merely found no tests.
    pub no_tests_exit_code: Option<i32>,
    /// The exit code which means that nothing went wrong besides the reported test failures.
    pub only_failures_exit_code: Option<i32>,
    /// Environment variables for listing and for running, unless the user sets them.
    pub env: &'static [(&'static str, &'static str)],
    /// How many bytes of selectors one command can take.
    pub batch_bytes: usize,
    /// The higher limit for tests that must share a process. `None` means twice `batch_bytes`.
    pub most_bytes: Option<usize>,
    /// Maps a selector to a key that is equal for tests which share imports and set-up.
    pub family: fn(&str) -> &str,
    /// Maps a selector to a key that is equal for the tests of one file or class within a group.
    pub scope: fn(Together, &str) -> &str,
    /// Set if one long-lived process of the framework can be a worker and run test after test.
    /// That process first prints the same list of tests as a listing does.
    pub resident: Option<StartResident>,
    /// Whether each start repeats a long set-up, such as a web server's, so that a worker should get
    /// few and large assignments.
    pub starts_slowly: bool,
}

impl Capabilities {
    pub const DEFAULT: Self = Self {
        default_program: &[],
        takes_binaries: false,
        paths: Err("use --filter to choose them by name"),
        finds_groups: false,
        counts_its_list: false,
        no_tests_exit_code: None,
        only_failures_exit_code: None,
        env: &[],
        // The selectors share one argument, which Linux limits to 128 KiB, escapes included.
        batch_bytes: 48 << 10,
        most_bytes: None,
        family: |selector| selector,
        // If a selector names no file or class, `--together` keeps the whole group together.
        scope: |_, _| "",
        resident: None,
        starts_slowly: false,
    };
}
