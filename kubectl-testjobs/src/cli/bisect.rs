//! The `bisect` command.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Serialize;

use super::which_test::TestArg;
use crate::bisect::{Answer, Cause, Tally};
use crate::console::{Printable, command, print};
use crate::model::Exit;
use crate::report::Output;
use crate::runner::Session;
use crate::runner::bisect::Bisection;

/// Find out why a test failed in a batch or on a worker
///
/// Runs the test alone and after the tests that ran before it, and narrows those down to a smallest
/// set that makes it fail. Exits 0 with an answer, and 3 if the test cannot be made to fail.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl testjobs bisect shop-7k2xq 'tests/test_cart.py::test_total'
  kubectl testjobs bisect --last 'tests/test_cart.py::test_total' --parallelism 32 -o json")]
pub struct BisectArgs {
    #[command(flatten)]
    test: TestArg,
    /// How many sets of tests to try at once
    #[arg(long, value_name = "N", default_value = "16", value_parser = clap::value_parser!(u32).range(1..=256))]
    parallelism: u32,
    /// How long each test may run [default: the run's, or less if the test hung and then passed]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    test_timeout: Option<Duration>,
    /// The output format
    #[arg(short, long)]
    output: Option<Output>,
}

#[derive(Serialize)]
struct Finding<'a> {
    test: &'a str,
    cause: Cause,
    after: Vec<&'a str>,
    command: String,
    /// How the test did in the trials of `after`.
    #[serde(flatten)]
    tally: Tally,
    rounds: usize,
}

impl BisectArgs {
    pub async fn execute(self, session: &Session) -> anyhow::Result<Exit> {
        let (record, ledger, victim) = self.test.resolve(session, "bisect").await?;
        let name = |test| ledger.plan().test(test).name.as_str();
        if ledger.plan().test(victim).load_error().is_some() {
            return Err(Exit::BadInput
                .because(format!("{} does not load, so no test ran before it", name(victim))));
        }
        if !ledger.outcomes(victim).any(|it| it.verdict.is_failure()) {
            return Err(Exit::BadInput.because(format!(
                "{} has not failed in run {}",
                name(victim),
                record.id
            )));
        }
        let parallelism = NonZeroU32::try_from(self.parallelism)?;
        let bisection =
            Bisection::new(&record, &ledger, victim, parallelism, self.test_timeout).await?;
        let (Answer { cause, after, tally }, rounds) = bisection.run().await?;

        let after: Vec<&str> = after.into_iter().map(|at| name(bisection.candidates[at])).collect();
        let flags: Vec<String> =
            after.iter().chain([&name(victim)]).map(|it| format!("--test={it}")).collect();
        let arguments: Vec<&str> =
            [record.id.as_str()].into_iter().chain(flags.iter().map(String::as_str)).collect();
        let finding = Finding {
            test: name(victim),
            cause,
            after,
            command: command("rerun", &arguments),
            tally,
            rounds,
        };
        print(|out| match self.output {
            Some(output) if output.is_structured() => output.write(out, &finding),
            Some(Output::Name) => finding.after.iter().try_for_each(|it| writeln!(out, "{it}")),
            _ => write!(out, "{finding}"),
        })?;
        Ok(if cause == Cause::Unknown { Exit::Incomplete } else { Exit::Success })
    }
}

impl std::fmt::Display for Finding<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (test, Tally { failed, passed }) = (Printable(self.test), self.tally);
        let place = if self.after.is_empty() { "alone." } else { "after:" };
        match self.cause {
            Cause::Alone => {
                writeln!(f, "{test} fails by itself, as it did in all {failed} trials.")?
            }
            Cause::Order => writeln!(f, "{test} passes alone, and fails after:")?,
            Cause::Intermittent => writeln!(
                f,
                "{test} is intermittent: it failed {failed} times and passed {passed} times {place}"
            )?,
            Cause::Unknown if failed > 0 => {
                writeln!(f, "{test} gets no result alone, and fails after:")?
            }
            Cause::Unknown => {
                return writeln!(
                    f,
                    "{test} could not be made to fail, alone or after the tests that ran before it."
                );
            }
        }
        self.after.iter().try_for_each(|it| writeln!(f, "  {}", Printable(it)))?;
        writeln!(f, "To repeat the failure:\n  {}", self.command)
    }
}
