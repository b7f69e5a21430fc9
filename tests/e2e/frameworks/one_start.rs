//! Many JavaScript files in one start of their framework, and what the project's own configuration
//! decides about them.

use testjobs_tests::{CommandExt, Namespace, Project, Suite};

use super::run_project;

/// Appends a word to the project's file `notes`.
const NOTE: &str = "const note = (word) => require('fs').appendFileSync('notes', word + ' ');";

fn javascript(files: &[(&str, &str)]) -> Project {
    let with_note = |&(path, text): &(&str, &str)| {
        let head = if path.rsplit('.').next() == Some("js") { NOTE } else { "" };
        (path.to_owned(), format!("{head}{text}"))
    };
    let is_playwright = files.iter().any(|(path, _)| path.starts_with("playwright"));
    let suite = if is_playwright { Suite::Playwright } else { Suite::Javascript };
    Project::new(suite, &files.iter().map(with_note).collect::<Vec<_>>())
}

/// A project for Jest, Vitest and Mocha, whose global set-up, teardown and reporter leave notes.
fn with_global_hooks(tests: &[(&str, &str)]) -> Project {
    let jest = r#"{"jest": {"transform": {}, "globalSetup": "./up.js", "globalTeardown": "./down.js",
        "reporters": ["default", "./reporter.js"]}}"#;
    let vitest = "export default { cacheDir: '/tmp/vite',
        test: { globals: true, globalSetup: './hooks.js', reporters: ['default', './reporter.js'] } }";
    let shared = [
        ("package.json", jest),
        ("vitest.config.mjs", vitest),
        (
            ".mocharc.json",
            r#"{"spec": "*.test.js", "require": "./fixtures.js", "reporter": "./reporter.js"}"#,
        ),
        ("up.js", "module.exports = () => note('up')"),
        ("down.js", "module.exports = () => note('down')"),
        ("hooks.js", "module.exports = () => (note('up'), () => note('down'))"),
        (
            "fixtures.js",
            "exports.mochaGlobalSetup = () => note('up'); exports.mochaGlobalTeardown = () => note('down')",
        ),
        (
            "reporter.js",
            "module.exports = class { constructor(it) { it.on?.('end', this.onRunComplete) }
                onRunComplete() { note('report') } onTestRunEnd() { note('report') } }",
        ),
    ];
    javascript(&[&shared, tests].concat())
}

#[test]
fn a_worker_runs_all_its_files_in_one_start_and_each_file_has_its_own_result_and_log() {
    for framework in ["jest", "vitest", "mocha"] {
        let print = if framework == "vitest" { "console.log" } else { "process.stdout.write" };
        let says = |name| format!("it('{name}', () => {{ {print}('said by {name}') }})");
        let project = with_global_hooks(&[
            ("a.test.js", &says("a")),
            ("b.test.js", "it('b', () => { throw new Error('no') })"),
            ("c.test.js", &says("c")),
        ]);
        let ns = Namespace::new();
        let mut run = run_project(&ns, &project, framework);
        let report = run.args(["--workers=1", "--run-id=own"]).run().exits(1).report();
        assert_eq!(
            report.verdicts(),
            [("a.test.js", "passed"), ("b.test.js", "failed"), ("c.test.js", "passed")]
        );
        assert_eq!(report.problems.len(), 0, "{framework}: {report:#?}");
        assert_eq!(project.read("notes"), "up report down ", "{framework}");
        let log = ns.testjobs(&["logs", "own", "c.test.js"]).run().success().text();
        assert!(log.contains("said by c") && !log.contains("said by a"), "{framework}: {log}");
    }
}

#[test]
fn a_file_that_ends_its_process_is_blamed_and_a_retry_does_not_hide_the_lost_teardown() {
    let once = "if (!require('fs').existsSync('crashed')) { require('fs').writeFileSync('crashed', ''); process.exit(0) }";
    let project = with_global_hooks(&[
        ("a.test.js", "it('a', () => note('a'))"),
        ("b.test.js", &format!("it('b', () => {{ {once} }})")),
        ("c.test.js", "it('c', () => {})"),
    ]);
    let ns = Namespace::new();
    let mut run = run_project(&ns, &project, "mocha");
    let report = run.args(["--workers=1", "--retries=1"]).run().success().report();
    assert_eq!(
        report.verdicts(),
        [("a.test.js", "passed"), ("b.test.js", "flaky"), ("c.test.js", "passed")]
    );
    assert!(project.read("notes").ends_with("up a report down "), "{}", project.read("notes"));
}

