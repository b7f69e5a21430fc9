//! What a driver knows of one worker.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;

use crate::engine::grade::Evidence;
use crate::model::{TestId, WorkerId, since};
use crate::worker::Turn;

/// After this long, a worker of an earlier driver has begun or given back all that it had in hand.
const HAND_OVER: Duration = Duration::from_secs(3);

/// No turn counts for less, which bounds how many a worker has in hand.
const LEAST_SECONDS: f64 = 0.001;

#[derive(Debug)]
pub struct Worker {
    pub id: WorkerId,
    /// A test of its part, for which it speaks while it cannot start.
    pub subject: TestId,
    pub stage: Stage,
    pub tenure: Tenure,
    /// When its log was first asked for.
    pub connected_at: Option<Timestamp>,
    /// Since when it has had its stage, and neither begun nor ended a turn.
    pub unchanged_since: Timestamp,
    /// The turns that it was sent and has not begun.
    hand: VecDeque<Sent>,
    hand_seconds: f64,
    pub hand_number: u32,
    pub turns_sent: u32,
    pub running: Option<Running>,
    /// The last test that it was sent.
    pub last: Option<TestId>,
    pub history: History,
    /// Why its attach failed, if that said.
    pub trouble: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    Own,
    /// Its pod outlasts the run, unless it has to be stopped. Its log says when its process ends.
    Lent,
    /// That has happened.
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Starting,
    Ready,
    /// It gets no more turns, and is expected to say that it leaves.
    Dismissed,
    /// It has said so, and may be ending a session.
    Leaving,
    /// It is being stopped, since its turn seemed to have run out of time.
    Overdue,
    /// Another driver's. Its log is read, since when it has been up to date.
    Inherited {
        caught_up: Option<Timestamp>,
        greeted: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum History {
    NoTurn,
    Turns,
    /// A turn answers for its container's having run out of memory.
    OutOfMemory,
}

#[derive(Debug)]
struct Sent {
    turn: Turn,
    seconds: Option<f64>,
}

#[derive(Debug)]
pub struct Running {
    pub turn: Turn,
    /// Whether its tests are its own: an earlier driver may have stored it, or a later one replaced it.
    pub counts: bool,
    pub since: Timestamp,
    /// By its node's clock.
    pub began_at: Option<Timestamp>,
    pub outlook: Outlook,
    /// What its log holds, if the worker ended first.
    pub cut: Option<Evidence>,
    pub timed_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlook {
    Takes(f64),
    Unknown,
    /// It waits to hear what follows it.
    Asks,
    Ending,
}

impl Worker {
    pub fn new(
        id: WorkerId,
        subject: TestId,
        stage: Stage,
        tenure: Tenure,
        now: Timestamp,
    ) -> Self {
        Self {
            id,
            subject,
            stage,
            tenure,
            connected_at: None,
            unchanged_since: now,
            hand: VecDeque::new(),
            hand_seconds: 0.0,
            hand_number: 1,
            turns_sent: 0,
            running: None,
            last: None,
            history: History::NoTurn,
            trouble: None,
        }
    }

    pub fn enter(&mut self, stage: Stage, now: Timestamp) {
        (self.stage, self.unchanged_since) = (stage, now);
    }

    pub fn is_inherited(&self) -> bool {
        matches!(self.stage, Stage::Inherited { .. })
    }

    /// Whether its log may yet show a turn that this driver knows nothing of.
    pub fn may_surprise(&self, now: Timestamp) -> bool {
        matches!(self.stage, Stage::Inherited { caught_up, .. } if caught_up.is_none_or(|at| since(at, now) < HAND_OVER))
    }

    pub fn has_hand(&self) -> bool {
        !self.hand.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none() && self.hand.is_empty()
    }

    /// In how many seconds it will have nothing to do, if anything says.
    pub fn busy_for(&self, now: Timestamp) -> Option<f64> {
        let running = match self.running.as_ref().map(|it| (it.outlook, it.since)) {
            // One that is overdue is likely to run on.
            Some((Outlook::Takes(seconds), start)) => {
                (seconds - since(start, now).as_secs_f64()).abs()
            }
            Some((Outlook::Unknown, _)) => return None,
            Some((Outlook::Asks | Outlook::Ending, _)) | None => 0.0,
        };
        // Nothing is added to a turn whose time is unknown, so it is the last.
        let known = self.hand.back().is_none_or(|sent| sent.seconds.is_some());
        known.then_some(running + self.hand_seconds)
    }

    pub fn hand_out(&mut self, turn: Turn, seconds: Option<f64>, now: Timestamp) {
        if self.is_idle() {
            self.unchanged_since = now;
        }
        let seconds = seconds.map(|seconds| seconds.max(LEAST_SECONDS));
        self.hand_seconds += seconds.unwrap_or(0.0);
        self.hand.push_back(Sent { turn, seconds });
    }

    /// Takes the first turn out of its hand, if that has this number.
    pub fn begin(&mut self, number: u32) -> Option<Outlook> {
        let sent = self.pop(|first| first == number)?;
        Some(sent.seconds.map_or(Outlook::Unknown, Outlook::Takes))
    }

    /// Takes the turns up to this number out of its hand, and returns their tests.
    pub fn take_back(&mut self, number: u32) -> Vec<TestId> {
        let turns = std::iter::from_fn(|| self.pop(|first| first <= number));
        turns.flat_map(|sent| sent.turn.tests).collect()
    }

    fn pop(&mut self, wanted: impl Fn(u32) -> bool) -> Option<Sent> {
        let sent = self.hand.pop_front_if(|sent| wanted(sent.turn.number))?;
        let left = self.hand_seconds - sent.seconds.unwrap_or(0.0);
        self.hand_seconds = if self.hand.is_empty() { 0.0 } else { left };
        Some(sent)
    }
}
