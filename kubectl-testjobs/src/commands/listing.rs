//! Finds a run's tests, by running the listing commands as a small run of their own.

use std::fs;
use std::path::Path;

use anyhow::{Context, bail};
use testjobs_common::naming::RunId;

use super::Session;
use super::start::create_record;
use crate::driver::{Driver, OnSignal, new_holder};
use crate::exit::Exit;
use crate::framework::Unreadable;
use crate::input::Request;
use crate::plan::Blueprint;
use crate::report::Reporter;
use crate::run::{State, TestResult, Verdict};
use crate::signals::Signals;

/// The run that `request` asks for. It has at least one test.
pub async fn blueprint(
    session: &Session,
    request: &Request,
    signals: &mut Signals,
) -> anyhow::Result<Blueprint> {
    let listings = match request.listing() {
        Some(listing) => list(session, request, &listing, signals).await?,
        None => Vec::new(),
    };
    let blueprint = request.blueprint(&listings).map_err(|error| {
        if error.is::<Unreadable>() { error } else { Exit::BadInput.because(error) }
    })?;
    if blueprint.plan.tests.is_empty() {
        return Err(Exit::NoTests.because("no tests to run"));
    }
    Ok(blueprint)
}

pub fn id(request: &Request) -> RunId {
    RunId::generate(&format!("{}-list", request.run_id), rand::random())
}

async fn list(
    session: &Session,
    request: &Request,
    listing: &Blueprint,
    signals: &mut Signals,
) -> anyhow::Result<Vec<String>> {
    let (holder, folder) = (new_holder(), tempfile::tempdir()?);
    let record = signals
        .abort(create_record(&session.cluster()?, &id(request), listing, Some(&holder)))
        .await?;
    session.console.note(format!("Listing the tests in {}", listing.plan.image));
    let mut reporter = Reporter::quiet(session.console.clone());
    let mut driver = Driver::new(record.clone(), listing, &holder, folder.path(), &mut reporter);
    let (signal, result) = driver.attend(signals, OnSignal::Detach).await;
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
    by_blame.into_iter().try_for_each(|command| check(request, command))?;
    run.tests.iter().map(|command| read(command, folder.path())).collect()
}

/// A listing that broke off would pass for a shorter one.
fn check(request: &Request, command: &TestResult) -> anyhow::Result<()> {
    let attempt = command.attempts.last().cloned().unwrap_or_default();
    let empty = command.verdict == Some(Verdict::Failed)
        && attempt.exit_code.is_some_and(|code| request.means_no_tests(code));
    if command.verdict != Some(Verdict::Passed) && !empty {
        let cause: Vec<&str> =
            [&command.reason, &command.message].into_iter().flatten().map(String::as_str).collect();
        let tail = attempt
            .log_tail
            .map(|tail| format!("\nThe end of its log:\n{tail}"))
            .unwrap_or_default();
        bail!("cannot list the tests: {}: {}{tail}", command.name, cause.join(": "));
    }
    if attempt.log_incomplete {
        bail!(
            "cannot list the tests: the log of {} is incomplete, or over the limit of 8 MiB",
            command.name
        );
    }
    Ok(())
}

fn read(command: &TestResult, folder: &Path) -> anyhow::Result<String> {
    let log = command
        .attempts
        .last()
        .and_then(|attempt| attempt.log.as_ref())
        .context("a listing has no log")?;
    Ok(String::from_utf8_lossy(&fs::read(folder.join(log))?).into_owned())
}
