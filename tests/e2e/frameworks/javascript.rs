//! The launcher and each adapter in a real pod. The table of traps has the other ways to go wrong.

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

/// A command on a project of these files.
fn project(ns: &Namespace, verb: &str, framework: &str, files: &Value) -> Command {
    let image = super::image(Suite::Javascript);
    let mut command = ns.testjobs(&[verb, "--image", image, "--framework", framework]);
    command.args(super::with_files(ns, "/suite/own", files));
    command
}

#[test]
fn a_case_in_quarantine_excuses_nothing_else_that_goes_wrong_in_its_file() {
    let node = "const it = require('node:test');";
    let shaky = "it('shaky', () => { throw new Error('no') });";
    let late = "it('b', () => { setTimeout(() => { throw new Error('late') }, 50) });";
    let aborts =
        "it('shaky', (done) => { setTimeout(() => { done(); throw new Error('no') }, 5) });
        it('b', (done) => { setTimeout(done, 50) }); it('c', () => { throw new Error('no') });";
    let focused = "it.only('shaky', () => {}); it('b', () => { throw new Error('no') });";
    for (framework, head, other) in [
        ("node", node, &*format!("{shaky} {late}")),
        ("mocha", "", aborts),
        ("vitest", "import { it } from 'vitest';", focused),
    ] {
        let ns = Namespace::new();
        ns.editor().write("quarantine.txt", "shaky");
        let files = json!({
            "a.test.js": format!("{head}{shaky}"), "b.test.js": format!("{head}{other}"),
            "package.json": "{}", "vitest.config.mjs": "export default { cacheDir: '/tmp/vite' }",
        });
        let mut run = project(&ns, "run", framework, &files);
        run.args([
            "-o=json",
            "--quarantine=quarantine.txt",
            "--test=a.test.js",
            "--test=b.test.js",
        ]);
        let tests = run.run().json()["tests"].clone();
        let quarantined = [&tests[0]["quarantined"], &tests[1]["quarantined"]];
        assert_eq!(quarantined, [true, false], "{framework}: {tests:#}");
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
fn node_lists_typescript_if_its_command_can_run_that() {
    let ns = Namespace::new();
    let mut discover = project(&ns, "discover", "node", &json!({"a.test.js": "", "b.test.ts": ""}));
    let listed = discover.args(["--", "--experimental-strip-types"]).run().success().text();
    assert_eq!(listed, "a.test.js\nb.test.ts");
}
