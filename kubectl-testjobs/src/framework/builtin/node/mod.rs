//! Node's own test runner. A test is a file.

use crate::framework::javascript::{Adapter, TEST_IS_A_FILE};
use crate::framework::{BuiltIn, PathKind, PathSyntax};

const PATHS: PathSyntax = PathSyntax::new(PathKind::Files, "");

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "node", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["node"],
    paths: PATHS,
    scripts: &[
        ("adapter.cjs", include_str!("adapter.cjs")),
        ("find.cjs", include_str!("find.cjs")),
        ("inject.cjs", include_str!("inject.cjs")),
        ("node-coverage.cjs", include_str!("node-coverage.cjs")),
        ("reporter.cjs", include_str!("reporter.cjs")),
        ("serve.cjs", include_str!("serve.cjs")),
        ("take-over.cjs", include_str!("take-over.cjs")),
        ("witness.cjs", include_str!("witness.cjs")),
    ],
    refused: &["--watch", "--test-only", "--test-shard"],
    capabilities: TEST_IS_A_FILE,
};
