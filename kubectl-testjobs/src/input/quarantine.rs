//! Reads `--quarantine`.

use std::path::Path;

use anyhow::{Context, Result};

use super::file;
use crate::model::Quarantine;

pub fn read(path: &Path) -> Result<Quarantine> {
    Ok(parse(&file::read(path).context("--quarantine")?))
}

/// Only a whole line can be a comment, since a test's name may contain `#`.
fn parse(text: &str) -> Quarantine {
    // Concatenated files can have a byte-order mark in the middle.
    let lines = text
        .split(['\n', '\r'])
        .map(|it| it.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'));
    Quarantine(
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(Into::into).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_as_a_clean_one() {
        let saved = parse("\u{feff}# flaky\r\n\r\n  Cart #add works \r\n\u{feff}b\rb\n  # soon\n");
        assert_eq!(saved, Quarantine(["Cart #add works".into(), "b".into()].into()));
    }
}
