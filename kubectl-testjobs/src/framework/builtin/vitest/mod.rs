//! Vitest. A test is a file.

use crate::framework::javascript::{Adapter, TEST_IS_A_FILE};
use crate::framework::{BuiltIn, PathKind, PathSyntax};

const PATHS: PathSyntax = PathSyntax::new(
    PathKind::Patterns,
    "--run --globals --dom --coverage --typecheck --typecheck.only --passWithNoTests",
);

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "vitest", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["vitest"],
    paths: PATHS,
    scripts: &[
        ("adapter.cjs", include_str!("adapter.cjs")),
        ("project-reporters.mjs", include_str!("project-reporters.mjs")),
        ("reporter.mjs", include_str!("reporter.mjs")),
        ("vitest-coverage.cjs", include_str!("vitest-coverage.cjs")),
    ],
    refused: &["--watch", "--ui", "--shard", "--changed", "--standalone", "--merge-reports"],
    capabilities: TEST_IS_A_FILE,
};
