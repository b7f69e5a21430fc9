//! How each test framework lists tests, selects them and reports on them. No I/O.

mod builtin;
mod cases;
mod formats;
mod hint;
mod javascript;
mod junit;
mod marks;
mod name;
mod output;
mod own;
mod reader;
mod reported;
mod shared;
mod shares;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use self::builtin::BUILT_IN;
pub use self::builtin::pytest::{lays_source, without_launch};
pub use self::name::Name;
use self::output::last_bytes;
pub use self::own::OwnReport;
use self::reader::{Parser, Selection};
pub use self::reader::{Reader, Reading};
pub use self::reported::{Report, Reported, Status, Unrunnable};
use self::shared::{counted, join, json_in, refuse_flags};
#[cfg(test)]
pub use self::shares::LogShare;
use crate::model::{FrameworkConfig, PLACEHOLDER};

/// In the base command, stands for each `--binary`.
const BINARY: &str = "{binary}";

/// For selectors that each get an argument. It bounds the size of a Job, and of each event about it.
const SEPARATE_ARGUMENT_BYTES: usize = 128 << 10;

/// A framework that `--framework` can name.
struct BuiltIn {
    name: &'static str,
    open: fn(&FrameworkConfig) -> Box<dyn Framework + '_>,
}

/// Files of ours that a framework's process needs in its container.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    /// Of the volume, and of its folder at the root.
    pub name: &'static str,
    /// The name and the text of each.
    pub files: Vec<(&'static str, String)>,
}

/// A command that prints tests' names.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The group of all that it finds, where the output does not say.
    pub group: Option<String>,
    pub command: Vec<String>,
}

/// A test as its framework knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// For people, and unique among those found together.
    pub name: String,
    pub group: Option<Arc<str>>,
    pub selector: String,
    /// Tests with the same mark must share a process, as those of pytest's `xdist_group` do.
    pub tie: Option<String>,
}

/// Which tests `--together` keeps in one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Together {
    File,
    Class,
}

/// A listing that succeeded, but whose log is not known to name every test.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreadable(String);

impl Unreadable {
    fn new(binary: Option<&str>, why: &str, log: &str) -> Self {
        let of = binary.map(|binary| format!(" of {binary}")).unwrap_or_default();
        let end = last_bytes(log.trim_end(), 1000);
        Self(format!("cannot read the list of tests{of}: {why}\nThe end of its log:\n{end}"))
    }
}

/// One way to run tests. `program` is the command that starts it, before our own arguments.
trait Framework {
    /// The program when the user names none.
    fn default_program(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether `--binary` names its programs.
    fn takes_binaries(&self) -> bool {
        false
    }

    /// Whether only its list says which group a test is in.
    fn finds_groups(&self) -> bool {
        false
    }

    /// Whether its list says how many tests it has in all.
    fn counts_its_list(&self) -> bool {
        false
    }

    /// Whether a listing's non-zero exit code only means that there are no tests.
    fn means_no_tests(&self, _exit_code: i32) -> bool {
        false
    }

    /// Refuses a program that would not run exactly the tests that are asked of it.
    fn check(&self, program: &[String]) -> Result<(), String>;

    fn env(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// What a process that may run for this long needs of ours.
    fn bundle(&self, _timeout: Duration) -> Option<Bundle> {
        None
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String>;

    /// Every test in the log of [`Self::list`], or why that cannot be known.
    fn listed(&self, log: &str) -> Result<Vec<Listed>, String>;

    fn run(&self, program: &[String], group: Option<&str>, selectors: &[&str]) -> Vec<String>;

    fn parser(&self, selection: Selection) -> Box<dyn Parser>;

    /// Whether one process can be a worker, and take tests for as long as there are any.
    fn has_resident(&self) -> bool {
        false
    }

    /// The command and the files of that process. It first prints what [`Self::list`] would.
    fn resident(&self, _program: &[String], _timeout: Duration) -> Option<(Vec<String>, Bundle)> {
        None
    }

    /// How many bytes of selectors [`Self::run`] can take. By default they share one argument,
    /// which holds 128 KiB, escapes included.
    fn batch_bytes(&self) -> usize {
        48 << 10
    }

    /// Likewise, when the tests cannot be parted.
    fn most_bytes(&self) -> usize {
        2 * self.batch_bytes()
    }

    /// What the tests that share imports and set-up with this one have in common.
    fn family<'a>(&self, selector: &'a str) -> &'a str {
        selector
    }

    /// What the tests of one file or class have in common within their group. Where the framework
    /// does not tell, that is the whole group.
    fn scope<'a>(&self, _together: Together, _selector: &'a str) -> &'a str {
        ""
    }

    /// Whether this exit code means that nothing went wrong but the failures that were reported.
    fn means_only_failures(&self, _exit_code: i32) -> bool {
        false
    }
}

