//! The framework's own run of a generated suite, read in formats that the plugin does not use.

use std::collections::BTreeMap;

use serde_json::Value;
use testjobs_tests::{CommandExt, Project, until};

use super::generate::{Framework, Generated};
use super::sources::HANGING;
use crate::frameworks::direct::{Verdicts, objects, text};

#[derive(Debug)]
pub struct Plain {
    /// `None` if the run hung.
    pub exit_code: Option<i32>,
    /// The tests that were reported to their end, by the names that testjobs gives them.
    pub tests: Verdicts,
    /// The cases of each file that was reported.
    pub cases: BTreeMap<String, Verdicts>,
}

/// A reporter that prints Jest's result for each file at once. `--json` prints nothing if a later
/// file ends the process.
const JEST_REPORTER: &str = r"
const print = (it) => { require('fs').writeSync(1, `\n${JSON.stringify(it)}\n`) };
module.exports = class {
  onRunStart() { print({}) }
  onTestResult(_, result) { print(result) }
};";

/// Reporters that print `{test, verdict, cases}` for each test at once.
const VITEST_REPORTER: &str = r"
const print = (it) => { require('fs').writeSync(1, `\n${JSON.stringify(it)}\n`) };
module.exports = class {
  onInit() { print({}) }
  onTestModuleEnd(file) {
    const cases = [...file.children.allTests()].map((it) => [it.fullName, it.result().state]);
    const verdict = file.state() !== 'failed' && cases.every((it) => it[1] === 'skipped') ? 'skipped' : file.state();
    print({ test: file.relativeModuleId, verdict, cases: Object.fromEntries(cases) });
  }
};";
const MOCHA_REPORTER: &str = r"
const print = (it) => { require('fs').writeSync(1, `\n${JSON.stringify(it)}\n`) };
module.exports = function (runner) {
  let cases = {};
  print({});
  for (const [event, verdict] of [['pass', 'passed'], ['fail', 'failed'], ['pending', 'skipped']]) {
    runner.on(event, (it) => { cases[it.fullTitle()] = verdict });
  }
  runner.on('suite end', (suite) => {
    if (!suite.parent?.root) return;
    const verdict = ['failed', 'passed', 'skipped'].find((it) => Object.values(cases).includes(it));
    print({ test: `${suite.title}.test.js`, verdict, cases });
    cases = {};
  });
};";
const PLAYWRIGHT_REPORTER: &str = r"
const print = (it) => { require('fs').writeSync(1, `\n${JSON.stringify(it)}\n`) };
module.exports = class {
  onBegin() { print({}) }
  onStdOut(text) { require('fs').writeSync(1, text) }
  onTestEnd(it, { status }) { print({ test: it.titlePath().filter(Boolean).join(' › '), verdict: status }) }
};";

pub fn run(suite: &Generated, project: &Project) -> Plain {
    let command = match suite.framework {
        Framework::Pytest => "pytest --report-log=/dev/stdout",
        Framework::Jest => {
            project.write("reporter.js", JEST_REPORTER);
            "node ../node_modules/jest/bin/jest.js --ci --reporters=./reporter.js"
        }
        Framework::Vitest => {
            project.write("reporter.js", VITEST_REPORTER);
            "node ../node_modules/vitest/vitest.mjs run --reporter=./reporter.js"
        }
        Framework::Mocha => {
            project.write("reporter.js", MOCHA_REPORTER);
            "node ../node_modules/mocha/bin/mocha.js --reporter=./reporter.js"
        }
        Framework::Playwright => {
            project.write("reporter.js", PLAYWRIGHT_REPORTER);
            "node ../node_modules/@playwright/test/cli.js test --reporter=./reporter.js"
        }
        Framework::Go | Framework::GoBinaries => "go test -json ./...",
    };
    // The output goes through a pipe, since opening `/dev/stdout` on a file would overwrite the
    // earlier output.
    let mut process = project.enter(&format!("set -o pipefail && {command} 2>&1 | cat")).start();
    until("the plain run to end or hang", || {
        !process.is_running() || process.stdout().contains(HANGING)
    });
    let log = process.stdout();
    let exit_code = if log.contains(HANGING) { None } else { process.wait().code };
    let events: Vec<_> = objects(&log).collect();
    assert!(!events.is_empty(), "the plain run did not start:\n{log}");
    let (tests, cases) = match suite.framework {
        Framework::Pytest => (pytest(&events), BTreeMap::new()),
        Framework::Jest => jest(&events),
        Framework::Vitest | Framework::Mocha | Framework::Playwright => printed(&events),
        Framework::Go => (go(&events, str::to_owned), BTreeMap::new()),
        Framework::GoBinaries => {
            let binary = |package: &str| format!("{}.test", base_name(package));
            (go(&events, binary), BTreeMap::new())
        }
    };
    Plain { exit_code, tests, cases }
}

