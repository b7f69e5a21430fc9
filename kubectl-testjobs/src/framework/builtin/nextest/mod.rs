//! cargo-nextest. Results come from its `JUnit` XML report. A test is named as nextest prints it:
//! the binary's id, a space, and the test's name.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::Deserialize;

use crate::framework::formats::{Dialect, Entry, Format, Step, files};
use crate::framework::reader::{Parser, Selection};
use crate::framework::{
    BuiltIn, Bundle, Capabilities, Framework, Listed, PathKind, PathSyntax, Status, Together,
    counted, join, json_in, refuse_flags,
};
use crate::model::FrameworkConfig;

const PATHS: PathSyntax = PathSyntax::new(
    PathKind::RustNames,
    "-r -v --workspace --all --lib --bins --tests --examples --benches --all-targets \
     --all-features --release --locked --frozen --offline --ignore-default-filter --exact",
);

pub const FRAMEWORK: BuiltIn =
    BuiltIn { name: "nextest", open: |config| Box::new(Nextest(config)) };

const CONFIG: &str = "--tool-config-file=testjobs:/testjobs-report/nextest.toml";
const REPORTS: &str = "/tmp/testjobs-nextest/**/*.xml";

/// nextest's exit code when tests failed. A failed set-up script or an unwritable report gives a
/// different code.
const TEST_RUN_FAILED: i32 = 100;

/// The default time after which nextest reports a test as slow.
const USUALLY_SLOW: Duration = Duration::from_mins(1);

/// The start of libtest's summary line when no test failed.
const CLEAN_END: &str = "test result: ok. ";

const REFUSED: &str = "-- -E --filterset --filter-expr --partition -R --rerun --no-run --no-capture \
    --nocapture --fail-fast --ff --max-fail --no-tests --status-level --message-format --color \
    --stress-count --stress-duration --debugger --tracer";

/// The flags that `nextest run` has and `nextest list` lacks. Options take a value, and switches do
/// not.
const RUN_OPTIONS: &str = "-j --jobs --test-threads --retries --flaky-result --failure-output \
    --success-output --final-status-level --show-progress --max-progress-running";
const RUN_SWITCHES: &str =
    "--no-fail-fast --nff --no-output-indent --hide-progress-bar --no-input-handler";

static STEP: LazyLock<Regex> = LazyLock::new(|| {
    let line = r"^ *(?:TRY [0-9]+ )?([A-Z][A-Z +-]*) \[[> ]*[0-9.]+s\] (?:\([^)]*\) )?(.*)$";
    Regex::new(line).expect("a valid pattern")
});

struct Nextest<'a>(&'a FrameworkConfig);

impl Framework for Nextest<'_> {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            // Start nextest directly, because running an archive needs no cargo.
            default_program: &["cargo-nextest", "nextest", "run"],
            paths: Ok(PATHS),
            counts_its_list: true,
            only_failures_exit_code: Some(TEST_RUN_FAILED),
            scope,
            ..Capabilities::DEFAULT
        }
    }

    fn check(&self, program: &[String]) -> Result<(), String> {
        let run = subcommand(program).ok_or(
            "the command must have `nextest run` in it, or be only flags, as in \
             `-- --archive-file /tests.tar.zst`",
        )?;
        refuse_flags(&self.0.list_args, &["--run-ignored"]).map_err(|_| {
            "give --run-ignored after `--`, and not with --list-arg, so that it also applies when tests run"
        })?;
        refuse_flags(&program[run..], &REFUSED.split(' ').collect::<Vec<_>>())
    }

    fn bundle(&self, _program: &[String], timeout: Duration) -> Option<Bundle> {
        let slow = (timeout / 2).min(USUALLY_SLOW).as_millis().max(1).to_string();
        let mut bundle = files::bundle();
        bundle.files.push(("nextest.toml", include_str!("config.toml").replace("{slow}", &slow)));
        Some(bundle)
    }

    fn list(&self, program: &[String], list_args: &[String]) -> Vec<String> {
        let run = subcommand(program).unwrap_or_default();
        let mut command = join(&program[..run], &["list"]);
        let mut words = program[run + 1..].iter();
        while let Some(word) = words.next() {
            let flag = if word.starts_with("-j") { "-j" } else { flag_of(word) };
            if RUN_OPTIONS.split(' ').any(|it| it == flag) {
                _ = (word == flag).then(|| words.next());
            } else if !RUN_SWITCHES.split(' ').any(|it| it == flag) {
                command.push(word.clone());
            }
        }
        let mut command =
            join(&join(&command, &["--color=never", "--message-format=json"]), list_args);
        // List ignored tests too, so that they are reported as skipped.
        if !command.iter().any(|word| flag_of(word) == "--run-ignored") {
            let ours = ["--run-ignored=all".into(), CONFIG.into()];
            command = [&command[..=run], &ours, &command[run + 1..]].concat();
        }
        command
    }

    fn listed(&self, log: &str) -> Result<Vec<Listed>, String> {
        let List { rust_suites, test_count } = json_in(log, r#"{"rust-build-meta""#)?;
        // An older nextest warns that it does not know this setting, and leaves ignored tests out
        // of its report.
        let reports_ignored = !log.contains("profile.default.junit.report-skipped");
        let (mut listed, mut left_out) = (Vec::new(), 0);
        for (binary, suite) in rust_suites {
            for (name, Case { ignored, filter_match }) in suite.testcases {
                if filter_match.status == "matches" && (reports_ignored || !ignored) {
                    listed.push(Listed::new(format!("{binary} {name}")));
                } else {
                    left_out += 1;
                }
            }
        }
        counted(listed, test_count.checked_sub(left_out))
    }

    fn run(&self, program: &[String], _group: Option<&str>, selectors: &[&str]) -> Vec<String> {
        let mut command = join(program, &[CONFIG, "--color=never", "--status-level=pass"]);
        // A selection of only ignored tests has nothing to run. A wrong name still gets no result.
        command.push("--no-tests=pass".into());
        for switch in ["--no-fail-fast", "--ignore-default-filter"] {
            command.retain(|word| word != switch && word != "--nff");
            command.push(switch.into());
        }
        command.extend(selectors.iter().map(|selector| {
            let (binary, name) = selector.split_once(' ').unwrap_or((selector, selector));
            format!("--filterset=binary_id(={}) & test(={})", escaped(binary), escaped(name))
        }));
        files::wrap(REPORTS, &command)
    }

    fn parser(&self, selection: Selection) -> Box<dyn Parser> {
        let dialect =
            Dialect { place, has_cases: false, marker: CLEAN_END, step, ..Dialect::ALONE };
        files::parser(Format::Junit, REPORTS, dialect, selection)
    }
}

