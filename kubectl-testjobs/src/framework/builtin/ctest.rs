//! `CTest`, by way of its `JUnit` report.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::framework::formats::{Dialect, Entry, Format, Step, files};
use crate::framework::reader::{Parser, Selection};
use crate::framework::{
    BuiltIn, Bundle, Framework, Listed, Status, Together, join, json_in, refuse_flags,
};

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "ctest", open: |_| Box::new(Ctest) };

const REPORT: &str = "/tmp/testjobs-ctest.xml";

/// The repeats are among them because the report shows only a test's last try.
const REFUSED: &str = "-R --tests-regex -I --tests-information -U --union --tests-from-file \
    --rerun-failed -N --show-only --output-junit --stop-on-failure -Q --quiet --repeat \
    --repeat-until-fail -S --script -D --dashboard --build-and-test";

static STEP: LazyLock<Regex> = LazyLock::new(|| {
    let ended = r"[0-9]+/[0-9]+ Test +#[0-9]+: (?<ended>.*?) \.+(   |\*\*\*)(?<how>.*)";
    Regex::new(&format!("^ *(Start +[0-9]+: (?<began>.*)|{ended})$")).expect("a valid pattern")
});

struct Ctest;

impl Framework for Ctest {
    fn default_program(&self) -> &'static [&'static str] {
        &["ctest"]
    }

    /// A list that lacks anything is not JSON.
    fn counts_its_list(&self) -> bool {
        true
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        let own = program.iter().rposition(|word| word.rsplit('/').next() == Some("ctest"));
        refuse_flags(&program[own.unwrap_or(0)..], &REFUSED.split(' ').collect::<Vec<_>>())
    }

    fn bundle(&self, _timeout: Duration) -> Option<Bundle> {
        Some(files::bundle())
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        join(&join(program, &["--show-only=json-v1"]), list_args)
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        let List { tests } = json_in(log, "{\n  \"backtraceGraph\"")?;
        let required: HashSet<_> =
            tests.iter().flat_map(|it| it.get("FIXTURES_REQUIRED")).collect();
        // CTest runs it after each test that needs its fixture. Alone it would find nothing to clean.
        let is_cleanup = |it: &Test| it.get("FIXTURES_CLEANUP").any(|it| required.contains(it));
        let tests: Vec<&Test> = tests.iter().filter(|it| !is_cleanup(it)).collect();
        let (ties, mut names) = (Ties::new(&tests), HashSet::new());
        // Tests of two folders may share a name. They cannot be selected apart, and so are one.
        let distinct = tests.iter().filter(|test| names.insert(&test.name));
        Ok(distinct.map(|it| Listed { tie: ties.of(&it.name), ..Listed::new(&it.name) }).collect())
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let names: Vec<String> = selectors.iter().map(|name| regex::escape(name)).collect();
        let pattern = format!("^({})$", names.join("|"));
        let ours = ["--output-on-failure", "--output-junit", REPORT, "--tests-regex", &pattern];
        files::wrap(REPORT, &join(program, &ours))
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        let dialect = Dialect { place, has_cases: false, step, ..Dialect::ALONE };
        files::parser(Format::Junit, REPORT, dialect, selection)
    }

    /// `CMake` compiles a pattern into at most 32 KiB, with 7 more bytes for each name.
    fn batch_bytes(&self) -> usize {
        8 << 10
    }

    /// A class is a suite, as `gtest_discover_tests` names them.
    fn scope<'a>(&self, together: Together, selector: &'a str) -> &'a str {
        let suite = selector.split_once('.').filter(|_| together == Together::Class);
        suite.map_or("", |(suite, _)| suite)
    }
}

#[derive(Deserialize)]
struct List {
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

impl Test {
    /// The items of a property that is a list.
    fn get(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let lists = self.properties.iter().filter(move |it| it.name == name);
        lists.filter_map(|it| it.value.as_array()).flatten().filter_map(Value::as_str)
    }
}

/// The tests that `DEPENDS` joins. It only orders tests, and does not bring them along.
struct Ties<'a> {
    /// Each test of a set points to another, up to one that points to itself.
    links: HashMap<&'a str, &'a str>,
}

impl<'a> Ties<'a> {
    fn new(tests: &[&'a Test]) -> Self {
        let mut ties = Self { links: HashMap::new() };
        let by_name: HashMap<&str, &Test> = tests.iter().map(|&it| (&*it.name, it)).collect();
        for test in tests {
            // CTest does bring a fixture's set-up along, and shows that as a dependency too.
            let is_fixture = |other: &Test| {
                let required = |set_up| test.get("FIXTURES_REQUIRED").any(|it| it == set_up);
                other.get("FIXTURES_SETUP").any(required)
            };
            for other in test.get("DEPENDS") {
                if by_name.get(other).is_some_and(|other| !is_fixture(other)) {
                    let (a, b) = (ties.root(&test.name), ties.root(other));
                    ties.links.extend([(a, b), (b, b)]);
                }
            }
        }
        ties
    }

    fn root(&self, mut name: &'a str) -> &'a str {
        while let Some(&next) = self.links.get(name).filter(|&&next| next != name) {
            name = next;
        }
        name
    }

    fn of(&self, name: &'a str) -> Option<String> {
        self.links.contains_key(name).then(|| self.root(name).to_owned())
    }
}

/// A missing program or file and a failed fixture are written as skips, though they fail the run.
fn place(selection: &Selection, entry: &mut Entry) -> Option<usize> {
    let last_line = entry.details.lines().map(str::trim).rfind(|line| !line.is_empty());
    let is_meant = entry.message.as_ref().is_none_or(|why| why.starts_with("SKIP_"));
    if entry.status == Status::Skipped && !is_meant {
        entry.status = Status::Failed;
        entry.message = last_line.map(str::to_owned).or(entry.message.take());
    } else if entry.message.as_ref().is_none_or(|why| why == "Failed") {
        entry.message = last_line.map(str::to_owned);
    }
    // The report's reader drops the spaces around a name.
    let padded = || selection.names().iter().position(|name| name.trim() == entry.name);
    selection.position(&entry.name).or_else(padded)
}

fn step(selection: &Selection, line: &str) -> Option<Step> {
    let parts = STEP.captures(line)?;
    if let Some(name) = parts.name("began") {
        return selection.position(name.as_str()).map(Step::Began);
    }
    let test = Some(selection.position(&parts["ended"])?);
    let is_good =
        ["Passed", "Skipped", "Not Run (Disabled)"].map(|it| parts["how"].starts_with(it));
    Some(if is_good.contains(&true) { Step::Ended(test) } else { Step::Failed(test) })
}
