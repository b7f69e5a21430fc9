//! `logs`.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::status::{is_settled, select};
use super::{Session, results_folder, run_name};
use crate::cluster::Cluster;
use crate::cluster::logs::{self, Source};
use crate::console::{Console, Printable};
use crate::exit::Exit;
use crate::record::log_path;
use crate::run::{Attempt, Run, TestResult};
use crate::viewer::{POLL, Viewer};

/// Each takes one of its node's 128 inotify instances.
const MAX_FOLLOWED: usize = 32;

/// A longer line of a prefixed log is broken, so that memory stays bounded.
const MAX_LINE: usize = 64 << 10;

/// Print tests' logs: from the results folder, else the cluster, else the tail kept in the record
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs logs shop-7k2xq --failed
  kubectl testjobs logs shop-7k2xq 'tests/test_cart.py::test_checkout' -f")]
pub struct LogsArgs {
    /// The run's id
    #[arg(value_parser = run_name)]
    run: String,
    /// Only this test. With several tests, each line starts with its test's name
    test: Option<String>,
    /// Stream logs as tests run, until every test has its verdict
    #[arg(short, long)]
    follow: bool,
    /// Only the attempts that did not pass
    #[arg(long)]
    failed: bool,
    /// Where the run's results are [default: testjobs-results/RUN]
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
}

/// Where logs can come from.
struct Sources<'a> {
    console: &'a Console,
    folder: &'a Path,
    cluster: Option<Cluster>,
}

impl LogsArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let folder = results_folder(self.results_dir.clone(), &self.run);
        let found = async {
            let cluster = session.cluster()?;
            anyhow::Ok((Viewer::find(&cluster, &self.run).await?, cluster))
        };
        let (mut viewer, cluster, mut run) = match found.await {
            Ok((mut viewer, cluster)) => {
                let run = viewer.look().await?;
                (Some(viewer), Some(cluster), run)
            }
            // The results outlive the record.
            Err(error) => (None, None, saved_run(&folder, &self.run)?.ok_or(error)?),
        };
        let sources = Sources { console: &session.console, folder: &folder, cluster };
        let turns = Semaphore::new(if self.follow { MAX_FOLLOWED } else { 1 });
        let (mut printing, mut begun) = (FuturesUnordered::new(), HashSet::new());
        loop {
            select(&mut run, self.test.as_deref())?;
            for (test, attempt) in self.wanted(&run) {
                let Some(job) = attempt.job.clone().filter(|job| begun.insert(job.clone())) else {
                    continue;
                };
                let prefix = if run.tests.len() > 1 {
                    format!("[{}] ", Printable(&test.title()))
                } else {
                    String::new()
                };
                let container = viewer
                    .as_ref()
                    .map(|viewer| viewer.container(&job).to_owned())
                    .unwrap_or_default();
                let (sources, turns, attempt, follow) =
                    (&sources, &turns, attempt.clone(), self.follow);
                printing.push(async move {
                    let _turn = turns.acquire().await;
                    sources.print(&job, &container, &attempt, follow, Lines::new(prefix)).await
                });
            }
            let judged = run.tests.iter().all(|test| test.verdict.is_some());
            let viewer = viewer.as_mut().filter(|_| self.follow && !judged && !is_settled(&run));
            let drain = async {
                while printing.next().await.transpose()?.is_some() {}
                io::Result::Ok(())
            };
            let Some(viewer) = viewer else { return finish(drain.await) };
            let next = async {
                sleep(POLL).await;
                viewer.look().await
            };
            // Dropping `drain` loses nothing: what it was polling stays in `printing`.
            tokio::select! {
                Err(error) = drain => return finish(Err(error)),
                looked = next => run = looked?,
            }
        }
    }

    /// Oldest first. An attempt that never ran has no log.
    fn wanted<'a>(&self, run: &'a Run) -> impl Iterator<Item = (&'a TestResult, &'a Attempt)> {
        let attempts = run
            .tests
            .iter()
            .flat_map(|test| test.attempts.iter().map(move |attempt| (test, attempt)));
        attempts.filter(|(_, attempt)| {
            let failed = attempt.verdict.is_some_and(|verdict| !verdict.is_good());
            (attempt.started_at.is_some() || attempt.log.is_some()) && (failed || !self.failed)
        })
    }
}

fn finish(printed: io::Result<()>) -> anyhow::Result<Exit> {
    match printed {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(Exit::Success),
    }
}

fn saved_run(folder: &Path, id: &str) -> anyhow::Result<Option<Run>> {
    let path = folder.join("run.json");
    let Ok(file) = File::open(&path) else { return Ok(None) };
    let run: Run = serde_json::from_reader(BufReader::new(file))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(run).filter(|run| run.id == id))
}

impl Sources<'_> {
    async fn print(
        &self,
        job: &str,
        container: &str,
        attempt: &Attempt,
        follow: bool,
        mut lines: Lines,
    ) -> io::Result<()> {
        if let Ok(file) = File::open(self.folder.join(log_path(job))) {
            let mut file = BufReader::new(file);
            while let size @ 1.. = file.fill_buf()?.len() {
                lines.write(file.buffer())?;
                file.consume(size);
            }
            if attempt.log_incomplete {
                self.console.warn(format!("the log of Job {job} may be incomplete"));
            }
            return lines.finish();
        }
        if let Some((cluster, pod)) = self.cluster.as_ref().zip(attempt.pod.as_deref()) {
            let mut written = None;
            let follow = follow && attempt.verdict.is_none();
            let write = |bytes: &[u8]| {
                written = Some(written.take().unwrap_or(Ok(())).and_then(|()| lines.write(bytes)))
            };
            let streamed = logs::stream(cluster, Source { pod, container }, follow, write).await;
            if streamed.is_ok() || written.is_some() {
                _ = streamed.inspect_err(|error| {
                    self.console.warn(format!("the log of Job {job} broke off: {error}"))
                });
                return written.unwrap_or(Ok(())).and_then(|()| lines.finish());
            }
        }
        let Some(tail) = &attempt.log_tail else {
            self.console.warn(format!(
                "the log of Job {job} is neither in {} nor in the cluster",
                self.folder.display()
            ));
            return Ok(());
        };
        self.console.warn(format!("only the end of the log of Job {job} is left"));
        lines.write(format!("{tail}\n").as_bytes())?;
        lines.finish()
    }
}

/// One log on its way to stdout. With a prefix it goes by whole lines, so that logs can interleave.
struct Lines {
    prefix: String,
    partial: Vec<u8>,
    out: Box<dyn Write>,
}

impl Lines {
    fn new(prefix: String) -> Self {
        // A file or a pipe gets the log byte for byte, and a terminal no escape sequences.
        let out: Box<dyn Write> = if io::stdout().is_terminal() {
            Box::new(anstream::StripStream::new(io::stdout()))
        } else {
            Box::new(io::stdout())
        };
        Self { prefix, partial: Vec::new(), out }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.prefix.is_empty() {
            return self.out.write_all(bytes).and_then(|()| self.out.flush());
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.partial.extend(piece);
            if piece.ends_with(b"\n") || self.partial.len() >= MAX_LINE {
                self.finish()?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        let line = std::mem::take(&mut self.partial);
        if line.is_empty() {
            return Ok(());
        }
        self.out.write_all(
            &[self.prefix.as_bytes(), line.strip_suffix(b"\n").unwrap_or(&line), b"\n"].concat(),
        )
    }
}
