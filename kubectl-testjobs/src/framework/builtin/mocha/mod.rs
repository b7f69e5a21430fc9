//! Mocha. A test is a file.

use crate::framework::javascript::{Adapter, TEST_IS_A_FILE};
use crate::framework::{BuiltIn, PathKind, PathSyntax};

const PATHS: PathSyntax = PathSyntax::new(
    PathKind::AddedFiles,
    "-b -i -S --recursive --sort --invert --bail --exit --check-leaks --forbid-only \
     --forbid-pending",
);

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "mocha", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["mocha"],
    paths: PATHS,
    scripts: &[
        ("adapter.cjs", include_str!("adapter.cjs")),
        ("handles.cjs", include_str!("handles.cjs")),
        ("hook.cjs", include_str!("hook.cjs")),
        ("load.cjs", include_str!("load.cjs")),
    ],
    refused: &["--watch", "--dry-run"],
    capabilities: TEST_IS_A_FILE,
};
