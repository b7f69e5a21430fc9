//! Tests the launcher and each JavaScript adapter in a real pod.
//! `tests/suites/javascript/traps.json` covers the other ways to go wrong.

use std::process::Command;

use serde_json::{Value, json};
use testjobs_tests::{CommandExt, Namespace, Suite};

/// Lists a project with a broken file in it, and runs three of its files as a batch.
fn assert_lists_and_runs(framework: &str, command: &[&str]) {
    let ns = Namespace::new();
    let image = super::image(Suite::Javascript);
    let mut run = ns.testjobs(&["run", "-o=json", "--image", image, "--framework", framework]);
    run.args(["--batch=3", "--filter=^traps/(fail|load|pass)", "--"]).args(command);
    let report = run.run().exits(1).says("tax is wrong").says("a module is missing").report();
    assert_eq!(
        report.verdicts(),
        [
            ("traps/fail.test.js", "failed"),
            ("traps/load.test.js", "failed"),
            ("traps/pass.test.js", "passed")
        ]
    );
}

#[test]
fn jest() {
    assert_lists_and_runs("jest", &[]);
}

#[test]
fn vitest() {
    assert_lists_and_runs("vitest", &[]);
}

#[test]
fn mocha() {
    assert_lists_and_runs("mocha", &[]);
}

#[test]
fn playwright() {
    let ns = Namespace::new();
    let args =
        ["--list-arg=cart", "--list-arg=--project=shop", "--filter=stock|cart › adds", "--batch=2"];
    let mut run = super::testjobs(&ns, "run", Suite::Playwright, &args);
    let report = run.run().exits(1).says("tax is wrong").report();
    assert_eq!(
        report.verdicts(),
        [
            ("[shop] › traps/cart.spec.js › cart › adds", "failed"),
            ("[shop] › traps/cart.spec.js › is in stock", "passed")
        ]
    );
}

#[test]
fn node() {
    assert_lists_and_runs("node", &["--require=./globals.js"]);
}

/// Builds a plugin command for a project that has these files.
fn project(ns: &Namespace, verb: &str, framework: &str, files: &Value) -> Command {
    let image = super::image(Suite::Javascript);
    let mut command = ns.testjobs(&[verb, "--image", image, "--framework", framework]);
    command.args(super::with_files(ns, "/suite/own", files));
    command
}

#[test]
fn a_case_in_quarantine_excuses_nothing_else_that_goes_wrong_in_its_file() {
    let node = "const it = require('node:test');";
    let vitest = "import { it } from 'vitest';";
    let shaky = "it('shaky', () => { throw new Error('no') });";
    let late = "it('b', () => { setTimeout(() => { throw new Error('late') }, 50) });";
    let aborts =
        "it('shaky', (done) => { setTimeout(() => { done(); throw new Error('no') }, 5) });
        it('b', (done) => { setTimeout(done, 50) }); it('c', () => { throw new Error('no') });";
    let focused = "it.only('shaky', () => {}); it('b', () => { throw new Error('no') });";
    let hook =
        "describe('shaky', () => { before(() => { throw new Error('no') }); it('b', () => {}) });";
    let skips = format!("{shaky} it('b', (t) => t.skip());");
    let mocha_skips = format!("{shaky} it('b', function () {{ this.skip() }});");
    for (framework, head, declared_skip, others) in [
        ("node", node, "it.todo('c');", &[&*format!("{shaky} {late}"), &skips][..]),
        ("mocha", "", "it.skip('c', () => {});", &[aborts, hook, &mocha_skips]),
        ("vitest", vitest, "it.skip('c', () => {});", &[focused, &skips]),
    ] {
        let ns = Namespace::new();
        ns.editor().write("quarantine.txt", "shaky");
        let mut files = json!({
            "a.test.js": format!("{head}{shaky}{declared_skip}"),
            "package.json": "{}", "vitest.config.mjs": "export default { cacheDir: '/tmp/vite' }",
        });
        let mut args = vec!["--test=a.test.js".to_owned()];
        for (number, other) in others.iter().enumerate() {
            files[format!("b{number}.test.js")] = format!("{head}{other}").into();
            args.push(format!("--test=b{number}.test.js"));
        }
        let mut run = project(&ns, "run", framework, &files);
        run.args(["-o=json", "--quarantine=quarantine.txt"]).args(args);
        let tests = run.run().json()["tests"].clone();
        for position in 0..=others.len() {
            assert_eq!(tests[position]["quarantined"], position == 0, "{framework}: {tests:#}");
        }
    }
}

