//! Reads test names from lines of text, and checks the rules that every name must obey.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

/// A name is passed as one argument, which Linux limits to 128 KiB. Half is left for the text
/// around the name.
const MAX_NAME_BYTES: usize = 64 << 10;

/// Twice the number of tests that a run may have, since `--filter` and `--skip` can leave some out.
const MAX_LISTED: usize = 2_000_000;

/// Reads one name from each line of `text`, and trims white space. With a `pattern`, only matching
/// lines count, and the pattern's first group, if it has one, is the name. `origin` names the text
/// in errors.
pub fn from_lines(origin: &str, text: &str, pattern: Option<&Regex>) -> Result<Vec<String>> {
    // Concatenated files can have a byte-order mark in the middle.
    let padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    let lines = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    let names: Vec<(u64, &str)> = (1..)
        .zip(lines)
        .filter_map(|(number, line)| {
            let line = line.trim_end_matches(padding);
            let name = match pattern {
                Some(pattern) => {
                    let groups = pattern.captures(line)?;
                    groups.iter().skip(1).flatten().next().map_or(line, |group| group.as_str())
                }
                None => line,
            };
            Some((number, name.trim_matches(padding))).filter(|(_, name)| !name.is_empty())
        })
        .take(MAX_LISTED + 1)
        .collect();
    ensure!(
        names.len() <= MAX_LISTED,
        "{origin} is over the limit of {MAX_LISTED} names: split the list into several runs"
    );
    check_lines(origin, names.iter().copied())?;
    Ok(names.into_iter().map(|(_, name)| name.to_owned()).collect())
}

/// Checks names that come with their line numbers in `origin`.
pub fn check_lines<'a>(origin: &str, names: impl Iterator<Item = (u64, &'a str)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (line, name) in names {
        check_name(name).with_context(|| format!("{origin}:{line}"))?;
        if let Some(first) = seen.insert(name, line) {
            bail!("{origin}:{line}: duplicate test {name:?}, first on line {first}; {REPEAT}");
        }
    }
    Ok(())
}

pub fn check<'a>(names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        check_name(name)?;
        ensure!(seen.insert(name), "duplicate test {name:?}; {REPEAT}");
    }
    Ok(())
}

const REPEAT: &str = "to run tests more than once, use --repeat";

fn check_name(name: &str) -> Result<()> {
    ensure!(!name.is_empty(), "a test's name is empty");
    ensure!(
        !name.contains('\0'),
        "a test's name contains a NUL byte, which cannot be passed to a command"
    );
    ensure!(
        name.len() <= MAX_NAME_BYTES,
        "the test name that starts {:?} is over the limit of {} KiB",
        &name[..name.floor_char_boundary(80)],
        MAX_NAME_BYTES >> 10
    );
    Ok(())
}
