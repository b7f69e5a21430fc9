//! The launcher and each adapter in a real pod. The table of traps has the other ways to go wrong.

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Suite};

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

#[test]
fn a_case_in_quarantine_excuses_no_late_error_of_its_file() {
    let ns = Namespace::new();
    let alone =
        "const test = require('node:test'); test('shaky', () => { throw new Error('no') });";
    let late = format!(
        "{alone} test('b', () => {{ setTimeout(() => {{ throw new Error('late') }}, 50) }});"
    );
    let files = json!({"alone.test.js": alone, "late.test.js": late});
    ns.add(Kind::ConfigMap, &json!({"metadata": {"name": "files"}, "data": files}));
    let spec = json!({
        "containers": [{"name": "test", "volumeMounts": [{"name": "files", "mountPath": "/own"}]}],
        "volumes": [{"name": "files", "configMap": {"name": "files"}}],
    });
    ns.editor()
        .write("pod.json", json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}).to_string());
    ns.editor().write("quarantine.txt", "shaky");
    let image = super::image(Suite::Javascript);
    let mut run =
        ns.testjobs(&["run", "-o=json", "--image", image, "--framework=node", "--workdir=/own"]);
    run.args(["--pod-template=pod.json", "--quarantine=quarantine.txt"]);
    let tests =
        run.args(["--test=alone.test.js", "--test=late.test.js"]).run().exits(1).json()["tests"]
            .clone();
    assert_eq!([&tests[0]["quarantined"], &tests[1]["quarantined"]], [true, false], "{tests:#}");
}
