//! The steps from input to a stored run, shared by `run`, `submit` and `rerun`.

use testjobs_common::naming::RunId;

use super::{Session, listing, remove};
use crate::cluster::{Cluster, Record, preflight, room};
use crate::exit::Exit;
use crate::input::{IfExists, InputArgs, Request};
use crate::plan::{Blueprint, JobRequest, TestId};
use crate::record::codec;
use crate::signals::Signals;

pub fn resolve(session: &Session, input: InputArgs) -> anyhow::Result<Request> {
    accept(session, input.resolve())
}

pub fn accept(session: &Session, resolved: anyhow::Result<Request>) -> anyhow::Result<Request> {
    let request = resolved.map_err(|error| Exit::BadInput.because(error))?;
    request.warnings.iter().for_each(|warning| session.console.warn(warning));
    Ok(request)
}

/// The run to start, and the one that has its id already.
pub async fn prepare(
    session: &Session,
    request: &Request,
    signals: &mut Signals,
) -> anyhow::Result<(Blueprint, Option<Record>)> {
    // Without a listing, the input is judged before the cluster is asked. With one, the id is.
    let early = match request.listing() {
        None => Some(listing::blueprint(session, request, signals).await?),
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
        Some(blueprint) => Ok((blueprint, existing)),
        None => Ok((listing::blueprint(session, request, signals).await?, existing)),
    }
}

/// What is left of a run that was cut off as it was being created does not keep its id.
pub async fn find_existing(cluster: &Cluster, id: &RunId) -> anyhow::Result<Option<Record>> {
    match Record::open(cluster, id).await? {
        Some(record) if record.is_unborn().await? => {
            record.delete().await?;
            cluster.console().note(format!("Removed run {id}, whose creation was cut off."));
            Ok(None)
        }
        found => Ok(found),
    }
}

/// Applies `--if-exists`, and returns the run to go on with, if any.
pub async fn resumable(
    request: &Request,
    blueprint: &Blueprint,
    existing: Option<Record>,
    signals: &mut Signals,
) -> anyhow::Result<Option<Record>> {
    let Some(record) = existing else { return Ok(None) };
    if request.if_exists == IfExists::Replace {
        // The old run goes only if the new one can take its place.
        signals.abort(check(record.cluster(), &request.run_id, blueprint)).await?;
        signals.abort(remove::delete_recorded(&record, true)).await?;
        return Ok(None);
    }
    if !signals.unheld(|| has_digest(blueprint, &record.plan_digest))?? {
        let problem = format!(
            "run {} exists with a different plan: resuming needs the same tests and options",
            record.id
        );
        return Err(Exit::BadInput.because(problem));
    }
    signals
        .abort(preflight::require_rights(record.cluster(), blueprint.plan.artifacts.is_some()))
        .await?;
    Ok(Some(record))
}

/// A stored plan may be from before plans said whether pytest's tests were named.
fn has_digest(blueprint: &Blueprint, digest: &str) -> anyhow::Result<bool> {
    if codec::pack_plan(blueprint)?.digest == digest {
        return Ok(true);
    }
    let mut earlier = blueprint.clone();
    if let Some(framework) = &mut std::sync::Arc::make_mut(&mut earlier.plan).framework {
        framework.named = false;
    }
    Ok(codec::pack_plan(&earlier)?.digest == digest)
}

pub async fn create_record(
    cluster: &Cluster,
    id: &RunId,
    blueprint: &Blueprint,
    holder: Option<&str>,
    signals: &mut Signals,
) -> anyhow::Result<Record> {
    signals.abort(check(cluster, id, blueprint)).await?;
    Record::create(cluster, id, blueprint, holder, signals).await
}

pub async fn check(cluster: &Cluster, id: &RunId, blueprint: &Blueprint) -> anyhow::Result<()> {
    preflight::require_rights(cluster, blueprint.plan.artifacts.is_some()).await?;
    let plan = &blueprint.plan;
    if let Some(lack) =
        room::lack_for_run(cluster, Some(id.as_str()), plan.settings.start_timeout).await
    {
        anyhow::bail!("there is no room for the run: {lack}");
    }
    // A test with overrides says little about the others.
    let typical = plan.ids().find(|&id| plan.test(id).overrides.is_none()).unwrap_or(TestId(0));
    let name = format!("{id}-check");
    let request =
        JobRequest { run: id, owner: None, name: &name, tests: &[typical], ttl: plan.settings.ttl };
    preflight::try_job(cluster, &blueprint.job(&request)).await
}
