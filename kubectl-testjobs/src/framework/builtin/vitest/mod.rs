//! Vitest. A test is a file.

use crate::framework::BuiltIn;
use crate::framework::javascript::Adapter;

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "vitest", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["vitest"],
    scripts: &[
        ("adapter.cjs", include_str!("adapter.cjs")),
        ("reporter.mjs", include_str!("reporter.mjs")),
    ],
    refused: &["--watch", "--ui", "--shard", "--changed", "--standalone", "--merge-reports"],
};
