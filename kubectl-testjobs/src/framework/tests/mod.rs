//! The logs in `logs` are real output of pytest 9.2, Go 1.26, Rust 1.95 and `GoogleTest` 1.12,
//! mostly for the suites in `tests/suites`.

mod commands;
mod listings;
mod pytest;
mod report_files;
mod reports;
mod shares;

use crate::model::FrameworkConfig;

macro_rules! recorded {
    ($name:literal) => {
        include_str!(concat!("logs/", $name, ".log"))
    };
}
use recorded;

fn config(kind: &str, binaries: &[&str]) -> FrameworkConfig {
    let binaries = binaries.iter().map(|&binary| binary.into()).collect();
    FrameworkConfig { binaries, ..FrameworkConfig::new(kind) }
}

fn words(command: &str) -> Vec<String> {
    shlex::split(command).unwrap()
}
