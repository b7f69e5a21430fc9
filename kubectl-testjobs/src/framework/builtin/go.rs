//! Go's `testing`, through `go test` or in prebuilt binaries.
//!
//! Both print text with `-test.v=test2json`, which marks the framework's own lines with a control
//! character. That is as sure as `-json`, and people can read it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use crate::framework::output::{Output, seconds};
use crate::framework::reader::{Parser, Selection};
use crate::framework::{BuiltIn, Framework, Listed, Reported, Status, join, refuse_flags};

const MARK: char = '\x16';
const MARKED_OUTPUT: &str = "-test.v=test2json";

pub const FRAMEWORK: BuiltIn = BuiltIn {
    name: "go",
    open: |config| if config.binaries.is_empty() { Box::new(Source) } else { Box::new(Prebuilt) },
};

/// `go test` on source code. Each package is a group.
struct Source;

/// Binaries from `go test -c`.
struct Prebuilt;

impl Framework for Source {
    fn finds_groups(&self) -> bool {
        true
    }

    fn default_program(&self) -> &'static [&'static str] {
        &["go", "test"]
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        let (go, _) = split_at_args(program);
        refuse_flags(go, &["-run", "-skip", "-list", "-json", "-c"])?;
        if let Some(binary) =
            go.first().filter(|word| word.rsplit_once('.').is_some_and(|(_, it)| it == "test"))
        {
            return Err(format!("give a prebuilt test program as --binary {binary}"));
        }
        let is_packages =
            |word: &str| word == "." || word.starts_with("./") || word.ends_with("...");
        let is_flag = |word: &str| word.starts_with('-');
        let has_value = |flag: &str| ["-C", "-coverpkg", "-coverprofile", "-exec"].contains(&flag);
        match go.windows(2).find(|w| is_packages(&w[1]) && !is_flag(&w[1]) && !has_value(&w[0])) {
            Some([_, packages]) => Err(format!(
                "every Job would run all of {packages}: move it from the command to --list-arg"
            )),
            _ => Ok(()),
        }
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        let (go, args) = split_at_args(program);
        let mut command = [&join(go, &["-json", "-list=."]), list_args].concat();
        if list_args.iter().all(|word| word.starts_with('-')) {
            command.push("./...".into());
        }
        join(&command, args)
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Event {
            action: String,
            package: String,
            #[serde(default)]
            output: String,
        }
        let mut packages = BTreeMap::<String, (String, bool)>::new();
        for line in log.lines().filter(|line| line.contains(r#""Package":"#)) {
            let event: Event =
                serde_json::from_str(line).map_err(|error| format!("{error} in {line:.200}"))?;
            let (output, complete) = packages.entry(event.package).or_default();
            if !event.output.starts_with("ok  \t") {
                output.push_str(&event.output);
            }
            *complete = matches!(event.action.as_str(), "pass" | "skip");
        }
        if packages.is_empty() {
            return Err("it names no package".into());
        }
        let mut listed = Vec::new();
        for (package, (output, complete)) in packages {
            if !complete {
                return Err(format!("the listing of {package} did not succeed"));
            }
            let test = |name| Listed { package: Some(package.clone()), ..Listed::new(name) };
            listed.extend(names(&output).map(test));
        }
        Ok(listed)
    }

    fn run(&self, program: &[String], group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let (go, args) = split_at_args(program);
        let run = format!("-run={}", pattern(selectors));
        // Go would otherwise answer from its cache, and stop a test after ten minutes.
        let flags = ["-v", "-json=false", "-count=1", "-timeout=0", &run, group.unwrap_or(".")];
        [join(go, &flags), join(&["-args", MARKED_OUTPUT], args.get(1..).unwrap_or_default())]
            .concat()
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Log::boxed(selection)
    }
}

impl Framework for Prebuilt {
    fn takes_binaries(&self) -> bool {
        true
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, &["-test.run", "-test.skip", "-test.list"])
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        [&join(program, &["-test.list=."]), list_args].concat()
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        Ok(names(log).map(Listed::new).collect())
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let run = format!("-test.run={}", pattern(selectors));
        // As under `go test`, a test that calls os.Exit(0) fails.
        join(program, &[MARKED_OUTPUT, "-test.paniconexit0", &run])
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Log::boxed(selection)
    }
}

/// What follows `-args` is for the test binary.
fn split_at_args(program: &[String]) -> (&[String], &[String]) {
    program.split_at(program.iter().position(|word| word == "-args").unwrap_or(program.len()))
}

