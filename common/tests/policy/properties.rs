use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use testjobs_common::policy::{Denial, Policy};

use crate::jobs::{changes, jobs};
use crate::{created, custom_policy, merged, policy, updated};

fn policies() -> impl Strategy<Value = Policy> {
    select(vec![Policy::default(), custom_policy()])
}

/// Generates Jobs with unknown fields, as a later Kubernetes may add, at every level that the
/// policy writes to.
fn future_jobs() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        any::<String>().prop_map(Value::from)
    ];
    let value = leaf.prop_recursive(3, 8, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(any::<String>(), inner, 0..3).prop_map(Value::from_iter),
        ]
    });
    let places = ["", "/metadata", "/spec", "/spec/template", "/spec/template/spec"];
    (jobs(), vec((select(places.to_vec()), value), 0..4)).prop_map(|(mut job, unknown)| {
        for (place, value) in unknown {
            job.pointer_mut(place).unwrap()["future"] = value;
        }
        job
    })
}

fn removals() -> impl Strategy<Value = Vec<Value>> {
    let all = vec![
        json!({"metadata": {"labels": {"testjobs.dev/test-job": "false", "team": null}}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "app"}}}),
        json!({"spec": {"ttlSecondsAfterFinished": null}}),
        json!({"spec": {"activeDeadlineSeconds": null}}),
    ];
    subsequence(all, 0..=5)
}

/// The Job without the fields that a policy may set, and without maps that held only those fields.
fn rest(job: &Value) -> Value {
    let labels =
        json!({"testjobs.dev/test-job": null, "team": null, "example.com/cost-centre": null});
    merged(
        job,
        &json!({"metadata": {"labels": labels}, "spec": {
            "backoffLimit": null, "completions": null, "parallelism": null,
            "ttlSecondsAfterFinished": null, "activeDeadlineSeconds": null,
            "template": {"metadata": {"labels": labels}, "spec": {"restartPolicy": null}},
        }}),
    )
}

fn assert_single_pod(job: &Value) {
    let spec = &job["spec"];
    assert_eq!([&spec["backoffLimit"], &spec["completions"], &spec["parallelism"]], [0, 1, 1]);
    assert_eq!(spec["template"]["spec"]["restartPolicy"], "Never");
    assert!(spec["activeDeadlineSeconds"].is_u64());
    assert_eq!(job["metadata"]["labels"]["testjobs.dev/test-job"], "true");
}

/// The Job after admission, or `None` if it was denied as an Indexed Job, which is the only
/// expected denial.
fn admitted(policy: &Policy, job: &Value) -> Option<Value> {
    let mut job = job.clone();
    match policy.enforce(&mut job) {
        Ok(_) => return Some(job),
        Err(Denial::Sharded(_)) => assert_eq!(job["spec"]["completionMode"], "Indexed"),
        Err(other) => unreachable!("{other}"),
    }
    None
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_patch_applies_and_a_second_pass_changes_nothing(policy in policies(), job in future_jobs()) {
        if let Some(once) = admitted(&policy, &job) {
            assert_single_pod(&once);
            let again = policy.on_create(&serde_json::from_value(once).unwrap()).unwrap();
            prop_assert_eq!(again.patch, []);
        }
    }

    #[test]
    fn nothing_outside_the_policys_fields_changes(policy in policies(), job in future_jobs()) {
        if let Some(after) = admitted(&policy, &job) {
            prop_assert_eq!(rest(&after), rest(&job));
        }
    }

    #[test]
    fn warn_mode_changes_and_denies_nothing(job in future_jobs()) {
        prop_assert_eq!(created(&policy("mode: warn"), &job).0, job);
    }

    #[test]
    fn no_update_undoes_the_policy_or_touches_anything_else(
        policy in policies(), job in future_jobs(), changes in changes(), removals in removals(),
    ) {
        if let Some(old) = admitted(&policy, &job) {
            let new = changes.iter().chain(&removals).fold(old.clone(), |job, c| merged(&job, c));
            let (stored, _) = updated(&policy, &old, &new);

            assert_single_pod(&stored);
            if !old["spec"]["ttlSecondsAfterFinished"].is_null() && !created(&policy, &old).1.concat().contains("again") {
                prop_assert!(matches!(stored["spec"]["ttlSecondsAfterFinished"].as_u64(), Some(30..=604_800)));
            }
            prop_assert_eq!(&stored["spec"]["template"], &new["spec"]["template"]);
            prop_assert_eq!(rest(&stored), rest(&new));
            prop_assert_eq!(updated(&policy, &old, &stored).0, stored);
        }
    }
}
