//! Tests that take pods as the API server sends them, and check how their attempt is judged to have
//! ended.

mod stopping;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Interrupter, JobState, JobView, Judgement, Limits, PodView, Snapshot};
use crate::model::{Cause, End, Reason};

const LIMITS: Limits =
    Limits { test_timeout: Some(Duration::from_secs(100)), start_timeout: Duration::from_mins(1) };

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn pod(phase: &str, state: Value) -> Value {
    let mut pod = json!({
        "metadata": {
            "name": "pod", "uid": "pod", "creationTimestamp": at(0),
            "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job"}],
        },
        "spec": {"nodeName": "node", "containers": [{"name": "test"}]},
        "status": {"phase": phase, "startTime": at(0), "containerStatuses": [{"name": "test"}]},
    });
    pod["status"]["containerStatuses"][0]["state"] = state;
    pod
}

fn running() -> Value {
    pod("Running", json!({"running": {"startedAt": at(1)}}))
}

fn waiting(reason: &str, message: &str) -> Value {
    pod("Pending", json!({"waiting": {"reason": reason, "message": message}}))
}

fn ended(phase: &str, code: i32, reason: &str, second: i64) -> Value {
    pod(
        phase,
        json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": at(1), "finishedAt": at(second)}}),
    )
}

fn passed(second: i64) -> Value {
    ended("Succeeded", 0, "Completed", second)
}