fn pattern(selectors: &[&str]) -> String {
    let names: Vec<_> = selectors.iter().map(|name| regex::escape(name)).collect();
    format!("^({})$", names.join("|"))
}

/// Whether Go would take a function of this name for a test. Benchmarks are left out.
fn is_test(name: &str) -> bool {
    let rest = ["Test", "Example", "Fuzz"].iter().find_map(|kind| name.strip_prefix(kind));
    name != "TestMain"
        && rest.is_some_and(|rest| {
            !rest.starts_with(char::is_lowercase)
                && rest.chars().all(|c| c == '_' || c.is_alphanumeric())
        })
}

/// The tests in what a binary printed for `-test.list`, among whatever its set-up printed.
fn names(output: &str) -> impl Iterator<Item = &str> {
    // Set-up that prints no last newline shares its line with the first test.
    let before = output.lines().take_while(|line| !is_test(line)).last().unwrap_or_default();
    let first =
        before.match_indices(['T', 'E', 'F']).map(|(at, _)| &before[at..]).find(|it| is_test(it));
    first.into_iter().chain(output.lines().filter(|line| is_test(line)))
}

#[derive(Default)]
struct Test {
    running: bool,
    has_failed_subtest: bool,
    ended: Option<(Status, Option<Duration>)>,
    output: Output,
}

struct Log {
    selection: Selection,
    tests: Vec<Test>,
    /// Whose output is arriving. A panic's comes after the test's report.
    current: Option<usize>,
    /// The last line began with one test's output, and ended in Go's words about another.
    mixed: bool,
}

impl Log {
    fn boxed(selection: Selection) -> Box<dyn Parser> {
        Box::new(Self { tests: selection.states(), selection, current: None, mixed: false })
    }

    fn output(&mut self, line: &str) {
        let Some(test) = self.current else { return };
        let output = &mut self.tests[test].output;
        output.push(line);
        if line.starts_with("panic: ") || (line.starts_with("    ") && line.contains(".go:")) {
            output.set_message(line);
        }
    }

    /// A line such as `=== RUN   TestA/sub` or `--- PASS: TestA (0.01s)`.
    fn marked(&mut self, line: &str) {
        let mut words = line.split_whitespace().skip(1);
        let (action, name) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let top = name.split('/').next().unwrap_or_default();
        self.current = self.selection.position(top);
        let Some(test) = self.current.map(|test| &mut self.tests[test]) else { return };
        if top != name {
            if action == "FAIL:" {
                test.output.push(line);
                test.has_failed_subtest = true;
            }
            return;
        }
        let status = match action {
            "RUN" | "CONT" | "PAUSE" => return test.running = action != "PAUSE",
            "PASS:" => Status::Passed,
            "FAIL:" => Status::Failed,
            "SKIP:" => Status::Skipped,
            _ => return,
        };
        test.running = false;
        // With -cpu a test runs several times, and one failure is enough.
        if !matches!(test.ended, Some((Status::Failed, _))) {
            let duration = words.next().and_then(|it| seconds(it.trim_matches(['(', 's', ')'])));
            test.ended = Some((status, duration));
        }
    }
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        self.mixed = false;
        match line.rsplit_once(MARK) {
            None => self.output(line),
            Some((output, marked)) => {
                let (printer, printed) = (self.current, !output.trim().is_empty());
                if printed {
                    self.output(output);
                }
                self.marked(marked);
                self.mixed = printed && printer.is_some() && printer != self.current;
            }
        }
    }

    fn owner(&self) -> Option<usize> {
        self.current.filter(|_| !self.mixed)
    }

    fn news(&self, of: &mut dyn FnMut(usize)) {
        self.current.into_iter().for_each(of);
    }

    fn readable<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        match line.rsplit_once(MARK) {
            None => Some(line.into()),
            Some(("", marked)) => (!marked.starts_with("=== NAME")).then(|| marked.into()),
            Some((output, _)) => Some(output.replace(MARK, "").into()),
        }
    }

    fn finish(self: Box<Self>) -> Vec<Reported> {
        self.selection.answers(self.tests.into_iter().map(|test| match test.ended {
            Some((status, duration)) if status == Status::Failed || !test.running => {
                test.output.report(status, duration)
            }
            _ if test.has_failed_subtest => test.output.unconfirmed(Status::Failed, None),
            _ if test.running => Reported::Started,
            _ => Reported::Nothing,
        }))
    }
}
