//! The `kubectl testjobs` plugin. The command line is its interface; this library is not.
#![allow(dead_code)]

mod framework;
mod input;
mod plan;
mod report;
mod run;