#[test]
fn an_obsolete_snapshot_is_a_problem_of_the_run_and_fails_no_file() {
    let project = javascript(&[
        ("package.json", r#"{"jest": {"transform": {}}}"#),
        ("a.test.js", "it('a', () => {})"),
        ("b.test.js", "it('b', () => {})"),
        (
            "__snapshots__/gone.test.js.snap",
            "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n",
        ),
    ]);
    for way in ["--workers=1", "--batch=2"] {
        let ns = Namespace::new();
        let mut run = run_project(&ns, &project, "jest");
        let output = run.args([way, "--test=a.test.js", "--test=b.test.js"]).run().exits(3);
        let report = output.says("obsolete snapshots in __snapshots__/gone.test.js.snap").report();
        assert_eq!(report.verdicts(), [("a.test.js", "passed"), ("b.test.js", "passed")]);
    }
}

#[test]
fn a_process_that_keeps_growing_is_renewed_before_it_runs_out_of_memory() {
    let leak = "it('leaks', () => { (require('fs').leak ??= []).push(new Array(3e6).fill(1)) })";
    let names: Vec<_> = (0..12).map(|number| format!("{number}.test.js")).collect();
    let project = with_global_hooks(&names.iter().map(|it| (&**it, leak)).collect::<Vec<_>>());
    let ns = Namespace::new();
    let mut run = run_project(&ns, &project, "jest");
    run.args(["--workers=1", "--env=NODE_OPTIONS=--max-old-space-size=256"]);
    assert_eq!(run.run().success().report().summary["passed"], 12);
    let starts = project.read("notes").matches("up report down ").count();
    assert!((2..12).contains(&starts), "{}", project.read("notes"));
}

#[test]
fn mocha_loads_every_file_and_keeps_root_hooks_apart_only_in_parallel_mode() {
    let project = javascript(&[
        ("a.test.js", "global.helper = true; beforeEach(() => note('hook')); it('a', () => {})"),
        ("b.test.js", "it('b', () => { note(global.helper ? 'b' : 'alone') })"),
        (".mocharc.json", r#"{"spec": "*.test.js"}"#),
    ]);
    let ns = Namespace::new();
    let run = |flags: &[&str]| {
        let mut run = run_project(&ns, &project, "mocha");
        run.args(["--test=b.test.js", "--"]).args(flags).run().success();
    };
    run(&["--parallel", "--jobs=2"]);
    run(&[]);
    assert_eq!(project.read("notes"), "b hook b ");
}

#[test]
fn a_script_for_nodes_runner_keeps_its_paths_options_and_reporter() {
    let script = "node --require ./setup.js --test --test-reporter=tap spec/*.js";
    let test = |body| format!("require('node:test')('it', () => {{ {body} }})");
    let project = Project::new(
        Suite::Node,
        &[
            ("package.json", format!(r#"{{"scripts": {{"test": "{script}"}}}}"#)),
            ("setup.js", "global.ready = true".into()),
            ("spec/a.js", test("if (!global.ready) throw new Error('not ready')")),
            ("spec/b.js", test("throw new Error('no')")),
            ("other.test.js", test("")),
        ],
    );
    let ns = Namespace::new();
    let mut run = run_project(&ns, &project, "node");
    let report =
        run.args(["--workers=1", "--run-id=own", "--", "npm", "test"]).run().exits(1).report();
    assert_eq!(report.verdicts(), [("spec/a.js", "passed"), ("spec/b.js", "failed")]);
    ns.testjobs(&["logs", "own", "spec/a.js"]).run().success().prints("TAP version");
}

#[test]
fn a_script_that_starts_its_runner_twice_fails_with_the_remedy() {
    let package = r#"{"scripts": {"test": "node --test a.js && node --test b.js"}}"#;
    let project =
        Project::new(Suite::Node, &[("package.json", package), ("a.js", ""), ("b.js", "")]);
    let ns = Namespace::new();
    let mut run = run_project(&ns, &project, "node");
    let output = run.args(["--test=a.js", "--test-timeout=60s", "--", "npm", "test"]).run();
    output.exits(1).says("starts node more than once");
}

const PLAYWRIGHT: (&str, &str) = (
    "playwright.config.js",
    "module.exports = { outputDir: '/tmp/out', reporter: './reporter.js', projects: [
        { name: 'shop', testMatch: 'shop.js', dependencies: ['up'] }, { name: 'up', testMatch: 'up.js' }] }",
);
const PLAYWRIGHT_REPORTER: (&str, &str) =
    ("reporter.js", "module.exports = class { onEnd() { note('report') } }");

#[test]
fn a_playwright_serial_group_stays_together_and_the_projects_reporter_stays() {
    let shop = "const { test } = require('@playwright/test'); let cart;
        test.describe.serial('cart', () => {
            test('opens', () => { cart = [] }); test('adds', () => { cart.push(1) });
            test('pays', () => { throw new Error('no') }); test('ships', () => note('ships')) })";
    let up = "require('@playwright/test').test('up', () => note('up'))";
    let project = javascript(&[PLAYWRIGHT, PLAYWRIGHT_REPORTER, ("shop.js", shop), ("up.js", up)]);
    let ns = Namespace::new();
    let report = run_project(&ns, &project, "playwright")
        .args(["--filter=cart", "--workers=2"])
        .run()
        .exits(1)
        .report();
    let verdicts: Vec<_> = report.verdicts().into_iter().map(|(_, verdict)| verdict).collect();
    assert_eq!(verdicts, ["passed", "passed", "failed", "skipped"], "{report:#?}");
    assert_eq!(project.read("notes"), "up report ");
}

#[test]
fn playwright_tests_that_a_failed_set_up_kept_from_running_run_after_its_retry() {
    let shop = "require('@playwright/test').test('buys', () => note('buys'))";
    let up = "require('@playwright/test').test('up', () => {
        note('up'); if (require('fs').readFileSync('notes', 'utf8') === 'up ') throw new Error('no') })";
    let project = javascript(&[PLAYWRIGHT, PLAYWRIGHT_REPORTER, ("shop.js", shop), ("up.js", up)]);
    let ns = Namespace::new();
    let mut run = run_project(&ns, &project, "playwright");
    run.args([
        "--batch=2",
        "--retries=1",
        "--test=[shop] › shop.js › buys",
        "--test=[up] › up.js › up",
    ]);
    assert_eq!(
        run.run().success().report().verdicts(),
        [("[shop] › shop.js › buys", "passed"), ("[up] › up.js › up", "flaky")]
    );
}

