//! Splits a worker's log into the logs of its assignments, and turns the worker's frames into
//! events.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::capture::Capture;
use super::stamps::Stamps;
use super::{Collector, ROTATION_RISK};
use crate::engine::{Evidence, Measured, WorkerEvent};
use crate::framework::Reading;
use crate::journal::{assignment_name, log_path};
use crate::model::{FrameworkConfig, PartId, TestId};
use crate::worker::{Assignment, AssignmentEnd, Frame, Piece, Splitter, Token};

/// The size limit for comparing a resident worker's first lines, which hold its list of tests.
const MAX_LISTING: usize = 64 << 20;
/// The end of an assignment that its worker gave up on. The code is the one that `timeout` uses.
const TIMED_OUT: AssignmentEnd = AssignmentEnd::Exited(124);

/// Receives the events of a worker's log.
type Emit = Box<dyn Fn(WorkerEvent) + Send + Sync>;

/// Parses a worker's log across any number of readings. Each reading starts at the beginning of
/// what the node still has, and the parser emits only the events that are new.
pub struct WorkerLogParser {
    /// The time from which each reading starts, if not from the beginning.
    pub since: Option<Timestamp>,
    token: Token,
    stamps: Stamps,
    splitter: Splitter,
    assignments: Assignments,
}

struct Assignments {
    collector: Arc<Collector>,
    job: String,
    part: PartId,
    emit: Emit,
    /// The lines outside any assignment: from this reading, and from the longest earlier reading.
    own: Capture,
    earlier_own: Option<Capture>,
    /// For a resident worker that is not ready yet, its output so far, which holds its list of
    /// tests.
    listing: Option<Vec<u8>>,
    /// The number of the last assignment for which an event was emitted.
    emitted: u32,
    /// The assignments whose failure has been emitted.
    emitted_failures: HashSet<u32>,
    emitted_progress: Option<Timestamp>,
    /// How many `Failed` frames this reading has had since the last `Alive`.
    failures_read: usize,
    open: Option<Open>,
    place: Place,
    /// The worker has passed SIGTERM on to its test, so no later result counts.
    stopping: bool,
}

/// The assignment that has begun and has not ended yet.
struct Open {
    assignment: Assignment,
    capture: Capture,
    /// A reading broke off during the assignment, and no later reading has found the assignment's
    /// beginning.
    has_gap: bool,
    /// The output after the gap. That output may belong to another assignment, so it only serves as
    /// a sign of progress.
    after_gap: Option<Capture>,
    /// The result and the time of a `Failed` frame, in case the assignment's `End` is lost.
    failure: Option<(AssignmentEnd, Option<Timestamp>)>,
}

/// Where the next output belongs: to the worker itself, to the open assignment, or to an assignment
/// that was already emitted.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Own,
    Open,
    Emitted,
}

impl WorkerLogParser {
    pub fn new(
        collector: Arc<Collector>,
        job: &str,
        part: PartId,
        token: Token,
        emit: Emit,
    ) -> Self {
        let framework = collector.plan.part(part).framework.as_ref();
        let assignments = Assignments {
            own: collector.worker_capture(collector.path(&log_path(job)).as_deref(), part),
            earlier_own: None,
            listing: framework.is_some_and(FrameworkConfig::has_resident).then(Vec::new),
            collector,
            job: job.to_owned(),
            part,
            emit,
            emitted: 0,
            emitted_failures: HashSet::new(),
            emitted_progress: None,
            failures_read: 0,
            open: None,
            place: Place::Own,
            stopping: false,
        };
        Self {
            since: None,
            stamps: Stamps::default(),
            splitter: Splitter::new(&token),
            token,
            assignments,
        }
    }

    pub fn emit(&self, event: WorkerEvent) {
        (self.assignments.emit)(event);
    }

    /// Prepares for a new reading, which starts at the beginning of the log again.
    pub fn rewind(&mut self) {
        (self.stamps, self.splitter) = (Stamps::default(), Splitter::new(&self.token));
        let assignments = &mut self.assignments;
        let fresh = assignments.own_capture();
        let mut last = std::mem::replace(&mut assignments.own, fresh);
        assignments.own.take_coverage_of(&mut last);
        let captures = [Some(last), assignments.earlier_own.take()];
        assignments.earlier_own = captures.into_iter().flatten().max_by_key(|capture| capture.size);
        assignments.listing.iter_mut().for_each(Vec::clear);
        if let Some(open) = &mut assignments.open {
            open.has_gap = true;
            open.after_gap = Some(assignments.collector.capture(None, &open.assignment.tests));
        }
        (assignments.place, assignments.stopping, assignments.failures_read) =
            (Place::Own, false, 0);
    }

