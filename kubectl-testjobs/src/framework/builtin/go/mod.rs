//! Go's `testing` package, through `go test` or in prebuilt binaries.
//!
//! Both run with `-test.v=test2json`, which starts Go's own lines with a control character. That
//! output is as reliable as `-json`, and stays readable for people.

mod cover;
mod packages;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::framework::output::{Output, last_bytes, seconds};
use crate::framework::reader::{Parser, Selection};
use crate::framework::shared::exact_pattern;
use crate::framework::subtests::Subtests;
use crate::framework::timing::Change;
use crate::framework::{
    BuiltIn, Bundle, Capabilities, Framework, Listed, Merge, PathKind, PathSyntax, Reported,
    Status, Unloadable, join, refuse_flags,
};
use crate::model::FrameworkConfig;

const MARK: char = '\x16';
const MARKED_OUTPUT: &str = "-test.v=test2json";
const BENCHMARK: &str = "Benchmark";

/// How a panic's message ends when the panic came from a test's own goroutine.
const RECOVERED: [&str; 2] = [" [recovered]", " [recovered, repanicked]"];

/// Bounds the search for a test's name in a line of other output.
const LONGEST_NAME: usize = 4096;

const PATHS: PathSyntax = PathSyntax::new(
    PathKind::GoPackages,
    "-a -v -x -race -msan -asan -short -cover -failfast -trimpath -fullpath",
);

pub const FRAMEWORK: BuiltIn = BuiltIn {
    name: "go",
    open: |config| {
        if config.binaries.is_empty() { Box::new(GoTest(config)) } else { Box::new(Prebuilt) }
    },
};

/// Runs `go test` on source code. Each package is a group.
struct GoTest<'a>(&'a FrameworkConfig);

/// Runs binaries that `go test -c` has built.
struct Prebuilt;

impl Framework for GoTest<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            default_program: &["go", "test"],
            paths: Ok(PATHS),
            finds_groups: true,
            ..Capabilities::DEFAULT
        }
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
                "every Job would run all of {packages}: give it before the -- instead, or as listArgs in a suite"
            )),
            _ => Ok(()),
        }
    }

    fn bundle(&self, program: &[String], _timeout: Duration) -> Option<Bundle> {
        cover::is_measured(split_at_args(program).0).then(cover::bundle)
    }

    fn merge(&self, program: &[String], groups: &[&str], is_complete: bool) -> Option<Merge> {
        Some(cover::merge(
            split_at_args(program).0,
            is_complete.then_some((&self.0.list_args, groups)),
        ))
    }

    fn with_flags(&self, base: &[String], flags: &[String]) -> Vec<String> {
        let ((go, args), (flags, more_args)) = (split_at_args(base), split_at_args(flags));
        // The command takes `-args` only once.
        let more_args = more_args.get(usize::from(!args.is_empty())..).unwrap_or_default();
        [go, flags, args, more_args].concat()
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
        let packages = packages::parse(log)?;
        if packages.is_empty() {
            return Err("the output names no Go package. Check --workdir and the packages".into());
        }
        let mut listed = Vec::new();
        for (package, packages::Package { output, state, .. }) in packages {
            let test = |name| Listed { package: Some(package.clone()), ..Listed::new(name) };
            match state {
                packages::State::Listed => listed.extend(names(&output).map(test)),
                packages::State::Failed => {}
                packages::State::Unfinished => {
                    return Err(format!("the listing of {package} does not end as it should"));
                }
            }
        }
        Ok(listed)
    }

    fn unloadable(&self, log: &str) -> Vec<Unloadable> {
        packages::unloadable(log)
    }

    fn run(&self, program: &[String], group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let (go, args) = split_at_args(program);
        let run = format!("-run={}", exact_pattern(selectors));
        // Without `-count` Go would use cached results, and without `-timeout` Go would stop a test
        // after ten minutes.
        let flags = ["-v", "-json=false", "-count=1", "-timeout=0", &run, group.unwrap_or(".")];
        let mut go = cover::measure(go, "-coverprofile");
        // Without the listing's build tags, a listed test might not be compiled.
        go.extend(self.0.list_args.iter().filter(|word| word.starts_with("-tags=")).cloned());
        [join(&go, &flags), join(&["-args", MARKED_OUTPUT], args.get(1..).unwrap_or_default())]
            .concat()
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Log::boxed(selection)
    }
}

