//! Tests the policy through its public interface.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

mod create;
mod file;
mod jobs;
mod properties;
mod update;

use serde::Deserialize;
use serde_json::{Value, json};
use testjobs_common::policy::{Job, Policy, Warning};

const HEADER: &str = "apiVersion: testjobs.dev/v1\nkind: Policy\n";

fn policy(settings: &str) -> Policy {
    Policy::from_yaml(format!("{HEADER}{settings}").as_bytes()).unwrap()
}

/// A policy that sets everything, labels included.
fn custom_policy() -> Policy {
    Policy::from_yaml(include_bytes!("../fixtures/policy-v1.yaml")).unwrap()
}

/// A plain Job as the API server has defaulted it, with `changes` merged in.
fn job(changes: &Value) -> Value {
    let plain = json!({"metadata": {"name": "plain"}, "spec": {
        "backoffLimit": 6, "completions": 1, "parallelism": 1,
        "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "test"}]}},
    }});
    merged(&plain, changes)
}

fn merged(job: &Value, changes: &Value) -> Value {
    let mut job = job.clone();
    json_patch::merge(&mut job, changes);
    job
}

fn lines(warnings: &[Warning]) -> Vec<String> {
    warnings.iter().map(ToString::to_string).collect()
}

/// The Job as it is stored after a create, and the warnings.
fn created(policy: &Policy, job: &Value) -> (Value, Vec<String>) {
    let mut job = job.clone();
    let warnings = policy.enforce(&mut job).unwrap();
    (job, lines(&warnings))
}

/// The Job as it is stored after an update, and the warnings.
fn updated(policy: &Policy, old: &Value, new: &Value) -> (Value, Vec<String>) {
    let decision =
        policy.on_update(&Job::deserialize(old).unwrap(), &Job::deserialize(new).unwrap());
    let mut job = new.clone();
    json_patch::patch(&mut job, &decision.patch).unwrap();
    (job, lines(&decision.warnings))
}
