//! Merges each part's coverage data in a pod like those of its tests, and downloads the reports.

use std::collections::BTreeSet;
use std::io::Seek;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use testjobs_common::naming::RunId;
use tokio::time::sleep;

use super::driver::MergeOrder;
use super::helper_run;
use crate::console::signals::Signals;
use crate::framework::{Merge, Merged};
use crate::inspect::without_marks;
use crate::job;
use crate::journal::{Unmerged, coverage_path};
use crate::k8s::Cluster;
use crate::k8s::exec::{self, Download};
use crate::k8s::logs::ContainerRef;
use crate::model::{Coverage, Plan, TestId};
use crate::report::coverage_files;
use crate::store::Record;

/// The least time that a merge gets. It may have to load every test file.
const LEAST_TIMEOUT: Duration = Duration::from_mins(30);

/// The time that a merge gets if `--run-timeout` has less left.
const GRACE: Duration = Duration::from_mins(5);

const MAX_REPORTS_MIB: u64 = 2048;

/// The tool's message is stored in the record's head, which must stay small.
const MAX_MESSAGE: usize = 2000;

/// Merges all parts at once. A part that cannot be merged gets the reason in place of a figure.
pub fn merge(order: MergeOrder) -> LocalBoxFuture<'static, Vec<Coverage>> {
    async move {
        if order.parts.iter().any(|it| it.deliveries > 0) {
            order.record.cluster().console().note("Merging the coverage data");
        }
        join_all(order.parts.iter().map(|part| merge_part(&order, part.clone()))).await
    }
    .boxed_local()
}

/// Says in `run` which coverage reports the results folder has. If another driver got the reports, the
/// data is merged again: they are not in the record, where anyone who may view it could read the source.
pub async fn restore_reports(mut order: MergeOrder, may_merge: bool, run: &mut [Coverage]) {
    let (parts, results) = (std::mem::take(&mut order.parts), order.folder.clone());
    for (unmerged, coverage) in parts.into_iter().zip(run).filter(|(_, it)| it.percent.is_some()) {
        let path = coverage_path(coverage.part.as_deref());
        if may_merge && !coverage_files::are_in(&results.join(&path)) {
            let console = order.record.cluster().console();
            console.note("Merging the coverage data again, to get its reports");
            if let Err(error) = Box::pin(merge_in_pod(&order, &unmerged)).await {
                console.warn(format!("cannot get the coverage reports: {error:#}"));
            }
        }
        coverage.reports = coverage_files::are_in(&results.join(&path)).then_some(path);
    }
}

async fn merge_part(order: &MergeOrder, unmerged: Unmerged) -> Coverage {
    if unmerged.deliveries == 0 {
        return Coverage { complete: false, ..unmerged.coverage };
    }
    let Merged { percent, floor, failure, .. } =
        match Box::pin(merge_in_pod(order, &unmerged)).await {
            Ok(merged) => merged,
            Err(_) if *order.cancelled.borrow() => return unmerged.failed("the run was cancelled"),
            Err(error) => return unmerged.failed(&brief(format!("{error:#}"))),
        };
    let coverage = unmerged.coverage;
    let folder = order.folder.join(coverage_path(coverage.part.as_deref()));
    let is_judged = coverage.complete && (floor.is_some() || failure.is_some());
    Coverage {
        percent: Some((percent * 100.0).round() / 100.0),
        floor: floor.map(brief),
        floor_met: is_judged.then_some(failure.is_none()),
        message: failure.filter(|_| is_judged).map(brief),
        least_covered: coverage_files::least_covered(&folder).unwrap_or_default(),
        ..coverage
    }
}

fn brief(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_MESSAGE));
    text
}

/// The pod belongs to a helper run, so like a test it waits for a quota and survives an eviction.
async fn merge_in_pod(order: &MergeOrder, unmerged: &Unmerged) -> anyhow::Result<Merged> {
    let cluster = order.record.cluster();
    let mut signals = Signals::listen()?;
    signals.also = Some(order.cancelled.clone());
    let plan = Arc::new(signals.abort(Box::pin(helper_plan(order, unmerged))).await?);
    let id = RunId::generate(&format!("{}-coverage", order.record.id), rand::random());
    let folder = order.folder.join(coverage_path(unmerged.coverage.part.as_deref()));
    // The driver's image has no /tmp.
    let logs = tempfile::tempdir_in(&order.folder).or_else(|_| tempfile::tempdir())?;
    let mut result = None;
    let until_merged = async |record: &Record| {
        result = Some(Box::pin(await_result(record, &plan, logs.path(), &folder)).await);
    };
    let run =
        helper_run::drive(cluster, &id, &plan, logs.path(), &mut signals, until_merged).await?;
    result.ok_or_else(|| anyhow!("the pod that merges it: {}", helper_run::how_it_ended(&run)))
}