#[test]
fn a_file_runs_only_in_the_projects_that_were_listed() {
    let jest = "module.exports = { projects: [
        { displayName: 'unit', globals: { DB: 'none' } }, { displayName: 'pg', globals: { DB: 'pg' } }] }";
    let vitest = "export default { cacheDir: '/tmp/vite', test: { projects: [
        { define: { DB: '0' }, test: { name: 'unit', globals: true } },
        { define: { DB: '\"pg\"' }, test: { name: 'pg', globals: true } }] } }";
    let files = json!({
        "a.test.js": "it('a', () => { expect(DB).not.toBe('pg') })",
        "package.json": "{}", "jest.config.js": jest, "vitest.config.mjs": vitest,
    });
    for (framework, flag) in [("jest", "--selectProjects"), ("vitest", "--project")] {
        let ns = Namespace::new();
        let mut run = project(&ns, "run", framework, &files);
        run.args([
            "--list-arg=a.test",
            &format!("--list-arg={flag}"),
            "--list-arg=unit",
            "-o=json",
        ]);
        assert_eq!(run.run().success().report().verdicts(), [("a.test.js", "passed")]);
    }
}

#[test]
fn a_failed_global_teardown_fails_a_jest_file_and_keeps_its_cases() {
    let files = json!({
        "a.test.js": "it('sees no hook', () => { expect(process.env.NODE_OPTIONS).toBeUndefined() })",
        "teardown.js": "module.exports = () => { throw new Error('leak') }",
        "package.json": r#"{"jest": {"transform": {}, "globalTeardown": "./teardown.js"}}"#,
    });
    let ns = Namespace::new();
    let mut run = project(&ns, "run", "jest", &files);
    let report = run.args(["--test=a.test.js", "-o=json"]).run().exits(1).says("leak").json();
    let test = &report["tests"][0];
    assert_eq!(test["verdict"], "failed");
    assert_eq!(test["cases"][0]["verdict"], "passed", "{test:#}");
}

#[test]
fn mochas_root_hooks_apply_to_every_file_whatever_the_text_around_them() {
    let files = json!({
        "a.js": "// Checks each test (sync or async).\nafterEach(() => { if (global.leak && delete global.leak) throw new Error('leak') })",
        "b.js": "beforeEach(() => { global.ready = true }); it('b', () => {})",
        "c.js": "it('c', () => { if (!global.ready) throw new Error('not ready') })",
        "d.js": "const define = it; define('d', () => { global.leak = true })",
        "e.js": "const timer = setInterval(() => {}, 99); it('e', () => clearInterval(timer))",
        "package.json": r#"{"mocha": {"spec": "*.js"}}"#, ".mocharc.json": "{}",
    });
    let ns = Namespace::new();
    let mut run = project(&ns, "run", "mocha", &files);
    assert_eq!(
        run.args(["-o=json", "--batch=4"]).run().exits(1).report().verdicts(),
        [("b.js", "passed"), ("c.js", "passed"), ("d.js", "failed"), ("e.js", "passed")]
    );
}

#[test]
fn a_jest_file_that_leaves_a_timer_running_keeps_its_verdict() {
    let files = json!({
        "a.test.js": "it('a', () => { setInterval(() => {}, 99) })",
        "b.test.js": "it('b', () => { setInterval(() => {}, 99); throw new Error('no') })",
        "package.json": r#"{"jest": {"transform": {}}}"#,
    });
    let ns = Namespace::new();
    let mut run = project(&ns, "run", "jest", &files);
    run.args(["-o=json", "--batch=2", "--test=a.test.js", "--test=b.test.js"]);
    let report = run.run().exits(1).report();
    assert_eq!(report.verdicts(), [("a.test.js", "passed"), ("b.test.js", "failed")]);
}

#[test]
fn a_playwright_teardown_project_runs_only_after_its_set_up() {
    let test = |body| format!("require('@playwright/test').test('it', () => {{ {body} }})");
    let config = "module.exports = { outputDir: '/tmp/out', projects: [
        { name: 'up', testMatch: 'up.js', teardown: 'down' }, { name: 'down', testMatch: 'down.js' },
        { name: 'shop', testMatch: 'shop.js', dependencies: ['up'] }] }";
    let files = json!({
        "up.js": test("require('fs').writeFileSync('/tmp/db', '')"),
        "down.js": test("require('fs').rmSync('/tmp/db')"),
        "shop.js": test("require('fs').readFileSync('/tmp/db')"),
        "playwright.config.js": config,
    });
    let ns = Namespace::new();
    let mut run = super::testjobs(&ns, "run", Suite::Playwright, &["--batch=2"]);
    let report = run.args(super::with_files(&ns, "/suite/own", &files)).run().success().report();
    assert_eq!(
        report.verdicts(),
        [("[shop] › shop.js › it", "passed"), ("[up] › up.js › it", "passed")]
    );
}
