//! `--watch`: a run after every change to the source. Each round replaces the last, under one id.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep};

use super::create::check;
use super::pool::Pool;
use super::start::{consult, find_existing};
use super::{OnSignal, RunClient, Session, discovery, results_folder};
use crate::console::signals::Signals;
use crate::input::{IfExists, Request};
use crate::model::{Exit, Plan};
use crate::report::{Output, folder};
use crate::source::{Folder, Scan, Snapshot};
use crate::store::Record;

/// The least time between two looks at the folder. In a large one, looking takes a fifth of a core.
const POLL: Duration = Duration::from_millis(100);

/// An editor saves in several steps.
const SETTLE: Duration = Duration::from_millis(40);

struct Watch<'a> {
    session: &'a Session,
    request: Request,
    output: Option<Output>,
    pool: Option<Arc<Pool>>,
    /// Of the last round.
    record: Option<Record>,
}

/// Ends only by a signal, or if the first round cannot be made.
pub async fn run(
    session: &Session,
    mut request: Request,
    output: Option<Output>,
) -> anyhow::Result<Exit> {
    let (cluster, mut signals) = (session.cluster()?, Signals::listen()?);
    consult(session, &mut request, &mut signals).await?;
    let record = signals.abort(find_existing(&cluster, &request.run_id)).await?;
    if record.is_some() && request.if_exists != IfExists::Replace {
        return Err(Exit::BadInput.because(format!(
            "run {} already exists: give --if-exists replace, or another --run-id",
            request.run_id
        )));
    }
    signals.abort(check(&cluster, &request.run_id, &request.without_tests())).await?;
    let mut watch = Watch { session, request, output, pool: None, record };
    let exit = watch.rounds(&mut signals).await;
    let records = watch.record.iter().chain(watch.pool.iter().map(|pool| &pool.record));
    let clean_up = futures::future::try_join_all(records.map(|record| record.delete_all(true)));
    // A second signal leaves the rest to the garbage collector.
    _ = signals.abort(Box::pin(clean_up)).await;
    exit
}

impl Watch<'_> {
    async fn rounds(&mut self, signals: &mut Signals) -> anyhow::Result<Exit> {
        let (mut folder, first) = self.request.source.take().expect("input asks for --source");
        let mut snapshot = Ok(first);
        loop {
            let scan = snapshot
                .as_ref()
                .map_or_else(|_| folder.scan().ok(), |it: &Snapshot| Some(it.scan.clone()));
            if let Ok(snapshot) = &snapshot {
                folder.note_sent(&snapshot.scan);
            }
            let ((tell, mut changed), mut looking) = (watch::channel(false), JoinSet::new());
            looking.spawn(await_change(folder.clone(), scan, tell));
            let round = async { Box::pin(self.round(snapshot?, changed.clone())).await };
            let ended = round.await;
            if let Some(exit) = signals.next().now_or_never() {
                return Ok(exit);
            } else if let Err(error) = ended {
                self.session.console.error(&error);
            }
            if !*changed.borrow() {
                self.session.console.note("Waiting for a change. Ctrl-C ends.");
            }
            // Both are cancel safe.
            tokio::select! {
                exit = signals.next() => return Ok(exit),
                _ = changed.wait_for(|&changed| changed) => sleep(SETTLE).await,
            }
            let changed = folder.clone();
            snapshot = spawn_blocking(move || changed.snapshot()).await?;
        }
    }

    async fn round(
        &mut self,
        snapshot: Snapshot,
        changed: watch::Receiver<bool>,
    ) -> anyhow::Result<()> {
        let (session, id) = (self.session, self.request.run_id.clone());
        self.request.begin_round(snapshot.source.clone());
        folder::vacate(&results_folder(self.request.results_dir.clone(), id.as_str()), None)?;
        let mut client =
            RunClient::new(id.as_str(), self.request.results_dir.clone(), self.output)?;
        client.cancel_when(changed.clone());
        if let Some(last) = &self.record {
            client.signals.abort(async { Ok(last.delete().await?) }).await?;
        }
        if let Some(pool) = self.pool(&mut client.signals).await? {
            let loan = client.signals.abort(Box::pin(pool.lend(Arc::new(snapshot)))).await?;
            client.borrow(loan);
        }
        client.signals.also = Some(changed.clone());
        let (record, plan) = match Box::pin(self.start(&mut client)).await {
            Err(_) if *changed.borrow() => {
                // The last change may have sent their listing into a loop.
                self.pool.iter().for_each(|pool| pool.dismiss_all());
                return Ok(());
            }
            started => started?,
        };
        client.signals.also = None;
        let uid = self.record.insert(record.clone()).uid.clone();
        let (_, run) = Box::pin(client.see_through(session, record, &plan, OnSignal::Cancel)).await;
        // The next round starts with what failed in this one.
        self.request.history.get_or_insert_default().add(&uid, &run);
        Ok(())
    }

    async fn start(&self, client: &mut RunClient) -> anyhow::Result<(Record, Arc<Plan>)> {
        let (session, request) = (self.session, &self.request);
        if let Some(started) = Box::pin(client.start_on_workers(session, request)).await? {
            return Ok(started);
        }
        let plan = Box::pin(discovery::plan(session, request, &mut client.signals)).await?;
        Ok((Box::pin(client.start(session, &request.run_id, &plan)).await?, plan))
    }

    /// A new one if the last has expired, as while a laptop slept.
    async fn pool(&mut self, signals: &mut Signals) -> anyhow::Result<Option<Arc<Pool>>> {
        let (cluster, base) = (self.session.cluster()?, self.request.without_tests());
        let is_alive = match &self.pool {
            Some(pool) => signals.abort(Record::open(&cluster, &pool.record.id)).await?.is_some(),
            None => false,
        };
        if !is_alive && base.settings.workers.is_some() && base.parts.len() == 1 {
            self.pool = Some(Pool::new(&cluster, &self.request.run_id, base, signals).await?);
        }
        Ok(self.pool.clone())
    }
}

/// `seen` is nothing for a folder that could not be read. Looking works on any file system, and for
/// any number of ignored folders.
async fn await_change(folder: Folder, seen: Option<Scan>, tell: watch::Sender<bool>) {
    let (folder, mut pause) = (Arc::new(folder), POLL);
    loop {
        sleep(pause).await;
        let (folder, start) = (Arc::clone(&folder), Instant::now());
        if spawn_blocking(move || folder.scan().ok()).await.is_ok_and(|now| now != seen) {
            tell.send_replace(true);
            return;
        }
        pause = POLL.max(4 * start.elapsed());
    }
}
