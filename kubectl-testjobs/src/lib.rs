//! The `kubectl testjobs` plugin. The command line is its interface; this library is not.

mod cli;
mod cluster;
mod commands;
mod console;
mod driver;
mod engine;
mod evidence;
mod exit;
mod framework;
mod input;
mod plan;
mod record;
#[cfg(test)]
mod reference;
mod report;
mod run;
mod signals;
mod time;
mod viewer;

#[doc(hidden)]
pub use cli::main;
