//! Tests `RSpec` under Bundler, in a real pod. `tests/suites/rspec/traps.json` covers the other
//! ways to go wrong.

use testjobs_tests::{CommandExt, Namespace, Suite};

use super::testjobs;

#[test]
fn each_example_of_a_batch_gets_its_verdict() {
    let ns = Namespace::new();
    let args = ["--batch=4", r"--filter=\[1:[1239]\]"];
    let report =
        testjobs(&ns, "run", Suite::Rspec, &args).run().exits(1).says("tax is wrong").report();
    assert_eq!(
        report.verdicts(),
        [
            ("spec/cart_spec.rb[1:1]", "passed"),
            ("spec/cart_spec.rb[1:2]", "failed"),
            ("spec/cart_spec.rb[1:3]", "skipped"),
            ("spec/cart_spec.rb[1:9]", "passed")
        ]
    );
}

#[test]
fn a_focus_mark_is_refused() {
    let ns = Namespace::new();
    let args = ["--list-arg=traps/focus_spec.rb"];
    testjobs(&ns, "discover", Suite::Rspec, &args).run().exits(3).says("A focus mark would hide");
}
