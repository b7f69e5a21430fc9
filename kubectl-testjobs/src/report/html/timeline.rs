//! Where a run's time went: tests waiting for a slot, Jobs starting, and containers running.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::fmt::Write;

use jiff::Timestamp;

use crate::model::{Attempt, Reason, Run, Verdict};

/// The chart's width in SVG units. The chart is stretched to fit the page.
pub const WIDTH: f64 = 1000.0;

/// The height of the chart of waiting tests, in SVG units.
const QUEUE_HEIGHT: f64 = 100.0;

/// A bar is long if it takes this share of the run.
const LONG: f64 = 0.15;

/// How many bars that did not pass get a label.
const LABELS: usize = 50;

/// The times of one attempt, in seconds from the start of the run. The three times never decrease.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Phases {
    pub created: f64,
    pub started: f64,
    pub finished: f64,
}

impl Phases {
    pub fn starting(self) -> f64 {
        self.started - self.created
    }

    pub fn testing(self) -> f64 {
        self.finished - self.started
    }
}

/// A bar in the chart: a Job, or one assignment of a worker.
pub struct Bar {
    pub phases: Phases,
    /// Whether this is an assignment. Its starting phase is then the worker's, and not its test's.
    pub on_worker: bool,
    /// How long after the run's start the bar got its slot, without its worker's start.
    pub waited: f64,
    pub lane: u32,
    /// The position in the run of the Job's test. For a batch, this is the test that was running
    /// when time ran out, or else the test with the worst verdict.
    pub test: usize,
    pub verdict: Option<Verdict>,
    /// Whether time ran out while `test` was running.
    pub stopped: bool,
    /// How many other tests the Job had.
    pub batched: usize,
    /// Whether the Job was the first attempt of its tests.
    pub first: bool,
}

impl Bar {
    /// When the time begins that counts for the bar's tests.
    pub fn begins(&self) -> f64 {
        if self.on_worker { self.phases.started } else { self.phases.created }
    }

    /// A batch's bar is named after the test with the lowest rank.
    fn rank(&self) -> (bool, u8) {
        (!self.stopped, super::urgency(self.verdict))
    }
}

pub struct Timeline {
    origin: Timestamp,
    pub seconds: f64,
    pub bars: Vec<Bar>,
    pub lanes: u32,
    pub jobs: usize,
    /// How long each test waited for a slot, sorted.
    waits: Vec<f64>,
    /// When each test's first Job was created, sorted. A test that got no Job waits until the end
    /// of the run.
    departures: Vec<f64>,
}

impl Timeline {
    /// `None` if no Job was created.
    pub fn of(run: &Run) -> Option<Self> {
        let attempts = run.tests.iter().flat_map(|test| test.into_owned().attempts);
        let first = attempts.filter_map(|a| a.created_at.or(a.started_at)).min()?;
        let origin = run.started_at.map_or(first, |started| started.min(first));
        let mut timeline = Self {
            origin,
            seconds: 1.0,
            bars: Vec::new(),
            lanes: 0,
            jobs: 0,
            waits: Vec::new(),
            departures: Vec::new(),
        };
        timeline.add_bars(run);
        let ends = timeline.bars.iter().map(|bar| bar.phases.finished);
        let end = run.finished_at.map(|at| timeline.since_start(at));
        timeline.seconds = ends.chain(end).fold(1.0, f64::max);
        timeline.assign_lanes();
        for times in [&mut timeline.waits, &mut timeline.departures] {
            for time in times.iter_mut() {
                *time = time.min(timeline.seconds);
            }
            times.sort_unstable_by(f64::total_cmp);
        }
        Some(timeline)
    }

    /// The clocks of the client, the server and the node differ, so each time is clamped to the
    /// previous time.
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

    /// How long each Job's pod took to start, by the Job's name.
    fn starts(&self, run: &Run) -> HashMap<String, f64> {
        let mut starts = HashMap::<_, f64>::new();
        for attempt in run.tests.iter().flat_map(|test| test.into_owned().attempts) {
            if let Some((phases, job)) = self.phases(&attempt).zip(attempt.job) {
                let start = starts.entry(job).or_default();
                *start = start.max(phases.starting());
            }
        }
        starts
    }

    fn add_bars(&mut self, run: &Run) {
        let (mut by_job, starts) = (HashMap::new(), self.starts(run));
        self.jobs = starts.len();
        // Only a worker's first assignment has the time at which the worker was created.
        let waited = |attempt: &Attempt, phases: Phases| {
            let job = attempt.job.as_ref().filter(|_| attempt.created_at.is_none());
            (phases.created - job.and_then(|it| starts.get(it)).unwrap_or(&0.0)).max(0.0)
        };
        for (test, result) in run.tests.iter().enumerate() {
            let first = result.attempts.first().and_then(|it| Some((it, self.phases(it)?)));
            self.departures.push(first.map_or(f64::INFINITY, |(_, phases)| phases.created));
            self.waits
                .push(first.map_or(f64::INFINITY, |(attempt, phases)| waited(attempt, phases)));
            for (earlier, attempt) in result.attempts.iter().enumerate() {
                let Some(phases) = self.phases(attempt) else { continue };
                let stopped = attempt.verdict == Some(Verdict::Timeout)
                    || attempt.reason == Some(Reason::Unfinished);
                let verdict = if stopped { Some(Verdict::Timeout) } else { attempt.verdict };
                let first = earlier == 0;
                let (on_worker, waited) = (attempt.worker.is_some(), waited(attempt, phases));
                let own = Bar {
                    phases,
                    on_worker,
                    waited,
                    lane: 0,
                    test,
                    verdict,
                    stopped,
                    batched: 0,
                    first,
                };
                let next = self.bars.len();
                let index = attempt
                    .execution()
                    .map_or(next, |it| *by_job.entry(it.clone()).or_insert(next));
                let Some(bar) = self.bars.get_mut(index) else {
                    self.bars.push(own);
                    continue;
                };
                bar.batched += 1;
                if own.rank() < bar.rank() {
                    *bar = Bar { batched: bar.batched, ..own };
                }
            }
        }
    }

