//! The result of one check.

use std::io::{self, Write};

use crate::console::Printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Ok,
    /// Runs can work, with the right flags or more slowly.
    Warning,
    Failed,
}

pub struct Finding {
    pub level: Level,
    pub fact: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub fn ok(fact: impl Into<String>) -> Self {
        Self { level: Level::Ok, fact: fact.into(), remedy: None }
    }

    pub fn warning(fact: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { level: Level::Warning, fact: fact.into(), remedy: Some(remedy.into()) }
    }

    pub fn failed(fact: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { level: Level::Failed, ..Self::warning(fact, remedy) }
    }

    pub fn write(&self, subject: &str, out: &mut dyn Write) -> io::Result<()> {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Failed => "FAILED",
        };
        writeln!(out, "{level:<8} {subject:<8} {}", Printable(&self.fact))?;
        self.remedy.iter().try_for_each(|remedy| writeln!(out, "{:18}{}", "", Printable(remedy)))
    }
}
