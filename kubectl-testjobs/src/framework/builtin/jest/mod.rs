//! Jest. A test is a file.

use crate::framework::javascript::{Adapter, TEST_IS_A_FILE};
use crate::framework::{BuiltIn, PathKind, PathSyntax};

const PATHS: PathSyntax = PathSyntax {
    kind: PathKind::Patterns,
    switches: "-i -o --ci --runInBand --silent --verbose --coverage --passWithNoTests --runTestsByPath \
     --findRelatedTests --onlyChanged --lastCommit",
    variadic: "--selectProjects --ignoreProjects --projects --roots --testMatch --testRegex \
        --testPathPattern --testPathPatterns --testPathIgnorePatterns \
        --modulePathIgnorePatterns",
};

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "jest", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["jest"],
    paths: PATHS,
    scripts: &[
        ("adapter.cjs", include_str!("adapter.cjs")),
        ("jest-coverage.cjs", include_str!("jest-coverage.cjs")),
        ("runner.cjs", include_str!("runner.cjs")),
        ("sequencer.cjs", include_str!("sequencer.cjs")),
    ],
    refused: &[
        "--watch",
        "--watchAll",
        "--listTests",
        "--collectTests",
        "--showConfig",
        "--shard",
        "--outputFile",
        "--bail",
        "--onlyChanged",
        "--onlyFailures",
        "--changedSince",
        "--findRelatedTests",
    ],
    capabilities: TEST_IS_A_FILE,
};
