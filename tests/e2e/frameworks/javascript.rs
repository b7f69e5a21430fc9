//! The launcher and each adapter in a real pod. The table of traps has the other ways to go wrong.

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
