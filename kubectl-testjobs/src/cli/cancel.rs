//! The `cancel` command.

use std::sync::Arc;

use super::targets::Targets;
use crate::console::print;
use crate::console::signals::Signals;
use crate::inspect::{Found, only_ours};
use crate::model::{Exit, State};
use crate::report::Reporter;
use crate::runner::{Driver, OnSignal, Session, new_holder};
use crate::store::{Record, Vanished};

/// Stop a run, and keep its record
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  kubectl testjobs cancel shop-7k2xq\n  kubectl testjobs cancel -l branch=old"
)]
pub struct CancelArgs {
    #[command(flatten)]
    targets: Targets,
}

impl CancelArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let mut records = Vec::new();
        for found in self.targets.find(&session.cluster()?).await? {
            match found {
                Found::Recorded(record) => records.push(record),
                Found::Foreign(name, _) if self.targets.selector.is_none() => {
                    return Err(only_ours(&name, "cancel"));
                }
                Found::Foreign(name, _) => session.console.warn(only_ours(&name, "cancel")),
            }
        }
        let mut begun = Vec::new();
        for record in records {
            if ask_to_stop(&record).await? {
                begun.push(record);
            } else {
                record.delete().await?;
                print(|out| writeln!(out, "run {} cancelled", record.id))?;
            }
        }
        let mut signals = Signals::listen()?;
        for record in begun {
            // If the run has no driver, this process stops its Jobs. The folder of logs is thrown
            // away, but the record keeps the end of each log.
            let plan = Arc::new(
                signals.abort(async { record.plan(&record.read().await?.head).await }).await?.plan,
            );
            let (holder, folder) = (new_holder(), tempfile::tempdir()?);
            let mut reporter = Reporter::quiet(session.console.clone());
            let mut driver =
                Driver::new(record.clone(), &plan, &holder, folder.path(), &mut reporter);
            match driver.run(&mut signals, OnSignal::Detach).await {
                (Some(signal), _) => return Ok(signal),
                (None, result) => result?,
            }
            let state = driver.ledger.overview(&record.identity(), State::Abandoned).state;
            let outcome =
                if state == State::Cancelled { "cancelled" } else { "had already finished" };
            print(|out| writeln!(out, "run {} {outcome}", record.id))?;
        }
        Ok(Exit::Success)
    }
}

/// Stores a request to cancel the run. Returns false for a record with no plan, which has no
/// results worth keeping.
async fn ask_to_stop(record: &Record) -> anyhow::Result<bool> {
    if record.is_incomplete().await? {
        return Ok(false);
    }
    match record.request_cancel().await {
        Err(error) if error.is::<Vanished>() && record.is_reserved() => Ok(false),
        asked => asked.map(|()| true),
    }
}