#[test]
fn mocha_files_that_mock_or_share_or_define_things_get_their_plain_results() {
    let stubs =
        "const fs = require('fs'), { writeFileSync, writeSync } = fs; describe('stubs', () => {
        beforeEach(() => { fs.writeFileSync = fs.writeSync = () => {} });
        afterEach(() => { Object.assign(fs, { writeFileSync, writeSync }) });
        it('passes', () => {}); it('fails', () => { throw new Error('no') }) })";
    let generates =
        "before(() => { describe('late', () => it('is', () => note('late'))) }); it('a', () => {})";
    let project = javascript(&[
        ("shared.js", "module.exports = setInterval(() => {}, 99)"),
        ("test/a.js", &format!("require('../shared'); {generates}")),
        ("test/b.js", stubs),
        ("test/c.js", "it('closes', () => clearInterval(require('../shared')))"),
        ("test/utils.js", ""),
        (".mocharc.json", "{}"),
    ]);
    let ns = Namespace::new();
    let mut run = run_project(&ns, &project, "mocha");
    let report =
        run.args(["--batch=2", "--test=test/a.js", "--test=test/b.js"]).run().exits(1).report();
    assert_eq!(report.verdicts(), [("test/a.js", "passed"), ("test/b.js", "failed")]);
    assert_eq!((project.read("notes").as_str(), report.problems.len()), ("late ", 0));
}

#[test]
fn an_exit_code_that_no_case_explains_keeps_the_run_red() {
    let skips = "const { describe, it } = require('node:test');
        describe('s', () => it('x', (t) => { t.skip('no db'); throw new Error('no') }))";
    let vitest = "export default { cacheDir: '/tmp/vite',
        test: { globals: true, reporters: [{ onUserConsoleLog() { process.exitCode = 1 } }] } }";
    for (framework, test) in [("node", skips), ("vitest", "it('logs', () => console.log('oops'))")]
    {
        let project = javascript(&[("a.test.js", test), ("vitest.config.mjs", vitest)]);
        let ns = Namespace::new();
        run_project(&ns, &project, framework).arg("--test=a.test.js").run().exits(1);
    }
}
