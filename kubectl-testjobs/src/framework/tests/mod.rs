//! The logs are the frameworks' real output (pytest 9.2, Go 1.26, Rust 1.95, `GoogleTest` 1.12),
//! mostly for the suites in `tests/suites`.

mod commands;
mod listings;
mod parts;
mod pytest;
mod reports;

use super::{Config, Kind};

macro_rules! recorded {
    ($name:literal) => {
        include_str!(concat!("logs/", $name, ".log"))
    };
}
use recorded;

fn config(kind: Kind, binaries: &[&str]) -> Config {
    let binaries = binaries.iter().map(|&binary| binary.into()).collect();
    Config { kind, binaries, list_args: Vec::new(), named: false }
}

fn words(command: &str) -> Vec<String> {
    shlex::split(command).unwrap()
}
