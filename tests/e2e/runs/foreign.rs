//! Test Jobs that other clients made.

use testjobs_tests::{CommandExt, History, Kind, Namespace, name_of, until};

use super::support::*;

#[test]
fn jobs_that_share_a_label_are_a_run_that_only_delete_deletes() {
    let ns = Namespace::new();
    let jobs = History::begin(&ns, Kind::Job);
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
    let jobs = History::begin(&ns, Kind::Job);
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
