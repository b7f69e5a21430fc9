//! Lists tests by running the listing commands as a small run of their own, and makes sure that
//! the node's log lost no part of the list.

use std::fs;
use std::future::pending;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use testjobs_common::naming::RunId;

use super::packed::{self, Flaw, Unpacked};
use super::{MAX_LOG_MIB, failure};
use crate::console::signals::Signals;
use crate::evidence::ROTATION_RISK;
use crate::framework::Unreadable;
use crate::input::Request;
use crate::k8s::Cluster;
use crate::model::{Digests, Exit, Plan, Reason, TestResult, Verdict};
use crate::runner::helper_run;
use crate::runner::plan::from_listings;
use crate::store::Record;

/// The most times that the tests are listed in search of a list that is known to be complete.
const MAX_ROUNDS: usize = 5;

/// The bytes that the node's log file adds to each line. They count towards the file's rotation.
const LINE_OVERHEAD: usize = 45;

/// The output of a list command that ends this quickly and prints less than this is trusted. To
/// leave so little, a rotation would have to fall in the last millisecond of the output.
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
    /// A log may be only the remainder of a rotation that happened before anyone was reading.
    doubtful: bool,
}

/// Runs `listing` until the list is known to be complete, and returns the plan for its tests. The
/// kubelet does not say when it has rotated a log. So a list that states no count of its own is
/// accepted only if it is too small to be rotated, or has a checksum, or, where the image cannot
/// compute a checksum, agrees with another round. Two rotations do not lose the same number of
/// tests.
pub async fn list(
    cluster: &Cluster,
    request: &Request,
    listing: &Arc<Plan>,
    signals: &mut Signals,
) -> anyhow::Result<Arc<Plan>> {
    let (mut earlier, mut trouble) = (EarlierRounds::default(), String::new());
    let mut packed = Some(packed::wrap(listing));
    for number in 1..=MAX_ROUNDS {
        cluster.console().note(match number {
            1 => format!("Listing the tests in {}", listing.image().unwrap_or("each part's image")),
            _ => "Listing the tests again, to be sure that the node's log lost none of them".into(),
        });
        if let Some(listing) = packed.as_ref().filter(|_| number > 1) {
            let round = list_once(cluster, request, listing, signals).await?;
            match round.map_err(|_| Flaw::Unusable).and_then(Round::unpack) {
                Ok(round) => return from_listings(request, &round.logs, &round.digests, signals),
                Err(Flaw::Damaged) => continue,
                Err(Flaw::Unusable) => packed = None,
            }
        }
        let round = list_once(cluster, request, listing, signals).await??;
        let plan = match from_listings(request, &round.logs, &round.digests, signals) {
            Err(error) if error.is::<Unreadable>() && (round.large || round.broken) => {
                trouble = format!("\n{error}");
                continue;
            }
            result => result?,
        };
        if request.lists_are_counted() || earlier.confirm(&round, plan.tests.len()) {
            return Ok(plan);
        }
    }
    bail!(
        "cannot list the tests: none of {MAX_ROUNDS} lists is known to be complete. Either the list \
         changes each time, or the node loses part of its log, which it rotates at 10 MiB. List \
         fewer tests, or give their names with --tests-from{trouble}"
    )
}

/// What the earlier rounds found, to compare the next round with.
#[derive(Default)]
struct EarlierRounds {
    counts: Vec<usize>,
    any_large: bool,
}