/// A test has a report for its set-up, its call and its teardown, and has ended only with the
/// teardown's report.
fn pytest(events: &[Value]) -> Verdicts {
    let verdict = |teardown: &Value| {
        let reports = || events.iter().filter(|it| it["nodeid"] == teardown["nodeid"]);
        let worst = ["failed", "skipped"]
            .into_iter()
            .find(|outcome| reports().any(|report| report["outcome"] == *outcome));
        (text(&teardown["nodeid"]).to_owned(), worst.unwrap_or("passed"))
    };
    events.iter().filter(|event| event["when"] == "teardown").map(verdict).collect()
}

fn jest(events: &[Value]) -> (Verdicts, BTreeMap<String, Verdicts>) {
    let case = |case: &Value| {
        let verdict = match text(&case["status"]) {
            "passed" => "passed",
            "failed" => "failed",
            "pending" => "skipped",
            other => panic!("a case with the status {other}"),
        };
        (text(&case["fullName"]).to_owned(), verdict)
    };
    let (mut files, mut cases) = (Verdicts::new(), BTreeMap::new());
    for result in events.iter().filter(|event| event["testFilePath"].is_string()) {
        let name = base_name(text(&result["testFilePath"]));
        let verdict = if result["numFailingTests"] != 0 || result["testExecError"].is_object() {
            "failed"
        } else if result["numPassingTests"] == 0 {
            "skipped"
        } else {
            "passed"
        };
        files.insert(name.to_owned(), verdict);
        let results = result["testResults"].as_array().unwrap();
        cases.insert(name.to_owned(), results.iter().map(case).collect());
    }
    (files, cases)
}

fn printed(events: &[Value]) -> (Verdicts, BTreeMap<String, Verdicts>) {
    let verdict = |word: &Value| {
        let known = ["passed", "failed", "skipped"].into_iter().find(|it| word == it);
        known.unwrap_or_else(|| panic!("the verdict {word}"))
    };
    let (mut tests, mut cases) = (Verdicts::new(), BTreeMap::new());
    for event in events.iter().filter(|event| event["test"].is_string()) {
        let name = text(&event["test"]);
        tests.insert(name.to_owned(), verdict(&event["verdict"]));
        let own = event["cases"].as_object().into_iter().flatten();
        cases.insert(name.to_owned(), own.map(|(name, it)| (name.clone(), verdict(it))).collect());
    }
    (tests, cases)
}

/// `go test` invents a `pass` for a test that ends its process with exit code 0, so a result counts
/// only together with the test's own closing line.
fn go(events: &[Value], group: impl Fn(&str) -> String) -> Verdicts {
    let verdict = |event: &Value| {
        let test = event["Test"].as_str().filter(|name| !name.contains('/'))?;
        let (line, verdict) = match text(&event["Action"]) {
            "pass" => ("--- PASS", "passed"),
            "fail" => ("--- FAIL", "failed"),
            "skip" => ("--- SKIP", "skipped"),
            _ => return None,
        };
        events.iter().find(|it| it["Test"] == test && text(&it["Output"]).starts_with(line))?;
        Some((format!("{}::{test}", group(text(&event["Package"]))), verdict))
    };
    events.iter().filter_map(verdict).collect()
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}
