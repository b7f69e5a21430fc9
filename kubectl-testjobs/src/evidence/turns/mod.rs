//! Shares a worker's log out among its turns, and tells what its frames say.

#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::capture::Capture;
use super::stamps::Stamps;
use super::{Collector, ROTATION_RISK};
use crate::engine::{Evidence, News};
use crate::journal::{log_path, turn_name};
use crate::model::{FrameworkConfig, PartId, TestId};
use crate::worker::{Frame, Piece, Splitter, Token, Turn, TurnEnd};

/// The most of a resident process's first lines, with its list of tests, that is compared.
const MAX_LISTING: usize = 64 << 20;

/// It outlasts any one reading of the log. Each starts at the beginning of what the node still
/// has, and tells only what is new.
pub struct TurnLog {
    /// Where each reading starts, if not at the beginning.
    pub since: Option<Timestamp>,
    token: Token,
    stamps: Stamps,
    splitter: Splitter,
    turns: Turns,
}

struct Turns {
    collector: Arc<Collector>,
    job: String,
    part: PartId,
    tell: Box<dyn Fn(News) + Send + Sync>,
    /// The lines of no turn, from this reading and from the longest before it.
    own: Capture,
    earlier_own: Option<Capture>,
    /// The same until the worker is ready.
    listing: Option<Vec<u8>>,
    /// The last turn that was told of.
    told: u32,
    open: Option<Open>,
    place: Place,
    /// The worker has passed a signal on, so no turn's end counts.
    stopping: bool,
}

struct Open {
    turn: Turn,
    capture: Capture,
    /// A reading broke off in it, and no later one has found its beginning.
    has_gap: bool,
}

/// Whose the next output is.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Own,
    Open,
    Told,
}

impl TurnLog {
    pub fn new(
        collector: Arc<Collector>,
        job: &str,
        part: PartId,
        token: Token,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        let framework = collector.plan.part(part).framework.as_ref();
        let turns = Turns {
            own: collector.capture(collector.path(&log_path(job)).as_deref(), &[]),
            earlier_own: None,
            listing: framework.is_some_and(FrameworkConfig::has_resident).then(Vec::new),
            collector,
            job: job.to_owned(),
            part,
            tell: Box::new(tell),
            told: 0,
            open: None,
            place: Place::Own,
            stopping: false,
        };
        Self {
            since: None,
            stamps: Stamps::default(),
            splitter: Splitter::new(&token),
            token,
            turns,
        }
    }

    pub fn tell(&self, news: News) {
        (self.turns.tell)(news);
    }

    /// The next bytes are the first of another reading.
    pub fn rewind(&mut self) {
        (self.stamps, self.splitter) = (Stamps::default(), Splitter::new(&self.token));
        let turns = &mut self.turns;
        let fresh = turns.collector.capture(turns.own_path().as_deref(), &[]);
        let captures = [Some(std::mem::replace(&mut turns.own, fresh)), turns.earlier_own.take()];
        turns.earlier_own = captures.into_iter().flatten().max_by_key(|capture| capture.size);
        turns.listing.iter_mut().for_each(Vec::clear);
        turns.open.iter_mut().for_each(|open| open.has_gap = true);
        (turns.place, turns.stopping) = (Place::Own, false);
    }

    /// Takes the next bytes of the kubelet's stream, in which each line has its time.
    pub fn receive(&mut self, bytes: &[u8]) {
        self.stamps.feed(bytes, |line, at| {
            self.splitter.feed(line, |piece| match piece {
                Piece::Output(bytes) => self.turns.output(bytes, at),
                Piece::Frame(frame) => self.turns.frame(frame, at),
            });
        });
    }

    /// Tells of the turn that has no end, and returns the worker's own lines. `whole` says that the
    /// last reading reached the log's end.
    pub fn finish(mut self, whole: bool) -> Evidence {
        self.turns.output(self.splitter.rest(), None);
        let turns = &mut self.turns;
        if let Some(mut open) = turns.open.take() {
            open.has_gap |= !whole;
            (turns.tell)(News::Cut(turns.evidence(open)));
        }
        let path = turns.own_path();
        let Turns { collector, own, earlier_own, .. } = self.turns;
        // The end of the log says how the worker ended.
        let own = earlier_own.filter(|earlier| !whole && earlier.size > own.size).unwrap_or(own);
        collector.evidence(own, path.as_deref(), None, whole)
    }
}

