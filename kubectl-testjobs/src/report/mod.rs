//! A run, written out for people and for programs.

mod failures;
mod html;
mod junit;
mod junit_cases;
mod lines;
mod markup;

mod contents;
pub mod folder;
pub mod ndjson;
mod output;
mod reporter;
pub mod tables;
mod terminal;

pub use self::output::Output;
pub use self::reporter::Reporter;
