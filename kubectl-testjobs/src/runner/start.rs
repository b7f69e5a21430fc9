//! The steps from a request to a finished run. [`run`] has them all in order, and the other
//! commands use some of them.

use std::sync::Arc;

use super::checkout::Checkout;
use super::discovery::{Discovered, Lister, discover};
use super::{OnSignal, RunClient, Session, existing, history, images, plan, workdir};
use crate::console::signals::Signals;
use crate::input::{IfExists, InputArgs, Request};
use crate::k8s::preflight;
use crate::model::{Exit, Plan};
use crate::report::Output;
use crate::store::Record;

/// Does the work of `kubectl testjobs run`.
pub async fn run(
    session: &Session,
    mut request: Request,
    output: Option<Output>,
) -> anyhow::Result<Exit> {
    let mut client = RunClient::new(request.run_id.as_str(), request.results_dir.clone(), output)?;
    client.checkout = checkout(&request);
    let signals = &mut client.signals;

    // Input: complete the request from the cluster, and check the run's id.
    let Prepared { known_plan, existing } = prepare(session, &mut request, signals).await?;

    // Discovery: list the tests, unless the input names them. Workers belong to a record, so they
    // can list the tests only if the run's id is free.
    let lister = if existing.is_none() { Lister::NewWorkers } else { Lister::Jobs };
    let Discovered { mut plan, reserved } = match known_plan {
        Some(plan) => Discovered { plan, reserved: None },
        None => discover(session, &request, lister, signals).await?,
    };

    // Plan: a run that is resumed keeps the plan that it has stored.
    let resumed = existing::resume_or_replace(&request, &mut plan, existing, signals).await?;

    // Create: store the run's record.
    let record = match resumed {
        Some(record) => {
            client.note_started(&record);
            record
        }
        None => client.create(session, &request.run_id, &plan, reserved).await?,
    };

    // Drive. The request may hold a long list of names, which the plan has made redundant.
    drop(request);
    client.finish(session, record, &plan, OnSignal::Cancel).await
}

/// Where the request's source came from. Call this before a commit's name has had time to move.
pub fn checkout(request: &Request) -> Option<Checkout> {
    Checkout::of(request.source_options.as_ref()?, request.results_dir.as_deref())
}

/// Merges and checks the flags and suite files.
pub fn resolve(session: &Session, input: InputArgs) -> anyhow::Result<Request> {
    accept(session, input.resolve())
}

/// Shows a request's warnings, or gives its error the exit code for bad input.
pub fn accept(session: &Session, resolved: anyhow::Result<Request>) -> anyhow::Result<Request> {
    let request = resolved.map_err(|error| Exit::BadInput.because(error))?;
    request.warnings.iter().for_each(|warning| session.console.warn(warning));
    Ok(request)
}

/// What is known of a run before any test is listed.
pub struct Prepared {
    /// The plan, if the input names the tests.
    pub known_plan: Option<Arc<Plan>>,
    /// The run that already has the requested id, which `--if-exists` resumes or replaces.
    pub existing: Option<Record>,
}

/// Completes `request` with what the cluster knows, and refuses an id that is taken.
pub async fn prepare(
    session: &Session,
    request: &mut Request,
    signals: &mut Signals,
) -> anyhow::Result<Prepared> {
    read_namespace(session, request, signals).await?;
    // Mistakes in the tests' names are reported before any pod is started to pull an image.
    let mut known_plan = match request.discovery() {
        None => Some(plan::without_listing(request, signals)?),
        Some(_) => None,
    };
    let existing = signals.abort(existing::find(&session.cluster()?, &request.run_id)).await?;
    if existing.is_some() && request.if_exists == IfExists::Fail {
        return Err(Exit::BadInput.because(format!(
            "run {} already exists: choose another --run-id, or give --if-exists resume or \
             --if-exists replace",
            request.run_id
        )));
    }
    pin_images(session, request, signals).await?;
    if let Some(plan) = &mut known_plan {
        Arc::make_mut(plan).settings.clone_from(&request.base_mut().settings);
    }
    Ok(Prepared { known_plan, existing })
}

/// Adjusts the defaults of the request's pods to the rules of their namespace.
pub async fn fit_to_namespace(session: &Session, request: &mut Request) -> anyhow::Result<()> {
    if request.can_be_fitted() {
        request.fit(&Box::pin(preflight::namespace_rules(&session.cluster()?)).await?);
    }
    Ok(())
}

/// Completes the request with the namespace's rules, the history that `--history` names, and the
/// images' working directories.
pub async fn read_namespace(
    session: &Session,
    request: &mut Request,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let read = async {
        fit_to_namespace(session, request).await?;
        if request.history_name().is_some() {
            history::load(&session.cluster()?, request).await;
        }
        Ok(())
    };
    signals.abort(Box::pin(read)).await?;
    Box::pin(workdir::resolve(&session.cluster()?, request, signals)).await
}

/// Pins the request's tags to what their registries serve now. No other pod may start earlier.
pub async fn pin_images(
    session: &Session,
    request: &mut Request,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let (cluster, id) = (session.cluster()?, request.run_id.clone());
    Box::pin(images::pin(&cluster, &id, request.base_mut(), signals)).await
}
