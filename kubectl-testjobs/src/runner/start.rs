//! The steps from input to a stored run, shared by `run`, `submit` and `rerun`.

use std::sync::Arc;

use testjobs_common::naming::RunId;

use super::create::check;
use super::{Session, discovery, history};
use crate::console::signals::Signals;
use crate::input::{IfExists, InputArgs, Request};
use crate::k8s::{Cluster, preflight};
use crate::model::{Exit, Plan};
use crate::store::Record;

pub fn resolve(session: &Session, input: InputArgs) -> anyhow::Result<Request> {
    accept(session, input.resolve())
}

pub fn accept(session: &Session, resolved: anyhow::Result<Request>) -> anyhow::Result<Request> {
    let request = resolved.map_err(|error| Exit::BadInput.because(error))?;
    request.warnings.iter().for_each(|warning| session.console.warn(warning));
    Ok(request)
}

/// Fits the request's pods to their namespace.
pub async fn fit(session: &Session, request: &mut Request) -> anyhow::Result<()> {
    if request.can_be_fitted() {
        request.fit(&Box::pin(preflight::namespace_rules(&session.cluster()?)).await?);
    }
    Ok(())
}

/// [`fit`], and reads the request's history if it names one.
pub async fn consult(
    session: &Session,
    request: &mut Request,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let consult = async {
        fit(session, request).await?;
        if request.history_name().is_some() {
            history::recall(&session.cluster()?, request).await;
        }
        Ok(())
    };
    signals.abort(Box::pin(consult)).await
}

/// The run to start, and the one that has its id already.
pub async fn prepare(
    session: &Session,
    request: &Request,
    signals: &mut Signals,
) -> anyhow::Result<(Arc<Plan>, Option<Record>)> {
    // Without a listing, the input is judged before the cluster is asked. With one, the id is.
    let early = match request.discovery() {
        None => Some(discovery::plan(session, request, signals).await?),
        Some(_) => None,
    };
    let existing = signals.abort(find_existing(&session.cluster()?, &request.run_id)).await?;
    if existing.is_some() && request.if_exists == IfExists::Fail {
        let id = &request.run_id;
        return Err(Exit::BadInput.because(format!(
            "run {id} already exists: see --if-exists, or choose another --run-id"
        )));
    }
    match early {
        Some(plan) => Ok((plan, existing)),
        None => Ok((discovery::plan(session, request, signals).await?, existing)),
    }
}

/// What is left of a run that was cut off as it was being created does not keep its id.
pub async fn find_existing(cluster: &Cluster, id: &RunId) -> anyhow::Result<Option<Record>> {
    match Record::open(cluster, id).await? {
        Some(record) if record.is_incomplete().await? => {
            record.delete().await?;
            cluster.console().note(format!("Removed run {id}, whose creation was cut off."));
            Ok(None)
        }
        found => Ok(found),
    }
}

/// Applies `--if-exists`, and returns the run to go on with, if any. `plan` then has its digests
/// and its driver.
pub async fn resumable(
    request: &Request,
    plan: &mut Arc<Plan>,
    existing: Option<Record>,
    signals: &mut Signals,
) -> anyhow::Result<Option<Record>> {
    let Some(record) = existing else { return Ok(None) };
    if request.if_exists == IfExists::Replace {
        // The old run goes only if the new one can take its place.
        signals.abort(check(record.cluster(), &request.run_id, plan)).await?;
        signals.abort(record.delete_all(true)).await?;
        return Ok(None);
    }
    let stored = signals.abort(async { record.plan(&record.read().await?.head).await }).await?;
    let settings = &mut Arc::make_mut(plan).settings;
    settings.digests.clone_from(&stored.plan.settings.digests);
    settings.driven_in_cluster = stored.plan.settings.driven_in_cluster;
    if !stored.can_resume_as(plan) {
        let problem = format!(
            "run {} exists with a different plan: resuming needs the same tests and options",
            record.id
        );
        return Err(Exit::BadInput.because(problem));
    }
    signals.abort(preflight::require_rights(record.cluster(), plan)).await?;
    Ok(Some(record))
}
