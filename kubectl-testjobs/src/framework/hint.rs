//! Recognizes a built-in framework by the output of a plain command, to suggest `--framework`.

use std::sync::LazyLock;

use regex::RegexSet;

use super::BUILT_IN;
use crate::model::{PLACEHOLDER, Part};

/// A line that each framework prints near the end of its output.
const SIGNS: [(&str, &str); 13] = [
    ("nextest", r"^ +Summary \[ *[0-9.]+s\] [0-9/]+ tests? run: "),
    ("ctest", r"^[0-9]+% tests passed, [0-9]+ tests failed out of "),
    ("pytest", r"^(=+ )?[0-9]+ (passed|failed|skipped|deselected|errors?)\b.* in [0-9.]+s\b"),
    ("go", r"^(ok  |FAIL)\t\S+\t([0-9.]+s|\(cached\))"),
    ("go", r"^--- (PASS|FAIL|SKIP): \S+ \([0-9.]+s\)"),
    ("libtest", r"^test result: (ok|FAILED)\. [0-9]+ passed; "),
    ("gtest", r"^\[  PASSED  \] [0-9]+ tests?\."),
    ("jest", r"^Test Suites: .*[0-9]+ total"),
    ("vitest", r"^ Test Files +[0-9]+ (passed|failed|skipped)"),
    ("mocha", r"^  [0-9]+ passing \([0-9]+m?s\)"),
    ("node", r"^[#ℹ] duration_ms [0-9.]+"),
    ("rspec", r"^[0-9]+ examples?, [0-9]+ failures?"),
    ("junit", r"^\[ +[0-9]+ containers found +\]"),
];

static LINES: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(SIGNS.map(|(_, line)| line)).expect("valid patterns"));

impl Part {
    /// Advice for a `{test}` command that is judged only by exit codes. `tail` is the end of a
    /// test's log.
    pub fn hint(&self, tail: &str) -> Option<String> {
        let has_test = self.command.iter().any(|word| word.contains(PLACEHOLDER));
        (has_test && self.framework.is_none()).then(|| hint(tail))?
    }
}

fn hint(tail: &str) -> Option<String> {
    let text = anstream::adapter::strip_str(tail).to_string();
    let names =
        text.lines().rev().flat_map(|line| LINES.matches(line)).map(|marker| SIGNS[marker].0);
    let name = names.into_iter().find(|name| BUILT_IN.iter().any(|it| it.name == *name))?;
    Some(format!(
        "the output looks like {name}'s, but only exit codes are judged, so a test that is skipped \
         or never runs can pass. For a verdict from its report, use --framework {name}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frameworks_closing_lines_name_it_and_other_output_names_none() {
        for (name, log) in [
            ("libtest", include_str!("tests/logs/libtest-no-match.log")),
            ("gtest", include_str!("tests/logs/gtest-no-match.log")),
            ("go", "ok  \texample.com/shop\t0.002s [no tests to run]"),
            ("pytest", "\x1b[32m===== \x1b[1m1 passed\x1b[0m in 0.01s ====="),
        ] {
            assert!(hint(log).unwrap().ends_with(&format!("--framework {name}")), "{name}");
        }
        assert_eq!(hint("ok\nPASS\n3 passed\nall tests passed in 3s"), None);
    }
}