async fn helper_plan(order: &MergeOrder, unmerged: &Unmerged) -> anyhow::Result<Plan> {
    let MergeOrder { record, plan, digests, refusal, .. } = order;
    // The count of chunks could hide a refusal, since an earlier driver may have stored some data twice.
    if let Some(refusal) = refusal {
        bail!("{refusal}");
    }
    let chunks = record.coverage_chunks(unmerged.part, unmerged.deliveries).await?;
    let own = || plan.ids().filter(|&id| plan.test(id).part == unmerged.part);
    // A test with overrides is not typical of its part.
    let typical = own().min_by_key(|&id| plan.test(id).overrides.is_some()).unwrap_or(TestId(0));
    let groups = own().filter_map(|id| plan.test(id).group.as_deref()).collect::<BTreeSet<_>>();
    let (part, is_complete) = (plan.part(unmerged.part), unmerged.coverage.complete);
    let base = job::base_command(part, plan.test(typical));
    let merge =
        part.framework.as_ref().and_then(|it| it.merge(base, &Vec::from_iter(groups), is_complete));
    let Merge { command, bundle } =
        merge.context("testjobs merges no coverage of this framework")?;
    let timeout = plan.timeout(typical).max(LEAST_TIMEOUT)
        + part.setup.as_ref().map(|it| it.timeout).unwrap_or_default();
    let mut merging = record.borrowed_part(plan, typical, command);
    job::coverage::mount(&mut merging, bundle, &chunks);
    let mut helper = job::borrowed::plan(plan, digests, merging, "merge coverage", timeout);
    let elapsed =
        record.cluster().now().duration_since(record.identity().started_at).unsigned_abs();
    let left = |limit: Duration| limit.saturating_sub(elapsed).max(limit.min(GRACE));
    helper.settings.run_timeout = plan.settings.run_timeout.map(left);
    Ok(helper)
}

/// Waits for a pod of the helper run to have merged the data, and saves that pod's reports in `folder`.
async fn await_result(record: &Record, plan: &Plan, scratch: &Path, folder: &Path) -> Merged {
    let (cluster, mut tries_left) = (record.cluster(), 3);
    loop {
        let find = |log: &str| Some((Merged::in_log(log)?, without_marks(log.as_bytes())));
        let (pod, (merged, log)) = helper_run::await_log(record, plan, find).await;
        let source = ContainerRef { pod: &pod.name, container: &pod.container };
        tries_left -= 1;
        match download(cluster, source, &merged, &log, scratch, folder).await {
            Ok(()) => return merged,
            Err(_) if tries_left > 0 => sleep(Duration::from_secs(1)).await,
            Err(error) => {
                cluster.console().warn(format!(
                    "cannot download the coverage reports through pods/exec: {error:#}"
                ));
                return merged;
            }
        }
    }
}

async fn download(
    cluster: &Cluster,
    source: ContainerRef<'_>,
    merged: &Merged,
    log: &[u8],
    scratch: &Path,
    folder: &Path,
) -> anyhow::Result<()> {
    let mut file = tempfile::tempfile_in(scratch)?;
    let command: Vec<&str> = merged.send.iter().map(String::as_str).collect();
    match exec::download(cluster, source, &command, &mut file, MAX_REPORTS_MIB << 20).await? {
        Download::Whole => file.rewind()?,
        Download::TooLarge => bail!("they are over the limit of {MAX_REPORTS_MIB} MiB"),
        Download::Failed(message) => bail!(message),
    }
    let (merged, log, folder) = (merged.clone(), log.to_vec(), folder.to_owned());
    Ok(tokio::task::spawn_blocking(move || coverage_files::unpack(file, &merged, &log, &folder))
        .await??)
}
