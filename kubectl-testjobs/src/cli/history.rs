//! The `history` command.

use std::io::{self, Write};

use anyhow::Context;
use serde::Serialize;

use crate::console::{Printable, print};
use crate::k8s::Cluster;
use crate::model::{API_VERSION, Exit, History, Past, brief, measured, since};
use crate::report::Output;
use crate::report::tables::{Column, Style, table};
use crate::runner::Session;
use crate::store::history::{HistorySummary, StoredHistory};

/// Show which tests are flaky or slow, over the last 50 runs that had --history NAME
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs history
  kubectl testjobs history main
  kubectl testjobs history main --quarantine 5 >quarantine.txt")]
pub struct HistoryArgs {
    /// The history's name. Without a name, list the namespace's histories
    name: Option<String>,
    /// Print a file for --quarantine, of the tests that were flaky in at least this share of their runs
    #[arg(long, value_name = "PERCENT", value_parser = percent, requires = "name", conflicts_with_all = ["delete", "output"])]
    quarantine: Option<f64>,
    /// Remove the history
    #[arg(long, requires = "name")]
    delete: bool,
    /// The output format
    #[arg(short, long)]
    output: Option<Output>,
    /// Leave out the table's header
    #[arg(long)]
    no_headers: bool,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("expected a number from 0 to 100")
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    name: &'a str,
    #[serde(flatten)]
    past: Past,
    median_seconds: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    api_version: &'a str,
    kind: &'a str,
    name: &'a str,
    runs: usize,
    tests: &'a [Row<'a>],
}

impl HistoryArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let cluster = session.cluster()?;
        let Some(name) = &self.name else { return self.list(&cluster).await };
        let stored = StoredHistory::new(&cluster, name);
        let missing = || {
            Exit::BadInput.because(format!(
                "there is no history {name:?} in namespace {}",
                cluster.namespace()
            ))
        };
        if self.delete {
            stored.delete().await?.then_some(()).ok_or_else(missing)?;
            print(|out| writeln!(out, "history {} deleted", Printable(name)))?;
        } else {
            let history =
                stored.read().await.with_context(|| format!("cannot read the history {name:?}"))?;
            let history = history.ok_or_else(missing)?;
            print(|out| self.show(out, name, &history))?;
        }
        Ok(Exit::Success)
    }

    fn style(&self) -> Style {
        Style { wide: false, headers: !self.no_headers }
    }

    async fn list(&self, cluster: &Cluster) -> anyhow::Result<Exit> {
        let all = StoredHistory::list(cluster).await?;
        let columns: [Column<'_, HistorySummary>; 4] = [
            ("NAME", true, &|it| Some(it.name.clone())),
            ("RUNS", true, &|it| Some(it.runs.to_string())),
            ("TESTS", true, &|it| Some(it.tests.to_string())),
            ("LAST USED", true, &|it| {
                Some(format!("{} ago", brief(since(it.used_at, cluster.now()))))
            }),
        ];
        print(|out| match self.output {
            Some(output) if output.is_structured() => output.write_list(out, "HistoryList", &all),
            Some(Output::Name) => {
                all.iter().try_for_each(|it| writeln!(out, "{}", Printable(&it.name)))
            }
            _ if all.is_empty() => {
                cluster
                    .console()
                    .note(format!("No histories found in {} namespace.", cluster.namespace()));
                Ok(())
            }
            _ => table(out, &columns, all.iter(), self.style()),
        })?;
        Ok(Exit::Success)
    }

    fn show(&self, out: &mut dyn Write, name: &str, history: &History) -> io::Result<()> {
        let row = |(name, track)| Row {
            name: String::as_str(name),
            past: crate::model::Track::past(track),
            median_seconds: track.median_seconds(),
        };
        let mut tests: Vec<Row<'_>> = history.tests.iter().map(row).collect();
        let key = |row: &Row<'_>| [row.past.flakiness(), row.median_seconds.unwrap_or_default()];
        tests.sort_by(|a, b| key(b).partial_cmp(&key(a)).unwrap_or(std::cmp::Ordering::Equal));
        let columns: [Column<'_, Row<'_>>; 5] = [
            ("RUNS", true, &|row| Some(row.past.runs.to_string())),
            ("FLAKY", true, &|row| Some(row.past.flaky.to_string())),
            ("FAILED", true, &|row| Some(row.past.failed.to_string())),
            ("MEDIAN", true, &|row| Some(measured(row.median_seconds?, 3))),
            ("TEST", true, &|row| Some(row.name.to_owned())),
        ];
        match (self.quarantine, self.output) {
            (Some(least), _) => {
                let mut flaky =
                    tests.iter().filter(|row| row.past.flaky > 0 && row.past.flakiness() >= least);
                flaky.try_for_each(|row| {
                    writeln!(out, "# {}\n{}", row.past.remark(), Printable(row.name))
                })
            }
            (_, Some(Output::Ndjson)) => Output::Ndjson.write_list(out, "", &tests),
            (_, Some(output @ (Output::Json | Output::Yaml))) => {
                let runs = history.runs.len();
                output.write(
                    out,
                    &Document {
                        api_version: API_VERSION,
                        kind: "History",
                        name,
                        runs,
                        tests: &tests,
                    },
                )
            }
            (_, Some(Output::Name)) => {
                tests.iter().try_for_each(|row| writeln!(out, "{}", Printable(row.name)))
            }
            _ => table(out, &columns, tests.iter(), self.style()),
        }
    }
}
