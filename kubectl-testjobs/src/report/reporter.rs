//! Tells people and programs about a run as it goes. All of it comes from the ledger, so drivers
//! and followers say the same.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressDrawTarget, ProgressStyle};

use super::failures::Ties;
use super::ndjson::Event;
use super::{Output, terminal};
use crate::console::{Console, print};
use crate::journal::{Entry, Identity, Ledger};
use crate::model::{Next, Notice, Plan, Reason, Run};

/// CI systems kill a job that is silent for long.
const LONGEST_SILENCE: Duration = Duration::from_mins(1);

pub struct Reporter {
    console: Console,
    output: Option<Output>,
    /// It tells only why tests cannot start.
    quiet: bool,
    /// How many of the ledger's entries, and of its verdicts, have been told.
    entries: usize,
    judged: usize,
    reasons: HashSet<Reason>,
    following: bool,
    ties: Ties,
    spoke_at: Instant,
}

impl Reporter {
    pub fn quiet(console: Console) -> Self {
        let (reasons, spoke_at) = (HashSet::new(), Instant::now());
        Self {
            console,
            output: None,
            quiet: true,
            entries: 0,
            judged: 0,
            reasons,
            following: false,
            ties: Ties::Impossible,
            spoke_at,
        }
    }

    pub fn begin(
        console: Console,
        output: Option<Output>,
        identity: &Identity,
        plan: &Plan,
    ) -> Self {
        let reporter = Self { output, ties: Ties::of(plan), quiet: false, ..Self::quiet(console) };
        reporter.console.write(&terminal::opening(identity, plan));
        let (id, namespace, total) = (&*identity.id, &*identity.namespace, plan.tests.len());
        reporter.emit(|out| Event::RunStarted { id, namespace, total }.write(out));
        if io::stderr().is_terminal() {
            let template =
                "{prefix:>12.cyan.bold} [{elapsed_precise}] {bar:24} {pos}/{len}: {wide_msg}";
            let bar = &reporter.console.bar;
            bar.set_style(
                ProgressStyle::with_template(template)
                    .unwrap_or_else(|_| ProgressStyle::default_bar()),
            );
            bar.set_prefix("Running");
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        reporter
    }

    /// Tells what is new in the ledger. Only a driver knows how many tests are `running`.
    pub fn progress(&mut self, ledger: &Ledger, running: Option<usize>) {
        let new = &ledger.entries()[self.entries..];
        self.entries = ledger.entries().len();
        if self.quiet {
            return;
        }
        if !new.is_empty() {
            self.emit(|out| new.iter().try_for_each(|entry| events(out, ledger, entry)));
            let lines: String =
                new.iter().map(|entry| terminal::entry(ledger, entry, &mut self.judged)).collect();
            self.console.write(&lines);
            self.spoke_at = Instant::now();
        }
        let (summary, bar) = (ledger.summary(), &self.console.bar);
        if !bar.is_hidden() {
            bar.set_length(summary.total as u64);
            bar.set_position(summary.judged() as u64);
            bar.set_message(terminal::activity(summary, running));
        } else if self.spoke_at.elapsed() >= LONGEST_SILENCE {
            self.console.write(&terminal::still_running(summary, running));
            self.spoke_at = Instant::now();
        }
    }

    pub fn notice(&mut self, ledger: &Ledger, notice: &Notice) {
        match notice {
            Notice::Started { job, tests } => self.emit(|out| {
                let mut tests = tests.iter().map(|&id| ledger.plan().test(id));
                tests.try_for_each(|test| {
                    Event::AttemptStarted { name: &test.name, iteration: test.iteration, job }
                        .write(out)
                })
            }),
            // What holds up one test usually holds up all, so each reason is told once.
            Notice::Waiting { job, test, cause } if self.reasons.insert(cause.reason.clone()) => {
                let test = ledger.plan().test(*test);
                let (name, iteration, reason, message) =
                    (&*test.name, test.iteration, &cause.reason, &*cause.message);
                self.emit(|out| {
                    Event::Waiting { name, iteration, job, reason, message }.write(out)
                });
                self.console.write(&terminal::waiting(name, cause));
            }
            Notice::Waiting { .. } => {}
            Notice::WithoutWorkers(cause) => self.console.write(&terminal::without_workers(cause)),
        }
    }

    pub fn following(&mut self) {
        if !std::mem::replace(&mut self.following, true) && !self.quiet {
            self.console.write(&terminal::following());
        }
    }

    pub fn end(&self, run: &Run, folder: &Path) {
        self.console.bar.finish_and_clear();
        self.print(|out| match self.output {
            Some(Output::Ndjson) => Event::RunFinished(&run.overview()).write(out),
            Some(output @ (Output::Json | Output::Yaml)) => output.write(out, run),
            Some(Output::Name) => writeln!(out, "{}", run.id),
            Some(Output::Wide) => {
                let style = super::tables::Style { wide: true, headers: true };
                super::tables::tests(out, &run.tests.iter().collect::<Vec<_>>(), style)
            }
            None => Ok(()),
        });
        self.console.write(&terminal::summary(run, folder, self.ties));
    }

    fn emit(&self, events: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if self.output == Some(Output::Ndjson) {
            self.print(events);
        }
    }

    /// A stdout that fails costs the run nothing.
    fn print(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if let Err(error) = self.console.bar.suspend(|| print(write)) {
            self.console.warn(format!("cannot write to stdout: {error}"));
        }
    }
}

fn events(out: &mut dyn Write, ledger: &Ledger, entry: &Entry) -> io::Result<()> {
    match entry {
        Entry::Ended(job) => job.outcomes.iter().try_for_each(|outcome| {
            let test = ledger.plan().test(outcome.test);
            Event::AttemptFinished {
                name: &test.name,
                iteration: test.iteration,
                attempt: &job.attempt(outcome),
            }
            .write(out)?;
            match outcome.next {
                Next::Done => Event::TestFinished(&ledger.result(outcome.test)).write(out),
                _ => Ok(()),
            }
        }),
        Entry::Released { tests, next: Next::Done } => {
            tests.iter().try_for_each(|&id| Event::TestFinished(&ledger.result(id)).write(out))
        }
        Entry::Released { .. } | Entry::Pinned { .. } => Ok(()),
        Entry::Stopped(stop) => {
            Event::Stopping { reason: &stop.reason(), message: &stop.to_string() }.write(out)
        }
        Entry::Finished(_) => ledger
            .open_tests()
            .try_for_each(|id| Event::TestFinished(&ledger.result(id)).write(out)),
    }
}
