//! Playwright Test. A test is one Playwright test in one project.

use crate::framework::javascript::{Adapter, TEST_IS_A_FILE};
use crate::framework::{BuiltIn, Capabilities, PathKind, PathSyntax, Together};

const PATHS: PathSyntax = PathSyntax {
    kind: PathKind::Patterns,
    switches: "-x --headed --quiet --fully-parallel --forbid-only --last-failed --pass-with-no-tests",
    variadic: "--project",
};

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "playwright", open: |config| ADAPTER.open(config) };

static ADAPTER: Adapter = Adapter {
    program: &["playwright", "test"],
    paths: PATHS,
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
        "--last-failed",
        "--only-changed",
    ],
    capabilities: Capabilities {
        // The names become one pattern, which Linux limits to 128 KiB, escapes included.
        batch_bytes: 32 << 10,
        family,
        scope,
        // Playwright cannot be given more tests once it has started.
        resident: None,
        starts_slowly: true,
        ..TEST_IS_A_FILE
    },
};

/// The start of a name, up to this many of the titles after its project and its file.
fn up_to_titles(selector: &str, titles: usize) -> Option<&str> {
    let parts = usize::from(selector.starts_with('[')) + titles;
    selector.match_indices(" › ").nth(parts).map(|(at, _)| &selector[..at])
}

fn family(selector: &str) -> &str {
    up_to_titles(selector, 0).unwrap_or(selector)
}

/// A class is a top-level `describe`.
fn scope(together: Together, selector: &str) -> &str {
    let class = up_to_titles(selector, 1).filter(|_| together == Together::Class);
    class.unwrap_or_else(|| family(selector))
}
