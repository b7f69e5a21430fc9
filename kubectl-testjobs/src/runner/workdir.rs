//! Finds out an image's working directory, which only a pod can see.

use std::fs;
use std::future::pending;
use std::sync::Arc;

use anyhow::Context;
use testjobs_common::naming::RunId;

use super::helper_run;
use crate::console::signals::Signals;
use crate::input::Request;
use crate::job::{container, probe, setup};
use crate::k8s::Cluster;
use crate::model::{Part, Verdict};
use crate::store::Record;

/// Used in place of the root folder, over which no volume can be mounted.
const FALLBACK: &str = "/project";

/// States the working directory of each part whose set-up needs a writable copy of that folder.
pub async fn resolve(
    cluster: &Cluster,
    request: &mut Request,
    signals: &mut Signals,
) -> anyhow::Result<()> {
    let base = request.without_tests();
    let is_unknown = |(_, part): &(usize, &Part)| {
        part.setup.is_some()
            && setup::needs_writable_workdir(&part.template, &part.container)
            && container::find(&part.template, &part.container)["workingDir"].is_null()
    };
    let (positions, parts): (Vec<_>, Vec<_>) =
        base.parts.iter().enumerate().filter(is_unknown).unzip();
    if parts.is_empty() {
        return Ok(());
    }
    let mut plan = probe::plan(&base, &parts);
    for part in &mut plan.parts {
        part.command = ["sh", "-c", "pwd"].map(String::from).into();
    }
    let id = RunId::generate(&format!("{}-workdir", request.run_id), rand::random());
    let (folder, never) = (tempfile::tempdir()?, async |_: &Record| pending().await);
    let run =
        helper_run::drive(cluster, &id, &Arc::new(plan), folder.path(), signals, never).await?;
    // If a pod did not start, the run's own pods will not start either, and will say why.
    let answers = positions.into_iter().zip(run.tests.iter());
    for (position, test) in answers.filter(|(_, test)| test.verdict == Some(Verdict::Passed)) {
        let log = test.attempts.last().and_then(|attempt| attempt.log.as_deref());
        let log = log.context("cannot find the image's working directory: give --workdir")?;
        let printed = fs::read_to_string(folder.path().join(log))?;
        let workdir = Some(printed.trim()).filter(|it| it.len() > 1);
        request.set_workdir(position, workdir.unwrap_or(FALLBACK));
    }
    Ok(())
}
