//! `--report`: runs the user's own command, and reads the report that the command writes.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::formats::{self, Dialect, Format, files};
use super::reader::{Parser, Selection};
use super::{Bundle, Capabilities, Framework, Listed};
use crate::model::{FrameworkConfig, PLACEHOLDER};

/// The value of `--report`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnReport {
    format: Format,
    /// The report files. With `None`, the report is the command's output.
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
        if let Some(glob) = glob {
            check_glob(glob)?;
        }
        Ok(Self { format, glob: glob.map(str::to_owned) })
    }
}

fn check_glob(glob: &str) -> Result<(), &'static str> {
    let depths = glob.matches("**").count();
    if glob.trim().is_empty() || glob.ends_with('/') {
        Err("expected files after the colon, as in junit:/tmp/out/*.xml")
    } else if depths > 1 || (depths == 1 && !format!("/{glob}").contains("/**/")) {
        Err("** can stand once, for whole folders, as in junit:build/**/*.xml")
    } else if glob.replace(PLACEHOLDER, "").contains('{') {
        Err("a glob has *, ?, [abc], ** and {test}, and no other braces")
    } else {
        Ok(())
    }
}

/// A glob that matches only this text.
fn literal(text: &str) -> String {
    let plain = text.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
    plain.replace('\\', r"[\\]")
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
    /// Whether the command is the user's own `{test}` command, which testjobs may wrap but adds no
    /// arguments to.
    pub fn is_own(&self) -> bool {
        self.report.is_some()
    }

    pub(super) fn own_report(&self) -> Option<OwnReport> {
        self.report.as_ref()?.parse().ok()
    }
}

impl Framework for OwnReport {
    fn capabilities(&self) -> Capabilities {
        Capabilities::DEFAULT
    }

    fn check(&self, _program: &[String]) -> Result<(), String> {
        Ok(())
    }

    fn list(&self, _program: &[String], _list_args: &[String]) -> Vec<String> {
        Vec::new()
    }

    fn listed(&self, _log: &str) -> Result<Vec<Listed>, String> {
        Err("--report lists no tests: give --list-command".into())
    }

    fn bundle(&self, _program: &[String], _timeout: Duration) -> Option<Bundle> {
        self.glob.as_ref().map(|_| files::bundle())
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        match &self.glob {
            Some(glob) => {
                files::wrap(&glob.replace(PLACEHOLDER, &literal(&selectors.concat())), program)
            }
            None => program.to_vec(),
        }
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        match &self.glob {
            Some(glob) => files::parser(self.format, glob, Dialect::ALONE, selection),
            None => formats::from_output(self.format, selection),
        }
    }
}
