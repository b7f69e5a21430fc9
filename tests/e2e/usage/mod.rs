//! The plugin as people use it: from their files, in real pods, with kubectl's habits, once installed.

mod completion;
mod connection;
mod examples;
mod files;
mod habits;
mod install;
pub mod own_reports;
mod pods;
mod proxy;
mod reports;

use std::process::Command;

use testjobs_tests::{Shell, busybox};

/// The id of every run that [`script`] starts.
const RUN: &str = "shop";

/// `kubectl testjobs` and these words.
fn plugin(shell: &Shell, words: &str) -> Command {
    shell.testjobs(&words.split_whitespace().collect::<Vec<_>>())
}

/// A run of `script` in the busybox image, with these further words.
fn script(shell: &Shell, words: &str, script: &str) -> Command {
    let mut command = plugin(shell, &format!("run --run-id {RUN} --image {} {words}", busybox()));
    command.args(["--", "sh", "-ec", script]);
    command
}
