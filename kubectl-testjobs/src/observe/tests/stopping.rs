//! Tests of a failure that coincides with an interruption. If one of these cases were judged the
//! other way, the test would run again, and a failure could turn into a pass.

use super::*;
use crate::model::{Began, TestId};

fn failed(second: i64) -> Value {
    ended("Failed", 3, "Error", second)
}

/// The state after each snapshot was observed at the time paired with it.
fn state(job: JobView, snapshots: &[(Value, Timestamp)]) -> JobState {
    let mut state = JobState::new(at(0));
    state.see_job(job, at(0));
    for (pod, seen) in snapshots {
        state.see_pod(PodView::of(&serde_json::from_value(pod.clone()).unwrap(), "test"), *seen);
    }
    state
}

fn began(snapshots: &[(Value, Timestamp)]) -> Option<Began> {
    Some(state(job(), snapshots).ending(End::Exited(1)).interruption?.began)
}

#[test]
fn a_failure_that_was_seen_before_any_interruption_stands_whatever_the_clocks_say() {
    let early = ended("Running", 3, "Error", 5);
    assert_eq!(ending(&[early, deleted(failed(5), 5, 30)]), "Exited(3)");
}

#[test]
fn by_times_alone_an_end_must_be_over_a_second_before_the_interruption() {
    assert_eq!(ending(&[deleted(passed(4), 5, 30)]), "interrupted: Evicted");
    assert_eq!(ending(&[deleted(passed(3), 5, 30)]), "Exited(0)");
}

#[test]
fn a_failed_exit_is_in_doubt_unless_it_provably_followed_the_interruption() {
    let in_doubt = |pods: &[Value]| {
        let snapshots: Vec<_> = pods.iter().map(|pod| (pod.clone(), at(9))).collect();
        state(job(), &snapshots).ending(End::Exited(1)).interruption.unwrap().exit_in_doubt
    };
    let stopping = deleted(running(), 5, 30);
    assert!(in_doubt(&[deleted(failed(5), 5, 30)]));
    assert!(in_doubt(&[stopping.clone(), deleted(failed(3), 5, 30)]));
    assert!(in_doubt(&[failed_by_kubelet(failed(5), "Evicted")]));
    assert!(!in_doubt(&[stopping, deleted(failed(5), 5, 30)]));
    assert!(!in_doubt(&[deleted(failed(6), 5, 30)]));
    assert!(!in_doubt(&[deleted(ended("Failed", 143, "Error", 5), 5, 30)]));
}

#[test]
fn an_interruption_is_dated_as_closely_as_the_snapshots_allow() {
    let promptly = at(5) + Duration::from_millis(400);
    let stopping = |grace| deleted(running(), 5, grace);
    assert_eq!(began(&[(running(), at(2))]), None);
    assert_eq!(began(&[(stopping(30), promptly)]), Some(Began::Between(at(5), promptly)));
    assert_eq!(began(&[(stopping(30), at(9))]), Some(Began::Between(at(5), at(6))));
    assert_eq!(began(&[(stopping(0), at(9))]), Some(Began::Between(at(9), at(9))));
    assert_eq!(
        began(&[(deleted(ended("Failed", 137, "Error", 6), 5, 0), at(9))]),
        Some(Began::BeforeTheEnd(Duration::from_secs(31)))
    );
}

#[test]
fn of_two_interruptions_the_one_that_may_have_come_first_is_kept() {
    let interruption = |snapshots: [Value; 2]| {
        let state = state(job(), &snapshots.map(|pod| (pod, at(10))));
        let interruption = state.ending(End::Exited(1)).pod.unwrap().interruption.unwrap();
        (interruption.by, interruption.at)
    };
    let by_api = |second| deleted(running(), second, 30);
    let by_kubelet = || failed_by_kubelet(failed(6), "Evicted");
    assert_eq!(interruption([by_api(7), by_api(5)]), (Interrupter::Api, Some(at(5))));
    assert_eq!(interruption([by_api(5), by_api(7)]), (Interrupter::Api, Some(at(5))));
    assert_eq!(interruption([by_api(5), by_kubelet()]), (Interrupter::Kubelet, None));
    assert_eq!(interruption([by_kubelet(), by_api(5)]), (Interrupter::Kubelet, None));
}

#[test]
fn a_suspension_discards_no_pod_that_ended_first_and_no_batch_that_began() {
    let suspended = JobView { suspended: true, ..job() };
    assert_eq!(ending_of(suspended.clone(), &[failed(5)], 10), "Exited(3)");
    let cut = deleted(ended("Failed", 143, "Error", 6), 5, 30);
    let batch = JobView { tests: vec![TestId(0), TestId(1)], ..suspended.clone() };
    assert_eq!(ending_of(batch, std::slice::from_ref(&cut), 10), "interrupted: Evicted");
    let single = JobView { tests: vec![TestId(0)], ..suspended };
    assert_eq!(ending_of(single, std::slice::from_ref(&cut), 10), "open");
    // A pod that was created in the same second as the resumption is the new pod.
    let resumed = JobView { resumed_at: Some(at(0)), ..job() };
    assert_eq!(ending_of(resumed, &[cut], 10), "interrupted: Evicted");
}

