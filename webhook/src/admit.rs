//! Applies the policy to an admission request. This module does no I/O.

use serde_json::value::RawValue;
use testjobs_common::policy::{Decision, Denial, Job, Policy};

use crate::review::{Operation, Request};

pub struct Admission {
    /// The Job's name, or its `generateName`.
    pub job: Option<String>,
    pub answer: Result<Decision, Denial>,
}

impl Admission {
    /// The value of the `decision` field in the log and the metrics.
    pub fn summary(&self) -> &'static str {
        match &self.answer {
            Err(_) => "denied",
            Ok(decision) if !decision.patch.is_empty() => "mutated",
            Ok(decision) if !decision.warnings.is_empty() => "warned",
            Ok(_) => "unchanged",
        }
    }
}

/// Decides on a request. A create that cannot be read is denied. Any other request that cannot be
/// read is allowed.
pub fn admit(policy: &Policy, request: &Request) -> Admission {
    if !request.is_for_a_job() {
        return Admission { job: None, answer: Ok(Decision::default()) };
    }
    let job = read(request.object);
    let name = job.as_ref().ok().and_then(Job::name).map(str::to_owned);
    let answer = match request.operation {
        Operation::Create => job.and_then(|job| policy.on_create(&job)),
        Operation::Update => match (read(request.old_object), job) {
            (Ok(old), Ok(new)) => Ok(policy.on_update(&old, &new)),
            _ => Ok(Decision::default()),
        },
        Operation::Other => Ok(Decision::default()),
    };
    Admission { job: name, answer }
}

fn read(object: Option<&RawValue>) -> Result<Job, Denial> {
    serde_json::from_str(object.unwrap_or(RawValue::NULL).get())
        .map_err(|error| Denial::Malformed(error.to_string()))
}
