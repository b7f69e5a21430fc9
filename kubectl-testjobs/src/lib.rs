//! The `kubectl testjobs` plugin. The command line is its interface; this library is not.
//!
//! `docs/internals/architecture.md` is the map of these modules.

mod bisect;
mod cli;
mod console;
mod engine;
mod evidence;
mod framework;
mod init;
mod input;
mod inspect;
mod job;
mod journal;
mod k8s;
mod model;
mod observe;
mod report;
mod runner;
mod source;
mod store;
mod worker;

#[doc(hidden)]
pub use cli::main;
