//! The commands that a driver sends to a worker, one per line.

use std::fmt::{self, Write};
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::Token;
use crate::model::{PLACEHOLDER, Plan, TestId};

/// A worker gives up on an assignment by itself this long after a driver would have timed the
/// assignment out.
const TIMEOUT_MARGIN: Duration = Duration::from_mins(1);

/// Tests that a worker runs together, and reports as one unit of work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// Starts at 1, and increases within one worker.
    pub number: u32,
    pub tests: Vec<TestId>,
    /// The total number of earlier attempts of these tests. A later driver compares this number
    /// with the journal to learn whether the assignment's result is already stored.
    pub attempts: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Queues an assignment. If the assignment runs longer than `steal_after`, the worker drops
    /// every queued assignment of this `generation` or a lower one, and writes a `Yield` frame.
    Run {
        assignment: Assignment,
        generation: u32,
        steal_after: Duration,
    },
    /// No assignment follows the one with this number for now.
    Rest(u32),
    /// Keeps the connection open, and tells the worker that it still has a driver.
    Ping,
    Leave,
}

impl Command {
    /// The first command to a worker, which gives the worker its token.
    pub fn greeting(token: &Token) -> String {
        format!("token {token}\n")
    }

    /// For a worker that `--watch` keeps: ends the worker's process, overlays `archive`, and starts
    /// a new process.
    pub fn round(token: &Token, archive: &[u8]) -> String {
        let encoded = BASE64_STANDARD.encode(archive);
        format!("leave\nround {token} {}\n{encoded}\n", encoded.len())
    }

    pub fn line(&self, plan: &Plan) -> String {
        match self {
            Self::Run { assignment, generation, steal_after } => {
                let hundredths = |time: Duration| time.as_millis() / 10;
                // Allow one timeout for each test, and one more for the time before the first test
                // begins.
                let timeouts = assignment
                    .tests
                    .iter()
                    .chain(&assignment.tests[..1])
                    .map(|&it| plan.timeout(it));
                let limit = hundredths(timeouts.fold(TIMEOUT_MARGIN, Duration::saturating_add));
                let (steal_after, work) = (hundredths(*steal_after), work(plan, &assignment.tests));
                format!(
                    "turn {} {generation} {steal_after} {limit} {} {work}\n",
                    assignment.number,
                    Label(assignment)
                )
            }
            Self::Rest(number) => format!("rest {number}\n"),
            Self::Ping => "ping\n".into(),
            Self::Leave => "leave\n".into(),
        }
    }
}

/// The payload of a `Run` command. A resident worker gets the selectors as JSON. `worker.sh` gets a
/// name, an iteration and a command.
fn work(plan: &Plan, tests: &[TestId]) -> String {
    let (part, first) = (plan.part_of(tests[0]), plan.test(tests[0]));
    let selectors: Vec<&str> = tests.iter().map(|&id| plan.test(id).selector()).collect();
    let name = part.own_name(first);
    let filled = || part.command.iter().map(|word| word.replace(PLACEHOLDER, name)).collect();
    let command: Vec<String> = match &part.framework {
        Some(framework) if framework.has_resident() => return json!(selectors).to_string(),
        Some(own) if own.is_own() => [own.command(&[], None, &[name]), filled()].concat(),
        Some(framework) => framework.command(&part.command, first.group.as_deref(), &selectors),
        None => filled(),
    };
    let iteration = first.iteration.to_string();
    let known = if tests.len() == 1 { [name, &iteration] } else { ["", ""] };
    let words = known.into_iter().chain(command.iter().map(String::as_str));
    words.map(quoted).collect::<Vec<_>>().join(" ")
}

/// Quotes `word` for the shell's `eval`, without a literal line break.
fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''").replace('\n', r#"'"$tj_newline"'"#))
}

/// An assignment's attempts and tests in one word, such as `0:4,7,8`. The worker copies the label
/// into its frames.
struct Label<'a>(&'a Assignment);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.attempts)?;
        self.0.tests.iter().enumerate().try_for_each(|(index, test)| {
            f.write_char(if index == 0 { ':' } else { ',' })?;
            write!(f, "{}", test.0)
        })
    }
}

impl FromStr for Assignment {
    type Err = ();

    /// Parses `NUMBER LABEL`.
    fn from_str(text: &str) -> Result<Self, ()> {
        let parse = || {
            let (number, label) = text.split_once(' ')?;
            let (attempts, tests) = label.split_once(':')?;
            let tests = tests.split(',').map(|it| it.parse().ok().map(TestId));
            Some(Self {
                number: number.parse().ok()?,
                tests: tests.collect::<Option<_>>()?,
                attempts: attempts.parse().ok()?,
            })
        };
        parse().ok_or(())
    }
}
