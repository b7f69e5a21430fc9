use serde_json::{Value, json};
use testjobs_common::policy::{Denial, Policy};

use crate::{created, custom_policy, job, policy};

fn by_default(changes: &Value) -> (Value, Vec<String>) {
    created(&Policy::default(), &job(changes))
}

#[test]
fn the_servers_defaults_are_replaced_without_a_warning() {
    let labels = json!({"labels": {"testjobs.dev/test-job": "true"}});
    let expected = job(&json!({"metadata": labels, "spec": {
        "backoffLimit": 0, "ttlSecondsAfterFinished": 3600, "activeDeadlineSeconds": 86400,
        "template": {"metadata": labels},
    }}));
    assert_eq!(by_default(&json!({})), (expected, vec![]));

    let per_index = json!({"spec": {"backoffLimit": i32::MAX, "backoffLimitPerIndex": 1}});
    assert_eq!(by_default(&per_index).1, [""; 0]);
}

#[test]
fn each_overridden_choice_gets_a_warning_that_names_its_field() {
    let choices = job(&json!({"metadata": {"labels": {"team": "shop"}}, "spec": {
        "backoffLimit": 3, "completions": 4, "parallelism": 2, "ttlSecondsAfterFinished": 0,
        "podFailurePolicy": {"rules": [{"action": "Count"}, {"action": "Ignore"}]},
        "template": {"spec": {"restartPolicy": "OnFailure"}},
    }}));
    insta::assert_snapshot!(created(&custom_policy(), &choices).1.join("\n"), @r#"
    testjobs: spec.backoffLimit was changed from 3 to 0
    testjobs: spec.completions was changed from 4 to 1
    testjobs: spec.parallelism was changed from 2 to 1
    testjobs: spec.template.spec.restartPolicy was changed from "OnFailure" to "Never"
    testjobs: spec.podFailurePolicy has an Ignore rule, so this Job can start more than one pod: remove the rule to prevent that
    testjobs: spec.ttlSecondsAfterFinished was changed from 0 to 30
    testjobs: metadata.labels[team] was changed from "shop" to "platform"
    "#);
}

#[test]
fn a_given_ttl_stays_within_the_bounds_and_a_given_deadline_stays() {
    for (given, stored) in [(59, 60), (60, 60), (86_400, 86_400), (604_801, 604_800)] {
        let (job, warnings) = by_default(
            &json!({"spec": {"ttlSecondsAfterFinished": given, "activeDeadlineSeconds": 999_999}}),
        );
        assert_eq!(job["spec"]["ttlSecondsAfterFinished"], stored);
        assert_eq!(job["spec"]["activeDeadlineSeconds"], 999_999);
        assert_eq!(warnings.len(), usize::from(given != stored));
    }
}

#[test]
fn an_indexed_job_is_denied_unless_it_has_one_completion() {
    let indexed = |n: i64| job(&json!({"spec": {"completionMode": "Indexed", "completions": n}}));
    for completions in [0, 2] {
        let denial = Policy::default().enforce(&mut indexed(completions));
        assert_eq!(denial, Err(Denial::Sharded(completions)));
    }
    assert_eq!(created(&Policy::default(), &indexed(1)).0["spec"]["backoffLimit"], 0);
}

#[test]
fn a_job_that_gitops_would_recreate_gets_a_warning_in_place_of_a_ttl() {
    for (marks, tool) in [
        (json!({"annotations": {"argocd.argoproj.io/tracking-id": "app:batch/Job"}}), "Argo CD"),
        (json!({"labels": {"argocd.argoproj.io/instance": "app"}}), "Argo CD"),
        (json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "app"}}), "Flux"),
        (json!({"labels": {"helm.toolkit.fluxcd.io/name": "app"}}), "Flux"),
    ] {
        for ttl in [Value::Null, json!(5)] {
            let (job, warnings) =
                by_default(&json!({"metadata": marks, "spec": {"ttlSecondsAfterFinished": ttl}}));
            assert_eq!(job["spec"]["ttlSecondsAfterFinished"], ttl);
            assert_eq!(job["spec"]["backoffLimit"], 0);
            assert!(matches!(&warnings[..], [only] if only.contains(tool)), "{warnings:?}");
        }
    }
}

#[test]
fn hooks_and_owned_jobs_get_a_ttl_despite_gitops_labels() {
    for mut metadata in [
        json!({"annotations": {"argocd.argoproj.io/hook": "PostSync"}}),
        json!({"annotations": {"helm.sh/hook": "test"}}),
        json!({"ownerReferences": [{"kind": "CronJob", "controller": true}]}),
    ] {
        metadata["labels"] = json!({"argocd.argoproj.io/instance": "app"});
        let (job, _) = by_default(&json!({"metadata": metadata}));
        assert_eq!(job["spec"]["ttlSecondsAfterFinished"], 3600);
    }
}

#[test]
fn a_pod_label_that_the_selector_reads_is_kept() {
    let manual = job(&json!({"spec": {
        "manualSelector": true, "selector": {"matchLabels": {"team": "shop"}},
        "template": {"metadata": {"labels": {"team": "shop"}}},
    }}));
    let (job, warnings) = created(&custom_policy(), &manual);
    assert_eq!(
        job["spec"]["template"]["metadata"]["labels"],
        json!({"team": "shop", "example.com/cost-centre": "4711", "testjobs.dev/test-job": "true"})
    );
    assert!(warnings[0].contains("spec.selector uses this label"), "{warnings:?}");
}

#[test]
fn warn_mode_says_what_would_happen() {
    let warn = policy("mode: warn");
    let (_, warnings) = created(&warn, &job(&json!({"spec": {"parallelism": 2}})));
    insta::assert_snapshot!(warnings.join("\n"), @r#"
    testjobs: spec.backoffLimit would be set to 0
    testjobs: spec.parallelism would be changed from 2 to 1
    testjobs: spec.ttlSecondsAfterFinished would be set to 3600
    testjobs: spec.activeDeadlineSeconds would be set to 86400
    testjobs: metadata.labels[testjobs.dev/test-job] would be set to "true"
    testjobs: spec.template.metadata.labels[testjobs.dev/test-job] would be set to "true"
    "#);

    let sharded = job(&json!({"spec": {"completionMode": "Indexed", "completions": 2}}));
    assert!(created(&warn, &sharded).1[0].contains("would be denied: spec.completions"));
}

#[test]
fn what_is_not_a_job_is_refused_and_left_as_it_was() {
    for (given, cause) in [
        (json!({"spec": {}}), "missing field `template`"),
        (job(&json!({"spec": {"backoffLimit": "3"}})), "invalid type: string"),
    ] {
        let mut manifest = given.clone();
        let denial = Policy::default().enforce(&mut manifest).unwrap_err().to_string();
        assert!(denial.contains(cause), "{denial}");
        assert_eq!(manifest, given);
    }
}
