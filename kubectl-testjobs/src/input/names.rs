//! Tests' names: from lines of text, and the rules that all names obey.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

/// A name is one argument, of which Linux allows 128 KiB, with room for what surrounds it.
const MAX_NAME_BYTES: usize = 64 << 10;

/// The names in `text`, one a line, without the space around them. With a `pattern`, only lines
/// that match count, and its first group, if it has one, is the name.
pub fn from_lines(source: &str, text: &str, pattern: Option<&Regex>) -> Result<Vec<String>> {
    // Files that were joined have a byte-order mark in the middle.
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
        .collect();
    check_lines(source, names.iter().copied())?;
    Ok(names.into_iter().map(|(_, name)| name.to_owned()).collect())
}

/// Checks names that each come from a line of `source`.
pub fn check_lines<'a>(source: &str, names: impl Iterator<Item = (u64, &'a str)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (line, name) in names {
        check_name(name).with_context(|| format!("{source}:{line}"))?;
        if let Some(first) = seen.insert(name, line) {
            bail!("{source}:{line}: duplicate test {name:?}, first on line {first}; {REPEAT}");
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
    ensure!(!name.contains('\0'), "a test's name holds a NUL, which no command can be given");
    ensure!(
        name.len() <= MAX_NAME_BYTES,
        "the name that starts {:?} is over the limit of {} KiB",
        &name[..name.floor_char_boundary(80)],
        MAX_NAME_BYTES >> 10
    );
    Ok(())
}
