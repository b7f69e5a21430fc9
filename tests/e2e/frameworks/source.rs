//! `--source` and `--watch` for pytest, in an image that has no shell.

use testjobs_tests::{CommandExt, Namespace, Signal, Suite};

use super::{image, testjobs};

fn save(ns: &Namespace, name: &str, text: &str) {
    ns.editor().save(&format!("src/{name}"), text);
}

const TESTS: &str = "import shop\ndef test_a(): pass\ndef test_b(): assert shop.PRICE == 1\n";

#[test]
fn pytest_lists_and_runs_local_files_beside_the_images_own() {
    let ns = Namespace::new();
    save(&ns, "test_new.py", "def test_it(): pass\n");
    let args = ["--source=src", "--list-arg=test_new.py", "--list-arg=stock", "--batch=9"];
    let report = testjobs(&ns, "run", Suite::Pytest, &args).run().exits(1).report();
    assert_eq!(
        report.verdicts(),
        [("stock/test_cart.py::test_total", "failed"), ("test_new.py::test_it", "passed")]
    );
    let refused = testjobs(&ns, "run", Suite::Pytest, &args).arg("--restricted").run().exits(3);
    refused.says("cannot be copied to /suite: the container's user cannot write there");
}

#[test]
fn a_kept_pytest_worker_never_runs_stale_code_and_starts_with_what_failed() {
    let ns = Namespace::new();
    save(&ns, "test_shop.py", TESTS);
    save(&ns, "shop.py", "PRICE = 2\n");
    let args = [
        "run",
        "-ondjson",
        "--framework=pytest",
        "--watch",
        "--source=src",
        "--workdir=/tmp",
        "--workers=1",
    ];
    let mut watch = ns.testjobs(&args).args(["--image", image(Suite::Pytest)]).start();
    let mut rounds = 0;
    // The versions have the same size, because within one second Python checks cached bytecode only
    // by the source's size.
    for (next, exit) in [("PRICE = 1\n", 1), ("PRICE = (\n", 0)] {
        rounds += 1;
        watch.until("a round's end", |it| it.events("runFinished").len() == rounds);
        assert_eq!(watch.events("runFinished")[rounds - 1]["exitCode"], exit);
        save(&ns, "shop.py", next);
    }
    watch.until("the error", |it| it.events("runFinished").len() == 3);
    let broken = watch.events("testFinished").pop().unwrap();
    assert_eq!([&broken["name"], &broken["reason"]], ["test_shop.py", "DoesNotLoad"]);
    assert!(broken["message"].as_str().unwrap().contains("SyntaxError"), "{broken}");
    save(&ns, "shop.py", "PRICE = 3\n");
    watch.until("a fourth run", |it| it.events("runFinished").len() == 4);
    let mut attempts = watch.events("attemptFinished");
    attempts.retain(|it| it["reason"] != "DoesNotLoad");
    let told: Vec<_> = attempts
        .iter()
        .map(|it| format!("{} {}", it["name"], it["verdict"]).replace(['"'], ""))
        .collect();
    let expected = ["a passed", "b failed", "b passed", "a passed"]
        .map(|it| format!("test_shop.py::test_{it}"));
    assert_eq!(told[..4], expected);
    assert_eq!(watch.events("runFinished")[3]["exitCode"], 1);
    assert!(attempts.iter().all(|it| it["pod"] == attempts[0]["pod"]), "{attempts:#?}");
    save(&ns, "shop.py", "import time; time.sleep(999)\n");
    watch.until("a fifth round", |it| it.stderr().matches("Listing the tests").count() == 5);
    save(&ns, "shop.py", "PRICE = 1\n");
    watch.until("a run after it", |it| it.events("runFinished").len() == 5);
    assert_eq!(watch.events("runFinished")[4]["exitCode"], 0);
    watch.signal(Signal::Int);
    watch.wait().exits(130);
    assert_eq!(ns.contents(), [""; 0]);
}
