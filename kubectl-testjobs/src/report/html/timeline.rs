//! Where a run's time went: tests waiting for a slot, Jobs starting, and containers running.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fmt::Write;

use jiff::Timestamp;

use crate::model::{Attempt, Run, Verdict};

/// The chart's width in its own units. It is stretched to fit the page.
pub const WIDTH: f64 = 1000.0;

/// The height of the chart of waiting tests, in its own units.
const QUEUE_HEIGHT: f64 = 100.0;

/// Seconds from the start of the run, in order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Phases {
    pub created: f64,
    pub started: f64,
    pub finished: f64,
}

/// One Job, in the lane where it fits.
pub struct Bar {
    pub phases: Phases,
    pub lane: u32,
    /// The position in the run of its test, or of the worst of its batch.
    pub test: usize,
    pub verdict: Option<Verdict>,
    pub batched: usize,
}

pub struct Timeline {
    origin: Timestamp,
    pub seconds: f64,
    pub bars: Vec<Bar>,
    pub lanes: u32,
    /// When each test's first Job was created, in order. A test that got none waits to the end.
    waits: Vec<f64>,
}

impl Timeline {
    /// `None` if no Job was created.
    pub fn of(run: &Run) -> Option<Self> {
        let attempts = || run.tests.iter().flat_map(|test| &test.attempts);
        let first = attempts().filter_map(|a| a.created_at.or(a.started_at)).min()?;
        let origin = run.started_at.map_or(first, |started| started.min(first));
        let mut timeline =
            Self { origin, seconds: 1.0, bars: Vec::new(), lanes: 0, waits: Vec::new() };
        timeline.add_bars(run);
        let ends = timeline.bars.iter().map(|bar| bar.phases.finished);
        let end = run.finished_at.map(|at| timeline.since_start(at));
        timeline.seconds = ends.chain(end).fold(1.0, f64::max);
        timeline.assign_lanes();
        let first_phases = run.tests.iter().map(|test| timeline.phases(test.attempts.first()?));
        timeline.waits = first_phases.map(|p| p.map_or(timeline.seconds, |p| p.created)).collect();
        timeline.waits.sort_by(f64::total_cmp);
        Some(timeline)
    }

    /// The clocks of client, server and node differ, so each time is held to the one before it.
    pub fn phases(&self, attempt: &Attempt) -> Option<Phases> {
        let created = self.since_start(attempt.created_at.or(attempt.started_at)?);
        let after = |at: Option<Timestamp>, earlier: f64| {
            at.map_or(earlier, |at| self.since_start(at).max(earlier))
        };
        // A pod that never started spent all its time starting.
        let started = after(attempt.started_at.or(attempt.finished_at), created);
        Some(Phases { created, started, finished: after(attempt.finished_at, started) })
    }

    fn since_start(&self, at: Timestamp) -> f64 {
        at.duration_since(self.origin).as_secs_f64()
    }

    fn add_bars(&mut self, run: &Run) {
        let mut by_job = HashMap::new();
        for (test, result) in run.tests.iter().enumerate() {
            for attempt in &result.attempts {
                let Some(phases) = self.phases(attempt) else { continue };
                let next = self.bars.len();
                let index = attempt.job.as_ref().map_or(next, |j| *by_job.entry(j).or_insert(next));
                if index == next {
                    self.bars.push(Bar {
                        phases,
                        lane: 0,
                        test,
                        verdict: attempt.verdict,
                        batched: 0,
                    });
                    continue;
                }
                let bar = &mut self.bars[index];
                bar.batched += 1;
                if super::urgency(attempt.verdict) < super::urgency(bar.verdict) {
                    (bar.test, bar.verdict) = (test, attempt.verdict);
                }
            }
        }
    }

    fn assign_lanes(&mut self) {
        self.bars.sort_by(|a, b| a.phases.created.total_cmp(&b.phases.created));
        // Times are never negative, so their bits sort as they do.
        let mut free_at = BinaryHeap::new();
        for bar in &mut self.bars {
            bar.lane = match free_at.peek() {
                Some(&Reverse((end, lane))) if end <= bar.phases.created.to_bits() => {
                    free_at.pop();
                    lane
                }
                _ => {
                    self.lanes += 1;
                    self.lanes - 1
                }
            };
            free_at.push(Reverse((bar.phases.finished.to_bits(), bar.lane)));
        }
    }

    pub fn x(&self, seconds: f64) -> f64 {
        seconds / self.seconds * WIDTH
    }

    /// A rectangle in a lane, as SVG path data. Even an instant is wide enough to see.
    pub fn rectangle(&self, lane: u32, from: f64, to: f64) -> String {
        let (x, width) = (self.x(from), (self.x(to - from) - 0.5).max(1.0));
        format!("M{x:.1} {lane}h{width:.1}v.82H{x:.1}z")
    }

    /// One SVG path for each colour, failures on top, so that drawing stays quick at any size.
    pub fn paths(&self) -> Vec<(String, String)> {
        let mut starting = String::new();
        let mut running: BTreeMap<_, String> = BTreeMap::new();
        for Bar { phases, lane, verdict, .. } in &self.bars {
            starting.push_str(&self.rectangle(*lane, phases.created, phases.started));
            let path = running.entry((Reverse(super::urgency(*verdict)), *verdict)).or_default();
            path.push_str(&self.rectangle(*lane, phases.started, phases.finished));
        }
        let running = running.into_iter().map(|((_, verdict), path)| (super::word(verdict), path));
        [("starting".into(), starting)].into_iter().chain(running).collect()
    }

    /// The number of tests that wait for a slot, over time, as SVG path data.
    pub fn queue(&self) -> String {
        let step = QUEUE_HEIGHT / count(self.waits.len());
        let mut path = format!("M0 {QUEUE_HEIGHT}V0");
        let mut left = 0;
        for together in self.waits.chunk_by(|a, b| self.x(*a).round() >= self.x(*b).round()) {
            left += together.len();
            let _ = write!(path, "H{:.0}V{:.1}", self.x(together[0]), count(left) * step);
        }
        path
    }

    /// Round times for the axis.
    pub fn ticks(&self) -> Vec<f64> {
        let steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600];
        let step = steps.into_iter().map(f64::from).find(|step| self.seconds / step <= 8.0);
        let step = step.unwrap_or_else(|| (self.seconds / 8.0 / 86_400.0).ceil() * 86_400.0);
        (0..8).map(|n| f64::from(n) * step).filter(|at| *at < self.seconds * 0.96).collect()
    }

    pub fn median_wait(&self) -> f64 {
        self.waits.get(self.waits.len() / 2).copied().unwrap_or_default()
    }

    /// Over all Jobs.
    pub fn starting_seconds(&self) -> f64 {
        self.bars.iter().map(|bar| bar.phases.started - bar.phases.created).sum()
    }

    /// Over all Jobs.
    pub fn running_seconds(&self) -> f64 {
        self.bars.iter().map(|bar| bar.phases.finished - bar.phases.started).sum()
    }
}

fn count(n: usize) -> f64 {
    u32::try_from(n).unwrap_or(u32::MAX).into()
}
