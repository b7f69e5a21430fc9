//! `submit --driver-image`, with the image that holds the webhook.

use std::process::Command;

use serde_json::Value;
use testjobs_common::naming::digest;
use testjobs_tests::{
    Cluster, CommandExt, Flags, Kind, Namespace, busybox, eventually, name_of, until,
};

use super::manifest;

const IMAGE: &str = "--driver-image=localhost/testjobs:0.1.0";

fn submit(ns: &Namespace, flags: &str, script: &str) -> Command {
    start(ns, "submit", flags, script)
}

fn start(ns: &Namespace, verb: &str, flags: &str, script: &str) -> Command {
    let mut command = ns.testjobs(&[verb, "--run-id=shop", "--image", busybox()]);
    command.args(flags.split(' ')).args(["--", "sh", "-c", script, "sh", "{test}"]);
    command
}

fn driver_after(ns: &Namespace, earlier: Option<&Value>) -> Value {
    eventually("a driver", || {
        let is_new = |pod: &Value| {
            pod["status"]["phase"] == "Running"
                && earlier.is_none_or(|it| name_of(it) != name_of(pod))
        };
        ns.list(Kind::Pod, "testjobs.dev/record-part=driver").into_iter().find(is_new)
    })
}

#[test]
fn a_run_ends_with_no_client_though_its_driver_is_killed_twice_and_cut_off() {
    let cluster = Cluster::own(Flags::three_nodes());
    cluster.load_webhook();
    let ns = cluster.namespace();
    ns.admin().kubectl(&["apply", "-k", &manifest("components/driver")]).success();
    let script = r#"echo "$1" >"/out/$1"; seq 3000; case $1 in
        held) until [ -e /tmp/released ]; do sleep 0.2; done ;;
        flaky) [ -z "$TESTJOBS_WORKER" ] ;;
        fail) exit 7 ;;
    esac"#;
    let flags = format!(
        "{IMAGE} --workers=2 --retries=1 --artifacts=/out --keep=none --test=fail --test=flaky --test=held --test=pass"
    );
    submit(&ns, &flags, script).run().success();
    until("the failure's evidence", || {
        let report = ns.testjobs(&["status", "shop", "-ojson"]).run().report();
        let Some(job) = report.test("fail").attempts.get(1).and_then(|it| it.job.as_ref()) else {
            return false;
        };
        let stored = ns.list(Kind::ConfigMap, "testjobs.dev/record-part=evidence");
        [format!("logs/{job}.log"), format!("artifacts/{job}")].iter().all(|path| {
            stored.iter().any(|it| name_of(it).contains(&digest(path.as_bytes())[..16]))
        })
    });
    let mut driver = None;
    for _ in 0..2 {
        let pod = driver.insert(driver_after(&ns, driver.as_ref()));
        ns.admin()
            .kubectl(&["delete", "pod", name_of(pod), "--force", "--grace-period=0"])
            .success();
    }
    let lost = driver_after(&ns, driver.as_ref());
    let node = lost["spec"]["nodeName"].as_str().unwrap();
    cluster.cut(node);
    driver_after(&ns, Some(&lost));
    cluster.join(node);
    until("the run's end", || {
        for pod in ns.tests(Kind::Pod) {
            ns.admin().kubectl(&["exec", name_of(&pod), "-ctest", "--", "touch", "/tmp/released"]);
        }
        ns.testjobs(&["status", "shop", "-ojson"]).run().report().state == "finished"
    });

    let elsewhere = ns.editor().elsewhere();
    let (report, results) = (
        elsewhere.testjobs(&["wait", "shop", "-ojson"]).run().exits(1).report(),
        elsewhere.results("shop"),
    );
    assert_eq!(
        report.verdicts(),
        [("fail", "failed"), ("flaky", "flaky"), ("held", "passed"), ("pass", "passed")]
    );
    let failed = report.test("fail");
    assert_eq!(failed.log(&results).lines().count(), 3000);
    assert!(results.join(failed.last_attempt().artifacts.as_ref().unwrap()).join("fail").is_file());
    assert!(
        ["run.json", "junit.xml", "report.html"].iter().all(|name| results.join(name).is_file())
    );
    until("no test pod", || ns.tests(Kind::Pod).is_empty());
    ns.testjobs(&["delete", "shop"]).run().success();
    until("an empty namespace", || ns.contents().is_empty());
}

#[test]
fn a_driver_that_could_not_drive_is_refused_and_leaves_nothing() {
    let ns = Cluster::with_webhook().namespace();
    let flags = format!("{IMAGE} --test=a");
    submit(&ns, &flags, "true")
        .run()
        .exits(3)
        .says("manifests/components/driver")
        .says("testjobs-driver");
    let shared = format!("{flags} --driver-service-account=default");
    submit(&ns, &shared, "true").run().exits(2).says("cannot share the service account default");
    ns.admin().kubectl(&["create", "serviceaccount", "testjobs-driver"]).success();
    submit(&ns, "--test=a", "true").run().success();
    let resumed = format!("{flags} --if-exists=resume");
    submit(&ns, &resumed, "true").run().exits(2).says("began without --driver-image");
    ns.testjobs(&["delete", "shop"]).run().success();
    until("an empty namespace", || ns.contents().is_empty());
    submit(&ns, &flags, "true").run().exits(3).says("the driver has failed").says("forbidden");
    until("an empty namespace", || ns.contents().is_empty());
}

#[test]
fn a_driver_that_leaves_its_tests_no_room_in_a_quota_ends_the_run() {
    let ns = Cluster::with_webhook().namespace();
    ns.admin().kubectl(&["apply", "-k", &manifest("components/driver")]).success();
    ns.admin().kubectl(&["create", "quota", "small", "--hard=limits.cpu=2"]).success();
    until("the quota", || {
        let used = ns.admin().kubectl(&["get", "quota", "small", "-ojsonpath={.status.used}"]);
        !used.text().is_empty()
    });
    let flags = format!("{IMAGE} --test=a --limits=cpu=1 --start-timeout=15s");
    submit(&ns, &flags, "true").run().success();

    let wait = ns.testjobs(&["wait", "shop"]).run();

    wait.exits(3).says("drivers of runs (shop) leave too little").says("limits.cpu=2");
}

#[test]
fn a_run_that_is_resumed_gets_its_drivers_logs() {
    let ns = Cluster::with_webhook().namespace();
    ns.admin().kubectl(&["apply", "-k", &manifest("components/driver")]).success();
    let (flags, script) = ("--test=a --keep=none", "seq 3000; false");
    submit(&ns, &format!("{IMAGE} {flags}"), script).run().success();
    ns.testjobs(&["wait", "shop", "--results-dir=first"]).run().exits(1);

    let mut resume = start(&ns, "run", &format!("{flags} --if-exists=resume -ojson"), script);

    let log = resume.run().exits(1).report().test("a").log(&ns.editor().results("shop"));
    assert_eq!(log.lines().count(), 3000);
}
