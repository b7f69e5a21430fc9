//! Runs each file in `examples/`, with a local image in place of the public image.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use testjobs_tests::{CommandExt, Index, Kind, Namespace, Suite, busybox, repository};

use super::own_reports::{on_the_shop, results};
use super::plugin;

fn example_path(name: &str) -> PathBuf {
    repository().join("examples").join(name)
}

fn example(name: &str) -> String {
    fs::read_to_string(example_path(name)).unwrap()
}

#[test]
fn every_example_has_a_test() {
    for file in fs::read_dir(repository().join("examples")).unwrap() {
        let file = file.unwrap();
        let reader = if file.path().is_dir() { "example_path" } else { "example" };
        let call = format!("{reader}({:?})", file.file_name().to_str().unwrap());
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
fn the_bats_suite_reports_each_case() {
    let run = on_the_shop("run -o json", example("bats.yaml"), |_| {}).exits(1).json();
    assert_eq!(
        results(&run),
        ["tests/cart.bats failed [adds passed, fails failed, skips skipped]"]
    );
}

#[test]
fn the_phpunit_suite_reports_each_case_and_an_early_exit() {
    let run = on_the_shop("run -o json", example("phpunit.yaml"), |_| {}).exits(1).json();
    let cart = "tests/CartTest.php failed [CartTest::testAdds passed, CartTest::testFails failed, \
                CartTest::testSkips skipped]";
    assert_eq!(results(&run), [cart, "tests/ExitTest.php error []"]);
}

fn compile(project: &Path, classes: &str) {
    let source = "src/test/java/shop/CartTest.java";
    let words = ["-cp", "/usr/share/java/junit4.jar", "-d", classes, source];
    Command::new("javac").args(words).current_dir(project).run().success();
}

#[test]
fn the_maven_suite_reports_each_case() {
    let prepare = |project: &Path| compile(project, "target/test-classes");
    let run = on_the_shop("run -o json", example("maven.yaml"), prepare).exits(1).json();
    let cart = "shop/CartTest failed [shop.CartTest::adds passed, shop.CartTest::fails failed, \
                shop.CartTest::skips skipped]";
    assert_eq!(results(&run), [cart]);
}

#[test]
fn the_gradle_suite_finds_its_classes() {
    let prepare = |project: &Path| compile(project, "build/classes/java/test");
    let found = on_the_shop("discover", example("gradle.yaml"), prepare).success();
    assert_eq!(found.text(), "shop.CartTest");
}

#[test]
fn tests_talk_to_a_postgresql_sidecar_in_a_restricted_namespace_and_a_failure_leaves_evidence() {
    const IMAGE: &str = "localhost/postgres:local";
    let ns = Namespace::new();
    let rootfs = Command::new(repository().join("tests/cluster/postgres")).run().success().text();
    ns.cluster().load_rootfs(IMAGE, Path::new(&rootfs), &json!({}));
    ns.label(&json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    // Under this quota every container must state its resources, including the helper container for
    // artifacts.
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

#[test]
fn a_browser_test_of_a_sidecar_brings_back_the_trace_of_its_failure() {
    let ns = Namespace::new();
    let project = ns.cluster().dir().join(ns.name());
    Command::new("cp").arg("-r").arg(example_path("playwright")).arg(&project).run().success();
    let text = example("playwright/suite.yaml");
    let text = text.replace("shop-e2e:1", &Suite::Playwright.load(ns.cluster()));
    let mut suite: Value = serde_saphyr::from_str(&text).unwrap();
    // The node's Chromium and folders stand in for the Dockerfile, since no base image can be pulled.
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    let system = ["/usr/lib", "/usr/share", "/etc/fonts"].map(|path| (Path::new(path), path));
    for (number, (from, to)) in system.into_iter().chain([(&*project, "/suite/shop")]).enumerate() {
        let name = format!("node-{number}");
        volumes.push(json!({"name": name, "hostPath": {"path": from}}));
        mounts.push(json!({"name": name, "mountPath": to, "readOnly": true}));
    }
    let spec = &mut suite["podTemplate"]["spec"];
    (spec["volumes"], spec["containers"]) = (json!(volumes), json!([{"name": "test"}]));
    for kind in ["initContainers", "containers"] {
        let container = &mut spec[kind][0];
        (container["volumeMounts"], container["workingDir"]) =
            (json!(mounts), json!("/suite/shop"));
    }

    let words = "run -f - -o json --run-id web --env CHROMIUM=/usr/lib/chromium/chromium";
    let mut run = plugin(ns.editor(), &format!("{words} --artifacts-image {}", busybox()));
    let report = run.start_with(suite.to_string()).wait().exits(1).says(r#""4.99""#).report();

    let failing = "e2e/cart.spec.js › ships for free from 50";
    let expected = [("e2e/cart.spec.js › adds a book", "passed"), (failing, "failed")];
    assert_eq!(report.verdicts(), expected);
    let folder = report.test(failing).last_attempt().artifacts.as_ref().unwrap();
    let folder = ns.editor().results("web").join(folder);
    let trace = folder.join("playwright/cart-ships-for-free-from-50/trace.zip");
    // A zip file has the names of its members as plain text.
    let archive = String::from_utf8_lossy(&fs::read(trace).unwrap()).into_owned();
    assert!(archive.contains("trace.network") && archive.contains(".jpeg"), "it has no screenshot");
}

#[test]
fn the_tutorial_finds_its_failure_and_passes_once_the_bug_is_fixed() {
    const FAILING: &str = "tests/test_shipping.py::test_free_from_fifty";
    let ns = Namespace::new();
    let user = ns.editor();
    let tutorial = example_path("tutorial").join(".");
    Command::new("cp").arg("-r").arg(tutorial).arg(user.dir()).run().success();
    // Local stand-ins take the place of the stock image and the public index.
    let index = Index::start(&Suite::Index.load(ns.cluster()));
    let (python, flags) = (Suite::Python.load(ns.cluster()), index.flags().join(" "));
    let run = format!("run -f testjobs.yaml --image {python} --workers 1 {flags}");
    let page = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let shows = |words: &str, code, texts: &[&str]| {
        let output = plugin(user, words).run().exits(code);
        let printed = format!("{}{}", output.stdout, output.stderr);
        for text in texts {
            assert!(printed.contains(text), "`{words}` does not print {text:?}:\n{printed}");
            assert!(page.contains(text), "the tutorial does not show {text:?}");
        }
    };

    shows("init", 0, &["pip makes an environment, with requirements.txt"]);
    let cause = "where 499 = shipping(5000)";
    shows(&format!("{run} --run-id first"), 1, &[cause, "4 tests: 3 passed, 1 failed"]);
    shows(&format!("status first {FAILING}"), 0, &["Message:    assert 499 == 0"]);
    shows(&format!("logs first {FAILING}"), 0, &[cause]);
    shows("rerun first --run-id second", 1, &[FAILING, "1 test: 0 passed, 1 failed"]);
    let fixed = example("tutorial/shop.py").replace("order > ", "order >= ");
    user.write("shop.py", fixed);
    shows(&run, 0, &["4 tests: 4 passed"]);
    // The folder stands in for the Dockerfile's COPY, since no base image can be pulled.
    let mounts = json!([{"name": "shop", "mountPath": "/shop", "readOnly": true}]);
    let spec = json!({
        "containers": [{"name": "test", "workingDir": "/shop", "volumeMounts": mounts}],
        "volumes": [{"name": "shop", "hostPath": {"path": user.dir()}}],
    });
    user.write("pod.json", json!({"apiVersion": "v1", "kind": "Pod", "spec": spec}).to_string());
    let image = Suite::Pytest.load(ns.cluster());
    let run = format!("run --image {image} --framework pytest --pod-template pod.json");
    shows(&format!("{run} --batch auto --run-id third"), 0, &["4 tests: 4 passed"]);
    shows("delete first second third", 0, &["run third deleted"]);
}
