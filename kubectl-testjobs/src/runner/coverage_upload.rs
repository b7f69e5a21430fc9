//! Stores the coverage data of each process before the journal says that the process has delivered it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};

use crate::evidence::Collector;
use crate::journal::Entry;
use crate::store::coverage::CoverageWriter;

/// Passes each write on to the journal once its coverage data is stored. Data that the record does
/// not take costs no verdict: the reason is left in `refusal`, and the merge finds the data missing.
pub async fn store_first(
    mut writer: CoverageWriter,
    collector: Arc<Collector>,
    refusal: &OnceCell<String>,
    mut writes: UnboundedReceiver<Vec<Entry>>,
    journal: UnboundedSender<Vec<Entry>>,
) {
    while let Some(entries) = writes.recv().await {
        let mut by_part = BTreeMap::<_, Vec<_>>::new();
        for execution in entries.iter().filter_map(Entry::execution) {
            let Some(measurement) = execution.coverage else { continue };
            let data = collector.take_coverage(&execution.name);
            if measurement.delivered && refusal.get().is_none() {
                by_part.entry(measurement.part).or_default().push(data);
            }
        }
        let store = async {
            for (part, all) in by_part {
                let all =
                    all.into_iter().map(|data| Ok(data.context("a process's data is gone")??));
                writer.add(part, all.collect::<anyhow::Result<_>>()?).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = store.await {
            _ = refusal.set(format!("it could not be stored: {error:#}"));
        }
        _ = journal.send(entries);
    }
}
