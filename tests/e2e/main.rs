//! The end-to-end tests: one binary, so that they link once and run side by side, with a module for each topic.
#![allow(clippy::panic, clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod frameworks;
mod installer;
mod local_cluster;
mod relay;
mod runs;
mod upgrade;
mod usage;
mod webhook;
