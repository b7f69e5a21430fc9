//! `--report`: a user's own command, and the report that it writes.

use std::fmt;
use std::str::FromStr;

use super::reader::{Parser, Selection};
use super::{Framework, Listed, Reported};
use crate::model::FrameworkConfig;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Junit,
    Tap,
}

/// The value of `--report`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnReport {
    format: Format,
    /// With none, the report is the output.
    glob: Option<String>,
}

impl FromStr for OwnReport {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (format, glob) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b)));
        let format = match format {
            "junit" => Format::Junit,
            "tap" => Format::Tap,
            _ => return Err("expected junit or tap, as in tap or junit:/tmp/out/*.xml"),
        };
        Ok(Self { format, glob: glob.map(str::to_owned) })
    }
}

impl fmt::Display for OwnReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.format {
            Format::Junit => "junit",
            Format::Tap => "tap",
        })?;
        self.glob.iter().try_for_each(|glob| write!(f, ":{glob}"))
    }
}

impl From<&OwnReport> for FrameworkConfig {
    fn from(report: &OwnReport) -> Self {
        Self { report: Some(report.to_string()), named: true, ..Self::default() }
    }
}

impl FrameworkConfig {
    /// Whether the command is the user's own, with `{test}` in it, and is at most wrapped.
    pub fn is_own(&self) -> bool {
        self.report.is_some()
    }

    pub(super) fn own_report(&self) -> Option<OwnReport> {
        self.report.as_ref()?.parse().ok()
    }
}

impl Framework for OwnReport {
    fn check(&self, _program: &[String]) -> Result<(), String> {
        Ok(())
    }

    fn list(&self, _program: &[String], _list_args: &[String]) -> Vec<String> {
        Vec::new()
    }

    fn listed(&self, _log: &str) -> Result<Vec<Listed>, String> {
        Err("--report lists no tests: give --list-command".into())
    }

    fn run(&self, program: &[String], _group: Option<&str>, _selectors: &[&str]) -> Vec<String> {
        program.to_vec()
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Box::new(Unread(selection))
    }
}

struct Unread(Selection);

impl Parser for Unread {
    fn line(&mut self, _line: &str) {}

    fn finish(self: Box<Self>) -> Vec<Reported> {
        self.0.answers([Reported::Unusable("its report cannot be read".into())])
    }
}
