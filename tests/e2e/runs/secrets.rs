//! The Secrets in which a run stores `--source` and the values of `--env`.

use std::process::Command;

use serde_json::{Value, json};
use testjobs_tests::{CommandExt, Kind, Namespace, Shell, Signal, name_of, until};

use super::support::*;

const SUITE: &str = "apiVersion: testjobs.dev/v1
kind: Suite
source: src
workdir: /tmp
env: {SUITE: made-up-in-suite}
overrides: [{match: own, env: {OWN: made-up-in-rule}}]
";

/// A script that fails if a value or the file is missing. The script contains none of the values in
/// full, so that it cannot leak them.
const CHECK: &str = r#"echo "log of $1"; . ./.env; [ "$1" = own ] || OWN=rule
    [ "${FILE##*-} ${FLAG##*-} ${SUITE##*-} ${OWN##*-}" = "file flag suite rule" ]"#;

const FLAGS: &str = "-f suite.yaml --env FLAG=made-up-in-flag";

fn write_project(ns: &Namespace) {
    std::fs::create_dir_all(ns.editor().dir().join("src")).unwrap();
    ns.editor().write("src/.env", "FILE=made-up-in-file\n");
    ns.editor().write("suite.yaml", SUITE);
}

fn secrets(ns: &Namespace) -> Vec<Value> {
    ns.list(Kind::Secret, "")
}

/// Every object of every kind that `user` may list, with the content of each ConfigMap unpacked.
fn all_that_is_readable(user: &Shell) -> String {
    let script = r#"kinds=$(kubectl api-resources --namespaced --verbs=list -o name | paste -sd,)
        kubectl get "$kinds" --show-managed-fields -o json >all.json 2>refused || :
        cat all.json
        jq -r '.items[].binaryData // {} | .[]' all.json | while read -r packed; do
            echo "$packed" | base64 -d | gzip -dc | tr -cd '[:print:]'
        done"#;
    user.command("sh").args(["-ec", script]).run().success().text()
}

#[test]
fn the_view_role_sees_runs_and_neither_their_source_nor_their_values() {
    let ns = Namespace::new();
    write_project(&ns);
    let viewer = ns.user_with_role("view");
    let mut run = ns.plugin(&format!("run --run-id jobs --keep all --history main {FLAGS}"));
    run.args(["--image", testjobs_tests::busybox(), "--list-command=printf 'a\\nown\\n'"]);
    let mut run = run.args(["--", "sh", "-c", CHECK, "sh", "{test}"]).start();
    let mut seen = String::new();
    while run.is_running() {
        seen += &ns.admin().kubectl(&["get", "jobs,pods", "-o", "json"]).stdout;
    }
    run.wait().success();
    let watch = format!("run -o ndjson --watch --workers 1 {FLAGS}");
    let mut watch = ns.script(&watch, &["a", "own"], CHECK).start();
    watch.until("the round's end", |it| !it.events("runFinished").is_empty());
    assert_eq!(watch.events("runFinished")[0]["exitCode"], 0);

    seen += &all_that_is_readable(&viewer);

    for proof in ["secretKeyRef", r#""envSecrets":1"#, "shop-watch", "testjobs-history"] {
        assert!(seen.contains(proof), "the search did not reach {proof}");
    }
    assert!(!seen.contains("made-up-in"));
    viewer.plugin("list").run().success().prints("jobs");
    viewer.plugin("logs jobs own").run().success().prints("log of own");
    viewer.plugin("rerun jobs --all").run().exits(3).says("cannot read the Secret");
    // If equal files had equal digests, a reader of the digest could confirm a guess at the files.
    let digest = |run: &str| {
        let status = viewer.plugin(&format!("status {run} -o json")).run().success().json();
        status["source"]["digest"].as_str().unwrap().to_owned()
    };
    assert_ne!(digest("jobs"), digest("shop"));

    watch.signal(Signal::Int);
    watch.wait().exits(130);
    ns.plugin("delete jobs").run().success();
    until("the listing's Secrets to go too", || secrets(&ns).is_empty());
}