fn scope(together: Together, selector: &str) -> &str {
    let (binary, name) = selector.split_once(' ').unwrap_or((selector, ""));
    match name.rfind("::").filter(|_| together == Together::Class) {
        Some(module) => &selector[..=binary.len() + module],
        None => binary,
    }
}

/// The position of the `run` subcommand in `program`.
fn subcommand(program: &[String]) -> Option<usize> {
    let is_run = |pair: &[String]| pair[0] == "nextest" && matches!(&*pair[1], "run" | "r");
    program.windows(2).position(is_run).map(|at| at + 1)
}

fn flag_of(word: &str) -> &str {
    word.split_once('=').map_or(word, |(flag, _)| flag)
}

/// Escapes text for use in a filterset.
fn escaped(text: &str) -> String {
    text.chars().fold(String::new(), |mut text, c| {
        if c.is_alphanumeric() || matches!(c, '_' | ':' | '-') {
            text.push(c);
        } else {
            _ = write!(text, "{}", c.escape_unicode());
        }
        text
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct List {
    test_count: usize,
    rust_suites: BTreeMap<String, Suite>,
}

#[derive(Deserialize)]
struct Suite {
    testcases: BTreeMap<String, Case>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Case {
    ignored: bool,
    filter_match: Match,
}

#[derive(Deserialize)]
struct Match {
    status: String,
}

/// nextest counts any exit code 0 as a pass, so libtest's summary line must confirm the pass.
fn place(selection: &Selection, entry: &mut Entry) -> Option<usize> {
    if entry.class.starts_with("@setup-script:") {
        return None;
    }
    let (status, message) = match (entry.status, entry.marker.as_deref()) {
        (Status::Passed | Status::Flaky, Some(end)) if end.starts_with("1 passed") => {
            (entry.status, panic_message(entry))
        }
        // A custom harness may decide to ignore a test at run time.
        (Status::Passed, Some(end)) if end.contains(" 1 ignored") => (Status::Skipped, None),
        (Status::Passed | Status::Flaky, _) => (
            Status::Failed,
            Some("the test exited 0 before its harness had reported a pass".into()),
        ),
        (Status::Failed, _) => (Status::Failed, panic_message(entry)),
        (Status::Skipped, _) => (Status::Skipped, Some("ignored".into())),
    };
    (entry.status, entry.message) = (status, message.or(entry.message.take()));
    selection.position(&format!("{} {}", entry.class, entry.name))
}

/// The panic's text. The report's own message names only the thread and the location.
fn panic_message(entry: &Entry) -> Option<String> {
    let mut lines = entry.details.lines();
    lines.next().filter(|line| line.contains(" panicked at ")).and(lines.next()).map(str::to_owned)
}

/// nextest prints nothing when a test begins, but does name a slow test.
fn step(selection: &Selection, line: &str) -> Option<Step> {
    let parts = STEP.captures(line)?;
    let test = selection.position(&parts[2])?;
    match &parts[1] {
        "SLOW" | "TERMINATING" | "TRMNTG" => Some(Step::Slow(test)),
        "PASS" | "LEAK" | "FLAKY" | "TIMEOUT-PASS" | "TMPASS" => Some(Step::Recovered(test)),
        word if word.contains("FAIL") || word.starts_with("SIG") || word == "TIMEOUT" => {
            Some(Step::Failed(Some(test)))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_up_script_is_not_a_test_and_needs_no_libtest_summary() {
        let mut entry = Entry::new("seed", Status::Passed);
        entry.class = "@setup-script:seed".into();
        assert_eq!(place(&Selection::new(&["shop a"]), &mut entry), None);
        assert_eq!(entry.status, Status::Passed);
    }
}
