//! Test Jobs that other clients created.

use serde_json::json;
use testjobs_tests::{CommandExt, Kind, Namespace, Recorder, name_of, until};

use super::support::*;

#[test]
fn jobs_that_share_a_label_are_a_run_that_only_delete_deletes() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    for name in ["pass", "fail-held"] {
        ns.add(Kind::Job, &foreign_job(name, Some(RUN)));
    }
    ns.add(Kind::Job, &foreign_job("pass-apart", None));
    let pod = running_pod(&ns, |pod| job_of(pod) == "fail-held");
    ns.plugin("list").run().success().prints(RUN).prints("pass-apart");
    let waiting = ns.plugin("wait shop -o json").start();

    release(&ns, &pod);

    let verdicts = [("fail-held", "failed"), ("pass", "passed")];
    assert_eq!(waiting.wait().exits(1).report().verdicts(), verdicts);
    assert_eq!(ns.status().verdicts(), verdicts);
    assert_eq!(ns.saved_log("pass"), "log of pass\n");
    ns.editor()
        .elsewhere()
        .plugin("logs shop fail-held")
        .run()
        .success()
        .prints("released fail-held");
    assert_eq!(
        (jobs.tests().len(), ns.tests(Kind::Job).len(), ns.tests(Kind::Pod).len()),
        (3, 3, 3)
    );

    ns.plugin("delete shop").run().success();
    until("only the other run to remain", || {
        let left = ns.contents();
        left.len() == 2 && left.iter().all(|object| object.contains("/pass-apart"))
    });
}

#[test]
fn a_lone_job_that_has_ended_is_a_run_under_its_own_name() {
    let ns = Namespace::new();
    for (name, verdict, code) in [("pass", "passed", 0), ("fail", "failed", 1)] {
        let mut job = foreign_job(name, None);
        // Without the webhook, nothing copies the label to the pod.
        job["spec"]["template"]["metadata"].take();
        ns.add(Kind::Job, &job);
        job_ended(&ns, name);

        let run = ns.plugin(&format!("wait {name} -o json")).run().exits(code).report();

        assert_eq!((&*run.id, run.verdicts()), (name, vec![(name, verdict)]));
        ns.plugin(&format!("logs {name}")).run().success().prints(&format!("log of {name}"));
    }
}

#[test]
fn an_evicted_job_is_no_pass_and_is_not_retried() {
    let ns = Namespace::new();
    let jobs = Recorder::begin(&ns, Kind::Job);
    ns.add(Kind::Job, &foreign_job("hang", None));
    let waiting = ns.plugin("wait hang -o json").start();

    evict(&ns, name_of(&running_pod(&ns, |_| true))).unwrap();

    assert_eq!(waiting.wait().exits(3).report().verdicts(), [("hang", "error")]);
    assert_eq!(jobs.tests().len(), 1);
}

#[test]
fn a_job_without_the_label_is_not_a_run() {
    let ns = Namespace::new();
    let mut job = foreign_job("pass-backup", None);
    job["metadata"]["labels"].take();
    job["spec"]["template"]["metadata"].take();
    ns.add(Kind::Job, &job);

    assert!(!ns.plugin("list").run().success().stdout.contains("pass-backup"));
    ns.plugin("delete pass-backup").run().exits(2).says("pass-backup");

    assert!(ns.get(Kind::Job, "pass-backup").is_some());
}

#[test]
fn a_run_of_no_stated_size_whose_failure_has_expired_is_no_pass() {
    let ns = Namespace::new();
    for name in ["pass-held", "fail"] {
        let mut job = foreign_job(name, Some(RUN));
        job["spec"]["ttlSecondsAfterFinished"] = 1.into();
        ns.add(Kind::Job, &job);
    }
    let pod = running_pod(&ns, |pod| job_of(pod) == "pass-held");
    until("the failure to expire", || ns.get(Kind::Job, "fail").is_none());
    let (away, apart) = (ns.editor().elsewhere(), ns.editor().elsewhere());
    let mut waiting = away.plugin("wait shop -o json").start();
    let mut sized = apart.plugin("wait shop --expect 1").start();
    waiting.until("the doubt", |it| it.stderr().contains("may have expired"));
    sized.until("its first look", |it| !it.stderr().is_empty());
    // Both waits must see the end of the Job that is left, so that Job must not expire.
    let lasting = json!({"spec": {"ttlSecondsAfterFinished": 3600}});
    ns.cluster().api().merge_patch(&ns.path(Kind::Job, "pass-held"), &lasting).unwrap();

    release(&ns, &pod);

    let run = waiting.wait().exits(3).says("--expect").json();
    assert_eq!((&run["exitCode"], &run["summary"]["passed"]), (&json!(3), &json!(1)));
    sized.wait().success();
}