impl Framework for Prebuilt {
    fn capabilities(&self) -> Capabilities {
        Capabilities { takes_binaries: true, ..Capabilities::DEFAULT }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        refuse_flags(program, &["-test.run", "-test.skip", "-test.list"])
    }

    fn bundle(&self, program: &[String], _timeout: Duration) -> Option<Bundle> {
        cover::is_measured(program).then(cover::bundle)
    }

    fn merge(&self, program: &[String], _groups: &[&str], _is_complete: bool) -> Option<Merge> {
        Some(cover::merge(program, None))
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        [&join(program, &["-test.list=."]), list_args].concat()
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        Ok(names(log).map(Listed::new).collect())
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let run = format!("-test.run={}", exact_pattern(selectors));
        // Make a test that calls `os.Exit(0)` fail, as `go test` does.
        join(
            &cover::measure(program, "-test.coverprofile"),
            &[MARKED_OUTPUT, "-test.paniconexit0", &run],
        )
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        Log::boxed(selection)
    }
}

/// Since 1.27, Go puts ^O and ^N around an error, and an escape before each mark or escape that a test logs.
fn without_error_marks(line: &str) -> Cow<'_, str> {
    static MARKS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("\x1b(\x1b)|\x1b[\x0e\x0f\x16]|[\x0e\x0f]").expect("a valid pattern")
    });
    MARKS.replace_all(line, "$1")
}

/// Splits a command before `-args`. The rest of the command is for the test binary.
fn split_at_args(program: &[String]) -> (&[String], &[String]) {
    program.split_at(program.iter().position(|word| word == "-args").unwrap_or(program.len()))
}

/// Whether Go would list a function of this name.
fn is_listed(name: &str) -> bool {
    let rest = ["Test", "Example", "Fuzz", BENCHMARK].iter().find_map(|it| name.strip_prefix(it));
    // `TestMain` may print its own name with no newline, directly before the first test's name.
    let is_set_up = name.strip_prefix("TestMain").is_some_and(|it| it.is_empty() || is_listed(it));
    !is_set_up
        && rest.is_some_and(|rest| {
            !rest.starts_with(char::is_lowercase)
                && rest.chars().all(|c| c == '_' || c.is_alphanumeric())
        })
}

/// The test name at the end of a line, if there is one.
fn last_name(line: &str) -> Option<&str> {
    let word = line.rsplit(|c: char| c != '_' && !c.is_alphanumeric()).next()?;
    let word = last_bytes(word, LONGEST_NAME);
    word.match_indices(['T', 'E', 'F', 'B']).map(|(at, _)| &word[at..]).find(|it| is_listed(it))
}

/// The tests in the output of `-test.list`, which is mixed with whatever `TestMain` printed.
///
/// Output without a final newline shares its line with the next name. Such a line looks the same as
/// output that happens to end like a name, so both count. A wrong name is noticed when it gets no
/// result, whereas a lost name would go unnoticed.
fn names(output: &str) -> impl Iterator<Item = &str> {
    let lines: Vec<&str> = output.lines().collect();
    let is_whole = |line: &str| last_name(line) == Some(line);
    let mut seen: HashSet<&str> = lines.iter().copied().filter(|line| is_whole(line)).collect();
    let end = lines.iter().rposition(|line| is_whole(line)).map_or(lines.len(), |last| last + 1);
    let name = move |line| last_name(line).filter(|&name| name == line || seen.insert(name));
    lines.into_iter().take(end).filter_map(name).filter(|name| !name.starts_with(BENCHMARK))
}

#[derive(Default)]
struct Test {
    running: bool,
    /// How many of the test's parallel subtests are waiting to continue.
    paused_subtests: usize,
    has_failed_subtest: bool,
    subtests: Subtests,
    ended: Option<(Status, Option<Duration>)>,
    output: Output,
}

impl Test {
    fn reported(self) -> Reported {
        let mut reported = match self.ended {
            Some((status, duration)) if status == Status::Failed || !self.running => {
                self.output.report(status, duration)
            }
            _ if self.has_failed_subtest => self.output.unconfirmed(Status::Failed, None),
            _ if self.running => Reported::Started,
            _ => Reported::Nothing,
        };
        // `cases_say_all` stays false, since Go's output does not show whether a test with a failed
        // subtest also failed by itself.
        if let Reported::Ended(report) | Reported::Unconfirmed(report) = &mut reported {
            report.cases = self.subtests.into_cases();
        }
        reported
    }
}

