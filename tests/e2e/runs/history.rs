//! `--history` and `--quarantine`.

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, name_of, until};

use super::support::*;

#[test]
fn a_history_counts_each_run_once_and_starts_last_times_failure_first() {
    let ns = Namespace::new();
    let tests = ["pass-1", "pass-2", "fail"];
    let run = |more: &str| {
        ns.suite(
            &format!("run -o json --history team/Main --if-exists replace --workers 1 --env TOKEN=hush {more}"),
            &tests,
        )
        .run()
    };
    run("").exits(1).says("new: it has not run before");
    ns.editor().elsewhere().plugin("wait shop").run().exits(1);
    let report = run("--history-read-only").exits(1).says("failed in the last run").report();
    let first = report.tests.iter().min_by_key(|test| test.last_attempt().started_at).unwrap();
    assert_eq!(first.name, "fail");

    let history = ns.plugin("history team/Main -o json").run().success().json();
    let failing =
        history["tests"].as_array().unwrap().iter().find(|it| it["name"] == "fail").unwrap();
    assert_eq!(
        [&failing["runs"], &failing["failed"], &failing["flaky"]],
        [&json!(1), &json!(1), &json!(0)]
    );
    assert!(failing["medianSeconds"].is_number());
    ns.plugin("history").run().success().prints("team/Main");
    assert_eq!(ns.plugin("list -o name").run().success().stdout, "shop\n");

    assert!(!ns.get(Kind::Job, "testjobs-history").unwrap().to_string().contains("hush"));

    let head = &ns.list(Kind::ConfigMap, "testjobs.dev/history")[0];
    let damage = json!({"binaryData": {"content.gz": "AAAA"}}).to_string();
    ns.admin().kubectl(&["patch", "configmap", name_of(head), "--patch", &damage]).success();
    let report =
        run("").exits(1).says("goes without the history team/Main: it is damaged").report();
    assert_eq!(report.summary["passed"], 2);

    ns.plugin("history team/Main --delete").run().success();
    ns.plugin("history team/Main").run().exits(2).says("there is no history");
    ns.plugin("delete shop").run().success();
    until("an empty namespace", || ns.contents().is_empty());
}

#[test]
fn a_flaky_test_goes_from_the_history_into_quarantine() {
    let ns = Namespace::new();
    let on_a_retry = r#"[ "$1" = steady ] || [ -z "$TESTJOBS_WORKER" ]"#;
    let (args, tests) =
        ("run --workers 1 --if-exists replace --history main", ["steady", "moody #1"]);
    ns.script(&format!("{args} --retries 1"), &tests, on_a_retry).run().success();
    let file = ns.plugin("history main --quarantine 50").run().success().stdout.clone();
    ns.shell().write("quarantine.txt", format!("\u{feff}{file}\ngone\n").replace('\n', "\r\n"));

    let args = format!("{args} -o json --quarantine quarantine.txt --max-fail 1");
    let output = ns.script(&args, &tests, on_a_retry).run().success();
    let output = output.says("[quarantined] [flaky in the last run]").says("matches nothing: gone");
    assert_eq!(output.report().verdicts(), [("moody #1", "failed"), ("steady", "passed")]);
    let marks = output.json()["tests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["quarantined"].clone())
        .collect::<Vec<_>>();
    assert_eq!(marks, [false, true]);
    let junit = std::fs::read_to_string(ns.shell().results(RUN).join("junit.xml")).unwrap();
    assert!(
        junit.contains(
            r#"<skipped type="ExitCode" message="quarantined, failed: exited with code 1""#
        ),
        "{junit}"
    );
    assert!(!junit.contains("<failure"), "{junit}");
}