#[test]
fn values_arrive_byte_for_byte_in_a_run_and_its_rerun_though_they_outgrow_one_secret() {
    let ns = Namespace::new();
    let large = (0..9).map(|number| (format!("LARGE{number}"), json!("x".repeat(120_000))));
    let mut env: serde_json::Map<_, _> = large.collect();
    env.extend([("EMPTY", ""), ("ODD", "$(EMPTY) $$ $\n é\n")].map(|(a, b)| (a.into(), json!(b))));
    let variables = json!([{"name": "ODD", "value": "lost"}, {"name": "URL", "value": "<$(ODD)>"}]);
    let suite = json!({
        "apiVersion": "testjobs.dev/v1", "kind": "Suite", "env": env,
        "podTemplate": {"spec": {"containers": [{"name": "test", "env": variables}]}},
    });
    ns.editor().write("suite.json", suite.to_string());
    let script = r#"echo "[${EMPTY-unset}] $URL ${#LARGE0} ${#LARGE8}""#;
    let expected = "[] <$(EMPTY) $$ $\n é\n> 120000 120000\n";

    ns.script("run -f suite.json", &["a"], script).run().success();
    let away = ns.editor().elsewhere();
    let again = away.plugin("rerun shop --all --run-id again -o json").run().success().report();

    assert_eq!(ns.saved_log("a"), expected);
    assert_eq!(again.test("a").log(&away.results("again")), expected);
    assert_eq!(secrets(&ns).len(), 4);
    ns.plugin("delete shop again").run().success();
    assert_eq!(secrets(&ns).len(), 0);
}

#[test]
fn a_run_is_resumed_only_with_the_same_files_and_values() {
    let ns = Namespace::new();
    write_project(&ns);
    let resume = |flags: &str| -> Command {
        ns.script(&format!("run -o json --if-exists resume {flags}"), &["own"], CHECK)
    };
    let first = resume(FLAGS).run().success().json();
    assert_eq!(resume(FLAGS).run().success().json()["source"], first["source"]);

    resume("-f suite.yaml --env FLAG=other-flag").run().exits(2).says("values of --env");
    ns.editor().write("suite.yaml", SUITE.replace("made-up-in-rule", "other-rule"));
    resume(FLAGS).run().exits(2).says("values of --env");
    write_project(&ns);
    ns.editor().write("src/.env", "FILE=made-up-at-file\n");
    resume(FLAGS).run().exits(2).says("files in --source");
}

#[test]
fn only_storing_a_source_or_a_value_needs_a_right_and_room_for_secrets() {
    let ns = Namespace::new();
    let resources = ["jobs", "pods", "pods/log", "configmaps", "events"];
    let user = ns
        .user_with(&json!([{"apiGroups": ["", "batch"], "resources": resources, "verbs": ["*"]}]));
    user.suite("run --env A=1", &["pass"]).run().exits(3).says("create secrets, get secrets");
    assert_eq!(ns.contents(), [""; 0]);
    ns.script("submit --env A=1 --retries 1", &["a"], r#"exit "$A""#).run().success();
    let report = user.plugin("wait shop -o json").run().exits(1).report();
    assert_eq!(report.test("a").history(), ["failed", "failed"]);

    add_quota(&ns, &json!({"secrets": 1}));
    let other = format!("run --image {} --run-id other", testjobs_tests::busybox());
    ns.plugin(&format!("{other} --env A=1 -- true")).run().exits(3).says("runs (shop)");
    user.plugin(&format!("{other} -- true")).run().success();
    user.plugin("delete shop other").run().success();
}

#[test]
fn a_dry_run_prints_the_secret_that_its_jobs_refer_to() {
    let ns = Namespace::new();
    let list = ns.suite("run --env A=1 --dry-run=server -o json", &["a"]).run().success().json();

    let [job, secret] = &list["items"].as_array().unwrap()[..] else { panic!("{list}") };
    let env = job["spec"]["template"]["spec"]["containers"][0]["env"].as_array().unwrap();
    let place = &env.last().unwrap()["valueFrom"]["secretKeyRef"];
    assert_eq!(place["name"], name_of(secret));
    assert_eq!(secret["data"][place["key"].as_str().unwrap()], "MQ==");
    assert_eq!(secrets(&ns).len(), 0);
}
