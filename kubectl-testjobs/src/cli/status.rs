//! The `status` command.

use std::borrow::Cow;
use std::collections::HashMap;

use k8s_openapi::api::core::v1::Event;
use tokio::time::sleep;

use super::which_run::{RunBeforeTest, WhichRun};
use crate::console::print;
use crate::inspect::{POLL, Viewer};
use crate::k8s::{Cluster, Resource, by_field};
use crate::model::{Exit, Run};
use crate::report::{Output, ndjson, tables};
use crate::runner::Session;

/// Show a row for each test of a run, or the details of one test
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs status shop-7k2xq -w
  kubectl testjobs status --last
  kubectl testjobs status shop-7k2xq 'tests/test_cart.py::test_checkout'")]
pub struct StatusArgs {
    #[command(flatten)]
    run: RunBeforeTest,
    /// Show every attempt of this test, with its node, reason and events
    test: Option<String>,
    /// Keep printing changes until every test has a verdict
    #[arg(short, long)]
    watch: bool,
    /// The output format
    #[arg(short, long)]
    output: Option<Output>,
    /// Leave out the table's header
    #[arg(long)]
    no_headers: bool,
}

impl StatusArgs {
    pub async fn execute(mut self, session: &Session) -> anyhow::Result<Exit> {
        let which = self.run.resolve(session, &mut self.test)?;
        let cluster = session.cluster()?;
        let mut viewer = match which.look_up(&cluster).await? {
            Some(found) => Some(Viewer::open(&cluster, found).await?),
            None => None,
        };
        let mut shown = HashMap::new();
        loop {
            let mut run = match &mut viewer {
                Some(viewer) => viewer.refresh().await?,
                None => saved(&which, &cluster)?,
            };
            select(&mut run, self.test.as_deref())?;
            let last = !self.watch || viewer.is_none() || is_settled(&run);
            match self.output {
                Some(output @ (Output::Json | Output::Yaml)) if last => {
                    print(|out| output.write(out, &run))?
                }
                Some(Output::Json | Output::Yaml) => {}
                None | Some(Output::Wide) if self.test.is_some() && !self.watch => {
                    describe(&cluster, &run).await?
                }
                _ => self.print_changes(session, &run, &mut shown)?,
            }
            if last {
                return Ok(Exit::Success);
            }
            sleep(POLL).await;
        }
    }

    /// Prints the tests whose status has changed. `shown` has the status last printed for each
    /// test.
    fn print_changes(
        &self,
        session: &Session,
        run: &Run,
        shown: &mut HashMap<usize, (String, usize)>,
    ) -> anyhow::Result<()> {
        let first = shown.is_empty();
        let changed = run.tests.iter().enumerate().filter(|(index, test)| {
            let status = (tables::status(test), test.attempts.len());
            shown.insert(*index, status.clone()) != Some(status)
        });
        let changed: Vec<_> = changed.map(|(_, test)| test).collect();
        print(|out| match self.output {
            Some(Output::Name) if first => {
                changed.iter().try_for_each(|test| writeln!(out, "{}", test.name))
            }
            Some(Output::Name) => Ok(()),
            Some(Output::Ndjson) => {
                let mut judged = changed.iter().filter(|test| test.verdict.is_some());
                judged.try_for_each(|test| ndjson::Event::TestFinished(test).write(out))
            }
            output => tables::tests(
                out,
                changed.into_iter(),
                tables::Style { wide: output.is_some(), headers: first && !self.no_headers },
            ),
        })?;
        if !self.watch && self.output.is_none_or(|output| output == Output::Wide) {
            session.console.note(tables::headline(run));
        }
        Ok(())
    }
}

/// The saved results of the last run, whose record is gone. A `--watch` leaves only those behind.
fn saved(which: &WhichRun, cluster: &Cluster) -> anyhow::Result<Run> {
    let folder = which.results_folder(None);
    let saved = if matches!(which, WhichRun::Last(_)) { which.saved(&folder)? } else { None };
    let run = saved.ok_or_else(|| which.not_found(cluster))?;
    let (id, folder) = (&run.id, folder.display());
    cluster.console().note(format!("Run {id} is no longer in the cluster. Reading {folder}."));
    Ok(run)
}

/// Whether the run will not change unless somebody acts. A run with a driver is not settled until
/// the driver has recorded its end.
pub fn is_settled(run: &Run) -> bool {
    run.state.is_over()
        || (run.state != crate::model::State::Running
            && run.tests.iter().all(|test| test.verdict.is_some()))
}

/// If a test is named, removes every other test from `run`.
pub fn select(run: &mut Run, name: Option<&str>) -> anyhow::Result<()> {
    let Some(name) = name else { return Ok(()) };
    if !run.tests.iter().any(|test| test.name == name) {
        let near = run.tests.iter().find(|test| test.name.contains(name));
        let hint = near.map(|test| format!("; did you mean {:?}?", test.name)).unwrap_or_default();
        return Err(Exit::BadInput.because(format!("run {} has no test {name:?}{hint}", run.id)));
    }
    run.tests = run.tests.iter().filter(|test| test.name == name).map(Cow::into_owned).collect();
    Ok(())
}

async fn describe(cluster: &Cluster, run: &Run) -> anyhow::Result<()> {
    let mut events: HashMap<&str, Vec<Event>> = HashMap::new();
    let tests: Vec<_> = run.tests.iter().collect();
    let attempts = tests.iter().flat_map(|test| &test.attempts);
    for name in attempts.flat_map(|it| [it.job.as_deref(), it.pod.as_deref()]).flatten() {
        let selector = format!("involvedObject.name={name}");
        events.insert(name, cluster.list(Resource::Events, &by_field(&selector), Some).await?);
    }
    Ok(print(|out| tests.iter().try_for_each(|test| tables::describe(out, test, &events)))?)
}
