//! The frameworks that `--framework` can name. To add a framework, declare its module here and list
//! its `FRAMEWORK` in [`BUILT_IN`].

mod ctest;
mod go;
mod gtest;
mod jest;
mod junit;
mod libtest;
mod mocha;
mod nextest;
mod node;
mod playwright;
pub mod pytest;
mod rspec;
mod vitest;

use super::BuiltIn;

/// In the order that `--help` shows.
pub const BUILT_IN: &[BuiltIn] = &[
    ctest::FRAMEWORK,
    go::FRAMEWORK,
    gtest::FRAMEWORK,
    jest::FRAMEWORK,
    junit::FRAMEWORK,
    libtest::FRAMEWORK,
    mocha::FRAMEWORK,
    nextest::FRAMEWORK,
    node::FRAMEWORK,
    playwright::FRAMEWORK,
    pytest::FRAMEWORK,
    rspec::FRAMEWORK,
    vitest::FRAMEWORK,
];