struct Listed {
    package: Option<String>,
    tie: Option<String>,
    selector: String,
}

impl Listed {
    fn new(selector: impl Into<String>) -> Self {
        Self { package: None, tie: None, selector: selector.into() }
    }
}

// `base` is the user's `-- COMMAND`, and empty when there is none. Errors are for the user.
impl FrameworkConfig {
    /// Refuses settings that cannot work, before anything is created.
    pub fn check(&self, base: &[String]) -> Result<(), String> {
        if !self.framework().takes_binaries() && !self.binaries.is_empty() {
            return Err(format!("{} takes no --binary: give its command after `--`", self.name));
        }
        if self.is_own() {
            return Ok(());
        }
        if base.iter().any(|word| word.contains(PLACEHOLDER)) {
            return Err("the framework selects each test: take {test} out of the command".into());
        }
        if self.binaries.is_empty() && base.iter().any(|word| word.contains(BINARY)) {
            return Err(format!("the command has {BINARY}, but there is no --binary"));
        }
        let mut seen = HashSet::new();
        if let Some(twice) = self.binaries.iter().find(|binary| !seen.insert(*binary)) {
            return Err(format!("--binary {twice} is given twice"));
        }
        self.groups().try_for_each(|group| self.framework().check(&self.program(base, group)))
    }

