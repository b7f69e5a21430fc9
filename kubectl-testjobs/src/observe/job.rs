//! Reduces a Job to the facts that verdicts depend on.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use kube::ResourceExt;
use testjobs_common::labels;

use super::{TERMINATED, instant, text};
use crate::model::{Cause, PartId, Reason, TestId, WorkerId};

/// One observation of a Job.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct JobView {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub generation: i64,
    pub suspended: bool,
    /// When the Job was last resumed after a suspension.
    pub resumed_at: Option<Timestamp>,
    pub deleting: bool,
    /// The Job's final condition. This is never a verdict: a Job can be `Complete` although its
    /// test was interrupted.
    pub end: Option<Cause>,
    /// The final condition is `Complete`.
    pub complete: bool,
    /// A failure in the Job's status that may be the test's own. This remains after the pod is
    /// deleted.
    pub failure: Option<Cause>,
    /// How many pods must succeed. Only other clients' Jobs need more than one.
    pub completions: usize,
    /// Whether the Job starts another pod when a pod fails. Only other clients' Jobs do.
    pub replaces_pods: bool,
    /// The tests that the Job's annotation lists.
    pub tests: Vec<TestId>,
    /// Set if the Job runs a worker.
    pub worker: Option<WorkerId>,
}

impl JobView {
    pub fn of(job: &Job) -> Self {
        let spec = job.spec.as_ref();
        let condition = |kind: &str, status: &str| {
            let mut conditions = job.status.iter().flat_map(|s| s.conditions.iter().flatten());
            conditions.find(|c| c.type_ == kind && c.status == status)
        };
        let end = condition("Complete", "True").or_else(|| condition("Failed", "True"));
        let indexes = job.annotations().get(labels::TEST_INDEXES).map_or("", String::as_str);
        let annotation = |key| job.annotations().get(key)?.parse().ok();
        let part = PartId(annotation(labels::PART_INDEX).unwrap_or(0));
        let number = annotation(labels::WORKER).and_then(|it: usize| it.try_into().ok());
        Self {
            worker: number.map(|number| WorkerId { part, number }),
            name: job.name_any(),
            uid: job.uid().unwrap_or_default(),
            created: instant(job.metadata.creation_timestamp.as_ref()).unwrap_or_default(),
            generation: job.metadata.generation.unwrap_or_default(),
            // A resumed Job counts as suspended until the controller has recorded the time of the
            // resumption.
            suspended: spec.is_some_and(|spec| spec.suspend == Some(true))
                || (end.is_none() && condition("Suspended", "True").is_some()),
            resumed_at: condition("Suspended", "False")
                .and_then(|c| instant(c.last_transition_time.as_ref())),
            complete: condition("Complete", "True").is_some(),
            deleting: job.metadata.deletion_timestamp.is_some(),
            end: end.map(|c| {
                Cause::new(c.reason.as_deref().unwrap_or(&c.type_), text(c.message.as_ref()))
            }),
            failure: condition("Failed", "True")
                .or_else(|| condition("FailureTarget", "True"))
                .and_then(|failed| own_failure(job, failed)),
            completions: spec.and_then(|spec| spec.completions?.try_into().ok()).unwrap_or(1),
            replaces_pods: spec.is_some_and(|spec| spec.backoff_limit != Some(0)),
            tests: indexes.split(',').filter_map(|index| index.parse().ok().map(TestId)).collect(),
        }
    }
}

/// The failure of the test itself, if that may be why the Job failed.
///
/// A Job also fails when its pod is evicted or never starts. Only a pod failure policy, which this
/// plugin's Jobs have, tells those cases from a test's failure. Without such a policy, the test is
/// assumed to have failed.
fn own_failure(job: &Job, failed: &JobCondition) -> Option<Cause> {
    let message = failed.message.as_deref().unwrap_or_default();
    let code = message.split_once(" failed with exit code ").map(|(_, rest)| rest);
    let code: Option<i32> = code.and_then(|rest| rest.split(' ').next()?.parse().ok());
    let policy = job.spec.as_ref().and_then(|spec| spec.pod_failure_policy.as_ref());
    let catches_every_exit = policy.is_some_and(|policy| {
        let mut rules = policy.rules.iter();
        rules.clone().all(|rule| rule.action == "FailJob")
            && rules.any(|rule| {
                (rule.on_exit_codes.as_ref())
                    .is_some_and(|it| it.operator == "NotIn" && it.values == [0])
            })
    });
    match (failed.reason.as_deref(), code) {
        (_, Some(TERMINATED)) | (Some("DeadlineExceeded"), _) => None,
        (_, Some(code)) => Some(Cause::new(
            Reason::ExitCode,
            format!("exited with code {code}, and its pod is gone"),
        )),
        _ if catches_every_exit || message.contains("has condition DisruptionTarget") => None,
        (reason, None) => Some(Cause::new(
            Reason::JobFailed,
            format!("its Job failed ({}), and its pod is gone", reason.unwrap_or_default()),
        )),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_job_is_suspended_until_its_controller_has_resumed_it() {
        for (status, suspended) in [("True", true), ("False", false)] {
            let job = json!({
                "spec": {"suspend": false, "template": {}},
                "status": {"conditions": [{"type": "Suspended", "status": status}]},
            });
            assert_eq!(JobView::of(&serde_json::from_value(job).unwrap()).suspended, suspended);
        }
    }
}
