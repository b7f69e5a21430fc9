//! Which tests a run has: where their names come from, which of them stay, and their own options.

use std::collections::HashMap;

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::keys::{Rule, TestEntry};
use super::options::Options;
use super::values::Pattern;
use super::{names, ties};
use crate::framework::{Found, Together};
use crate::model::{FrameworkConfig, Overrides, PLACEHOLDER, Part, Test};

/// Iterations included.
pub const MAX_TESTS: usize = 1_000_000;

#[derive(Debug)]
pub struct Selection {
    source: Source,
    filter: Vec<Pattern>,
    skip: Vec<Pattern>,
    rules: Vec<Rule>,
    /// The suite's `tests:`, whose options hold even when flags choose the tests.
    own: HashMap<String, Overrides>,
    choosers: Choosers,
    repeat: u32,
    together: Option<Together>,
}

/// Who has chosen a part's tests. A flag may choose among all parts, and a suite knows only those
/// of its own matrix.
#[derive(Clone, Copy, Debug)]
pub struct Choosers {
    pub names: Chooser,
    filter: Chooser,
    skip: Chooser,
    suite: Chooser,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chooser {
    Flag,
    SuiteOfOnePart,
    SuiteOfSeveralParts,
}

impl Choosers {
    pub fn new(flags: &Options, parts_of_suite: usize) -> Self {
        let suite =
            if parts_of_suite > 1 { Chooser::SuiteOfSeveralParts } else { Chooser::SuiteOfOnePart };
        let flag_if = |given| if given { Chooser::Flag } else { suite };
        Self {
            names: flag_if(!flags.test.is_empty() || flags.tests_from.is_some()),
            filter: flag_if(!flags.filter.is_empty()),
            skip: flag_if(!flags.skip.is_empty()),
            suite,
        }
    }
}

impl Chooser {
    fn matches(self, pattern: &Pattern, part: &Part, name: &str) -> bool {
        let sees_parts = part.name.is_some() && self != Self::SuiteOfOnePart;
        pattern.0.is_match(name)
            || (sees_parts && pattern.0.is_match(&full_name(part, name.into())))
    }
}

#[derive(Debug)]
enum Source {
    Names(Vec<String>),
    Command { words: Vec<String>, pattern: Option<Pattern> },
    Framework,
}

/// The options of those entries of `tests:` that have any.
pub fn own_options(entries: &[TestEntry]) -> HashMap<String, Overrides> {
    let options = entries.iter().map(|entry| (&entry.name, entry.overrides()));
    let stated = options.filter(|(_, overrides)| *overrides != Overrides::default());
    stated.map(|(name, overrides)| (name.clone(), overrides)).collect()
}

impl Selection {
    pub fn new(
        mut options: Options,
        part: &Part,
        own: HashMap<String, Overrides>,
        choosers: Choosers,
    ) -> Result<Self> {
        let selection = Self {
            source: Source::new(&mut options, part)?,
            filter: options.filter,
            skip: options.skip,
            rules: options.overrides.unwrap_or_default(),
            own,
            choosers,
            repeat: options.repeat.map_or(1, Into::into),
            together: options.together,
        };
        crate::job::check_wrapped(part, options.source.is_some()).map_err(Error::msg)?;
        if let Some(framework) = &part.framework {
            let ruled = selection.rules.iter().map(Rule::overrides);
            let all = ruled.chain(selection.own.values().cloned());
            for command in all.filter_map(|overrides| overrides.command) {
                framework.check(&command).map_err(Error::msg)?;
            }
        }
        Ok(selection)
    }

    pub fn has_list_command(&self) -> bool {
        matches!(self.source, Source::Command { .. })
    }

    /// The commands whose output [`Self::tests`] needs.
    pub fn listings(&self, part: &Part) -> Vec<Vec<String>> {
        let mut commands = Vec::new();
        if let Source::Command { words, .. } = &self.source {
            commands.push(words.clone());
        }
        if let Some(framework) = part.framework.as_ref().filter(|f| self.needs_listing_by(f)) {
            commands.extend(framework.listings(&part.command).into_iter().map(|l| l.command));
        }
        commands
    }

    fn needs_listing_by(&self, framework: &FrameworkConfig) -> bool {
        match &self.source {
            Source::Names(names) => !names.is_empty() && framework.named(names).is_none(),
            // The names are not known yet, so any will do.
            Source::Command { .. } => framework.named(&["test".into()]).is_none(),
            Source::Framework => true,
        }
    }

    pub fn tests(&self, part: &Part, logs: &[String]) -> Result<Vec<Test>> {
        let mut found = self.find(part, logs)?;
        found.retain(|test| self.keeps(part, &test.name, false));
        let is_wanted = part.name.is_some() && self.choosers.names != Chooser::Flag;
        ensure!(!(found.is_empty() && is_wanted), EmptyPart);
        found.retain(|test| self.keeps(part, &test.name, true));
        names::check(found.iter().map(|test| test.name.as_str()))?;
        let total = found.len().saturating_mul(self.repeat as usize);
        ensure!(total <= MAX_TESTS, "{total} tests are over the limit of {MAX_TESTS} in a run");

        let marks: Vec<Option<String>> = found.iter_mut().map(|test| test.tie.take()).collect();
        let mut tests: Vec<Test> = found.into_iter().map(|found| self.test(part, found)).collect();
        if let Some(framework) = &part.framework {
            ties::assign(&mut tests, &marks, self.together, framework)?;
        }
        // Round by round, so that every test has run once before any runs again.
        for index in tests.len()..total {
            let earlier = &tests[index - total / self.repeat as usize];
            tests.push(Test { iteration: earlier.iteration + 1, ..earlier.clone() });
        }
        Ok(tests)
    }

