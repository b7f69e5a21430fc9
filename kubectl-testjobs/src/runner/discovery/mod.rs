//! Finds a run's tests, by running the listing commands as a small run of their own.

mod packed;
pub mod resident;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use testjobs_common::naming::RunId;

use self::packed::{Flaw, Unpacked};
use super::create::create_record;
use super::{Driver, OnSignal, Session, new_holder};
use crate::console::signals::Signals;
use crate::evidence::ROTATION_RISK;
use crate::framework::Unreadable;
use crate::input::{EmptyPart, Request};
use crate::model::{Digests, Exit, Plan, Reason, State, TestResult, Verdict};
use crate::report::Reporter;

/// The most that one listing may print.
const MAX_LOG_MIB: u64 = 256;

/// How often the tests are listed in search of a list that is known to be whole.
const MAX_ROUNDS: usize = 5;

/// What the node's log file holds for each line besides its text, which counts towards rotation.
const LINE_OVERHEAD: usize = 45;

/// A list command that ends at once and prints less than this is believed. To leave so little, a
/// rotation would have to fall in the last millisecond of its output.
const BRIEF_BYTES: usize = 16 << 10;
const BRIEF_SECONDS: f64 = 1.0;

/// What the listing commands printed in one round.
#[derive(Default)]
struct Round {
    logs: Vec<String>,
    /// The tests must run in the images that listed them.
    digests: Digests,
    /// A log may lack its beginning or its end.
    broken: bool,
    /// A log may have been rotated while it was read.
    large: bool,
    /// A log may be what a rotation left before anyone was reading.
    doubtful: bool,
}

/// The run that `request` asks for. It has at least one test.
pub async fn plan(
    session: &Session,
    request: &Request,
    signals: &mut Signals,
) -> anyhow::Result<Arc<Plan>> {
    let plan = match request.discovery() {
        Some(listing) => list_all(session, request, &listing, signals).await?,
        None => from_logs(request, &[], &Digests::default(), signals)?,
    };
    if plan.tests.is_empty() {
        return Err(Exit::NoTests.because("no tests to run"));
    }
    Ok(plan)
}

fn from_logs(
    request: &Request,
    logs: &[String],
    digests: &Digests,
    signals: &mut Signals,
) -> anyhow::Result<Arc<Plan>> {
    let mut plan = signals.unheld(|| request.plan(logs))?.map_err(|error| {
        if error.is::<Unreadable>() {
            error
        } else if error.is::<EmptyPart>() {
            Exit::NoTests.because(error)
        } else {
            Exit::BadInput.because(error)
        }
    })?;
    Arc::make_mut(&mut plan).settings.digests.clone_from(digests);
    Ok(plan)
}

/// The kubelet does not say that it has rotated a log. So a list with no count of its own stands
/// only if it is too small for that, if it has a checksum, or, where the image cannot give it one,
/// if another round agrees: no two lose the same number.
async fn list_all(
    session: &Session,
    request: &Request,
    listing: &Arc<Plan>,
    signals: &mut Signals,
) -> anyhow::Result<Arc<Plan>> {
    let (mut witnesses, mut trouble) = (Witnesses::default(), String::new());
    let mut packed = Some(packed::wrap(listing));
    for number in 1..=MAX_ROUNDS {
        session.console.note(match number {
            1 => format!("Listing the tests in {}", listing.image().unwrap_or("each part's image")),
            _ => "Listing them again, to be sure that the node's log lost none".into(),
        });
        if let Some(listing) = packed.as_ref().filter(|_| number > 1) {
            let round = list(session, request, listing, signals).await?;
            match round.map_err(|_| Flaw::Unusable).and_then(Round::unpack) {
                Ok(round) => return from_logs(request, &round.logs, &round.digests, signals),
                Err(Flaw::Damaged) => continue,
                Err(Flaw::Unusable) => packed = None,
            }
        }
        let round = list(session, request, listing, signals).await??;
        let plan = match from_logs(request, &round.logs, &round.digests, signals) {
            Err(error) if error.is::<Unreadable>() && (round.large || round.broken) => {
                trouble = format!("\n{error}");
                continue;
            }
            result => result?,
        };
        if request.lists_are_counted() || witnesses.confirm(&round, plan.tests.len()) {
            return Ok(plan);
        }
    }
    bail!(
        "cannot list the tests: none of {MAX_ROUNDS} lists is known to be whole. Either the list \
         changes each time, or the node loses part of its log, which it rotates at 10 MiB. List \
         fewer tests, or give their names with --tests-from{trouble}"
    )
}

/// The rounds so far.
#[derive(Default)]
struct Witnesses {
    counts: Vec<usize>,
    any_large: bool,
}

impl Witnesses {
    /// Whether this round, which found `count` tests, is known to have found them all.
    fn confirm(&mut self, round: &Round, count: usize) -> bool {
        self.any_large |= round.large;
        if round.broken {
            return false;
        }
        let confirmed = if self.any_large {
            round.large && self.counts.contains(&count) && self.counts.iter().all(|&it| it <= count)
        } else {
            !round.doubtful || !self.counts.is_empty()
        };
        self.counts.push(count);
        confirmed
    }
}

pub fn id(request: &Request) -> RunId {
    RunId::generate(&format!("{}-list", request.run_id), rand::random())
}

