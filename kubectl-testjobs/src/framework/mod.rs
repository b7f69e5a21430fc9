//! How each test framework lists tests, selects them and reports on them. This module does no I/O.

mod builtin;
mod capabilities;
mod cases;
mod coverage;
mod formats;
mod hint;
mod javascript;
mod junit;
mod location;
pub mod marks;
mod name;
mod output;
mod own;
mod paths;
mod reader;
mod reported;
mod shared;
mod shares;
mod subtests;
#[cfg(test)]
mod tests;
mod timing;
mod unloadable;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use self::builtin::BUILT_IN;
pub use self::builtin::pytest::{INSTALLED_CHECK, overlays_source, starts_pytest, without_launch};
use self::capabilities::Capabilities;
pub use self::capabilities::Resident;
pub use self::coverage::{Merge, Merged};
pub use self::name::Name;
use self::output::last_bytes;
pub use self::own::OwnReport;
pub use self::paths::{PathKind, PathSyntax};
use self::reader::{Parser, Selection};
pub use self::reader::{Reader, Reading};
pub use self::reported::{Report, Reported, Status, Unrunnable};
use self::shared::{counted, join, json_in, refuse_flags};
#[cfg(test)]
pub use self::shares::LogShare;
pub use self::unloadable::Unloadable;
use crate::model::{FrameworkConfig, PLACEHOLDER};

/// In the user's command, this placeholder stands for each `--binary`.
const BINARY: &str = "{binary}";

/// The byte limit of a batch whose selectors are separate arguments. The limit bounds the size of a
/// Job, and so of each watch event about the Job.
const SEPARATE_ARGUMENT_BYTES: usize = 128 << 10;

/// A framework that `--framework` can name.
struct BuiltIn {
    name: &'static str,
    open: fn(&FrameworkConfig) -> Box<dyn Framework + '_>,
}

/// Files that testjobs mounts into a test container, such as a framework's plugin.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    /// The name of the volume, which is mounted at `/NAME`.
    pub name: &'static str,
    /// The name and the text of each file.
    pub files: Vec<(&'static str, String)>,
}

impl Bundle {
    fn of(name: &'static str, files: &[(&'static str, &str)]) -> Self {
        Self { name, files: files.iter().map(|&(file, text)| (file, text.to_owned())).collect() }
    }
}

/// A command that prints the names of tests.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The group of every test that the command finds, if the output does not name groups.
    pub group: Option<String>,
    pub command: Vec<String>,
}

/// A test that was listed or named, as its framework identifies it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    /// The name that users see. No two tests of one listing share a name.
    pub name: String,
    pub group: Option<Arc<str>>,
    pub selector: String,
    /// Tests with the same unit must share a process, as the tests of a pytest `xdist_group` do.
    pub unit: Option<String>,
    /// See [`Test::bytes`](crate::model::Test::bytes).
    pub bytes: u32,
}

/// Which tests `--together` keeps in one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Together {
    File,
    Class,
}

/// The error for a listing that exited successfully, but whose log may not name every test.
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

/// One way to list and run tests. `program` is the command that starts the framework, before
/// testjobs adds arguments.
trait Framework {
    fn capabilities(&self) -> Capabilities;

    /// Refuses a program that would not run exactly the selected tests.
    fn check(&self, program: &[String]) -> Result<(), String>;

    /// The files to mount for a process whose tests may each run for `timeout`.
    fn bundle(&self, _program: &[String], _timeout: Duration) -> Option<Bundle> {
        None
    }

    /// How to merge the coverage data of the tests in `groups`, if the framework's processes
    /// deliver any. With `is_complete`, the data is that of all tests.
    fn merge(&self, _program: &[String], _groups: &[&str], _is_complete: bool) -> Option<Merge> {
        None
    }

    /// Adds flags to a base command, where the framework reads them as its own.
    fn with_flags(&self, base: &[String], flags: &[String]) -> Vec<String> {
        join(base, flags)
    }

    /// The command that prints the names of the tests.
    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String>;

    /// Parses the log of [`Self::list`]. Fails if the log may not name every test.
    fn listed(&self, log: &str) -> Result<Vec<Listed>, String>;

    /// The files that did not load, by the log of [`Self::list`]. If there are any, [`Self::listed`]
    /// has the tests that a plain run would run all the same.
    fn unloadable(&self, log: &str) -> Vec<Unloadable> {
        marks::unloadable(log)
    }

    /// The command that runs exactly the selected tests, which are all in `group`.
    fn run(&self, program: &[String], group: Option<&str>, selectors: &[&str]) -> Vec<String>;

    /// A parser for the log of [`Self::run`].
    fn parser(&self, selection: Selection) -> Box<dyn Parser>;
}