    fn assign_lanes(&mut self) {
        self.bars.sort_by(|a, b| a.phases.created.total_cmp(&b.phases.created));
        // Times are never negative, so their bit patterns sort in the same order as their values.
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

    /// A rectangle in a lane, as SVG path data. The minimum width keeps an instant visible.
    pub fn rectangle(&self, lane: u32, from: f64, to: f64) -> String {
        let (x, width) = (self.x(from), (self.x(to - from) - 0.5).max(1.0));
        format!("M{x:.1} {lane}h{width:.1}v.82H{x:.1}z")
    }

    /// One SVG path for each colour, with failures on top. Few paths keep drawing fast for a run of
    /// any size.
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

    /// The verdicts of the bars, for the legend.
    pub fn verdicts(&self) -> Vec<(String, usize)> {
        super::tally(self.bars.iter().map(|bar| bar.verdict))
    }

    pub fn with_tooltips(&self) -> Vec<&Bar> {
        let few = self.bars.len() <= super::TOOLTIPS;
        let bars = self.bars.iter().filter(|bar| few || super::needs_attention(bar.verdict));
        bars.take(super::TOOLTIPS).collect()
    }

    /// The bars that get a label and take the focus: the longest that passed, and then those that did not.
    pub fn labelled(&self) -> Vec<&Bar> {
        let (troubled, mut long): (Vec<_>, Vec<_>) =
            self.bars.iter().partition(|bar| super::needs_attention(bar.verdict));
        long.retain(|bar| bar.phases.testing() >= self.seconds * LONG);
        long.sort_by(|a, b| b.phases.testing().total_cmp(&a.phases.testing()));
        long.into_iter().take(super::EXAMPLES).chain(troubled.into_iter().take(LABELS)).collect()
    }

    /// The CSS properties that put a bar's label over its testing phase.
    pub fn place(&self, bar: &Bar) -> String {
        let [left, width] =
            [bar.phases.started, bar.phases.testing()].map(|it| it / self.seconds * 100.0);
        let top = f64::from(bar.lane) / f64::from(self.lanes) * 100.0;
        format!("--x:{left:.2}%;--w:{width:.2}%;top:{top:.2}%")
    }

    pub fn stopped_batches(&self) -> Vec<&Bar> {
        self.bars.iter().filter(|bar| bar.stopped && bar.batched > 0).collect()
    }

    /// The number of tests that wait for a slot, over time, as SVG path data.
    pub fn queue(&self) -> String {
        let step = QUEUE_HEIGHT / count(self.departures.len());
        let mut path = format!("M0 {QUEUE_HEIGHT}V0");
        let mut left = 0;
        for together in self.departures.chunk_by(|a, b| self.x(*a).round() >= self.x(*b).round()) {
            left += together.len();
            let _ = write!(path, "H{:.0}V{:.1}", self.x(together[0]), count(left) * step);
        }
        path
    }

    /// Round times for the axis.
    pub fn ticks(&self) -> Vec<f64> {
        let steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600];
        let step = steps.into_iter().map(f64::from).find(|step| self.seconds / step <= 6.0);
        let step = step.unwrap_or_else(|| (self.seconds / 6.0 / 86_400.0).ceil() * 86_400.0);
        (0..6).map(|n| f64::from(n) * step).filter(|at| *at < self.seconds * 0.88).collect()
    }

    pub fn median_wait(&self) -> f64 {
        self.waits.get(self.waits.len() / 2).copied().unwrap_or_default()
    }

    pub fn longest_wait(&self) -> f64 {
        self.waits.last().copied().unwrap_or_default()
    }

    /// The share of the Jobs' time that went to starting, from 0 to 100.
    pub fn starting_percent(&self) -> f64 {
        let starting = self.starting_seconds();
        (100.0 * starting / (starting + self.testing_seconds()).max(f64::EPSILON)).round()
    }

    /// The total over all Jobs.
    pub fn starting_seconds(&self) -> f64 {
        self.bars.iter().map(|bar| bar.phases.starting()).sum()
    }

    /// The total over all Jobs.
    pub fn testing_seconds(&self) -> f64 {
        self.bars.iter().map(|bar| bar.phases.testing()).sum()
    }
}

fn count(n: usize) -> f64 {
    u32::try_from(n).unwrap_or(u32::MAX).into()
}