/// The inner error is that of a listing command.
async fn list(
    session: &Session,
    request: &Request,
    listing: &Arc<Plan>,
    signals: &mut Signals,
) -> anyhow::Result<anyhow::Result<Round>> {
    let (holder, folder) = (new_holder(), tempfile::tempdir()?);
    let record =
        create_record(&session.cluster()?, &id(request), listing, Some(&holder), signals).await?;
    let mut reporter = Reporter::quiet(session.console.clone());
    let mut driver = Driver::new(record.clone(), listing, &holder, folder.path(), &mut reporter);
    let (signal, result) = driver.run(signals, OnSignal::Detach).await;
    // If this fails, the listing's short TTL does it.
    _ = signals.abort(async { Ok(record.delete().await?) }).await;
    if let Some(exit) = signal {
        return Err(exit.because("stopped by a signal"));
    }
    result?;
    let run = driver.ledger.run(&record.identity(), State::Abandoned);
    // A listing that was cancelled only points to the one that failed.
    let mut by_blame: Vec<&TestResult> = run.tests.iter().collect();
    by_blame.sort_by_key(|command| command.verdict == Some(Verdict::Cancelled));
    let mut round = Round { digests: run.image_digests.clone(), ..Round::default() };
    let read = (by_blame.into_iter().try_for_each(|command| check(request, command)))
        .and_then(|()| run.tests.iter().try_for_each(|command| round.read(command, folder.path())));
    round.doubtful &= request.has_list_command();
    Ok(read.map(|()| round))
}

/// A listing that broke off would pass for a shorter one.
fn check(request: &Request, command: &TestResult) -> anyhow::Result<()> {
    let attempt = command.attempts.last().cloned().unwrap_or_default();
    let empty = command.verdict == Some(Verdict::Failed)
        && attempt
            .exit_code
            .is_some_and(|code| request.means_no_tests(command.part.as_deref(), code));
    if command.verdict != Some(Verdict::Passed) && !empty {
        let cause: Vec<&str> =
            command.reason.iter().map(Reason::as_str).chain(command.message.as_deref()).collect();
        let tail = attempt
            .log_tail
            .map(|tail| format!("\nThe end of its log:\n{tail}"))
            .unwrap_or_default();
        bail!("cannot list the tests: {}: {}{tail}", command.name, cause.join(": "));
    }
    Ok(())
}

fn is_large(log: &str) -> bool {
    (log.len() + log.lines().count() * LINE_OVERHEAD) as u64 >= ROTATION_RISK
}

impl Round {
    /// The lists in a round of packed listings.
    fn unpack(self) -> Result<Self, Flaw> {
        let unpack = |log: &String| {
            let Unpacked { mut stdout, stderr } = packed::unpack(log, MAX_LOG_MIB << 20)?;
            // The checksum does not cover it, and it may hold names too.
            if is_large(&stderr) {
                return Err(Flaw::Unusable);
            }
            if !stdout.is_empty() && !stdout.ends_with('\n') {
                stdout.push('\n');
            }
            Ok(stdout + &stderr)
        };
        Ok(Self { logs: self.logs.iter().map(unpack).collect::<Result<_, _>>()?, ..self })
    }

    fn read(&mut self, command: &TestResult, folder: &Path) -> anyhow::Result<()> {
        let name = &command.name;
        let attempt = command.attempts.last().cloned().unwrap_or_default();
        let no_log = || format!("cannot list the tests: the log of {name} could not be saved");
        let path = folder.join(&*attempt.log.with_context(no_log)?);
        ensure!(
            fs::metadata(&path)?.len() <= MAX_LOG_MIB << 20,
            "cannot list the tests: the output of {name} is over the limit of {MAX_LOG_MIB} MiB"
        );
        let log = String::from_utf8(fs::read(path)?)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        let quick = attempt.duration_seconds.is_some_and(|seconds| seconds <= BRIEF_SECONDS);
        self.broken |= attempt.log_incomplete;
        self.large |= is_large(&log);
        self.doubtful |= log.len() >= BRIEF_BYTES || !quick;
        self.logs.push(log);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the round that is believed. Each is a kind of log and the tests that it names.
    fn believed(rounds: &[(&str, usize)]) -> Option<usize> {
        let mut witnesses = Witnesses::default();
        let confirm = |&(kind, count): &(&str, usize)| {
            let (broken, large, doubtful) = (kind == "broken", kind == "large", kind != "brief");
            witnesses.confirm(&Round { broken, large, doubtful, ..Round::default() }, count)
        };
        rounds.iter().position(confirm).map(|index| index + 1)
    }

    #[test]
    fn a_list_that_may_have_lost_a_part_needs_another_that_agrees() {
        assert_eq!(believed(&[("brief", 3)]), Some(1));
        assert_eq!(believed(&[("slow", 3), ("slow", 3)]), Some(2));
        assert_eq!(believed(&[("broken", 3), ("broken", 3)]), None);
        assert_eq!(believed(&[("slow", 3), ("large", 900), ("large", 900)]), Some(3));
        assert_eq!(believed(&[("large", 900), ("brief", 3), ("slow", 3)]), None);
        assert_eq!(believed(&[("large", 900), ("large", 700), ("large", 700)]), None);
        assert_eq!(believed(&[("large", 700), ("large", 900), ("large", 900)]), Some(3));
    }
}
