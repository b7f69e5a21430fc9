//! `list`.

use super::Session;
use crate::cluster::{Cluster, Record};
use crate::console::print;
use crate::exit::Exit;
use crate::report::{Output, tables};
use crate::run::Run;
use crate::viewer::Foreign;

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
        let runs = runs(&cluster, self.selector.as_deref()).await?;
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

/// Our runs and other clients', oldest first, without their tests.
pub async fn runs(cluster: &Cluster, selector: Option<&str>) -> anyhow::Result<Vec<Run>> {
    let (recorded, foreign) =
        tokio::try_join!(Record::list(cluster, selector), Foreign::list(cluster, selector))?;
    let mut runs: Vec<Run> = recorded.into_iter().map(|listed| listed.overview).collect();
    runs.extend(foreign.iter().map(Foreign::overview));
    runs.sort_by(|a, b| {
        (&a.namespace, a.started_at, &a.id).cmp(&(&b.namespace, b.started_at, &b.id))
    });
    Ok(runs)
}