    /// Whether the flags' patterns, or else the suite's, let a test stay.
    fn keeps(&self, part: &Part, name: &str, of_flags: bool) -> bool {
        let finds = |patterns: &[Pattern], by: Chooser| {
            ((by == Chooser::Flag) == of_flags && !patterns.is_empty())
                .then(|| patterns.iter().any(|it| by.matches(it, part, name)))
        };
        finds(&self.filter, self.choosers.filter) != Some(false)
            && finds(&self.skip, self.choosers.skip) != Some(true)
    }

    fn find(&self, part: &Part, logs: &[String]) -> Result<Vec<Found>> {
        let listed;
        let (names, logs) = match &self.source {
            Source::Names(names) => (Some(names), logs),
            Source::Command { pattern, .. } => {
                let (log, rest) = logs.split_first().context("the list command has not run")?;
                let pattern = pattern.as_ref().map(|pattern| &pattern.0);
                listed = names::from_lines("the list command's output", log, pattern)?;
                (Some(&listed), rest)
            }
            Source::Framework => (None, logs),
        };
        let Some(framework) = &part.framework else {
            let alone = |name: &String| Found {
                name: name.clone(),
                group: None,
                selector: name.clone(),
                tie: None,
            };
            return Ok(names.into_iter().flatten().map(alone).collect());
        };
        if !self.needs_listing_by(framework) {
            return match names.filter(|names| !names.is_empty()) {
                Some(names) => framework.named(names).context("cannot tell where these tests are"),
                None => Ok(Vec::new()),
            };
        }
        let all = framework.found(logs)?;
        match names {
            Some(names) => pick(&all, names),
            None => Ok(all),
        }
    }

    fn test(&self, part: &Part, Found { name, group, selector, .. }: Found) -> Test {
        let rules = self
            .rules
            .iter()
            .filter(|rule| self.choosers.suite.matches(&rule.pattern, part, &name));
        let own = self.own.get(&name).or_else(|| self.own.get(&selector));
        let overrides = rules.map(Rule::overrides).chain(own.cloned()).reduce(Overrides::then);
        let name = full_name(part, name);
        Test {
            group,
            selector: Some(selector).filter(|selector| *selector != name),
            overrides: overrides.filter(|o| *o != Overrides::default()).map(Box::new),
            ..Test::named(name)
        }
    }
}

/// Beside other parts, one that has no test would go unnoticed.
#[derive(Debug, thiserror::Error)]
#[error("it has no tests")]
pub struct EmptyPart;

pub fn full_name(part: &Part, name: String) -> String {
    match &part.name {
        Some(part) => format!("{part}::{name}"),
        None => name,
    }
}

/// The listed tests that the user named, by their full names or by their names within a group.
fn pick(all: &[Found], names: &[String]) -> Result<Vec<Found>> {
    let mut unmatched: HashMap<&str, bool> = names.iter().map(|name| (&**name, true)).collect();
    let mut wanted = |name: &str| unmatched.get_mut(name).map(|open| *open = false).is_some();
    // Not `||`: both forms of a name may have been given.
    let picked = all.iter().filter(|test| wanted(&test.name) | wanted(&test.selector));
    let picked = picked.cloned().collect();
    let mut missing = names.iter().filter(|name| unmatched[name.as_str()]);
    match (missing.next(), missing.count()) {
        (None, _) => Ok(picked),
        (Some(name), 0) => Err(anyhow!("the image has no test named {name:?}")),
        (Some(name), more) => Err(anyhow!("the image has no test named {name:?}, nor {more} more")),
    }
}

impl Source {
    fn new(options: &mut Options, part: &Part) -> Result<Self> {
        let given = options.tests.is_some() || !options.test.is_empty();
        if let Some(words) = options.list_command.take() {
            ensure!(!given, "give either --list-command or the tests' names, not both");
            return Ok(Self::Command { words: words.0, pattern: options.list_regex.take() });
        }
        ensure!(options.list_regex.is_none(), "--list-regex needs --list-command");
        if given {
            let entries = options.tests.take().into_iter().flatten().map(|entry| entry.name);
            let names: Vec<String> = entries.chain(options.test.drain(..)).collect();
            names::check(names.iter().map(String::as_str))?;
            return Ok(Self::Names(names));
        }
        if part.framework.as_ref().is_some_and(|framework| !framework.is_own()) {
            return Ok(Self::Framework);
        }
        ensure!(
            !part.command.iter().any(|word| word.contains(PLACEHOLDER)),
            "the command has {PLACEHOLDER}, but there are no tests' names: give --test, \
             --tests-from, --list-command or --framework"
        );
        let name = if part.command.is_empty() { part.image.clone() } else { title(&part.command) };
        Ok(Self::Names(vec![name]))
    }
}

/// A command as the name of a test: on one line, and short.
pub fn title(command: &[String]) -> String {
    let words: Vec<&str> = command.iter().flat_map(|word| word.split_whitespace()).collect();
    words.join(" ").chars().take(200).collect()
}
