//! Playwright Test. A test is one of its tests, in one project.

use crate::framework::BuiltIn;
use crate::framework::javascript::Adapter;

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "playwright", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["playwright", "test"],
    scripts: &[
        ("adapter.cjs", include_str!("adapter.cjs")),
        ("reporter.cjs", include_str!("reporter.cjs")),
    ],
    refused: &[
        "--ui",
        "--debug",
        "--list",
        "--shard",
        "--grep",
        "--project",
        "--reporter",
        "--last-failed",
        "--only-changed",
    ],
};
