//! `CTest`. Results come from its `JUnit` XML report.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::framework::formats::{Dialect, Entry, Format, Step, files};
use crate::framework::reader::{Parser, Selection};
use crate::framework::shared::exact_pattern;
use crate::framework::{
    BuiltIn, Bundle, Capabilities, Framework, Listed, Status, Together, join, json_in, refuse_flags,
};

pub const FRAMEWORK: BuiltIn = BuiltIn { name: "ctest", open: |_| Box::new(Ctest) };

const REPORT: &str = "/tmp/testjobs-ctest.xml";

/// The `--repeat` flags are refused because the report shows only a test's last try.
const REFUSED: &str = "-R --tests-regex -I --tests-information -U --union --tests-from-file \
    --rerun-failed -N --show-only --output-junit --stop-on-failure -Q --quiet --repeat \
    --repeat-until-fail -S --script -D --dashboard --build-and-test";

static STEP: LazyLock<Regex> = LazyLock::new(|| {
    let ended = r"[0-9]+/[0-9]+ Test +#[0-9]+: (?<ended>.*?) \.+(   |\*\*\*)(?<how>.*)";
    Regex::new(&format!("^ *(Start +[0-9]+: (?<began>.*)|{ended})$")).expect("a valid pattern")
});

struct Ctest;

impl Framework for Ctest {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            default_program: &["ctest"],
            // The list is JSON, which does not parse if a part is missing.
            counts_its_list: true,
            // `CMake` compiles a pattern into at most 32 KiB, with 7 more bytes for each name.
            batch_bytes: 8 << 10,
            scope,
            ..Capabilities::DEFAULT
        }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        let own = program.iter().rposition(|word| word.rsplit('/').next() == Some("ctest"));
        refuse_flags(&program[own.unwrap_or(0)..], &REFUSED.split(' ').collect::<Vec<_>>())
    }

    fn bundle(&self, _program: &[String], _timeout: Duration) -> Option<Bundle> {
        Some(files::bundle())
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        join(&join(program, &["--show-only=json-v1"]), list_args)
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        let List { tests } = json_in(log, "{\n  \"backtraceGraph\"")?;
        let required: HashSet<_> =
            tests.iter().flat_map(|it| it.get("FIXTURES_REQUIRED")).collect();
        // CTest runs a clean-up test after the tests that need its fixture. Run alone, the clean-up
        // would find nothing to clean.
        let is_cleanup = |it: &Test| it.get("FIXTURES_CLEANUP").any(|it| required.contains(it));
        let tests: Vec<&Test> = tests.iter().filter(|it| !is_cleanup(it)).collect();
        let (units, mut names) = (Units::new(&tests), HashSet::new());
        // Tests in two folders may share a name. They cannot be selected separately, so they count
        // as one test.
        let distinct = tests.iter().filter(|test| names.insert(&test.name));
        Ok(distinct
            .map(|it| Listed { unit: units.of(&it.name), ..Listed::new(&it.name) })
            .collect())
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let pattern = exact_pattern(selectors);
        let ours = ["--output-on-failure", "--output-junit", REPORT, "--tests-regex", &pattern];
        files::wrap(REPORT, &join(program, &ours))
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        let dialect = Dialect { place, has_cases: false, step, ..Dialect::ALONE };
        files::parser(Format::Junit, REPORT, dialect, selection)
    }
}

/// A class is a `GoogleTest` suite, in the names that `gtest_discover_tests` gives.
fn scope(together: Together, selector: &str) -> &str {
    let suite = selector.split_once('.').filter(|_| together == Together::Class);
    suite.map_or("", |(suite, _)| suite)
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
    /// The items of a list-valued property.
    fn get(&self, name: &'static str) -> impl Iterator<Item = &str> {
        let lists = self.properties.iter().filter(move |it| it.name == name);
        lists.filter_map(|it| it.value.as_array()).flatten().filter_map(Value::as_str)
    }
}

/// The sets of tests that `DEPENDS` connects. Each set must share a process, because `DEPENDS` only
/// orders tests and does not add them to a run.
struct Units<'a> {
    /// A union-find forest: each test points to another test of its set, and the root points to
    /// itself.
    links: HashMap<&'a str, &'a str>,
}

impl<'a> Units<'a> {
    fn new(tests: &[&'a Test]) -> Self {
        let mut units = Self { links: HashMap::new() };
        let by_name: HashMap<&str, &Test> = tests.iter().map(|&it| (&*it.name, it)).collect();
        for test in tests {
            // CTest lists a fixture's set-up as a dependency too, but does add the set-up to a run.
            let is_fixture = |other: &Test| {
                let required = |set_up| test.get("FIXTURES_REQUIRED").any(|it| it == set_up);
                other.get("FIXTURES_SETUP").any(required)
            };
            for other in test.get("DEPENDS") {
                if by_name.get(other).is_some_and(|other| !is_fixture(other)) {
                    let (a, b) = (units.root(&test.name), units.root(other));
                    units.links.extend([(a, b), (b, b)]);
                }
            }
        }
        units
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

/// `CTest` reports a missing program, a missing file and a failed fixture as skips, although they
/// fail the run. Such entries are corrected to failures.
fn place(selection: &Selection, entry: &mut Entry) -> Option<usize> {
    let last_line = entry.details.lines().map(str::trim).rfind(|line| !line.is_empty());
    let is_meant = entry.message.as_ref().is_none_or(|why| why.starts_with("SKIP_"));
    if entry.status == Status::Skipped && !is_meant {
        entry.status = Status::Failed;
        entry.message = last_line.map(str::to_owned).or(entry.message.take());
    } else if entry.message.as_ref().is_none_or(|why| why == "Failed") {
        entry.message = last_line.map(str::to_owned);
    }
    // The XML parser trims the spaces around a name.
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
