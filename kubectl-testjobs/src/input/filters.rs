//! Applies `filter` and `skip`, keeping a suite's patterns apart from those of the flags.

use std::mem;

use regex::Regex;

use super::options::Options;
use super::values::Pattern;
use crate::model::Part;

/// What narrows down a part's tests. It matters who asked: a flag may leave a part without tests,
/// but a suite may not.
#[derive(Clone, Debug)]
pub struct Filters {
    pub suite: Patterns,
    pub flags: Patterns,
    /// Whether flags, and not the suite, name the tests.
    pub flags_name_tests: bool,
    /// If set, a listed test that matches none of these was not chosen by the user's paths.
    pub paths: Option<Vec<Regex>>,
}

/// The `filter` and `skip` patterns of a suite, or those of the flags.
#[derive(Clone, Debug)]
pub struct Patterns {
    filter: Vec<Pattern>,
    skip: Vec<Pattern>,
    /// Whether a pattern may also match `PART::NAME`. Flags can choose among all parts. A suite
    /// knows only the parts of its own matrix, so it selects the same tests beside other suites as alone.
    sees_part_names: bool,
}

impl Filters {
    /// Takes the patterns out of `merged`, which is a suite overlaid with `flags`. A list that a
    /// flag gives has replaced the suite's list there.
    pub fn take(merged: &mut Options, flags: &Options, parts_of_suite: usize) -> Self {
        let unless_replaced = |merged: &mut Vec<Pattern>, by_flag: &[Pattern]| {
            let patterns = mem::take(merged);
            if by_flag.is_empty() { patterns } else { Vec::new() }
        };
        Self {
            suite: Patterns {
                filter: unless_replaced(&mut merged.filter, &flags.filter),
                skip: unless_replaced(&mut merged.skip, &flags.skip),
                sees_part_names: parts_of_suite > 1,
            },
            flags: Patterns {
                filter: flags.filter.clone(),
                skip: flags.skip.clone(),
                sees_part_names: true,
            },
            flags_name_tests: flags.names_tests(),
            paths: None,
        }
    }

    pub fn is_in_paths(&self, name: &str) -> bool {
        self.paths.as_ref().is_none_or(|paths| paths.iter().any(|it| it.is_match(name)))
    }
}

impl Patterns {
    pub fn keeps(&self, part: &Part, name: &str) -> bool {
        let matches = |pattern| self.matches(pattern, part, name);
        (self.filter.is_empty() || self.filter.iter().any(matches))
            && !self.skip.iter().any(matches)
    }

    /// Whether `pattern`, which has the same author as these patterns, matches a test of `part`.
    pub fn matches(&self, pattern: &Pattern, part: &Part, name: &str) -> bool {
        let sees_part = self.sees_part_names && part.name.is_some();
        pattern.0.is_match(name) || (sees_part && pattern.0.is_match(&full_name(part, name.into())))
    }
}

/// A test's name in the run: `PART::NAME` if the run has several parts.
pub fn full_name(part: &Part, name: String) -> String {
    match &part.name {
        Some(part) => format!("{part}::{name}"),
        None => name,
    }
}
