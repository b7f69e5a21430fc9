//! Selects a part's tests: finds their names, filters them, and attaches their overrides.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::budget::{self, Budget};
use super::filters::{Filters, full_name};
use super::keys::TestEntry;
use super::options::Options;
use super::values::Pattern;
use super::{names, test_path, units};
use crate::framework::{Found, Together, Unloadable};
use crate::model::{FrameworkConfig, Overrides, PLACEHOLDER, Part, Test};

#[derive(Debug)]
pub struct Selection {
    origin: NameOrigin,
    rules: Vec<(Pattern, Overrides)>,
    /// The overrides of the suite's `tests:` entries, which apply even when flags choose the tests.
    own: BTreeMap<String, Overrides>,
    filters: Filters,
    repeat: u32,
    together: Option<Together>,
}

pub struct Selected {
    pub tests: Vec<Test>,
    /// The framework listed the tests, and no filter has removed any.
    pub is_whole: bool,
}

/// Where a part's test names come from.
#[derive(Debug)]
enum NameOrigin {
    Names(Vec<String>),
    Command { words: Vec<String>, pattern: Option<Pattern> },
    Framework,
}

/// The overrides of each `tests:` entry that has any, by test name.
pub fn own_options(entries: &[TestEntry]) -> BTreeMap<String, Overrides> {
    let options = entries.iter().map(|entry| (&entry.name, entry.overrides()));
    let stated = options.filter(|(_, overrides)| *overrides != Overrides::default());
    stated.map(|(name, overrides)| (name.clone(), overrides)).collect()
}

impl Selection {
    pub fn new(
        mut options: Options,
        part: &Part,
        own: BTreeMap<String, Overrides>,
        filters: Filters,
    ) -> Result<Self> {
        let rules = options.overrides.take().into_iter().flatten();
        let mut selection = Self {
            origin: NameOrigin::new(&mut options, part)?,
            rules: rules.map(|rule| (rule.pattern.clone(), rule.overrides())).collect(),
            own,
            filters,
            repeat: options.repeat.map_or(1, Into::into),
            together: options.together,
        };
        crate::job::check_wrapped(part, options.source.is_some()).map_err(Error::msg)?;
        options.source.iter().try_for_each(|source| test_path::refuse(part, source))?;
        if let Some(framework) = &part.framework {
            for command in selection.all_overrides().filter_map(|own| own.command.as_ref()) {
                framework.check(command).map_err(Error::msg)?;
            }
        }
        Ok(selection)
    }

    pub fn all_overrides(&mut self) -> impl Iterator<Item = &mut Overrides> {
        self.rules.iter_mut().map(|(_, overrides)| overrides).chain(self.own.values_mut())
    }

    pub fn has_list_command(&self) -> bool {
        matches!(self.origin, NameOrigin::Command { .. })
    }

    /// The commands whose output [`Self::tests`] needs.
    pub fn listings(&self, part: &Part) -> Vec<Vec<String>> {
        let mut commands = Vec::new();
        if let NameOrigin::Command { words, .. } = &self.origin {
            commands.push(words.clone());
        }
        if let Some(framework) = part.framework.as_ref().filter(|f| self.needs_listing_by(f)) {
            commands.extend(framework.listings(&part.command).into_iter().map(|l| l.command));
        }
        commands
    }

    fn needs_listing_by(&self, framework: &FrameworkConfig) -> bool {
        match &self.origin {
            NameOrigin::Names(names) => !names.is_empty() && framework.named(names).is_none(),
            // The list command has not run yet, so a placeholder name stands in for its output.
            NameOrigin::Command { .. } => framework.named(&["test".into()]).is_none(),
            NameOrigin::Framework => true,
        }
    }

    /// `earlier` is the number of tests in the parts before this one.
    pub fn tests(
        &self,
        part: &Part,
        logs: &[String],
        earlier: usize,
        budget: &Budget,
    ) -> Result<Selected> {
        let unloadable = self.unloadable(part, logs);
        let mut found = match self.find(part, logs) {
            // A test that the user has named may be in a file that does not load.
            Err(_) if !unloadable.is_empty() => Vec::new(),
            found => found?,
        };
        let listed = found.len();
        found.retain(|test| self.filters.suite.keeps(part, &test.name));
        let needs_tests = part.name.is_some() && !self.filters.flags_name_tests;
        ensure!(!(found.is_empty() && unloadable.is_empty() && needs_tests), EmptyPart);
        found.retain(|test| self.filters.flags.keeps(part, &test.name));
        found.retain(|test| self.filters.is_in_paths(&test.name));
        names::check(found.iter().map(|test| test.name.as_str()))?;
        let is_whole = matches!(self.origin, NameOrigin::Framework) && found.len() == listed;
        let total = found.len().saturating_mul(self.repeat as usize);
        budget::check_count(total.saturating_add(earlier))?;

        let framework_groups: Vec<Option<String>> =
            found.iter_mut().map(|test| test.unit.take()).collect();
        let mut tests = Vec::with_capacity(total);
        for found in found {
            let test = self.test(part, found);
            budget.spend(self.repeat as usize, budget::test_bytes(&test))?;
            tests.push(test);
        }
        if let Some(framework) = &part.framework {
            let spend = |copies: usize, bytes| budget.spend(copies * self.repeat as usize, bytes);
            units::assign(&mut tests, &framework_groups, self.together, framework, spend)?;
        }
        // Repeats are ordered by iteration, so that every test runs once before any test runs
        // again.
        for index in tests.len()..total {
            let earlier = &tests[index - total / self.repeat as usize];
            tests.push(Test { iteration: earlier.iteration + 1, ..earlier.clone() });
        }
        // No filter hides such a file, since nobody knows which tests it has.
        tests.extend(unloadable.into_iter().map(|Unloadable { name, error }| Test {
            selector: part.name.as_ref().map(|_| name.clone()),
            overrides: Some(Box::new(Overrides {
                load_error: Some(error),
                ..Overrides::default()
            })),
            ..Test::named(full_name(part, name))
        }));
        Ok(Selected { tests, is_whole })
    }

