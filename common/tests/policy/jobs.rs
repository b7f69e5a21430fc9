//! Generates Jobs that mix every field that the policy reads, or that the API server validates
//! together with such a field. Most of the Jobs are valid. The end-to-end tests send them to a real
//! API server.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

/// Generates one of the JSON `options`, or no change.
fn one_of(options: Value) -> impl Strategy<Value = Value> {
    let options = serde_json::from_value::<Vec<Value>>(options).unwrap();
    prop_oneof![Just(json!({})), select(options)]
}

fn spec_field(name: &str, values: &[i64]) -> impl Strategy<Value = Value> + use<> {
    one_of(values.iter().map(|value| json!({"spec": {name: value}})).collect())
}

fn metadata() -> impl Strategy<Value = Vec<Value>> {
    let names = json!([
        {"metadata": {"name": "with.dots"}},
        {"metadata": {"name": "n".repeat(63)}},
        {"metadata": {"name": null, "generateName": "generated-"}},
    ]);
    let marks = json!([
        {"metadata": {"labels": {}}},
        {"metadata": {"labels": {"team": "shop", "a.b/c_d": ""}}},
        {"metadata": {"labels": {"testjobs.dev/test-job": "true"}}},
        {"metadata": {"labels": {"testjobs.dev/test-job": "yes"}}},
        {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "app"}}},
        {"metadata": {"annotations": {"argocd.argoproj.io/tracking-id": "app"}}},
        {"metadata": {"annotations": {"helm.sh/hook": "test", "note": "\"~/\u{1F600}"}}},
    ]);
    (one_of(names), one_of(marks)).prop_map(|(name, marks)| vec![name, marks])
}

fn modes() -> Value {
    json!([
        {"spec": {"suspend": true, "podReplacementPolicy": "Failed"}},
        {"spec": {"completionMode": "Indexed"}},
        {"spec": {"completionMode": "Indexed", "backoffLimitPerIndex": 2, "maxFailedIndexes": 1}},
        {"spec": {"completionMode": "Indexed", "backoffLimitPerIndex": 0, "maxFailedIndexes": 3}},
        {"spec": {"completionMode": "Indexed", "successPolicy": {"rules": [{"succeededIndexes": "0"}]}}},
        {"spec": {"completionMode": "Indexed", "successPolicy": {"rules": [{"succeededCount": 2}]}}},
        {"spec": {"podFailurePolicy": {"rules": [
            {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
        ]}}},
    ])
}

fn selection() -> impl Strategy<Value = Value> {
    let pods = |labels: Value| json!({"metadata": {"labels": labels}});
    let manual = |selector: Value, labels| json!({"spec": {"manualSelector": true, "selector": selector, "template": pods(labels)}});
    let label = "testjobs.dev/test-job";
    one_of(json!([
        {"spec": {"template": {"metadata": {}}}},
        {"spec": {"template": pods(json!({"team": "shop", label: "no"}))}},
        manual(json!({"matchLabels": {"app": "a"}}), json!({"app": "a"})),
        manual(json!({"matchLabels": {"team": "shop", label: "no"}}), json!({"team": "shop", label: "no"})),
        manual(json!({"matchExpressions": [{"key": label, "operator": "DoesNotExist"}]}), json!({"app": "a"})),
    ]))
}

/// Changes to the fields that an update can change.
pub fn changes() -> impl Strategy<Value = Vec<Value>> {
    vec![
        spec_field("backoffLimit", &[0, 1, 6, i32::MAX.into()]),
        spec_field("completions", &[0, 1, 1, 4]),
        spec_field("parallelism", &[0, 1, 3]),
        spec_field("ttlSecondsAfterFinished", &[0, 59, 60, 3600, 604_801, i32::MAX.into()]),
        spec_field("activeDeadlineSeconds", &[1, 86_400, 10_000_000]),
    ]
}

pub fn jobs() -> impl Strategy<Value = Value> {
    let restart = one_of(json!([{"spec": {"template": {"spec": {"restartPolicy": "OnFailure"}}}}]));
    (metadata(), changes(), one_of(modes()), selection(), restart).prop_map(
        |(metadata, changes, mode, selection, restart)| {
            let mut job = json!({"metadata": {"name": "plain"}, "spec": {"template": {"spec": {
                "restartPolicy": "Never", "containers": [{"name": "test", "image": "tests"}],
            }}}});
            for part in metadata.into_iter().chain(changes).chain([mode, selection, restart]) {
                json_patch::merge(&mut job, &part);
            }
            job
        },
    )
}