struct Log {
    selection: Selection,
    tests: Vec<Test>,
    /// The test whose output is arriving. The output of a panic comes after the test's result line.
    current: Option<usize>,
    /// Whether the last line began with one test's output and ended in Go's status line for another
    /// test.
    mixed: bool,
    changes: Vec<Change>,
}

impl Log {
    fn boxed(selection: Selection) -> Box<dyn Parser> {
        let tests = selection.states();
        Box::new(Self { tests, selection, current: None, mixed: false, changes: Vec::new() })
    }

    fn output(&mut self, line: &str) {
        let Some(test) = self.current else { return };
        let Test { output, subtests, .. } = &mut self.tests[test];
        output.push(line);
        if line.starts_with("panic: ") || (line.starts_with("    ") && line.contains(".go:")) {
            output.set_message(line);
            subtests.set_message(line);
        }
        // Go reports a test's own panic as that test's failure, and then ends the process. The tests
        // that were running beside that test are not to blame, and must run again.
        let has_failed = matches!(self.tests[test].ended, Some((Status::Failed, _)));
        if has_failed && RECOVERED.iter().any(|end| line.ends_with(end)) {
            for other in self.tests.iter_mut().filter(|other| other.ended.is_none()) {
                other.running = false;
            }
        }
    }

    /// Handles one of Go's own lines, such as `=== RUN   TestA/sub` or `--- PASS: TestA (0.01s)`.
    fn marked(&mut self, line: &str) {
        let mut words = line.split_whitespace().skip(1);
        let (action, name) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let top = name.split('/').next().unwrap_or_default();
        self.current = self.selection.position(top);
        let Some(position) = self.current else { return };
        let test = &mut self.tests[position];
        let status = match action {
            "PASS:" => Some(Status::Passed),
            "FAIL:" => Some(Status::Failed),
            "SKIP:" => Some(Status::Skipped),
            _ => None,
        };
        let duration = words.next().and_then(|it| seconds(it.trim_matches(['(', 's', ')'])));
        if top != name && action == "RUN" {
            test.subtests.begin(name);
        }
        test.subtests.switch_to(name);
        if top != name {
            if let Some(status) = status {
                test.subtests.end(name, status, duration);
            }
            if action == "FAIL:" {
                test.output.push(line);
                test.has_failed_subtest = true;
            }
            match action {
                "PAUSE" => test.paused_subtests += 1,
                "CONT" => test.paused_subtests = test.paused_subtests.saturating_sub(1),
                "NAME" => return,
                _ => {}
            }
            let is_working = matches!(action, "RUN" | "CONT") || test.paused_subtests == 0;
            let change = if is_working { Change::Dequeued } else { Change::Queued };
            self.changes.push(change(position));
            return;
        }
        if matches!(action, "RUN" | "CONT" | "PAUSE") {
            test.running = action != "PAUSE";
            let change = if test.running { Change::Began } else { Change::Paused };
            return self.changes.push(change(position));
        }
        let Some(status) = status else { return };
        test.running = false;
        self.changes.push(Change::Ended(position));
        // With `-cpu` a test runs several times, and any failure fails the test.
        if !matches!(test.ended, Some((Status::Failed, _))) {
            test.ended = Some((status, duration));
        }
    }
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        self.mixed = false;
        let line = &*without_error_marks(line);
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

    fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    fn owner(&self) -> Option<usize> {
        self.current.filter(|_| !self.mixed)
    }

    fn updated(&self, of: &mut dyn FnMut(usize)) {
        self.current.into_iter().for_each(of);
    }

    fn readable<'a>(&self, line: &'a str) -> Option<Cow<'a, str>> {
        let line = without_error_marks(line);
        match line.rsplit_once(MARK) {
            None => Some(line),
            Some(("", marked)) => {
                (!marked.starts_with("=== NAME")).then(|| marked.to_owned().into())
            }
            Some((output, _)) => Some(output.replace(MARK, "").into()),
        }
    }

    fn finish(self: Box<Self>) -> Vec<Reported> {
        self.selection.per_selector(self.tests.into_iter().map(Test::reported))
    }
}
