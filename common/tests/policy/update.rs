use serde_json::{Value, json};
use testjobs_common::policy::Policy;

use crate::{created, custom_policy, job, merged, updated};

fn admitted() -> Value {
    created(&custom_policy(), &job(&json!({}))).0
}

#[test]
fn undoing_the_policy_is_itself_undone_with_warnings() {
    let undo = json!({"metadata": {"labels": null}, "spec": {
        "backoffLimit": 6, "parallelism": 5,
        "ttlSecondsAfterFinished": null, "activeDeadlineSeconds": null,
    }});
    let (job, warnings) = updated(&custom_policy(), &admitted(), &merged(&admitted(), &undo));
    assert_eq!(job, admitted());
    insta::assert_snapshot!(warnings.join("\n"), @r#"
    testjobs: spec.backoffLimit was changed from 6 to 0
    testjobs: spec.parallelism was changed from 5 to 1
    testjobs: spec.activeDeadlineSeconds was put back as 1800
    testjobs: spec.ttlSecondsAfterFinished was put back as 600
    testjobs: metadata.labels[testjobs.dev/test-job] was put back as "true"
    testjobs: metadata.labels[example.com/cost-centre] was put back as "4711"
    testjobs: metadata.labels[team] was put back as "platform"
    "#);
}

#[test]
fn changes_that_the_policy_allows_go_through() {
    let allowed = json!({"metadata": {"labels": {"mine": "x"}}, "spec": {
        "suspend": true, "ttlSecondsAfterFinished": 7200, "activeDeadlineSeconds": 1,
    }});
    let new = merged(&admitted(), &allowed);
    assert_eq!(updated(&custom_policy(), &admitted(), &new), (new, vec![]));
}

#[test]
fn a_new_ttl_is_held_within_the_bounds() {
    let new = merged(&admitted(), &json!({"spec": {"ttlSecondsAfterFinished": 7201}}));
    let (job, _) = updated(&custom_policy(), &admitted(), &new);
    assert_eq!(job["spec"]["ttlSecondsAfterFinished"], 7200);
}

#[test]
fn a_job_from_before_the_policy_is_left_to_its_owner() {
    let old = job(&json!({"metadata": {"labels": {"testjobs.dev/test-job": "true"}}, "spec": {
        "completions": 8, "ttlSecondsAfterFinished": 5,
    }}));
    let new = merged(&old, &json!({"spec": {"parallelism": 4, "backoffLimit": 2}}));
    assert_eq!(updated(&Policy::default(), &old, &new), (new, vec![]));
}

#[test]
fn a_job_that_is_being_deleted_is_not_touched() {
    let old =
        merged(&admitted(), &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let new = merged(&old, &json!({"metadata": {"labels": null}}));
    assert_eq!(updated(&custom_policy(), &old, &new), (new, vec![]));
}
