//! The end-to-end harness: real clusters, a namespace for each test, and the plugin run as users
//! run it.
//!
//! Every call blocks, and panics with the evidence when it fails, so a test reads top to bottom.
#![allow(
    clippy::panic,
    clippy::unwrap_used,
    reason = "this crate is test code: a panic is how it fails a test"
)]

mod api;
mod cluster;
mod index;
mod namespace;
mod poll;
mod process;
mod project;
mod recorder;
mod relay;
mod report;
mod shell;
mod suite;
mod webhook;
mod wire;

use std::path::Path;

pub use api::{Api, Kind, runtime};
pub use cluster::{Cluster, Component, Flags, NODES, busybox};
pub use index::Index;
pub use namespace::Namespace;
pub use poll::{WAIT_DEADLINE, eventually, eventually_within, until};
pub use process::{Background, CommandExt, Output, Signal};
pub use project::Project;
pub use recorder::{Recorder, name_of, test_of};
pub use relay::{Call, Delivery, Fate, Relay, Verb};
pub use report::{Attempt, Case, Problem, RunReport, TestReport};
pub use shell::{Shell, bin_dir};
pub use suite::Suite;
pub use webhook::{Connection, LocalWebhook, Reply, WEBHOOK_HOST, review, review_head};
pub use wire::Wire;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
