//! The `list` command.

use futures::{StreamExt, stream};
use testjobs_common::labels;

use crate::console::print;
use crate::inspect::{Foreign, Recorded};
use crate::k8s::Cluster;
use crate::model::{Exit, Run, State};
use crate::report::{Output, tables};
use crate::runner::Session;
use crate::store::{Record, RecordSummary};

/// List runs, with their state, counts and age
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs list -A\n  kubectl testjobs list -l branch=main -o name"
)]
pub struct ListArgs {
    /// List the runs of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only runs whose labels match, as in kubectl
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// The output format
    #[arg(short, long)]
    output: Option<Output>,
    /// Leave out the table's header
    #[arg(long)]
    no_headers: bool,
}

impl ListArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let cluster = session.cluster_or_all_namespaces(self.all_namespaces)?;
        let counted = self.output != Some(Output::Name);
        let runs = runs(&cluster, self.selector.as_deref(), counted).await?;
        print(|out| match self.output {
            Some(output) if output.is_structured() => output.write_list(out, "RunList", &runs),
            Some(Output::Name) => runs.iter().try_for_each(|run| writeln!(out, "{}", run.id)),
            _ if runs.is_empty() => {
                let place =
                    if self.all_namespaces { "any".into() } else { cluster.namespace().to_owned() };
                session.console.note(format!("No runs found in {place} namespace."));
                Ok(())
            }
            output => {
                let style = tables::Style { wide: output.is_some(), headers: !self.no_headers };
                tables::runs(out, &runs, self.all_namespaces, cluster.now(), style)
            }
        })?;
        Ok(Exit::Success)
    }
}

/// Lists recorded runs and other clients' runs, oldest first, without their tests. With `counted`,
/// the counts include tests that ended while the run had no driver.
pub async fn runs(
    cluster: &Cluster,
    selector: Option<&str>,
    counted: bool,
) -> anyhow::Result<Vec<Run>> {
    // The workers that `--watch` keeps have a record too, but are not a run.
    let not_workers = format!("!{}", labels::WATCH);
    let ours = selector
        .filter(|given| !given.trim().is_empty())
        .map_or(not_workers.clone(), |given| format!("{given},{not_workers}"));
    let (recorded, foreign) =
        tokio::try_join!(Record::list(cluster, Some(&ours)), Foreign::list(cluster, selector))?;
    let overview = async |listed: RecordSummary| {
        if counted { up_to_date(listed).await } else { listed.overview }
    };
    let mut runs: Vec<Run> =
        stream::iter(recorded).map(overview).buffer_unordered(4).collect().await;
    runs.extend(foreign.iter().map(Foreign::overview));
    runs.sort_by(|a, b| {
        (&a.namespace, a.started_at, &a.id).cmp(&(&b.namespace, b.started_at, &b.id))
    });
    Ok(runs)
}

/// The run's overview. The record's head is current, unless the run is unfinished and has no
/// driver.
async fn up_to_date(RecordSummary { record, overview, has_head }: RecordSummary) -> Run {
    if !has_head || !matches!(overview.state, State::Submitted | State::Abandoned) {
        return overview;
    }
    let console = record.cluster().console().clone();
    match async { Recorded::open(record).await?.refresh().await }.await {
        Ok(run) => Run { summary: run.summary, ..overview },
        Err(error) => {
            console.warn(format!("the counts of run {} may be too low: {error:#}", overview.id));
            overview
        }
    }
}
