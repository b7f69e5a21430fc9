//! Reports a run's progress to people and to programs. Everything comes from the ledger, so a
//! driver and a client that follows the run print the same lines.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressDrawTarget, ProgressStyle};

use super::failures::Grouping;
use super::ndjson::Event;
use super::start_up::StartUp;
use super::{Output, terminal};
use crate::console::{Console, print};
use crate::journal::{Entry, Identity, Ledger};
use crate::model::{Checks, Notice, Plan, Reason, Run, TestId};

/// CI systems kill a job that prints nothing for too long.
const LONGEST_SILENCE: Duration = Duration::from_mins(1);

pub struct Reporter {
    console: Console,
    output: Option<Output>,
    /// If set, the reporter only says why tests cannot start.
    quiet: bool,
    /// How many of the ledger's entries have been reported.
    entries: usize,
    shown: terminal::Shown,
    finishes: Finishes,
    reasons: HashSet<Reason>,
    /// The time of the slow set-up that the user was told of.
    setup_advice: Option<Duration>,
    following: bool,
    grouping: Grouping,
    /// `None` once the hint about starting pods has been given, or if it cannot apply.
    start_up: Option<StartUp>,
    printed_at: Instant,
    /// When this process began to prepare the run, if it created the run.
    pub preparing_since: Option<jiff::Timestamp>,
}

impl Reporter {
    pub fn quiet(console: Console) -> Self {
        let (reasons, printed_at) = (HashSet::new(), Instant::now());
        Self {
            console,
            output: None,
            quiet: true,
            entries: 0,
            shown: terminal::Shown::default(),
            finishes: Finishes::default(),
            reasons,
            setup_advice: None,
            following: false,
            grouping: Grouping::Impossible,
            start_up: None,
            printed_at,
            preparing_since: None,
        }
    }

    pub fn begin(
        console: Console,
        output: Option<Output>,
        identity: &Identity,
        plan: &Plan,
    ) -> Self {
        let (grouping, start_up) = (Grouping::of(plan), StartUp::of(plan));
        let reporter = Self { output, grouping, start_up, quiet: false, ..Self::quiet(console) };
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

    /// Reports the ledger's new entries. Only a driver knows how many tests are `running`.
    pub fn progress(&mut self, ledger: &Ledger, running: Option<usize>) {
        let new = &ledger.entries()[self.entries..];
        self.entries = ledger.entries().len();
        if self.quiet {
            return;
        }
        if !new.is_empty() {
            let mut finishes = std::mem::take(&mut self.finishes);
            self.emit(|out| {
                new.iter().try_for_each(|entry| events(out, ledger, entry, &mut finishes))
            });
            self.finishes = finishes;
            let mut lines = String::new();
            for entry in new {
                lines += &terminal::entry(ledger, entry, &mut self.shown);
                lines.extend(self.start_up_hint(entry));
            }
            self.console.write(&lines);
            self.printed_at = Instant::now();
        }
        let (summary, bar) = (ledger.summary(), &self.console.bar);
        if !bar.is_hidden() {
            bar.set_length(summary.total as u64);
            bar.set_position(summary.judged() as u64);
            bar.set_message(terminal::activity(summary, running));
        } else if self.printed_at.elapsed() >= LONGEST_SILENCE {
            self.console.write(&terminal::still_running(summary, running));
            self.printed_at = Instant::now();
        }
    }

    fn start_up_hint(&mut self, entry: &Entry) -> Option<String> {
        let Entry::Ended(job) = entry else { return None };
        self.start_up.as_mut()?.add(job).inspect(|_| self.give_no_hint())
    }

    /// Stops the hint about starting pods, which is given once and never for other clients' Jobs.
    pub fn give_no_hint(&mut self) {
        self.start_up = None;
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
            // Whatever blocks one test usually blocks all tests, so each reason is reported once.
            Notice::Waiting { job, test, cause } if self.reasons.insert(cause.reason.clone()) => {
                let test = ledger.plan().test(*test);
                let (name, iteration, reason, message) =
                    (&*test.name, test.iteration, &cause.reason, &*cause.message);
                self.emit(|out| {
                    Event::Waiting { name, iteration, job, reason, message }.write(out)
                });
                if *reason == Reason::SettingUp {
                    self.console.note_once(terminal::SETTING_UP);
                } else {
                    self.console.write(&terminal::waiting(name, cause));
                }
            }
            Notice::SlowSetup(time) if !self.quiet && self.setup_advice.is_none() => {
                self.console.write(&terminal::slow_setup(*self.setup_advice.insert(*time)));
                // That hint has already named --workers.
                self.give_no_hint();
            }
            Notice::WorkerSetupFailed { tail } if self.reasons.insert(Reason::SetupFailed) => {
                self.console.write(&terminal::setup_log(tail));
            }
            Notice::Waiting { .. } | Notice::SlowSetup(_) | Notice::WorkerSetupFailed { .. } => {}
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
                super::tables::tests(out, run.tests.iter(), style)
            }
            None => Ok(()),
        });
        self.console.write(&terminal::summary(run, folder, self.grouping, self.preparing_since));
    }

    fn emit(&self, events: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if self.output == Some(Output::Ndjson) {
            self.print(events);
        }
    }

    /// A failed write to stdout gives a warning, and does not affect the run.
    fn print(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
        if let Err(error) = self.console.bar.suspend(|| print(write)) {
            self.console.warn(format!("cannot write to stdout: {error}"));
        }
    }
}

