//! Several suites as one run.

use testjobs_tests::{CommandExt, Namespace, busybox};

use super::support::*;

#[test]
fn suites_and_a_matrix_are_one_run_that_can_be_submitted_read_and_rerun() {
    let ns = Namespace::new();
    let header = format!("apiVersion: testjobs.dev/v1\nkind: Suite\nimage: {}\n", busybox());
    let matrix =
        "matrix: {code: [0, 3]}\nretries: 1\nlistCommand: echo a\ncommand: sh -c 'exit {code}'\n";
    // In the second suite, the container with the name of the first suite's test container is only
    // a sidecar.
    let sidecar = "{name: test, image: IMAGE, command: [\"true\"]}".replace("IMAGE", busybox());
    let other = format!(
        "tests: [b]\ncommand: sh -c 'echo log of {{test}}; exit 1'\n\
         podTemplate: {{spec: {{containers: [{{name: main}}, {sidecar}]}}}}\n"
    );
    ns.editor().write("api.yaml", format!("{header}{matrix}"));
    ns.editor().write("other.yaml", format!("{header}{other}"));
    ns.plugin("submit --run-id shop -f api.yaml -f other.yaml").run().success();

    let output = ns.plugin("wait shop -o json").run().exits(1);

    let verdicts =
        [("api[code=0]::a", "passed"), ("api[code=3]::a", "failed"), ("other::b", "failed")];
    let report = output.report();
    assert_eq!(report.verdicts(), verdicts);
    assert_eq!(["api[code=3]::a", "other::b"].map(|name| report.test(name).attempts.len()), [2, 1]);
    assert_eq!(output.json()["tests"][0]["part"], "api[code=0]");
    ns.editor().elsewhere().plugin("logs shop other::b").run().success().prints("log of b");
    assert_eq!(ns.plugin("rerun shop -o json").run().exits(1).report().verdicts(), verdicts[1..]);
}