/// A test as one listing's log names it.
pub(crate) struct Listed {
    package: Option<String>,
    unit: Option<String>,
    selector: String,
    bytes: u32,
}

impl Listed {
    fn new(selector: impl Into<String>) -> Self {
        Self { package: None, unit: None, selector: selector.into(), bytes: 0 }
    }
}

// In these methods, `base` is the user's `-- COMMAND`, or empty. Error strings are shown to the
// user.
impl FrameworkConfig {
    /// Refuses settings that cannot work, before anything is created.
    pub fn check(&self, base: &[String]) -> Result<(), String> {
        if !self.capabilities().takes_binaries && !self.binaries.is_empty() {
            return Err(format!("{} takes no --binary: give its command after `--`", self.name));
        }
        if self.is_own() {
            return Ok(());
        }
        if base.iter().any(|word| word.contains(PLACEHOLDER)) {
            return Err("the framework selects each test: take {test} out of the command".into());
        }
        if self.binaries.is_empty() && base.iter().any(|word| word.contains(BINARY)) {
            return Err(format!(
                "the command has {BINARY}, but there is no --binary: add one for each test program"
            ));
        }
        let mut seen = HashSet::new();
        if let Some(twice) = self.binaries.iter().find(|binary| !seen.insert(*binary)) {
            return Err(format!("--binary {twice} is given twice: remove one"));
        }
        self.groups().try_for_each(|group| self.framework().check(&self.program(base, group)))
    }

    /// The base command with more flags for the framework.
    pub fn with_flags(&self, base: &[String], flags: &[String]) -> Vec<String> {
        // A wrapper must not get the flags, so they go after the place of the binary.
        let is_wrapper =
            !self.binaries.is_empty() && base.first().is_some_and(|it| !it.starts_with('-'));
        let base = if is_wrapper { self.program(base, Some(BINARY)) } else { base.to_vec() };
        self.framework().with_flags(&base, flags)
    }

