//! The `kubectl testjobs` plugin. The command line is its interface; this library is not.
#![allow(dead_code, unused_imports)]

mod framework;
mod input;
mod plan;
mod report;
mod run;
