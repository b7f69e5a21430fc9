//! The rules for a new Job.

use serde_json::Value;

use super::decision::{Draft, Path};
use super::job::{
    BACKOFF_LIMIT, COMPLETIONS, DEADLINE, FAILURE_POLICY, JOB_LABELS, Metadata, PARALLELISM,
    POD_LABELS, RESTART_POLICY, TTL,
};
use super::{Denial, Job, Policy};

pub(super) fn apply(policy: &Policy, job: &Job, draft: &mut Draft) -> Result<(), Denial> {
    let spec = &job.spec;
    let shards = spec.completions.or(spec.parallelism).unwrap_or(1);
    if spec.is_indexed() && shards != 1 {
        return draft.deny(Denial::Sharded(shards));
    }

    let default_backoff = if spec.backoff_limit_per_index.is_some() { i32::MAX } else { 6 };
    require(draft, BACKOFF_LIMIT, spec.backoff_limit, 0, Some(default_backoff.into()));
    require(draft, COMPLETIONS, spec.completions, 1, None);
    require(draft, PARALLELISM, spec.parallelism, 1, None);
    let restart_policy = spec.template.spec.restart_policy.as_deref();
    require(draft, RESTART_POLICY, restart_policy, "Never", Some("Always"));
    if spec.ignores_some_failures() {
        let text = format_args!(
            "has an Ignore rule, so this Job can start more than one pod: remove the rule to prevent that"
        );
        draft.warn(FAILURE_POLICY, text);
    }

    bound_ttl(policy, job, draft);
    if spec.active_deadline_seconds.is_none() {
        draft.fill(DEADLINE, policy.active_deadline_seconds.get());
    }

    label(policy, draft, JOB_LABELS, job.metadata.as_ref(), |_| false);
    label(policy, draft, POD_LABELS, spec.template.metadata.as_ref(), |key| spec.selects_by(key));
    Ok(())
}

/// Sets a field to `wanted`, with a warning if that overrides the author's choice. The API server
/// fills in defaults before admission, so a value equal to the server's `default` does not count as
/// a choice.
fn require<T>(draft: &mut Draft, path: Path, given: Option<T>, wanted: T, default: Option<T>)
where
    T: Copy + PartialEq + Into<Value>,
{
    match given {
        Some(value) if value == wanted => {}
        Some(value) if given != default => draft.replace(path, value, wanted),
        _ => draft.fill(path, wanted),
    }
}

fn bound_ttl(policy: &Policy, job: &Job, draft: &mut Draft) {
    match (job.synced_by(), job.spec.ttl_seconds_after_finished) {
        (Some(tool), None) => {
            draft.warn(TTL, format_args!("is left unset: {tool} would run a deleted Job again"));
        }
        (Some(tool), Some(_)) => {
            draft.warn(TTL, format_args!("makes {tool} run this Job again each time it expires"));
        }
        (None, None) => draft.fill(TTL, policy.ttl.default),
        (None, Some(given)) => require(draft, TTL, Some(given), policy.ttl.bound(given), None),
    }
}

/// Sets the policy's labels. A label that the Job's own selector uses is left unchanged, since the
/// selector must keep matching.
fn label(
    policy: &Policy,
    draft: &mut Draft,
    path: Path,
    metadata: Option<&Metadata>,
    selected: impl Fn(&str) -> bool,
) {
    let given = |key| metadata.and_then(|metadata| metadata.label(key));
    let (kept, settable): (Vec<_>, Vec<_>) = policy
        .labels()
        .filter(|&(key, value)| given(key) != Some(value))
        .partition(|(key, _)| selected(key));
    for (key, value) in kept {
        let text = format_args!("cannot be {value:?}, because spec.selector uses this label");
        draft.warn(&[path, &[key]].concat(), text);
    }
    if !settable.is_empty() {
        draft.prepare_labels(path, metadata);
    }
    for (key, value) in settable {
        require(draft, &[path, &[key]].concat(), given(key), value, None);
    }
}