/// Gives each test exactly one `testFinished` event, when its verdict is final.
#[derive(Default)]
struct Finishes {
    /// The tests that have had their last attempt so far, and no event.
    waiting: BTreeSet<TestId>,
    written: Vec<bool>,
}

impl Finishes {
    /// Writes the event if the test's verdict is final, and says whether that is so.
    fn write(
        written: &mut Vec<bool>,
        out: &mut dyn Write,
        ledger: &Ledger,
        id: TestId,
    ) -> io::Result<bool> {
        written.resize(ledger.summary().total, false);
        let is_final = ledger.is_final(id);
        if is_final && !std::mem::replace(&mut written[id.0], true) {
            Event::TestFinished(&ledger.result(id)).write(out)?;
        }
        Ok(is_final)
    }

    fn add(&mut self, out: &mut dyn Write, ledger: &Ledger, id: TestId) -> io::Result<()> {
        if !Self::write(&mut self.written, out, ledger, id)? {
            self.waiting.insert(id);
        }
        Ok(())
    }

    fn check_waiting(&mut self, out: &mut dyn Write, ledger: &Ledger) -> io::Result<()> {
        let mut settled = self.waiting.extract_if(.., |&id| ledger.is_final(id));
        settled.try_for_each(|id| Self::write(&mut self.written, out, ledger, id).map(drop))
    }
}

fn events(
    out: &mut dyn Write,
    ledger: &Ledger,
    entry: &Entry,
    finishes: &mut Finishes,
) -> io::Result<()> {
    match entry {
        Entry::Ended(job) => {
            for outcome in &job.outcomes {
                let (id, test) = (outcome.test, ledger.plan().test(outcome.test));
                let attempt = &job.attempt(outcome);
                Event::AttemptFinished { name: &test.name, iteration: test.iteration, attempt }
                    .write(out)?;
                finishes.waiting.remove(&id);
                if ledger.outcomes(id).next_back().is_some_and(|it| std::ptr::eq(it, outcome))
                    && !outcome.next.runs_again()
                {
                    finishes.add(out, ledger, id)?;
                }
            }
            // An assignment whose own passes are still provisional cannot make any earlier result
            // final.
            if job.checks == Checks::Pending && job.outcomes.iter().all(|it| it.verdict.is_good()) {
                return Ok(());
            }
        }
        Entry::Rescheduled { .. } | Entry::Pinned { .. } | Entry::Coverage(_) => {}
        Entry::Stopped(stop) => {
            Event::Stopping { reason: &stop.reason(), message: &stop.to_string() }.write(out)?;
        }
        Entry::Finished(_) => finishes.waiting.extend(ledger.open_tests()),
    }
    finishes.check_waiting(out, ledger)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::{Execution, Next, Outcome, Placement, Test, Verdict, Why};

    #[test]
    fn a_provisional_pass_finishes_once_with_its_final_verdict_however_late_the_journal_is_read() {
        let attempt = |verdict, next| {
            let outcomes = vec![Outcome::new(TestId(0), verdict, next)];
            Entry::Ended(Box::new(Execution { outcomes, ..Execution::default() }))
        };
        let verify = Next::Rerun(Why::Verify.on(Placement::Batch(1)));
        for (last, verdict) in
            [(Some(attempt(Verdict::Failed, Next::Done)), "failed"), (None, "cancelled")]
        {
            let entries: Vec<Entry> = [
                attempt(Verdict::Passed, Next::Provisional),
                Entry::Rescheduled { tests: vec![TestId(0)], next: verify },
            ]
            .into_iter()
            .chain(last)
            .chain([Entry::Finished(jiff::Timestamp::UNIX_EPOCH)])
            .collect();
            for at_once in 1..=entries.len() {
                let mut ledger = Ledger::new(Arc::new(Plan::new("image", vec![Test::named("a")])));
                let (mut out, mut finishes) = (Vec::new(), Finishes::default());
                for chunk in entries.chunks(at_once) {
                    for entry in chunk {
                        ledger.apply(entry.clone()).unwrap();
                    }
                    for entry in &ledger.entries()[ledger.entries().len() - chunk.len()..] {
                        events(&mut out, &ledger, entry, &mut finishes).unwrap();
                    }
                }
                let text = String::from_utf8(out).unwrap();
                let lines: Vec<_> = text.lines().filter(|it| it.contains("testFinished")).collect();
                let event: serde_json::Value = serde_json::from_str(lines[0]).unwrap();
                assert_eq!(
                    (lines.len(), event["verdict"].as_str()),
                    (1, Some(verdict)),
                    "{at_once}"
                );
            }
        }
    }
}