    /// Variables for listing and running alike, unless the user sets them.
    pub fn env(&self) -> &'static [(&'static str, &'static str)] {
        self.framework().env()
    }

    /// What a process that may run for this long needs of ours, to list or to run.
    pub fn bundle(&self, timeout: Duration) -> Option<Bundle> {
        self.framework().bundle(timeout)
    }

    pub fn listings(&self, base: &[String]) -> Vec<Listing> {
        self.groups()
            .map(|group| Listing {
                group: group.map(str::to_owned),
                command: self.framework().list(&self.program(base, group), &self.list_args),
            })
            .collect()
    }

    /// Whether a listing's non-zero exit code only means that there are no tests.
    pub fn means_no_tests(&self, exit_code: i32) -> bool {
        self.framework().means_no_tests(exit_code)
    }

    /// Whether its list says how many tests it has, so that none can be lost unseen.
    pub fn counts_its_list(&self) -> bool {
        self.framework().counts_its_list()
    }

    /// Whether this release has the framework.
    pub fn is_known(&self) -> bool {
        self.own_report().is_some() || BUILT_IN.iter().any(|it| it.name == self.name)
    }

    /// The tests in the logs of [`Self::listings`], given in that order.
    pub fn found(&self, logs: &[String]) -> Result<Vec<Found>, Unreadable> {
        let mut found = Vec::new();
        let mut names = HashSet::new();
        for (position, binary) in self.groups().enumerate() {
            let log = logs.get(position).map_or("", String::as_str);
            let unreadable = |why: String| Unreadable::new(binary, &why, log);
            let mut last: Option<Arc<str>> = None;
            let label = binary.and_then(|binary| self.label(binary));
            for Listed { package, tie, selector } in
                self.framework().listed(log).map_err(unreadable)?
            {
                let name = match package.as_deref().or(label) {
                    Some(prefix) => format!("{prefix}::{selector}"),
                    None => selector.clone(),
                };
                if !names.insert(name.clone()) {
                    return Err(unreadable(format!("it has two tests named {name}")));
                }
                let group = package.as_deref().or(binary);
                if last.as_deref() != group {
                    last = group.map(Arc::from);
                }
                found.push(Found { name, group: last.clone(), selector, tie });
            }
        }
        Ok(found)
    }

    /// The tests that the user named, or `None` if it takes a listing to place them in groups.
    pub fn named(&self, names: &[String]) -> Option<Vec<Found>> {
        let group = match self.binaries.as_slice() {
            [] if !self.framework().finds_groups() => None,
            [binary] => Some(Arc::from(binary.as_str())),
            _ => return None,
        };
        let found = |name: &String| Found {
            name: name.clone(),
            group: group.clone(),
            selector: name.clone(),
            tie: None,
        };
        Some(names.iter().map(found).collect())
    }

    /// The command that runs exactly these tests of one group.
    pub fn command(&self, base: &[String], group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let binary = group.filter(|_| !self.binaries.is_empty());
        self.framework().run(&self.program(base, binary), group, selectors)
    }

    pub fn has_resident(&self) -> bool {
        self.framework().has_resident()
    }

    /// The command and the files of a worker that is one process of the framework's.
    pub fn resident(&self, base: &[String], timeout: Duration) -> Option<(Vec<String>, Bundle)> {
        self.framework().resident(&self.program(base, None), timeout)
    }

    /// How many bytes of selectors one [`Self::command`] can take.
    pub fn batch_bytes(&self) -> usize {
        self.framework().batch_bytes()
    }

    /// Equal for the tests of one group that are cheaper to run together, such as those of a file.
    pub fn family<'a>(&self, selector: &'a str) -> &'a str {
        self.framework().family(selector)
    }

    /// How many bytes of selectors one [`Self::command`] can take when its tests cannot be parted.
    pub fn most_bytes(&self) -> usize {
        self.framework().most_bytes()
    }

    /// Equal for the tests of one group that `--together` keeps in one process.
    pub fn scope<'a>(&self, together: Together, selector: &'a str) -> &'a str {
        self.framework().scope(together, selector)
    }

    /// Whether `--together file` could keep other tests with this one.
    pub fn can_share_a_file(&self, selector: &str) -> bool {
        self.scope(Together::File, selector) != selector
    }

    /// Whether this exit code means that nothing went wrong but the failures that were reported.
    pub fn means_only_failures(&self, exit_code: i32) -> bool {
        self.framework().means_only_failures(exit_code)
    }

    pub fn reader(&self, selectors: &[&str]) -> Reader {
        Reader::new(Selection::new(selectors), |selection| self.framework().parser(selection))
    }

    fn framework(&self) -> Box<dyn Framework + '_> {
        if let Some(own) = self.own_report() {
            return Box::new(own);
        }
        let built_in = BUILT_IN.iter().find(|it| it.name == self.name);
        (built_in.expect("input and the store let in only known frameworks").open)(self)
    }

    /// What is listed separately: each binary, or else the base command.
    fn groups(&self) -> impl Iterator<Item = Option<&str>> {
        let base = self.binaries.is_empty().then_some(None);
        self.binaries.iter().map(|binary| Some(binary.as_str())).chain(base)
    }

    /// The shortest prefix that sets a binary's tests apart from the other binaries'.
    fn label<'a>(&self, binary: &'a str) -> Option<&'a str> {
        fn file(path: &str) -> &str {
            path.rsplit_once('/').map_or(path, |(_, file)| file)
        }
        let namesakes = self.binaries.iter().filter(|other| file(other) == file(binary)).count();
        (self.binaries.len() > 1).then_some(if namesakes == 1 { file(binary) } else { binary })
    }

    /// A base command that is only flags goes after the program, and any other before a binary.
    fn program(&self, base: &[String], binary: Option<&str>) -> Vec<String> {
        let only_flags = base.first().is_none_or(|word| word.starts_with('-'));
        match binary {
            Some(binary) if base.iter().any(|word| word.contains(BINARY)) => {
                base.iter().map(|word| word.replace(BINARY, binary)).collect()
            }
            Some(binary) if only_flags => join(&[binary], base),
            Some(binary) => join(base, &[binary]),
            None if only_flags => join(self.framework().default_program(), base),
            None => base.to_vec(),
        }
    }
}
