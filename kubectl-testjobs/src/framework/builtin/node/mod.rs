//! Node's own test runner. A test is a file.

use crate::framework::BuiltIn;
use crate::framework::javascript::Adapter;

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "node", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["node"],
    scripts: &[
        ("adapter.cjs", include_str!("adapter.cjs")),
        ("reporter.cjs", include_str!("reporter.cjs")),
        ("witness.cjs", include_str!("witness.cjs")),
    ],
    refused: &[
        "--watch",
        "--test-only",
        "--test-shard",
        "--test-coverage-lines",
        "--test-coverage-branches",
        "--test-coverage-functions",
    ],
};
