//! Input that multiplies into more than a machine's memory.

use testjobs_tests::{CommandExt, Namespace, bin_dir};

use super::support::*;

const HEADER: &str =
    "apiVersion: testjobs.dev/v1\nkind: Suite\nimage: shop:1\ncommand: run {test}\n";

#[test]
fn what_multiplies_beyond_a_limit_is_refused_within_2_gib() {
    let ns = Namespace::new();
    let user = ns.editor();
    let long = "x".repeat(64 << 10);
    user.write("many", numbered("tests/test_cart.py::t", 900_000).join("\n"));
    user.write("some", numbered("t", 100_000).join("\n"));
    user.write("long", &long);
    let matrix = format!("matrix: {{n: [{}]}}\n", numbered("n", 256).join(", "));
    let fill = format!("matrix: {{n: {long}}}\nworkdir: \"{}\"\n", "{n}".repeat(100_000));
    let long_rule = format!("overrides: [{{match: ., command: [{long}]}}]\n");
    let words = format!("overrides: [{{match: ., command: [{}]}}]\n", [&*long; 150].join(", "));
    for (suite, flags) in [
        (matrix.clone(), "--tests-from many"),
        (matrix.clone(), "--test a --repeat 100000"),
        (matrix + &words, "--test a"),
        (String::new(), "--tests-from long --repeat 100000"),
        (long_rule.clone(), "--tests-from some"),
        (long_rule, "--test a --repeat 100000"),
        (fill, "--test a"),
    ] {
        user.write("suite.yaml", format!("{HEADER}{suite}"));
        let mut run = user.command("sh");
        run.args(["-c", r#"ulimit -v 2097152; exec "$@""#, "sh"]);
        run.arg(bin_dir().join("kubectl-testjobs")).args(["run", "-f", "suite.yaml", "--dry-run"]);
        run.args(flags.split(' ')).run().exits(2).says("over the limit of");
    }
}