    /// Takes the next bytes of the kubelet's stream, in which each line starts with a timestamp.
    pub fn receive(&mut self, bytes: &[u8]) {
        self.stamps.feed(bytes, |line, written_at| {
            let mut at = written_at;
            self.splitter.feed(line, |piece| match piece {
                Piece::Age(age) => at = written_at.and_then(|it| it.checked_sub(age).ok()),
                Piece::Output(bytes) => self.assignments.output(bytes, at),
                Piece::Frame(frame) => self.assignments.frame(frame, at),
            });
        });
        self.assignments.emit_progress();
    }

    /// Emits an event for the assignment that has not ended, if any, and returns the worker's own
    /// lines. `whole` says whether the last reading reached the end of the log.
    pub fn finish(mut self, whole: bool) -> Evidence {
        self.assignments.output(self.splitter.rest(), None);
        let assignments = &mut self.assignments;
        if assignments
            .open
            .as_ref()
            .is_some_and(|it| it.failure.is_some() || it.assignment.number < assignments.emitted)
        {
            assignments.close_open(assignments.emitted, None);
        }
        if let Some(mut open) = assignments.open.take() {
            open.has_gap |= !whole;
            (assignments.emit)(WorkerEvent::Cut(assignments.evidence(open)));
        }
        let path = assignments.own_path();
        let Assignments { collector, mut own, mut earlier_own, .. } = self.assignments;
        // Prefer the last reading, because the end of the log says how the worker ended.
        if let Some(mut earlier) = earlier_own.take_if(|it| !whole && it.size > own.size) {
            earlier.take_coverage_of(&mut own);
            own = earlier;
        }
        collector.evidence(own, path.as_deref(), None, whole)
    }
}

impl Assignments {
    fn own_path(&self) -> Option<PathBuf> {
        self.collector.path(&log_path(&self.job))
    }

    fn own_capture(&self) -> Capture {
        self.collector.worker_capture(self.own_path().as_deref(), self.part)
    }

    fn path(&self, assignment: &Assignment) -> Option<PathBuf> {
        self.collector.path(&log_path(&assignment_name(&self.job, assignment.number)))
    }

    fn output(&mut self, bytes: &[u8], at: Option<Timestamp>) {
        match (self.place, &mut self.open) {
            (Place::Open, Some(open)) => open.capture.feed_at(bytes, at),
            (Place::Own, open) => {
                if let Some(after_gap) = open.as_mut().and_then(|open| open.after_gap.as_mut()) {
                    after_gap.feed_at(bytes, at);
                }
                self.own.feed(bytes);
                self.listing.take_if(|listing| listing.len() > MAX_LISTING);
                self.listing.iter_mut().for_each(|listing| listing.extend(bytes));
            }
            _ => {}
        }
    }

