//! Runs each framework on its suite directly, in a plain pod. The results are read in formats that
//! the plugin does not use, so that the plugin and this check cannot share a parsing mistake.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use testjobs_tests::{Kind, Namespace, Suite, name_of, until};

use super::image;

/// By test name: `passed`, `failed` or `skipped`.
pub type Verdicts = BTreeMap<String, &'static str>;

pub fn pytest(ns: &Namespace, folder: &str, args: &[&str]) -> Verdicts {
    let command = [&["pytest", "--report-log=/dev/stdout", "--maxfail=0"], args].concat();
    let log = log(ns, Suite::Pytest, folder, &command);
    let mut verdicts = Verdicts::new();
    // Each test has a report for its set-up, its call and its teardown.
    for report in objects(&log).filter(|it| it["$report_type"] == "TestReport") {
        let verdict = verdicts.entry(text(&report["nodeid"]).into()).or_insert("passed");
        match text(&report["outcome"]) {
            "failed" => *verdict = "failed",
            "skipped" if *verdict == "passed" => *verdict = "skipped",
            _ => {}
        }
    }
    verdicts
}

pub fn go(ns: &Namespace, packages: &[&str]) -> Verdicts {
    let log = log(ns, Suite::Go, "/suite", &[&["go", "test", "-json"], packages].concat());
    let verdict = |event: Value| {
        let test = event["Test"].as_str().filter(|name| !name.contains('/'))?;
        let verdict = match text(&event["Action"]) {
            "pass" => "passed",
            "fail" => "failed",
            "skip" => "skipped",
            _ => return None,
        };
        Some((format!("{}::{test}", text(&event["Package"])), verdict))
    };
    objects(&log).filter_map(verdict).collect()
}

pub fn libtest(ns: &Namespace, binary: &str) -> Verdicts {
    let command = [&format!("/tests/{binary}"), "-Zunstable-options", "--format=json"];
    let verdict = |event: Value| {
        let verdict = match text(&event["event"]) {
            "ok" => "passed",
            "failed" => "failed",
            "ignored" => "skipped",
            _ => return None,
        };
        Some((format!("{binary}::{}", event["name"].as_str()?), verdict))
    };
    objects(&log(ns, Suite::Libtest, "/", &command)).filter_map(verdict).collect()
}

pub fn gtest(ns: &Namespace, binary: &str) -> Verdicts {
    let command = [&format!("/tests/{binary}"), "--gtest_output=json:/dev/stdout"];
    let log = log(ns, Suite::Gtest, "/", &command);
    let report = objects(&log[log.find("\n{\n").unwrap()..].replace('\n', "")).next().unwrap();
    let mut verdicts = Verdicts::new();
    for suite in report["testsuites"].as_array().unwrap() {
        // Only the text output shows failures in a suite's own set-up and tear-down.
        let suite_failed = log.contains(&format!("] {}: SetUpTestSuite", text(&suite["name"])));
        for test in suite["testsuite"].as_array().unwrap() {
            let verdict = match text(&test["result"]) {
                _ if suite_failed || test["failures"].is_array() => "failed",
                "COMPLETED" => "passed",
                _ => "skipped",
            };
            verdicts.insert(
                format!("{binary}::{}.{}", text(&suite["name"]), text(&test["name"])),
                verdict,
            );
        }
    }
    verdicts
}

fn log(ns: &Namespace, suite: Suite, folder: &str, command: &[&str]) -> String {
    let env = json!([{"name": "PYTHONHASHSEED", "value": "0"}, {"name": "RUSTC_BOOTSTRAP", "value": "1"}]);
    let container = json!({"name": "test", "image": image(suite), "command": command, "workingDir": folder, "env": env});
    let spec = json!({"restartPolicy": "Never", "containers": [container]});
    let pod = ns.add(Kind::Pod, &json!({"metadata": {"generateName": "direct-"}, "spec": spec}));
    until("the framework's own run to end", || {
        let pod = ns.get(Kind::Pod, name_of(&pod)).unwrap();
        matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
    });
    ns.admin().kubectl(&["logs", name_of(&pod)]).success().text()
}

/// The JSON object on each line that has one.
pub fn objects(log: &str) -> impl Iterator<Item = Value> {
    log.lines().filter_map(|line| {
        serde_json::Deserializer::from_str(&line[line.find('{')?..]).into_iter().next()?.ok()
    })
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
