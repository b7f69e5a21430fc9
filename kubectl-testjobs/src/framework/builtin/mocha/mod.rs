//! Mocha. A test is a file.

use crate::framework::BuiltIn;
use crate::framework::javascript::Adapter;

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "mocha", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["mocha"],
    scripts: &[
        ("adapter.cjs", include_str!("adapter.cjs")),
        ("hook.cjs", include_str!("hook.cjs")),
    ],
    refused: &["--watch", "--dry-run"],
};