    /// Environment variables for listing and for running, unless the user sets them.
    pub fn env(&self) -> &'static [(&'static str, &'static str)] {
        self.capabilities().env
    }

    /// The files to mount for listing or running tests that may each take `timeout`.
    pub fn bundle(&self, base: &[String], timeout: Duration) -> Option<Bundle> {
        self.framework().bundle(&self.program(base, self.groups().next().flatten()), timeout)
    }

    /// How to merge the coverage data of the tests in `groups`. With `is_complete`, the data is that
    /// of all tests.
    pub fn merge(&self, base: &[String], groups: &[&str], is_complete: bool) -> Option<Merge> {
        self.framework().merge(
            &self.program(base, self.groups().next().flatten()),
            groups,
            is_complete,
        )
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
        self.capabilities().no_tests_exit_code == Some(exit_code)
    }

    /// Whether a listing states its number of tests, so that a lost line is noticed.
    pub fn counts_its_list(&self) -> bool {
        self.capabilities().counts_its_list
    }

    /// Whether this release of testjobs knows the framework.
    pub fn is_known(&self) -> bool {
        self.own_report().is_some() || BUILT_IN.iter().any(|it| it.name == self.name)
    }

    /// Parses the logs of [`Self::listings`], which must be given in the same order.
    pub fn found(&self, logs: &[String]) -> Result<Vec<Found>, Unreadable> {
        let mut found = Vec::new();
        let mut names = HashSet::new();
        for (position, binary) in self.groups().enumerate() {
            let log = logs.get(position).map_or("", String::as_str);
            let unreadable = |why: String| Unreadable::new(binary, &why, log);
            let mut last: Option<Arc<str>> = None;
            let label = binary.and_then(|binary| self.label(binary));
            let listed = match self.framework().listed(log) {
                // A file that does not load can end the listing. The run then fails for that file.
                Err(_) if !self.framework().unloadable(log).is_empty() => Vec::new(),
                listed => listed.map_err(unreadable)?,
            };
            for Listed { package, unit, selector, bytes } in listed {
                let name = match package.as_deref().or(label) {
                    Some(prefix) => format!("{prefix}::{selector}"),
                    None => selector.clone(),
                };
                if !names.insert(name.clone()) {
                    return Err(unreadable(format!(
                        "there are two tests named {name}. Rename one of them"
                    )));
                }
                let group = package.as_deref().or(binary);
                if last.as_deref() != group {
                    last = group.map(Arc::from);
                }
                found.push(Found { name, group: last.clone(), selector, unit, bytes });
            }
        }
        Ok(found)
    }

    /// The test files that did not load, by the logs of [`Self::listings`].
    pub fn unloadable(&self, logs: &[impl AsRef<str>]) -> Vec<Unloadable> {
        Unloadable::tidy(
            logs.iter().flat_map(|log| self.framework().unloadable(log.as_ref())).collect(),
        )
    }

    /// Whether the logs of [`Self::listings`] say that a plugin or a hook has chosen the tests' order.
    pub fn is_ordered(&self, logs: &[String]) -> bool {
        self.has_resident() && logs.iter().any(|log| marks::is_ordered(log))
    }

    /// The tests that the user named, or `None` if only a listing can find their groups.
    pub fn named(&self, names: &[String]) -> Option<Vec<Found>> {
        let group = match self.binaries.as_slice() {
            [] if !self.capabilities().finds_groups => None,
            [binary] => Some(Arc::from(binary.as_str())),
            _ => return None,
        };
        let found = |name: &String| Found {
            name: name.clone(),
            group: group.clone(),
            selector: name.clone(),
            unit: None,
            bytes: 0,
        };
        Some(names.iter().map(found).collect())
    }

    /// The command that runs exactly these tests of one group.
    pub fn command(&self, base: &[String], group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let binary = group.filter(|_| !self.binaries.is_empty());
        self.framework().run(&self.program(base, binary), group, selectors)
    }

    pub fn has_resident(&self) -> bool {
        self.capabilities().resident.is_some()
    }

    pub fn starts_slowly(&self) -> bool {
        self.capabilities().starts_slowly
    }

    pub fn resident(&self, base: &[String], timeout: Duration) -> Option<Resident> {
        Some(self.capabilities().resident?(self, &self.program(base, None), timeout))
    }

    /// How many bytes of selectors one [`Self::command`] can take.
    pub fn batch_bytes(&self) -> usize {
        self.capabilities().batch_bytes
    }

    /// A key that is equal for tests of one group that are cheaper to run together, such as the
    /// tests of a file.
    pub fn family<'a>(&self, selector: &'a str) -> &'a str {
        (self.capabilities().family)(selector)
    }

    /// How many bytes of selectors one [`Self::command`] can take when its tests must share a
    /// process.
    pub fn most_bytes(&self) -> usize {
        let capabilities = self.capabilities();
        capabilities.most_bytes.unwrap_or(2 * capabilities.batch_bytes)
    }

    /// A key that is equal for the tests of one group that `--together` keeps in one process.
    pub fn scope<'a>(&self, together: Together, selector: &'a str) -> &'a str {
        (self.capabilities().scope)(together, selector)
    }

    /// Whether `--together file` could keep other tests with the test of this selector.
    pub fn can_share_a_file(&self, selector: &str) -> bool {
        self.scope(Together::File, selector) != selector
    }

    /// Whether this exit code means that nothing went wrong besides the reported test failures.
    pub fn means_only_failures(&self, exit_code: i32) -> bool {
        self.capabilities().only_failures_exit_code == Some(exit_code)
    }

    pub fn reader(&self, selectors: &[&str]) -> Reader {
        Reader::new(Selection::new(selectors), |selection| self.framework().parser(selection))
    }

    fn capabilities(&self) -> Capabilities {
        self.framework().capabilities()
    }

    fn framework(&self) -> Box<dyn Framework + '_> {
        if let Some(own) = self.own_report() {
            return Box::new(own);
        }
        let built_in = BUILT_IN.iter().find(|it| it.name == self.name);
        (built_in.expect("input and the store let in only known frameworks").open)(self)
    }

    /// The groups that are listed separately: each binary, or else one `None` for the base command.
    fn groups(&self) -> impl Iterator<Item = Option<&str>> {
        let base = self.binaries.is_empty().then_some(None);
        self.binaries.iter().map(|binary| Some(binary.as_str())).chain(base)
    }

    /// The prefix for the names of a binary's tests: the file name if that is unique, else the
    /// path. A single binary needs no prefix.
    fn label<'a>(&self, binary: &'a str) -> Option<&'a str> {
        fn file(path: &str) -> &str {
            path.rsplit_once('/').map_or(path, |(_, file)| file)
        }
        let namesakes = self.binaries.iter().filter(|other| file(other) == file(binary)).count();
        (self.binaries.len() > 1).then_some(if namesakes == 1 { file(binary) } else { binary })
    }

    /// Combines the base command with the binary or the default program. A base command of only
    /// flags goes after the program. Any other base command wraps the binary.
    fn program(&self, base: &[String], binary: Option<&str>) -> Vec<String> {
        let only_flags = base.first().is_none_or(|word| word.starts_with('-'));
        match binary {
            Some(binary) if base.iter().any(|word| word.contains(BINARY)) => {
                base.iter().map(|word| word.replace(BINARY, binary)).collect()
            }
            Some(binary) if only_flags => join(&[binary], base),
            Some(binary) => join(base, &[binary]),
            None if only_flags => join(self.capabilities().default_program, base),
            None => base.to_vec(),
        }
    }
}