    fn emit_progress(&mut self) {
        let Some(open) = self.open.as_ref().filter(|it| it.assignment.tests.len() > 1) else {
            return;
        };
        let after_gap = open.after_gap.as_ref().and_then(Capture::last_progress_at);
        let latest = open.capture.last_progress_at().max(after_gap);
        if let Some(at) = latest.filter(|_| latest > self.emitted_progress && !self.stopping) {
            self.emitted_progress = latest;
            (self.emit)(WorkerEvent::Progress(at));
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
                    Some(difference) => (self.emit)(WorkerEvent::Refused(difference)),
                    None => (self.emit)(WorkerEvent::Ready),
                }
            }
            Frame::Begin(assignment) => self.begin(assignment, at),
            Frame::End { number, end, nothing_pending } => {
                (self.place, self.emitted) = (Place::Own, self.emitted.max(number));
                if let Some(open) = self.open.take_if(|open| open.assignment.number == number) {
                    if end != AssignmentEnd::Exited(0) {
                        self.emitted_failures.insert(number);
                    }
                    let evidence = self.evidence(open);
                    (self.emit)(WorkerEvent::Ended { end, at, evidence, nothing_pending });
                }
            }
            Frame::Failed(assignment, end) => self.failed(assignment, end, at),
            // The engine times out an assignment whose beginning is known, and keeps its reports.
            Frame::TimedOut(it) if self.open.as_ref().is_some_and(|open| open.assignment == it) => {
            }
            Frame::TimedOut(assignment) => self.failed(assignment, TIMED_OUT, at),
            Frame::Alive { over, repeated } => {
                // If the log begins among the repeated failures, some are missing, so wait for the
                // next repetition.
                if std::mem::take(&mut self.failures_read) >= repeated {
                    self.close_open(over, at);
                    self.emitted = self.emitted.max(over);
                    (self.emit)(WorkerEvent::Over(over));
                }
            }
            Frame::Yield(generation) => (self.emit)(WorkerEvent::Yielded(generation)),
            Frame::Want(number) => (self.emit)(WorkerEvent::Wants(number)),
            Frame::Leaving => (self.emit)(WorkerEvent::Leaving),
            Frame::Round => {
                (self.own, self.earlier_own) = (self.own_capture(), None);
                self.listing.iter_mut().for_each(Vec::clear);
            }
            Frame::Exited(code) => (self.emit)(WorkerEvent::Exited(code)),
        }
    }

    fn begin(&mut self, assignment: Assignment, at: Option<Timestamp>) {
        let is_open = self.open.as_ref().is_some_and(|open| open.assignment == assignment);
        if (assignment.number <= self.emitted && !is_open) || !self.is_known(&assignment) {
            self.place = Place::Emitted;
            return;
        }
        if !is_open {
            self.close_open(assignment.number, at);
            self.emitted = assignment.number;
            (self.emit)(WorkerEvent::Began(assignment.clone(), at));
        }
        let capture =
            Capture::lazy(self.path(&assignment), self.collector.reader(&assignment.tests));
        let failure = self.open.take().and_then(|open| open.failure);
        self.open = Some(Open { assignment, capture, has_gap: false, after_gap: None, failure });
        self.place = Place::Open;
    }

    fn is_known(&self, assignment: &Assignment) -> bool {
        assignment.tests.iter().all(|test: &TestId| test.0 < self.collector.plan.tests.len())
    }

    fn failed(&mut self, assignment: Assignment, end: AssignmentEnd, at: Option<Timestamp>) {
        self.failures_read += 1;
        if let Some(open) = self.open.as_mut().filter(|open| open.assignment == assignment) {
            open.failure.get_or_insert((end, at));
        } else if self.is_known(&assignment) && self.emitted_failures.insert(assignment.number) {
            self.emitted = self.emitted.max(assignment.number);
            (self.emit)(WorkerEvent::Failed(assignment, end));
        }
    }

    /// Ends the open assignment if its number is at most `up_to`. The log has lost that
    /// assignment's `End`.
    fn close_open(&mut self, up_to: u32, at: Option<Timestamp>) {
        let Some(open) = self.open.take_if(|open| open.assignment.number <= up_to) else { return };
        if open.failure.is_some() {
            self.emitted_failures.insert(open.assignment.number);
        }
        let (end, at) = open.failure.unwrap_or((AssignmentEnd::Lost, at));
        let evidence = self.evidence(Open { has_gap: true, ..open });
        // Drop the reports. The lines may continue into a later assignment, whose reports would be
        // mistaken for this assignment's.
        let coverage = evidence.coverage.min(Measured::WithoutData);
        let evidence = Evidence { reading: Reading::default(), coverage, ..evidence };
        (self.emit)(WorkerEvent::Ended { end, at, evidence, nothing_pending: false });
    }

    fn evidence(&self, Open { assignment, capture, has_gap, .. }: Open) -> Evidence {
        let whole = !has_gap && capture.size < ROTATION_RISK;
        let path = self.path(&assignment);
        let mut evidence =
            self.collector.evidence(capture, path.as_deref(), Some(assignment.tests[0]), whole);
        if self.own.is_measuring_coverage()
            && self
                .collector
                .plan
                .part(self.part)
                .framework
                .as_ref()
                .is_some_and(FrameworkConfig::has_resident)
        {
            evidence.coverage = Measured::WithoutData;
        }
        // Artifacts are fetched when the worker ends, and a report links only to artifacts that
        // arrived.
        Evidence { artifacts: self.collector.plan.part(self.part).artifacts.is_some(), ..evidence }
    }
}
