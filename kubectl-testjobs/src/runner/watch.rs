//! `--watch` starts a run, called a round, after every change to the source. Each round replaces
//! the previous round, under the same id.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep};

use super::create::check;
use super::discovery::{Discovered, Lister, StillBusy, discover};
use super::kept_workers::{BorrowedWorkers, KeptWorkers};
use super::start::{pin_images, read_namespace};
use super::{OnSignal, RunClient, Session, existing, results_folder};
use crate::console::signals::Signals;
use crate::input::{IfExists, Request};
use crate::model::Exit;
use crate::report::{Output, folder};
use crate::source::{Folder, Scan, Snapshot};
use crate::store::Record;

/// The shortest pause between two scans of the folder. A large folder gets longer pauses, so that
/// scanning takes at most a fifth of a core.
const POLL: Duration = Duration::from_millis(100);

/// The pause after a change is noticed, since an editor saves a file in several steps.
const SETTLE: Duration = Duration::from_millis(40);

struct Watch<'a> {
    session: &'a Session,
    request: Request,
    output: Option<Output>,
    kept: Option<Arc<KeptWorkers>>,
    /// The record of the previous kept workers, whose pods may still be stopping.
    replaced: Option<Record>,
    /// The record of the latest round.
    record: Option<Record>,
}

/// Runs rounds until a signal arrives. Only an error before the first round ends the watch.
pub async fn run(
    session: &Session,
    mut request: Request,
    output: Option<Output>,
) -> anyhow::Result<Exit> {
    let (cluster, mut signals) = (session.cluster()?, Signals::listen()?);
    read_namespace(session, &mut request, &mut signals).await?;
    let record = signals.abort(existing::find(&cluster, &request.run_id)).await?;
    if record.is_some() && request.if_exists != IfExists::Replace {
        return Err(Exit::BadInput.because(format!(
            "run {} already exists: give --if-exists replace, or another --run-id",
            request.run_id
        )));
    }
    signals.abort(check(&cluster, &request.run_id, &request.without_tests())).await?;
    pin_images(session, &mut request, &mut signals).await?;
    let mut watch = Watch { session, request, output, kept: None, replaced: None, record };
    let exit = watch.rounds(&mut signals).await;
    if exit.is_ok() {
        session.console.note(
            "Ending the watch and deleting its pods. Press Ctrl-C again to leave that to the cluster.",
        );
    }
    let records = watch.record.iter().chain(watch.kept.iter().map(|kept| &kept.record));
    let records = records.chain(&watch.replaced);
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
            let ((notify, mut changed), mut scanner) = (watch::channel(false), JoinSet::new());
            scanner.spawn(await_change(folder.clone(), scan, notify));
            let round = async {
                let snapshot = Arc::new(snapshot?);
                match Box::pin(self.round(&snapshot, changed.clone())).await {
                    Err(error) if error.is::<StillBusy>() => {
                        self.kept.iter().for_each(|kept| kept.replace_all());
                        Box::pin(self.round(&snapshot, changed.clone())).await
                    }
                    ended => ended,
                }
            };
            let ended = round.await;
            if let Some(exit) = signals.next().now_or_never() {
                return Ok(exit);
            } else if let Err(error) = ended {
                self.session.console.error(&error);
            }
            if !*changed.borrow() {
                self.session.console.note("Waiting for a change. Press Ctrl-C to stop watching.");
            }
            // Both futures are cancel safe.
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
        snapshot: &Arc<Snapshot>,
        changed: watch::Receiver<bool>,
    ) -> anyhow::Result<()> {
        let (session, id) = (self.session, self.request.run_id.clone());
        self.request.begin_round(snapshot.source.clone());
        folder::clear(&results_folder(self.request.results_dir.clone(), id.as_str()), None)?;
        let mut client =
            RunClient::new(id.as_str(), self.request.results_dir.clone(), self.output)?;
        client.cancel_when(changed.clone());
        if let Some(last) = &self.record {
            client.signals.abort(async { Ok(last.delete().await?) }).await?;
        }
        let borrowed = self.borrow_workers(snapshot, &mut client.signals).await?;
        if let Some(workers) = &borrowed {
            client.borrow(workers.clone());
        }
        client.signals.also = Some(changed.clone());
        let create = async {
            let lister = borrowed.as_ref().map_or(Lister::Jobs, Lister::KeptWorkers);
            let Discovered { plan, reserved } =
                discover(session, &self.request, lister, &mut client.signals).await?;
            anyhow::Ok((client.create(session, &id, &plan, reserved).await?, plan))
        };
        let (record, plan) = match Box::pin(create).await {
            Err(_) if *changed.borrow() => {
                // The previous edit may have sent the workers' listing into an endless loop. Workers
                // with a set-up cost too much to replace on a guess, so the next round waits for them.
                if self.request.without_tests().parts[0].setup.is_none() {
                    self.kept.iter().for_each(|kept| kept.replace_all());
                }
                return Ok(());
            }
            created => created?,
        };
        client.signals.also = None;
        let uid = self.record.insert(record.clone()).uid.clone();
        let (_, run) =
            Box::pin(client.drive_and_report(session, record, &plan, OnSignal::Cancel)).await;
        // The next round starts with the tests that failed in this round.
        self.request.history.get_or_insert_default().add(&uid, &run);
        Ok(())
    }

    /// The workers that last from round to round, if the run has any. They are created again if
    /// they cannot run this round, or their record has expired, as happens while a laptop sleeps.
    async fn borrow_workers(
        &mut self,
        snapshot: &Arc<Snapshot>,
        signals: &mut Signals,
    ) -> anyhow::Result<Option<BorrowedWorkers>> {
        let (cluster, base) = (self.session.cluster()?, self.request.without_tests());
        if base.settings.workers.is_none() || base.parts.len() > 1 {
            return Ok(None);
        }
        if let Some(kept) = &self.kept {
            let borrow = async {
                if kept.record.exists().await?
                    && let Some(borrowed) = kept.for_round(Arc::clone(snapshot)).await?
                {
                    return Ok(Some(borrowed));
                }
                kept.record.delete().await?;
                Ok(None)
            };
            if let Some(borrowed) = signals.abort(Box::pin(borrow)).await? {
                return Ok(Some(borrowed));
            }
            self.replaced = self.kept.take().map(|kept| kept.record.clone());
        }
        let kept = KeptWorkers::new(&cluster, &self.request, Arc::clone(snapshot), signals).await?;
        signals.abort(Box::pin(self.kept.insert(kept).for_round(Arc::clone(snapshot)))).await
    }
}

/// Sets `changed` once the folder differs from `seen`, which is `None` if the folder could not be
/// read. Unlike file system events, polling works on any file system and with any number of ignored
/// folders.
async fn await_change(folder: Folder, seen: Option<Scan>, changed: watch::Sender<bool>) {
    let (folder, mut pause) = (Arc::new(folder), POLL);
    loop {
        sleep(pause).await;
        let (folder, start) = (Arc::clone(&folder), Instant::now());
        if spawn_blocking(move || folder.scan().ok()).await.is_ok_and(|now| now != seen) {
            changed.send_replace(true);
            return;
        }
        pause = POLL.max(4 * start.elapsed());
    }
}