    fn unloadable(&self, part: &Part, logs: &[String]) -> Vec<Unloadable> {
        let own = logs.get(usize::from(self.has_list_command())..).unwrap_or_default();
        part.framework.as_ref().map(|it| it.unloadable(own)).unwrap_or_default()
    }

    fn find(&self, part: &Part, logs: &[String]) -> Result<Vec<Found>> {
        let listed;
        let (names, logs) = match &self.origin {
            NameOrigin::Names(names) => (Some(names), logs),
            NameOrigin::Command { pattern, .. } => {
                let (log, rest) = logs.split_first().context("the list command has not run")?;
                let pattern = pattern.as_ref().map(|pattern| &pattern.0);
                listed = names::from_lines("the list command's output", log, pattern)?;
                (Some(&listed), rest)
            }
            NameOrigin::Framework => (None, logs),
        };
        let Some(framework) = &part.framework else {
            let alone = |name: &String| Found {
                name: name.clone(),
                group: None,
                selector: name.clone(),
                unit: None,
                bytes: 0,
            };
            return Ok(names.into_iter().flatten().map(alone).collect());
        };
        if !self.needs_listing_by(framework) {
            return match names.filter(|names| !names.is_empty()) {
                Some(names) => framework
                    .named(names)
                    .context("cannot tell which program or package has the named tests"),
                None => Ok(Vec::new()),
            };
        }
        let all = framework.found(logs)?;
        match names {
            Some(names) => pick(&all, names),
            None => Ok(all),
        }
    }

    fn test(&self, part: &Part, Found { name, group, selector, bytes, .. }: Found) -> Test {
        let rules = self
            .rules
            .iter()
            .filter(|(pattern, _)| self.filters.suite.matches(pattern, part, &name))
            .map(|(_, overrides)| overrides);
        let own = self.own.get(&name).or_else(|| self.own.get(&selector));
        let overrides = rules.chain(own).cloned().reduce(Overrides::then);
        let name = full_name(part, name);
        Test {
            group,
            bytes,
            selector: Some(selector).filter(|selector| *selector != name),
            overrides: overrides.filter(|o| *o != Overrides::default()).map(Box::new),
            ..Test::named(name)
        }
    }
}

/// A part of a run of several has no tests. This is an error because the other parts' tests would
/// hide the gap.
#[derive(Debug, thiserror::Error)]
#[error("it has no tests: check the suite's `tests`, `filter` and `skip`")]
pub struct EmptyPart;

/// The listed tests that the user named, by their full names or by their names within a group.
fn pick(all: &[Found], names: &[String]) -> Result<Vec<Found>> {
    const LIST_THEM: &str = "`kubectl testjobs discover` lists the names";
    let mut unmatched: HashMap<&str, bool> = names.iter().map(|name| (&**name, true)).collect();
    let mut wanted = |name: &str| unmatched.get_mut(name).map(|open| *open = false).is_some();
    // `|` does not short-circuit, which matters when the user gave both forms of a name.
    let picked = all.iter().filter(|test| wanted(&test.name) | wanted(&test.selector));
    let picked = picked.cloned().collect();
    let mut missing = names.iter().filter(|name| unmatched[name.as_str()]);
    match (missing.next(), missing.count()) {
        (None, _) => Ok(picked),
        (Some(name), 0) => Err(anyhow!("the image has no test named {name:?}; {LIST_THEM}")),
        (Some(name), more) => Err(anyhow!(
            "the image has no test named {name:?}, nor {more} more of the given names; {LIST_THEM}"
        )),
    }
}

impl NameOrigin {
    fn new(options: &mut Options, part: &Part) -> Result<Self> {
        let given = options.tests.is_some() || !options.test.is_empty();
        if let Some(words) = options.list_command.take() {
            ensure!(
                !given,
                "give either --list-command or test names (--test, --tests-from or `tests:`), not both"
            );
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
            "the command has {PLACEHOLDER}, but nothing names the tests: give --test, \
             --tests-from, --list-command or --framework"
        );
        let name = if part.command.is_empty() { part.image.clone() } else { title(&part.command) };
        Ok(Self::Names(vec![name]))
    }
}

/// Turns a command into a short, one-line name for a test.
pub fn title(command: &[String]) -> String {
    let words: Vec<&str> = command.iter().flat_map(|word| word.split_whitespace()).collect();
    words.join(" ").chars().take(200).collect()
}
