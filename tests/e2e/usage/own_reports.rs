//! Tests `--report`, and provides a project for the examples that use that flag.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use testjobs_tests::{CommandExt, Namespace, Suite, busybox, repository};

use super::plugin;

/// Each test with its verdict, followed by each of its cases with the case's verdict.
pub fn results(run: &Value) -> Vec<String> {
    let line = |it: &Value| format!("{} {}", it["name"], it["verdict"]).replace('"', "");
    let with_cases = |test: &Value| {
        let mut cases: Vec<_> = test["cases"].as_array().into_iter().flatten().map(line).collect();
        cases.sort();
        format!("{} {cases:?}", line(test)).replace('"', "")
    };
    let mut tests: Vec<_> = run["tests"].as_array().unwrap().iter().map(with_cases).collect();
    tests.sort();
    tests
}

/// Runs a suite file on a copy of `fixtures/shop`, after `prepare` has changed the copy. The node's
/// own programs stand in for an image's programs, since no base image can be pulled.
pub fn on_the_shop(
    verb: &str,
    suite: String,
    prepare: impl FnOnce(&Path),
) -> testjobs_tests::Output {
    const IMAGE: &str = "localhost/node-programs:local";
    let ns = Namespace::new();
    let folder = ns.cluster().dir().join(ns.name());
    let (project, root) = (folder.join("shop"), folder.join("root"));
    fs::create_dir_all(root.join("tmp")).unwrap();
    for name in ["bin", "lib", "lib64"] {
        symlink(format!("usr/{name}"), root.join(name)).unwrap();
    }
    ns.cluster().load_rootfs(IMAGE, &root, &json!({"WorkingDir": "/shop"}));
    let fixture = repository().join("tests/e2e/fixtures/shop");
    Command::new("cp").arg("-r").arg(fixture).arg(&project).run().success();
    prepare(&project);
    let spec = json!({
        "containers": [{"name": "test", "volumeMounts": [
            {"name": "usr", "mountPath": "/usr", "readOnly": true},
            {"name": "etc", "mountPath": "/etc", "readOnly": true},
            {"name": "shop", "mountPath": "/shop"},
        ]}],
        "volumes": [
            {"name": "usr", "hostPath": {"path": "/usr"}},
            {"name": "etc", "hostPath": {"path": "/etc"}},
            {"name": "shop", "hostPath": {"path": project}},
        ],
    });
    ns.editor().write("pod.json", json!({"spec": spec}).to_string());
    let words = format!("{verb} -f - --image {IMAGE} --pod-template pod.json");
    plugin(ns.editor(), &words).start_with(suite).wait()
}

#[test]
fn report_files_give_verdicts_with_no_driver_present() {
    const TEST: &str = r#"seq 3; case $0 in
        pass) echo '<testsuite><testcase name="a"/></testsuite>' ;;
        careless) echo '<testsuite><testcase name="a"><failure/></testcase></testsuite>' ;;
        cut) echo '<testsuite><testcase name="a"/>'; echo "<!-- $(seq 9000) -->" ;;
        esac >"/tmp/$0.xml"; rm -f /tmp/none.xml"#;
    let ns = Namespace::new();
    let names = "--test pass --test careless --test cut --test none";
    let words = format!("submit --run-id r --image {} {names}", busybox());
    let mut submit = plugin(ns.editor(), &words);
    submit.args(["--report", "junit:/tmp/{test}.xml", "--", "sh", "-c", TEST, "{test}"]);
    submit.run().success();

    let run = plugin(ns.editor(), "wait r -o json").run().exits(1);

    let expected =
        ["careless failed [a failed]", "cut error []", "none error []", "pass passed [a passed]"];
    assert_eq!(results(&run.json()), expected);
    let attempt = |test: usize| run.json()["tests"][test]["attempts"][0].take();
    assert_eq!(
        attempt(2)["message"],
        "the test exited 0, but its report /tmp/cut.xml is cut short"
    );
    assert_eq!(attempt(2)["logTail"], "1\n2\n3");
    assert!(attempt(3)["message"].as_str().unwrap().contains("its report is missing"));
}

#[test]
fn a_plain_run_of_a_framework_gets_one_hint_and_report_files_need_a_shell() {
    let ns = Namespace::new();
    let run = format!("run --image {} --test a --test b", Suite::Go.load(ns.cluster()));
    let command = "-- /tests/cart -test.v -test.run=^(TestTotal|{test})$";

    let plain = plugin(ns.editor(), &format!("{run} {command}")).run().success();
    assert_eq!(plain.stderr.matches("use --framework go").count(), 1, "{}", plain.stderr);
    let wrapped = plugin(ns.editor(), &format!("{run} --report junit:r.xml {command}")).run();
    wrapped.exits(3).says("the image has no sh");
}
