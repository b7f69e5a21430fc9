//! Test lists, suite files and list commands.

use std::fs;

use testjobs_tests::{CommandExt, Kind, Namespace, busybox};

use super::{RUN, plugin, script};

#[test]
fn a_suite_saved_on_windows_reaches_its_tests_as_it_was_spelled() {
    let ns = Namespace::new();
    let user = ns.editor();
    let suite = format!(
        "\u{feff}apiVersion: testjobs.dev/v1  \nkind: Suite\n\nimage: {}\ntestsFrom: more.txt\n\
         env: {{VERSION: 1.10, DEBUG: no}}\n\
         command:\n- sh\n- -c\n- |\n  echo \"[$TESTJOBS_TEST]\"\n  echo $VERSION $DEBUG\n\
         tests:\n- 007 \n",
        busybox()
    );
    fs::create_dir(user.dir().join("ci")).unwrap();
    user.write("ci/suite.yaml", suite.replace('\n', "\r\n"));
    user.write("ci/more.txt", "\u{feff}with space  \r\n\r\n");

    let report =
        plugin(user, "run -f ci/suite.yaml --run-id shop -o json").run().success().report();

    assert_eq!(report.tests.len(), 2);
    for name in ["007", "with space"] {
        assert_eq!(report.test(name).log(&user.results(RUN)), format!("[{name}]\n1.10 no\n"));
    }
}

#[test]
fn a_mistake_in_a_file_is_named_and_nothing_is_created() {
    let ns = Namespace::new();
    ns.editor().write("suite.yaml", "apiVersion: testjobs.dev/v1\nkind: Suite\nparalelism: 2\n");

    plugin(ns.editor(), "run -f suite.yaml")
        .run()
        .exits(2)
        .says("suite.yaml:3:1: unknown key \"paralelism\"; did you mean \"parallelism\"?");
    script(ns.editor(), "--tests-from -", "true")
        .start_with("a\r\nb\r\na\n")
        .wait()
        .exits(2)
        .says("standard input:3: duplicate test \"a\", first on line 1");

    assert_eq!(ns.contents(), [""; 0]);
    assert!(!ns.editor().dir().join("testjobs-results").exists());
}

#[test]
fn a_list_command_finds_the_tests_in_the_image() {
    let ns = Namespace::new();
    let finding = ["--list-command", "ls /bin", "--list-regex", "^(sha.*)sum$", "--skip", "3|512"];

    let mut discover = plugin(ns.editor(), &format!("discover --image {}", busybox()));
    assert_eq!(discover.args(finding).run().success().stdout, "sha1\nsha256\n");

    let mut run = plugin(ns.editor(), &format!("run -o json --image {}", busybox()));
    let report = run.args(finding).args(["--", "{test}sum", "/dev/null"]).run().success().report();
    assert_eq!(report.verdicts(), [("sha1", "passed"), ("sha256", "passed")]);
}

#[test]
fn a_list_command_that_fails_runs_no_test_and_shows_its_log() {
    let ns = Namespace::new();

    let mut run = plugin(ns.editor(), &format!("run --image {}", busybox()));
    run.args(["--list-command", "ls /bin/sh /absent"]).run().exits(3).says("/absent: No such file");

    let names = ns.tests(Kind::Job).into_iter();
    assert_eq!(names.filter(|job| testjobs_tests::test_of(job) == "/bin/sh").count(), 0);
}