impl EarlierRounds {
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

/// An id for the helper run that lists the tests of `request`.
pub fn listing_id(request: &Request) -> RunId {
    RunId::generate(&format!("{}-list", request.run_id), rand::random())
}

/// Runs each listing command once. The inner error is the failure of one of those commands.
async fn list_once(
    cluster: &Cluster,
    request: &Request,
    listing: &Arc<Plan>,
    signals: &mut Signals,
) -> anyhow::Result<anyhow::Result<Round>> {
    let (id, folder) = (listing_id(request), tempfile::tempdir()?);
    let never = async |_: &Record| pending().await;
    let run = helper_run::drive(cluster, &id, listing, folder.path(), signals, never).await?;
    // A listing is cancelled only because another has failed, so the failure is reported first.
    let mut by_blame: Vec<_> = run.tests.iter().collect();
    by_blame.sort_by_key(|command| command.verdict == Some(Verdict::Cancelled));
    let mut round = Round { digests: run.image_digests.clone(), ..Round::default() };
    let read = (by_blame
        .into_iter()
        .try_for_each(|command| check(request, &command, folder.path())))
    .and_then(|()| run.tests.iter().try_for_each(|command| round.read(&command, folder.path())));
    round.doubtful &= request.has_list_command();
    Ok(read.map(|()| round))
}

/// Fails unless `command` ran to its end, since a list that broke off looks like a shorter list.
fn check(request: &Request, command: &TestResult, folder: &Path) -> anyhow::Result<()> {
    let attempt = command.attempts.last().cloned().unwrap_or_default();
    let empty = command.verdict == Some(Verdict::Failed)
        && attempt
            .exit_code
            .is_some_and(|code| request.means_no_tests(command.part.as_deref(), code));
    if command.verdict != Some(Verdict::Passed) && !empty {
        let mut log = Vec::new();
        if let Some(file) = attempt.log.and_then(|log| fs::File::open(folder.join(&*log)).ok()) {
            file.take(MAX_LOG_MIB << 20).read_to_end(&mut log)?;
        }
        let has_exited = command.reason == Some(Reason::ExitCode) && !attempt.log_incomplete;
        if !(has_exited
            && request.has_unloadable(command.part.as_deref(), &String::from_utf8_lossy(&log)))
        {
            bail!(failure::explain(command));
        }
    }
    Ok(())
}

fn is_large(log: &str) -> bool {
    (log.len() + log.lines().count() * LINE_OVERHEAD) as u64 >= ROTATION_RISK
}

impl Round {
    /// Decodes the logs of a round whose commands were wrapped by [`packed::wrap`].
    fn unpack(self) -> Result<Self, Flaw> {
        let mut room = MAX_LOG_MIB << 20;
        let unpack = |log: &String| {
            let Unpacked { mut stdout, stderr } = packed::unpack(log, room)?;
            room = room.saturating_sub(stdout.len() as u64);
            // The checksum does not cover stderr, which may hold names of tests too.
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
        let earlier: usize = self.logs.iter().map(String::len).sum();
        if earlier as u64 + fs::metadata(&path)?.len() > MAX_LOG_MIB << 20 {
            return Err(Exit::BadInput.because(format!(
                "cannot list the tests: with the output of {name}, the listings are over the limit \
                 of {MAX_LOG_MIB} MiB"
            )));
        }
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

    /// The number of the first round that is accepted. Each round is given as a kind of log and a
    /// count of tests.
    fn accepted(rounds: &[(&str, usize)]) -> Option<usize> {
        let mut earlier = EarlierRounds::default();
        let confirm = |&(kind, count): &(&str, usize)| {
            let (broken, large, doubtful) = (kind == "broken", kind == "large", kind != "brief");
            earlier.confirm(&Round { broken, large, doubtful, ..Round::default() }, count)
        };
        rounds.iter().position(confirm).map(|index| index + 1)
    }

    #[test]
    fn a_list_that_may_have_lost_a_part_needs_another_that_agrees() {
        assert_eq!(accepted(&[("brief", 3)]), Some(1));
        assert_eq!(accepted(&[("slow", 3), ("slow", 3)]), Some(2));
        assert_eq!(accepted(&[("broken", 3), ("broken", 3)]), None);
        assert_eq!(accepted(&[("slow", 3), ("large", 900), ("large", 900)]), Some(3));
        assert_eq!(accepted(&[("large", 900), ("brief", 3), ("slow", 3)]), None);
        assert_eq!(accepted(&[("large", 900), ("large", 700), ("large", 700)]), None);
        assert_eq!(accepted(&[("large", 700), ("large", 900), ("large", 900)]), Some(3));
    }
}
