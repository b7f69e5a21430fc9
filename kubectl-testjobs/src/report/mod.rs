//! A run, written out for people and for programs.

mod failures;
mod html;
mod junit;
mod markup;

pub mod folder;
pub mod ndjson;
mod output;
mod reporter;
pub mod tables;
mod tenant;
mod terminal;

pub use self::output::Output;
pub use self::reporter::Reporter;
