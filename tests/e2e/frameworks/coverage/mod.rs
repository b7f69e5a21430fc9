//! Merged coverage has the plain run's lines under each tool, and the project's floor decides the run.

mod projects;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use testjobs_tests::{CommandExt, Kind, Namespace, Output, Signal, name_of, until};

use self::projects::Case;
use super::run_project;
use crate::runs::support::evict;

const LIMIT: Duration = Duration::from_mins(10);

/// The covered lines of each file of an lcov report.
fn covered(lcov: &str) -> BTreeMap<&str, BTreeSet<u32>> {
    let (mut files, mut file) = (BTreeMap::<_, BTreeSet<_>>::new(), "");
    for line in lcov.lines() {
        if let Some(name) = line.strip_prefix("SF:") {
            file = name;
            files.entry(file).or_default();
        } else if let Some((number, count)) =
            line.strip_prefix("DA:").and_then(|it| it.split_once(','))
            && !count.starts_with('0')
        {
            files.entry(file).or_default().insert(number.parse().unwrap());
        }
    }
    files
}

fn run(ns: &Namespace, case: &Case, flags: &str) -> Command {
    let mut run = run_project(ns, &case.project, case.framework);
    run.args(flags.split_whitespace()).arg("--").args(case.command.split_whitespace());
    run
}

