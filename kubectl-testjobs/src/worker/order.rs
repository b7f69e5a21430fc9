//! The lines that a driver sends to a worker.

use std::fmt::{self, Write};
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::Token;
use crate::model::{PLACEHOLDER, Plan, TestId};

/// A worker ends a turn by itself this long after its timeout, which a driver would have seen to.
const TIMEOUT_MARGIN: Duration = Duration::from_mins(1);

/// Some tests that a worker runs in one go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    /// From 1, and rising within one worker.
    pub number: u32,
    pub tests: Vec<TestId>,
    /// How many attempts its tests have had in all. By that, a later driver knows whether it is stored.
    pub attempts: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// If the turn takes longer than `patience`, the worker gives back those that wait behind it:
    /// it drops all turns with this `hand` or a lower one, and says so.
    Run {
        turn: Turn,
        hand: u32,
        patience: Duration,
    },
    /// Nothing follows this turn for now.
    Rest(u32),
    /// Keeps the connection in use, and tells the worker that it still has a driver.
    Ping,
    Leave,
}

impl Order {
    /// The first line that a worker gets.
    pub fn greeting(token: &Token) -> String {
        format!("token {token}\n")
    }

    /// For a worker that `--watch` keeps: ends its process, lays an archive, and starts the next.
    pub fn round(token: &Token, archive: &[u8]) -> String {
        let encoded = BASE64_STANDARD.encode(archive);
        format!("leave\nround {token} {}\n{encoded}\n", encoded.len())
    }

    pub fn line(&self, plan: &Plan) -> String {
        match self {
            Self::Run { turn, hand, patience } => {
                let hundredths = |time: Duration| time.as_millis() / 10;
                let limit = hundredths(plan.timeout(turn.tests[0]) + TIMEOUT_MARGIN);
                let (patience, work) = (hundredths(*patience), work(plan, &turn.tests));
                format!("turn {} {hand} {patience} {limit} {} {work}\n", turn.number, Label(turn))
            }
            Self::Rest(number) => format!("rest {number}\n"),
            Self::Ping => "ping\n".into(),
            Self::Leave => "leave\n".into(),
        }
    }
}

/// For a resident process the tests' selectors, and for `sh` a name, an iteration and a command.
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

/// One word for `eval`, on one line.
fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''").replace('\n', r#"'"$tj_newline"'"#))
}

/// A turn's attempts and tests in one word, such as `0:4,7,8`. The worker repeats it in its log.
struct Label<'a>(&'a Turn);

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.attempts)?;
        self.0.tests.iter().enumerate().try_for_each(|(index, test)| {
            f.write_char(if index == 0 { ':' } else { ',' })?;
            write!(f, "{}", test.0)
        })
    }
}

impl FromStr for Turn {
    type Err = ();

    /// From its number and its label.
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