#[test]
fn another_job_of_the_same_name_and_an_older_view_of_this_job_are_ignored() {
    let mut state = state(JobView { generation: 2, ..job() }, &[(failed(5), at(6))]);
    state.see_job(JobView { uid: "other".into(), generation: 3, ..job() }, at(7));
    state.see_job(JobView { generation: 1, suspended: true, ..job() }, at(7));
    state.see_job_deleted(&JobView { uid: "other".into(), ..job() });
    assert_eq!(state.job, Some(JobView { generation: 2, ..job() }));
    assert!(!state.job_gone);
    state.see_job_deleted(&job());
    assert!(state.job_gone);
}

#[test]
fn the_log_of_a_failed_job_whose_pod_vanished_counts_in_full() {
    let mut state = state(job(), &[(running(), at(2))]);
    let failed = JobView { failure: Some(Cause::new(Reason::ExitCode, "")), ..job() };
    state.see_all(Snapshot { as_of: at(10), jobs: vec![failed], pods: Vec::new() }, at(10));
    let ending = state.judge(LIMITS, at(10)).ending().cloned().unwrap();
    assert!(matches!(ending.end, End::JobFailed(_)));
    assert_eq!(ending.interruption, None);
}

#[test]
fn an_execution_has_an_exit_code_only_if_the_test_gave_it() {
    let facts = |pod| {
        let state = state(job(), &[(pod, at(10))]);
        let execution = state.execution("job", state.ending(End::Exited(1)).pod.as_ref());
        (execution.started_at, execution.finished_at, execution.exit_code)
    };
    assert_eq!(facts(running()), (Some(at(1)), None, None));
    assert_eq!(facts(failed(5)), (Some(at(1)), Some(at(5)), Some(3)));
    assert_eq!(facts(ended("Failed", 137, "ContainerStatusUnknown", 5)), (None, None, None));
}

#[test]
fn a_job_of_another_client_is_open_while_it_may_replace_its_pod_and_fails_at_its_deadline() {
    let evicted = [deleted(ended("Failed", 143, "Error", 6), 5, 30)];
    assert_eq!(ending_of(JobView { replaces_pods: true, ..job() }, &evicted, 10), "open");
    let late = JobView { end: Some(Cause::new(Reason::DeadlineExceeded, "")), ..job() };
    let foreign = Limits { test_timeout: None, ..LIMITS };
    let judgement = state(late.clone(), &[]).judge(foreign, at(10));
    assert!(matches!(judgement.ending().unwrap().end, End::TimedOut(_)));
    assert_eq!(ending_of(late, &[], 10), "interrupted: Lost");
}

#[test]
fn the_log_of_a_pod_that_may_have_ended_before_its_removal_counts_in_full() {
    let after = |pod, jobs| {
        let mut state = state(job(), &[(pod, at(2))]);
        state.see_all(Snapshot { as_of: at(10), jobs, pods: Vec::new() }, at(10));
        state.judge(LIMITS, at(40)).ending().unwrap().interruption.map(|it| it.began)
    };
    let stopped = JobView { end: Some(Cause::new(Reason::Evicted, "")), ..job() };
    let complete = JobView { complete: true, ..stopped.clone() };
    assert_eq!(after(running(), vec![complete.clone()]), None);
    assert_eq!(after(running(), Vec::new()), None);
    assert_eq!(after(deleted(passed(5), 6, 0), vec![job()]), None);
    let untimed = Some(Began::BeforeTheEnd(Duration::from_secs(31)));
    assert_eq!(after(running(), vec![stopped]), untimed);
    assert_eq!(after(failed_by_kubelet(passed(5), "Evicted"), vec![complete]), untimed);
}

#[test]
fn a_failure_that_has_yet_to_settle_outlasts_the_deletion_of_its_job() {
    let deleting = JobView { deleting: true, ..job() };
    let unsettled = [ended("Running", 3, "Error", 5)];
    assert_eq!(ending_of(deleting.clone(), &unsettled, 10), "open");
    assert_eq!(ending_of(deleting, &unsettled, 40), "Exited(3)");
}

#[test]
fn a_failed_pod_that_is_gone_counts_though_its_job_is_suspended() {
    let suspended = JobView { suspended: true, ..job() };
    let mut state = state(suspended.clone(), &[(failed(5), at(6))]);
    state.see_all(Snapshot { as_of: at(10), jobs: vec![suspended], pods: Vec::new() }, at(10));
    assert_eq!(state.judge(LIMITS, at(10)).ending().map(|it| &it.end), Some(&End::Exited(3)));
}

#[test]
fn a_late_view_of_a_job_does_not_undo_its_deletion() {
    let mut state = state(JobView { deleting: true, ..job() }, &[(running(), at(2))]);
    state.see_all(Snapshot { as_of: at(10), jobs: vec![job()], pods: Vec::new() }, at(10));
    assert_eq!(state.ending(End::Cancelled).interruption, None);
}

#[test]
fn a_test_that_never_starts_is_an_error_and_uses_no_retry() {
    let mut init_failed = waiting("PodInitializing", "");
    let exit = json!({"exitCode": 1, "reason": "Error", "startedAt": at(1), "finishedAt": at(2)});
    init_failed["status"]["phase"] = json!("Failed");
    init_failed["status"]["initContainerStatuses"] =
        json!([{"name": "seed", "state": {"terminated": exit}}]);
    let past_deadline = failed_by_kubelet(waiting("ContainerCreating", ""), "DeadlineExceeded");
    for pod in [init_failed, past_deadline] {
        let ending = ending(&[pod]);
        assert!(ending.starts_with("cannot start"), "{ending}");
    }
    assert_eq!(ending_of(job(), &[], 59), "open");
    assert_eq!(ending_of(job(), &[], 60), "cannot start: StartTimeout");
}