fn report(ns: &Namespace, id: &str, name: &str) -> String {
    let path: PathBuf = ns.editor().results(id).join("coverage").join(name);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn coverage(output: &Output) -> Value {
    output.json()["coverage"][0].clone()
}

fn plain(case: &Case) -> String {
    case.project.enter(&case.plain).start().wait_within(LIMIT).text()
}

/// Runs the project in a batch and a Job under a floor that is too high, and then on workers under a
/// floor that is just met. Returns the namespace, in which the runs are `jobs` and `workers`.
fn check(case: &Case, assert_same: impl Fn(&Namespace, &str, &str)) -> Namespace {
    let (ns, plain) = (Namespace::new(), plain(case));
    let has_floor = case.set_floor(99.0);
    let in_jobs = run(&ns, case, "--run-id=jobs --batch=2").start().wait_within(LIMIT);
    let in_jobs = coverage(&in_jobs.exits(i32::from(has_floor)).says("least:"));
    assert_same(&ns, "jobs", &plain);
    assert_eq!(
        (&in_jobs["complete"], &in_jobs["floorMet"]),
        (&json!(true), &json!(has_floor.then_some(false)))
    );
    assert_eq!(
        in_jobs["message"].as_str().is_some_and(|it| it.contains("99")),
        has_floor,
        "{in_jobs}"
    );

    case.set_floor(in_jobs["percent"].as_f64().unwrap() - 0.01);
    let on_workers = coverage(
        &run(&ns, case, "--run-id=workers --workers=2").start().wait_within(LIMIT).success(),
    );
    assert_same(&ns, "workers", &plain);
    assert_eq!(
        (&on_workers["percent"], &on_workers["floorMet"]),
        (&in_jobs["percent"], &json!(has_floor.then_some(true)))
    );
    ns
}

fn same_lines(ns: &Namespace, id: &str, plain: &str) {
    let expected = covered(plain);
    assert!(expected.values().any(|lines| lines.len() > 3), "{plain}");
    assert_eq!(covered(&report(ns, id, "lcov.info")), expected, "{id}");
}

#[test]
fn pytest_cov_with_branches_subprocesses_and_files_that_are_only_imported() {
    let ns = check(&projects::pytest(), same_lines);
    let xml = report(&ns, "jobs", "coverage.xml");
    assert!(
        xml.contains(r#"filename="shop/cart.py""#) && xml.contains("<source>.</source>"),
        "{xml}"
    );
    assert!(xml.contains(r#"branches-covered="3""#), "{xml}");
    let lcov = report(&ns, "jobs", "lcov.info");
    assert_eq!(["shop/child.py", "shop/imported.py"].map(|it| covered(&lcov)[it].len()), [1, 1]);
    let log = ns.editor().results("jobs").join("logs");
    for log in fs::read_dir(log).unwrap() {
        assert!(!fs::read_to_string(log.unwrap().path()).unwrap().contains("coverage |"));
    }
}

#[test]
fn jest_with_babel() {
    let ns = check(&projects::jest("node ../node_modules/jest/bin/jest.js --coverage"), same_lines);
    assert!(report(&ns, "jobs", "coverage-final.json").starts_with(r#"{"src/cart.js""#));
    assert!(report(&ns, "jobs", "lcov-report/cart.js.html").contains("price"));
}

#[test]
fn jest_with_v8() {
    check(
        &projects::jest("node ../node_modules/jest/bin/jest.js --coverage --coverageProvider=v8"),
        same_lines,
    );
}

#[test]
fn vitest() {
    check(&projects::vitest(), same_lines);
}

#[test]
fn c8_around_mocha() {
    check(
        &projects::around_mocha(
            "node ../node_modules/c8/bin/c8.js node ../node_modules/mocha/bin/mocha.js",
        ),
        same_lines,
    );
}

#[test]
fn nyc_around_mocha() {
    check(
        &projects::around_mocha(
            "node ../node_modules/nyc/bin/nyc.js node ../node_modules/mocha/bin/mocha.js",
        ),
        same_lines,
    );
}

#[test]
fn nodes_own_runner() {
    check(&projects::node(), same_lines);
}

#[test]
fn simplecov() {
    check(&projects::simplecov(), same_lines);
}

#[test]
fn go_with_a_package_that_has_no_tests() {
    check(&projects::go(), |ns, id, plain| {
        let blocks = |text: &str| {
            text.lines()
                .filter(|it| it.contains(".go:"))
                .map(str::to_owned)
                .collect::<BTreeSet<_>>()
        };
        assert_eq!(blocks(&report(ns, id, "c.out")), blocks(plain), "{id}");
        let expected = [("cart/cart.go", (3..=9).collect()), ("unused/unused.go", BTreeSet::new())];
        assert_eq!(covered(&report(ns, id, "lcov.info")), expected.into());
    });
}

#[test]
fn a_selection_is_partial_and_lost_data_is_no_pass() {
    let (ns, case) = (Namespace::new(), projects::pytest());
    case.set_floor(99.0);
    let selection = run(&ns, &case, "--workers=1 --filter=test_1").start().wait_within(LIMIT);
    let selection = coverage(&selection.success().says("partial"));
    assert_eq!((&selection["complete"], &selection["floorMet"]), (&json!(false), &Value::Null));

    case.set_floor(0.0);
    let spoiler = "import gzip\ndef test_it(): gzip.compress = lambda *_: b'cut short'";
    case.project.write("test_spoiler.py", spoiler);
    let lost = run(&ns, &case, "--test=test_spoiler.py::test_it").start().wait_within(LIMIT);
    let lost = lost.exits(3).says("no coverage data came from test_spoiler.py::test_it");
    assert_eq!(lost.report().tests[0].history(), ["passed"; 3]);
}

/// The failing test ends on a worker whose data is then lost, so that test has to run again too.
#[test]
fn the_lines_are_whole_though_a_worker_is_evicted_and_the_driver_is_killed() {
    let (ns, case) = (Namespace::new(), projects::pytest());
    let waits = "import os, time\nfrom shop.cart import price\n\
        def test_fails(): assert price(3) == 0\n\
        def test_waits():\n  open('waiting', 'w')\n  while not os.path.exists('go'): time.sleep(0.1)";
    case.project.write("test_c.py", waits);
    case.project.write("go", "");
    let plain = plain(&case);
    case.project.remove("go");

    let mut driver = run(&ns, &case, "--run-id=lost --workers=1").start();
    driver.until("the failure", |it| {
        it.stderr().contains("test_fails") && case.project.has("waiting")
    });
    let worker = ns.tests(Kind::Pod).remove(0);
    driver.signal(Signal::Kill);
    evict(&ns, name_of(&worker)).unwrap();
    until("the worker's end", || ns.get(Kind::Pod, name_of(&worker)).is_none());
    case.project.write("go", "");

    let output = ns.testjobs(&["wait", "lost", "-o=json"]).start().wait_within(LIMIT);
    assert_eq!(coverage(&output.exits(1).says("coverage data was lost"))["complete"], true);
    same_lines(&ns, "lost", &plain);
    // A client that did not drive the run gets the reports too.
    fs::remove_dir_all(ns.editor().results("lost")).unwrap();
    ns.testjobs(&["wait", "lost"]).start().wait_within(LIMIT).exits(1);
    same_lines(&ns, "lost", &plain);
}
