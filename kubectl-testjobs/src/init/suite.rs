//! The suite that `init` proposes, and its YAML.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

use anyhow::{Result, anyhow};
use clap::ValueEnum;

use super::project::pattern;
use crate::model::FrameworkConfig;

/// A start that any cluster has room for. The project's files cannot tell a better number.
const WORKERS: u32 = 4;

/// The most characters of a reason or a doubt, which may quote the project's files.
const REMARK_CHARS: usize = 300;

/// The frameworks that `init` can set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Framework {
    Pytest,
    Jest,
    Vitest,
    Mocha,
    Node,
    Playwright,
    Go,
    Rspec,
}

impl Display for Framework {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl Framework {
    /// Fails with the reason if `run` would refuse this base command.
    pub(super) fn check(self, command: &[String]) -> Result<(), String> {
        FrameworkConfig { name: self.to_string(), ..FrameworkConfig::default() }.check(command)
    }
}

/// A choice, and a sentence that names the file that led to it.
#[derive(Debug)]
pub struct Chosen<T> {
    pub value: T,
    pub reason: String,
}

impl<T> Chosen<T> {
    pub fn new(value: T, reason: impl Into<String>) -> Self {
        Self { value, reason: reason.into() }
    }
}

/// All that `init` writes and says about a project.
#[derive(Debug)]
pub struct Suite {
    pub image: Chosen<String>,
    /// Shell commands, each of which must succeed.
    pub setup: Chosen<Vec<String>>,
    pub framework: Chosen<Framework>,
    /// Empty if the framework's default command is right.
    pub command: Vec<String>,
    /// The paths and flags that choose tests, which must stay out of the command.
    pub list_args: Vec<String>,
    pub env: BTreeMap<String, Chosen<String>>,
    /// Sentences on what the files do not tell, or on what the suite leaves out.
    pub doubts: Vec<String>,
}

impl Suite {
    pub(super) fn new(
        image: Chosen<String>,
        setup: Chosen<Vec<String>>,
        framework: Chosen<Framework>,
        doubts: Vec<String>,
    ) -> Self {
        let (command, list_args, env) = Default::default();
        Self { image, setup, framework, command, list_args, env, doubts }
    }

    /// Refuses to propose a command that `run` would refuse.
    pub(super) fn check(&self) -> Result<()> {
        self.framework.value.check(&self.command).map_err(|cause| {
            anyhow!("{} That command cannot be used: {cause}", self.framework.reason)
        })
    }

    /// A line for each choice, with the reason.
    pub fn findings(&self) -> Vec<String> {
        let mut findings = vec![
            format!("framework  {}. {}", self.framework.value, remark(&self.framework.reason)),
            format!("image      {}. {}", self.image.value, remark(&self.image.reason)),
            format!("setup      {}", remark(&self.setup.reason)),
        ];
        let variables = self.env.iter();
        findings.extend(variables.map(|(name, it)| format!("env        {name}. {}", it.reason)));
        findings
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.doubts.iter().map(|doubt| remark(doubt))
    }

    fn write_setup(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = &self.setup.value;
        // A folded block reads best, but has no escapes.
        let can_fold = steps.iter().all(|step| step.chars().all(is_printable));
        match steps.len() {
            0 => Ok(()),
            2.. if can_fold => writeln!(f, "setup: >-\n  {}", steps.join(" &&\n  ")),
            _ => writeln!(f, "setup: {}", scalar(&steps.join(" && "))),
        }
    }
}

/// The text of the suite file.
impl Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# To run these tests: kubectl testjobs run")?;
        self.warnings().try_for_each(|doubt| writeln!(f, "# Check: {doubt}"))?;
        writeln!(f, "apiVersion: testjobs.dev/v1\nkind: Suite")?;
        writeln!(f, "# {}\nimage: {}", remark(&self.image.reason), scalar(&self.image.value))?;
        writeln!(f, "source: .\nworkdir: /project\n# {}", remark(&self.setup.reason))?;
        self.write_setup(f)?;
        writeln!(f, "# {}\nframework: {}", remark(&self.framework.reason), self.framework.value)?;
        for (key, words) in [("command", &self.command), ("listArg", &self.list_args)] {
            if !words.is_empty() {
                let words: Vec<String> = words.iter().map(|word| scalar(word)).collect();
                writeln!(f, "{key}: [{}]", words.join(", "))?;
            }
        }
        if !self.env.is_empty() {
            writeln!(f, "env:")?;
        }
        for (name, Chosen { value, reason }) in &self.env {
            writeln!(f, "  # {}\n  {}: {}", remark(reason), scalar(name), scalar(value))?;
        }
        writeln!(f, "# The most pods that run tests at once.\nworkers: {WORKERS}")
    }
}

/// Quotes a word for `sh`.
pub fn quote(word: &str) -> Result<String> {
    let quoted = shlex::try_quote(word);
    Ok(quoted.map_err(|_| anyhow!("a shell command cannot hold the NUL in {word:?}"))?.into_owned())
}

/// Whether YAML takes the character as it is, within one line.
fn is_printable(c: char) -> bool {
    !c.is_control()
        && !matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Text that fits on one line of a comment.
fn remark(text: &str) -> String {
    let mut chars = text.chars().map(|c| if is_printable(c) { c } else { ' ' });
    let start: String = chars.by_ref().take(REMARK_CHARS).collect();
    if chars.next().is_some() { start + "..." } else { start }
}

/// YAML that reads as this very string, in a block and in a list alike.
fn scalar(text: &str) -> String {
    let is_simple = pattern(r"^(?:--?|\./)?[A-Za-z_](?:[A-Za-z0-9_./@=+-]|[: ][A-Za-z0-9-])*$");
    let is_keyword = pattern("(?i)^(?:null|true|false|yes|no|on|off|y|n|-?inf|nan)$");
    if is_simple.is_match(text) && !is_keyword.is_match(text) {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            c if is_printable(c) => quoted.push(c),
            c => _ = write!(quoted, "\\u{:04x}", u32::from(c)),
        }
    }
    quoted + "\""
}