impl Turns {
    fn own_path(&self) -> Option<PathBuf> {
        self.collector.path(&log_path(&self.job))
    }

    fn path(&self, turn: &Turn) -> Option<PathBuf> {
        self.collector.path(&log_path(&turn_name(&self.job, turn.number)))
    }

    fn output(&mut self, bytes: &[u8], at: Option<Timestamp>) {
        match (self.place, &mut self.open) {
            (Place::Open, Some(open)) => open.capture.feed_at(bytes, at),
            (Place::Own, _) => {
                self.own.feed(bytes);
                self.listing.take_if(|listing| listing.len() > MAX_LISTING);
                self.listing.iter_mut().for_each(|listing| listing.extend(bytes));
            }
            _ => {}
        }
    }

    fn frame(&mut self, frame: Frame, at: Option<Timestamp>) {
        let at = at.and_then(|at| at.round(jiff::Unit::Microsecond).ok());
        match frame {
            Frame::Stopping => self.stopping = true,
            _ if self.stopping => {}
            Frame::Ready => {
                let listing = self.listing.take().unwrap_or_default();
                match self.collector.listings.compare(&self.collector.plan, self.part, &listing) {
                    Some(difference) => (self.tell)(News::Refused(difference)),
                    None => (self.tell)(News::Ready),
                }
            }
            Frame::Begin(turn) => self.begin(turn, at),
            Frame::End(number, end) => {
                self.place = Place::Own;
                if let Some(open) = self.open.take_if(|open| open.turn.number == number) {
                    (self.tell)(News::Ended { end, at, evidence: self.evidence(open) });
                } else if number > self.told {
                    self.over(number, at);
                }
            }
            Frame::Alive(number) => self.over(number, at),
            Frame::Yield(hand) => (self.tell)(News::Yielded(hand)),
            Frame::Want(number) => (self.tell)(News::Wants(number)),
            Frame::Leaving => (self.tell)(News::Leaving),
            Frame::Round => {
                (self.own, self.earlier_own) =
                    (self.collector.capture(self.own_path().as_deref(), &[]), None);
                self.listing.iter_mut().for_each(Vec::clear);
            }
            Frame::Exited(code) => (self.tell)(News::Exited(code)),
        }
    }

    fn begin(&mut self, turn: Turn, at: Option<Timestamp>) {
        let is_open = self.open.as_ref().is_some_and(|open| open.turn == turn);
        let is_known = |test: &TestId| test.0 < self.collector.plan.tests.len();
        if (turn.number <= self.told && !is_open) || !turn.tests.iter().all(is_known) {
            self.place = Place::Told;
            return;
        }
        if !is_open {
            self.lose_open(turn.number, at);
            self.told = turn.number;
            (self.tell)(News::Began(turn.clone(), at));
        }
        let capture = self.collector.capture(self.path(&turn).as_deref(), &turn.tests);
        (self.open, self.place) = (Some(Open { turn, capture, has_gap: false }), Place::Open);
    }

    /// The turns up to this one have ended, whatever the log has kept of them.
    fn over(&mut self, number: u32, at: Option<Timestamp>) {
        self.lose_open(number, at);
        self.told = self.told.max(number);
        (self.tell)(News::Over(number));
    }

    fn lose_open(&mut self, up_to: u32, at: Option<Timestamp>) {
        if let Some(open) = self.open.take_if(|open| open.turn.number <= up_to) {
            let evidence = self.evidence(Open { has_gap: true, ..open });
            (self.tell)(News::Ended { end: TurnEnd::Lost, at, evidence });
        }
    }

    fn evidence(&self, Open { turn, capture, has_gap }: Open) -> Evidence {
        let whole = !has_gap && capture.size < ROTATION_RISK;
        let path = self.path(&turn);
        let evidence =
            self.collector.evidence(capture, path.as_deref(), Some(turn.tests[0]), whole);
        // They are fetched at the worker's end, and a report names only those that came.
        Evidence { artifacts: self.collector.plan.part(self.part).artifacts.is_some(), ..evidence }
    }
}
