//! Jest. A test is a file.

use crate::framework::BuiltIn;
use crate::framework::javascript::Adapter;

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "jest", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["jest"],
    scripts: &[("adapter.cjs", include_str!("adapter.cjs"))],
    refused: &[
        "--watch",
        "--watchAll",
        "--listTests",
        "--collectTests",
        "--showConfig",
        "--shard",
        "--outputFile",
        "--bail",
        "--coverageThreshold",
        "--onlyChanged",
        "--onlyFailures",
        "--changedSince",
        "--findRelatedTests",
    ],
};
