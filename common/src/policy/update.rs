//! The rules for an update of a Job: a field that met the policy must keep meeting the policy.
//!
//! A field that the update does not change is never touched, so a Job that predates the webhook or
//! the current policy can still be updated and deleted. The pod template is immutable, and is never
//! touched either.

use super::decision::Draft;
use super::job::{BACKOFF_LIMIT, COMPLETIONS, DEADLINE, JOB_LABELS, PARALLELISM, TTL};
use super::{Job, Policy};
use crate::labels;

pub(super) fn apply(policy: &Policy, old: &Job, new: &Job, draft: &mut Draft) {
    if old.label(labels::TEST_JOB) != Some("true") || old.is_being_deleted() {
        return;
    }
    let (before, after) = (&old.spec, &new.spec);

    let mut keep = |path, before, after, wanted: i64| {
        if before == Some(wanted) && after != before {
            draft.replace(path, after, wanted);
        }
    };
    keep(BACKOFF_LIMIT, before.backoff_limit, after.backoff_limit, 0);
    // An Indexed Job may change its completions only along with its parallelism.
    if before.completions == Some(1) {
        keep(COMPLETIONS, before.completions, after.completions, 1);
        keep(PARALLELISM, before.parallelism, after.parallelism, 1);
    }
    if let (Some(seconds), None) = (before.active_deadline_seconds, after.active_deadline_seconds) {
        draft.replace(DEADLINE, (), seconds);
    }

    let synced = old.synced_by().is_some() && new.synced_by().is_some();
    let ttl = after.ttl_seconds_after_finished;
    if !synced && ttl != before.ttl_seconds_after_finished {
        let wanted = ttl.map(|ttl| policy.ttl.bound(ttl)).or(before.ttl_seconds_after_finished);
        if wanted != ttl {
            draft.replace(TTL, ttl, wanted);
        }
    }

    let undone: Vec<_> = policy
        .labels()
        .filter(|&(key, value)| old.label(key) == Some(value) && new.label(key) != Some(value))
        .collect();
    if !undone.is_empty() {
        draft.prepare_labels(JOB_LABELS, new.metadata.as_ref());
    }
    for (key, value) in undone {
        draft.replace(&[JOB_LABELS, &[key]].concat(), new.label(key), value);
    }
}
