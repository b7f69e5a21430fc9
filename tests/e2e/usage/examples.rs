//! Each file in `examples/`, with a local image in place of the public one.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Suite, busybox, repository};

use super::plugin;

fn example(name: &str) -> String {
    fs::read_to_string(repository().join("examples").join(name)).unwrap()
}

#[test]
fn every_example_has_a_test() {
    for file in fs::read_dir(repository().join("examples")).unwrap() {
        let call = format!("example({:?})", file.unwrap().file_name().to_str().unwrap());
        assert!(include_str!("examples.rs").contains(&call), "no test has {call}");
    }
}

#[test]
fn the_busybox_suite_fails_only_the_test_that_is_meant_to() {
    let ns = Namespace::new();

    let mut run = plugin(ns.editor(), &format!("run -f - -o json --image {}", busybox()));
    let report = run.start_with(example("suite.yaml")).wait().exits(1).report();

    assert_eq!((report.summary["passed"], report.summary["failed"]), (4, 1));
    assert_eq!(report.test("maths::wrong-on-purpose").outcome().0, "failed");
}

#[test]
fn the_pytest_suite_finds_and_passes_its_tests() {
    let ns = Namespace::new();
    let image = Suite::Pytest.load(ns.cluster());

    let words = format!("run -f - -o json --image {image} --list-arg cart --filter ::test_total$");
    let report =
        plugin(ns.editor(), &words).start_with(example("pytest.yaml")).wait().success().report();

    assert_eq!(report.verdicts(), [("cart/test_cart.py::test_total", "passed")]);
}

#[test]
fn tests_talk_to_a_postgresql_sidecar_in_a_restricted_namespace_and_a_failure_leaves_evidence() {
    const IMAGE: &str = "localhost/postgres:local";
    let ns = Namespace::new();
    let rootfs = Command::new(repository().join("tests/cluster/postgres")).run().success().text();
    ns.cluster().load_rootfs(IMAGE, Path::new(&rootfs), &json!({}));
    ns.label(&json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    // Every container must state its resources, the artifacts' helper too.
    let hard = json!({"requests.cpu": 8, "requests.memory": "8Gi", "limits.cpu": 8, "limits.memory": "8Gi"});
    ns.add(Kind::ResourceQuota, &json!({"metadata": {"name": "all"}, "spec": {"hard": hard}}));
    let user = ns.editor();
    user.kubectl(&["create", "secret", "generic", "database", "--from-literal=PGPASSWORD=s3cret"])
        .success();
    user.write(
        "suite.yaml",
        example("postgres.yaml").replace("docker.io/library/postgres:17", IMAGE),
    );

    plugin(user, "run -f suite.yaml --restricted=false").run().exits(3).says("PodSecurity");
    let output = plugin(user, "run -f suite.yaml --run-id db -o json").run().exits(1);

    let (report, results) = (output.report(), user.results("db"));
    let expected = [("orders::add", "passed"), ("orders::negative-on-purpose", "failed")];
    assert_eq!(report.verdicts(), expected);
    let dump = |test| {
        let folder = report.test(test).last_attempt().artifacts.as_ref().unwrap();
        fs::read_to_string(results.join(folder).join("orders.csv")).unwrap()
    };
    assert_eq!(dump("orders::add"), "id,total\n1,250\n2,100\n");
    assert_eq!(dump("orders::negative-on-purpose"), "id,total\n1,250\n");
    let run = output.json();
    let sidecars = results.join(run["tests"][1]["attempts"][0]["sidecarLogs"].as_str().unwrap());
    let log = fs::read_to_string(sidecars.join("database.log")).unwrap();
    assert!(log.contains("STATEMENT:  INSERT INTO orders VALUES (2, -100)"), "{log}");
}
