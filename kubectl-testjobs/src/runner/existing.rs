//! Deals with a run that already has the requested id, as `--if-exists` asks.

use std::sync::Arc;

use anyhow::ensure;
use testjobs_common::naming::RunId;

use super::create::check;
use super::images;
use crate::console::signals::Signals;
use crate::input::{IfExists, Request};
use crate::inspect::too_old_to_drive;
use crate::job::env::inlined;
use crate::k8s::{Cluster, preflight};
use crate::model::{Env, Exit, Plan, Settings, Test};
use crate::source::have_same_files;
use crate::store::Record;

/// Finds the run with this id. A record whose creation was cut off is deleted instead.
pub async fn find(cluster: &Cluster, id: &RunId) -> anyhow::Result<Option<Record>> {
    match Record::open(cluster, id).await? {
        Some(record) if record.is_incomplete().await? => {
            record.delete().await?;
            cluster.console().note(format!("Removed run {id}, whose creation was cut off."));
            Ok(None)
        }
        found => Ok(found),
    }
}

/// Applies `--if-exists`. If the existing run is to be resumed, returns its record and replaces
/// `plan` with the stored plan.
pub async fn resume_or_replace(
    request: &Request,
    plan: &mut Arc<Plan>,
    existing: Option<Record>,
    signals: &mut Signals,
) -> anyhow::Result<Option<Record>> {
    let Some(record) = existing else { return Ok(None) };
    if request.if_exists == IfExists::Replace {
        // The old run is deleted only if the cluster will accept the new run.
        signals.abort(check(record.cluster(), &request.run_id, plan)).await?;
        signals.abort(record.delete_all(true)).await?;
        return Ok(None);
    }
    signals.abort(preflight::require_rights(record.cluster(), plan)).await?;
    let stored = signals.abort(Box::pin(stored_plan(&record, plan))).await?;
    Box::pin(images::require_unmoved(&record, plan, signals)).await?;
    *plan = Arc::new(stored);
    Ok(Some(record))
}

/// The stored plan, with the expected durations and priorities of `wanted`. Fails unless both
/// plans ask for the same work.
async fn stored_plan(record: &Record, wanted: &Plan) -> anyhow::Result<Plan> {
    let stored = record.plan(&record.read().await?.head).await?;
    ensure!(stored.can_be_driven(), too_old_to_drive(record.id.as_str()));
    let mut stored = stored.plan;
    let settings = &mut stored.settings;
    if let Some(source) = &mut settings.source {
        *source = record.source(source).await?;
    }
    settings.env_secrets = record.env_secrets(&settings.env_secrets).await?;
    for (test, new) in stored.tests.iter_mut().zip(&wanted.tests) {
        (test.expected_seconds, test.past, test.urgency) =
            (new.expected_seconds, new.past, new.urgency);
    }
    if let Some(what) = difference(&stored, wanted) {
        return Err(Exit::BadInput.because(format!(
            "run {} exists with a different plan: resuming needs the same {what}. Give \
             --if-exists replace, or another --run-id",
            record.id
        )));
    }
    Ok(stored)
}

/// Names what differs between two plans, both of which must have the content of their Secrets.
fn difference(stored: &Plan, wanted: &Plan) -> Option<&'static str> {
    let (old, new) = (&stored.settings, &wanted.settings);
    let same_source = match (&old.source, &new.source) {
        (Some(old), Some(new)) => have_same_files(old, new),
        (old, new) => old.is_none() && new.is_none(),
    };
    if !same_source {
        return Some("files in --source");
    }
    // These settings describe how the run was stored and started, not what the user asked for.
    let comparable = Settings {
        source: old.source.clone(),
        env_secrets: old.env_secrets.clone(),
        digests: old.digests.clone(),
        pull_policies: old.pull_policies.clone(),
        driven_in_cluster: old.driven_in_cluster,
        ..new.clone()
    };
    let parts = |plan: &Plan| -> Option<Vec<_>> {
        let asked_for = |part| {
            let mut part = inlined(part, &plan.settings.env_secrets)?;
            // The listing has told these, and a record of version 2 has neither.
            if let Some(framework) = &mut part.framework {
                (framework.whole_suite, framework.keeps_order) = (false, false);
            }
            Some(part)
        };
        plan.parts.iter().map(asked_for).collect()
    };
    let revealed = |test: &Test, settings: &Settings| {
        let mut test = test.clone();
        if let Some(own) = &mut test.overrides {
            own.env = Env::plain(settings.env_secrets.reveal(&own.env)?);
        }
        Some(test)
    };
    let same_test = |(a, b)| revealed(a, old).is_some_and(|a| Some(a) == revealed(b, new));
    let is_same = *old == comparable
        && stored.labels == wanted.labels
        && parts(stored).is_some_and(|own| Some(own) == parts(wanted))
        && stored.tests.len() == wanted.tests.len()
        && stored.tests.iter().zip(&wanted.tests).all(same_test);
    (!is_same).then_some("tests and options, and the same values of --env")
}