fn deleted(mut pod: Value, second: i64, grace: i64) -> Value {
    pod["metadata"]["deletionTimestamp"] = json!(at(second + grace));
    pod["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
    pod
}

fn disrupted(mut pod: Value, reason: &str, second: i64) -> Value {
    let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": at(second)});
    pod["status"]["conditions"] = json!([condition]);
    pod
}

fn failed_by_kubelet(mut pod: Value, reason: &str) -> Value {
    (pod["status"]["phase"], pod["status"]["reason"]) = (json!("Failed"), json!(reason));
    pod
}

fn job() -> JobView {
    JobView { uid: "job".into(), completions: 1, ..JobView::default() }
}

/// The ending as judged at `second`, when all the snapshots were observed at second 10.
fn ending_of(job: JobView, snapshots: &[Value], second: i64) -> String {
    let mut seen = JobState::new(at(0));
    seen.see_job(job, at(0));
    for snapshot in snapshots {
        seen.see_pod(
            PodView::of(&serde_json::from_value(snapshot.clone()).unwrap(), "test"),
            at(10),
        );
    }
    match seen.judge(LIMITS, at(second)) {
        Judgement::Open => "open".into(),
        Judgement::Certain(ending) | Judgement::Suspected(ending) => match ending.end {
            End::Interrupted(cause) => format!("interrupted: {}", cause.reason),
            End::CannotStart(cause) => format!("cannot start: {}", cause.reason),
            End::TimedOut(_) => "timed out".into(),
            how => format!("{how:?}"),
        },
    }
}

fn ending(snapshots: &[Value]) -> String {
    ending_of(job(), snapshots, 10)
}

#[test]
fn exit_0_after_a_deletion_began_is_no_pass() {
    assert_eq!(ending(&[deleted(passed(6), 5, 30)]), "interrupted: Evicted");
    assert_eq!(ending(&[deleted(passed(5), 5, 30)]), "interrupted: Evicted");
    // The last delete moves the timestamp past the container's end.
    assert_eq!(ending(&[deleted(passed(6), 9, 0)]), "interrupted: Evicted");
    // The node's clock is behind.
    assert_eq!(
        ending(&[deleted(running(), 5, 30), deleted(passed(2), 5, 30)]),
        "interrupted: Evicted"
    );
}

#[test]
fn a_pass_that_came_before_the_eviction_stands() {
    assert_eq!(
        ending(&[deleted(disrupted(passed(2), "EvictionByEvictionAPI", 8), 8, 0)]),
        "Exited(0)"
    );
    assert_eq!(ending(&[passed(8), deleted(passed(8), 8, 0)]), "Exited(0)");
}

#[test]
fn an_exit_counts_once_the_kubelet_can_no_longer_report_having_caused_it() {
    let early = ended("Running", 0, "Completed", 5);
    assert_eq!(ending(std::slice::from_ref(&early)), "open");
    assert_eq!(ending(&[early.clone(), passed(5)]), "Exited(0)");
    assert_eq!(
        ending(&[early.clone(), failed_by_kubelet(passed(5), "Evicted")]),
        "interrupted: Evicted"
    );
    assert_eq!(
        ending(&[early.clone(), failed_by_kubelet(passed(5), "DeadlineExceeded")]),
        "timed out"
    );

    let mut with_sidecar = early;
    let sidecar = json!({"name": "db", "state": {"running": {"startedAt": at(1)}}});
    with_sidecar["status"]["containerStatuses"].as_array_mut().unwrap().push(sidecar);
    assert_eq!(ending(&[with_sidecar]), "Exited(0)");
}

#[test]
fn an_older_snapshot_changes_nothing() {
    assert_eq!(
        ending(&[ended("Failed", 3, "Error", 5), running(), waiting("ContainerCreating", "")]),
        "Exited(3)"
    );
}

#[test]
fn exit_codes_that_the_test_did_not_give_are_not_failures() {
    assert_eq!(ending(&[ended("Failed", 137, "ContainerStatusUnknown", 5)]), "interrupted: Lost");
    assert_eq!(ending(&[ended("Failed", 128, "StartError", 5)]), "cannot start: StartError");
    assert_eq!(
        ending(&[failed_by_kubelet(pod("Failed", json!({})), "OutOfcpu")]),
        "interrupted: OutOfcpu"
    );
}

#[test]
fn running_out_of_memory_fails_even_with_exit_0() {
    assert_eq!(ending(&[ended("Succeeded", 0, "OOMKilled", 5)]), "OutOfMemory");
}

#[test]
fn a_test_that_ran_too_long_times_out_though_nobody_stopped_it() {
    assert_eq!(ending(&[passed(101)]), "Exited(0)");
    assert_eq!(ending(&[passed(102)]), "timed out");
    assert_eq!(
        [101, 102].map(|second| ending_of(job(), &[running()], second)),
        ["open", "timed out"]
    );
}

#[test]
fn a_pod_on_a_lost_node_is_lost_though_its_end_is_never_reported() {
    let lost = [deleted(disrupted(running(), "DeletionByTaintManager", 10), 10, 30)];
    assert_eq!(
        [24, 25].map(|second| ending_of(job(), &lost, second)),
        ["open", "interrupted: Lost"]
    );
}

#[test]
fn a_failure_in_one_pod_overrides_a_pass_in_another() {
    let mut second = ended("Failed", 1, "Error", 6);
    second["metadata"]["uid"] = json!("second");
    assert_eq!(ending(&[passed(5), second]), "Exited(1)");
}

#[test]
fn a_complete_job_is_no_pass_without_a_passing_pod_for_each_completion() {
    let complete =
        JobView { end: Some(Cause::new(Reason::from("CompletionsReached"), "")), ..job() };
    assert_eq!(ending_of(complete.clone(), &[], 10), "interrupted: Lost");
    assert_eq!(
        ending_of(JobView { completions: 2, ..complete }, &[passed(5)], 10),
        "interrupted: Lost"
    );
}

#[test]
fn a_suspended_job_is_queued_for_however_long() {
    let suspended = JobView { suspended: true, ..job() };
    assert_eq!(ending_of(suspended, &[deleted(passed(6), 5, 30)], 10_000), "open");
}

#[test]
fn a_resumed_job_whose_old_pod_never_ends_is_lost() {
    let resumed = JobView { resumed_at: Some(at(8)), ..job() };
    assert_eq!(
        [54, 55].map(|second| ending_of(resumed.clone(), &[deleted(running(), 5, 30)], second)),
        ["open", "interrupted: Lost"]
    );
}

#[test]
fn a_read_confirms_nothing_of_a_pod_that_was_first_seen_after_the_read_began() {
    let mut seen = JobState::new(at(0));
    seen.see_job(job(), at(0));
    seen.see_pod(PodView::of(&serde_json::from_value(running()).unwrap(), "test"), at(200));
    let no_pod = |second| Snapshot { as_of: at(second), jobs: vec![job()], pods: Vec::new() };

    assert!(!seen.see_all(no_pod(199), at(201)));
    assert!(seen.see_all(no_pod(202), at(202)));
    assert!(matches!(seen.judge(LIMITS, at(222)).ending().unwrap().end, End::Interrupted(_)));
}

#[test]
fn only_a_certain_pull_error_ends_before_the_start_timeout() {
    let passing = [waiting("ErrImagePull", "pull QPS exceeded"), waiting("ContainerCreating", "")];
    assert_eq!(
        [59, 60].map(|second| ending_of(job(), &passing, second)),
        ["open", "cannot start: ImagePull"]
    );
    let missing =
        waiting("ErrImagePull", "failed to resolve reference \"shop:1\": shop:1: not found");
    assert_eq!(ending(&[missing]), "cannot start: ImagePull");
}

#[test]
fn a_test_whose_log_has_ended_is_not_timed_out_while_its_status_is_late() {
    let mut seen = JobState::new(at(0));
    seen.see_job(job(), at(0));
    seen.see_pod(PodView::of(&serde_json::from_value(running()).unwrap(), "test"), at(10));
    seen.see_log_end(at(90));
    let how = |second| seen.judge(LIMITS, at(second)).ending().map(|ending| ending.end.clone());
    assert_eq!(how(149), None);
    assert!(matches!(how(150), Some(End::TimedOut(_))));
}

#[test]
fn a_pod_on_a_silent_node_is_lost_though_nothing_evicts_it() {
    let mut silent = running();
    silent["status"]["conditions"] = json!([{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": "True"}]);
    let endings = [69, 70, 500].map(|second| ending_of(job(), &[silent.clone()], second));
    assert_eq!(endings, ["open", "interrupted: Lost", "interrupted: Lost"]);
    assert_eq!(ending_of(job(), &[silent, running()], 70), "open");
}

#[test]
fn a_failure_stands_when_its_pod_is_removed_after_it() {
    assert_eq!(ending(&[deleted(ended("Failed", 3, "Error", 5), 6, 0)]), "Exited(3)");
    assert_eq!(ending(&[deleted(ended("Failed", 137, "OOMKilled", 5), 6, 0)]), "OutOfMemory");
    for signal in [137, 143] {
        assert_eq!(
            ending(&[deleted(ended("Failed", signal, "Error", 5), 6, 0)]),
            "interrupted: Evicted"
        );
    }
    assert_eq!(ending(&[deleted(ended("Failed", 3, "Error", 5), 5, 30)]), "interrupted: Evicted");
}

#[test]
fn a_failed_job_is_a_failure_unless_it_says_that_its_pod_was_stopped() {
    let rule = json!({"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}});
    let other = json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [0]}});
    let exit = |code| {
        format!(
            "Container test for pod ci/a failed with exit code {code} matching FailJob rule at index 1"
        )
    };
    let disrupted = "Pod ci/a has condition DisruptionTarget matching FailJob rule at index 0";
    for (rules, reason, message, expected) in [
        (
            json!([rule]),
            "PodFailurePolicy",
            exit(3),
            Some("exited with code 3, and its pod is gone"),
        ),
        (json!([rule]), "PodFailurePolicy", exit(143), None),
        (json!([other]), "PodFailurePolicy", disrupted.into(), None),
        (json!([rule]), "BackoffLimitExceeded", String::new(), None),
        (json!([]), "DeadlineExceeded", String::new(), None),
        (json!([other]), "BackoffLimitExceeded", String::new(), Some("its Job failed")),
        (
            json!([{"action": "Count"}, rule]),
            "BackoffLimitExceeded",
            String::new(),
            Some("its Job failed"),
        ),
    ] {
        let job = json!({
            "spec": {"template": {}, "podFailurePolicy": {"rules": rules}},
            "status": {"conditions": [{"type": "Failed", "status": "True", "reason": reason, "message": message}]},
        });
        let failure = JobView::of(&serde_json::from_value(job).unwrap()).failure;
        assert_eq!(failure.is_some(), expected.is_some(), "{rules} {reason} {message}");
        assert!(
            failure.zip(expected).is_none_or(|(cause, start)| cause.message.starts_with(start))
        );
    }
}

#[test]
fn a_pod_that_vanishes_unseen_is_judged_by_what_its_job_then_says() {
    let mut seen = JobState::new(at(0));
    seen.see_job(job(), at(0));
    seen.see_pod(PodView::of(&serde_json::from_value(running()).unwrap(), "test"), at(2));
    let no_pod = |job| Snapshot { as_of: at(10), jobs: vec![job], pods: Vec::new() };
    seen.see_all(no_pod(job()), at(10));
    assert_eq!(seen.judge(LIMITS, at(29)), Judgement::Open);
    assert!(matches!(seen.judge(LIMITS, at(30)).ending().unwrap().end, End::Interrupted(_)));

    let failed = JobView { failure: Some(Cause::new(Reason::ExitCode, "")), ..job() };
    seen.see_job(failed.clone(), at(11));
    assert!(matches!(seen.judge(LIMITS, at(11)), Judgement::Suspected(_)));
    seen.see_all(no_pod(failed), at(11));
    let Judgement::Certain(ending) = seen.judge(LIMITS, at(11)) else { panic!("not certain") };
    assert!(matches!(ending.end, End::JobFailed(_)));
}

#[test]
fn a_slow_start_is_mentioned_though_nothing_says_why() {
    let mut seen = JobState::new(at(0));
    seen.see_job(job(), at(0));
    let reason = |seen: &JobState, second| seen.why_waiting(at(second)).map(|cause| cause.reason);
    assert_eq!([24, 25].map(|second| reason(&seen, second)), [None, Some("NoPod".into())]);
    let creating = serde_json::from_value(waiting("ContainerCreating", "")).unwrap();
    seen.see_pod(PodView::of(&creating, "test"), at(26));
    assert_eq!(reason(&seen, 26), Some(Reason::Starting));
}
