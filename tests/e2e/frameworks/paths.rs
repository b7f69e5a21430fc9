//! `run PATH...` chooses tests as each framework's own arguments do.

use testjobs_tests::{CommandExt, Namespace, Project, Suite};

use super::{image, run_project, testjobs};

#[test]
fn pytest_takes_files_and_node_ids_and_keeps_the_suites_marker() {
    let ns = Namespace::new();
    let tests = "import pytest\n@pytest.mark.slow\ndef test_a(): pass\n\
                 @pytest.mark.slow\ndef test_b(): pass\ndef test_quick(): pass\n";
    let files = ["t/test_1.py", "t/test_2.py", "t/test_3.py"].map(|name| (name, tests));
    let project = Project::new(Suite::Pytest, &files);
    let suite = "apiVersion: testjobs.dev/v1\nkind: Suite\nlistArgs: [t, -m, slow]\n";
    ns.editor().write("suite.yaml", suite);

    let mut run = run_project(&ns, &project, "pytest");
    let run = run.args(["-f=suite.yaml", "--batch=9", "t/test_1.py", "t/test_2.py::test_b"]).run();

    let names = ["t/test_1.py::test_a", "t/test_1.py::test_b", "t/test_2.py::test_b"];
    assert_eq!(run.success().report().verdicts(), names.map(|name| (name, "passed")));
}

#[test]
fn javascript_frameworks_list_only_the_given_files_whatever_their_configuration_names() {
    let ns = Namespace::new();
    let discover = |framework| {
        let flags = ["--image", image(Suite::Javascript), "--framework", framework];
        ns.testjobs(&["discover", "./traps/skip.test.js"]).args(flags).start()
    };
    for listing in ["jest", "vitest", "mocha", "node"].map(discover) {
        assert_eq!(listing.wait().success().text(), "traps/skip.test.js");
    }
}

#[test]
fn rspec_takes_a_line_number() {
    let ns = Namespace::new();
    let spec = "RSpec.describe 'a' do\n  it('b') {}\n  it('c') {}\nend\n";
    let project = Project::new(Suite::Rspec, &[("spec/a_spec.rb", spec)]);

    let mut discover = testjobs(&ns, "discover", Suite::Rspec, &["spec/a_spec.rb:3"]);

    assert_eq!(discover.args(project.flags()).run().success().text(), "spec/a_spec.rb[1:2]");
}
