//! Decides how much work goes into a batch that runs as a Job.
//!
//! A slot is room for one running Job under `--parallelism`. Large batches save pods and start-up
//! time, and small batches keep all slots busy until the end of the run.

use super::estimator::{Estimator, number};
use crate::model::{Batch, Plan, TestId};

/// While all slots are busy, less work than this is not worth the start of another pod.
const MIN_BATCH_SECONDS: f64 = 5.0;
/// A batch should also take at least this many times the framework's start-up time, imports
/// included.
const MIN_BATCH_START_UPS: f64 = 4.0;

/// How long a control plane with default settings takes to process each Job.
const JOB_SECONDS: f64 = 0.3;

/// How many slots are free, including the slot that the next batch will fill.
#[derive(Clone, Copy, Debug)]
pub enum Slots {
    /// Each slot gets another batch when its batch has finished.
    Sliding(usize),
    /// These slots get one batch each, and no batch follows.
    Last(usize),
}

/// Sizes the batches of the tests that wait for a Job.
#[derive(Debug)]
pub struct BatchSizer {
    pub estimator: Estimator,
    /// How long the whole plan should take, if the plan has timings.
    planned_seconds: Option<f64>,
}

impl BatchSizer {
    pub fn new(plan: &Plan) -> Self {
        let estimator = Estimator::with_timings(&plan.tests);
        let planned_seconds = estimator.mean_seconds().map(|mean| mean * number(plan.tests.len()));
        Self { estimator, planned_seconds }
    }

    /// How much work the batch that begins with `first` may hold, as measured by
    /// [`Estimator::work`].
    pub fn budget(&self, plan: &Plan, first: TestId, slots: Slots) -> f64 {
        let parallelism = f64::from(plan.settings.parallelism.get());
        match (plan.batch(first), slots, self.planned_seconds) {
            (Batch::Auto, ..) => self.automatic(plan, first, slots),
            // The longest tests come first, so a limit on the count alone would put them all in one
            // batch.
            (Batch::Fixed(_), Slots::Sliding(_), Some(seconds)) => {
                (seconds / parallelism).max(MIN_BATCH_SECONDS)
            }
            (Batch::Fixed(_), ..) => f64::INFINITY,
        }
    }

    /// The budget for `--batch auto`. With sliding slots, each batch takes half of one slot's share
    /// of the remaining work. Batches start large, which saves pods, and end small, so that the
    /// slots finish together.
    fn automatic(&self, plan: &Plan, first: TestId, slots: Slots) -> f64 {
        let (idle, shares, tests) = match slots {
            Slots::Sliding(idle) => {
                (idle, 2.0 * f64::from(plan.settings.parallelism.get()), number(plan.tests.len()))
            }
            Slots::Last(idle) => (idle, number(idle), self.estimator.untimed_tests().into()),
        };
        let Some(left) = self.estimator.seconds_left() else { return (tests / shares).ceil() };
        // Rounding can make the estimate slightly less than the sum of the waiting tests.
        let left = left + 0.001;
        let start_up = self.estimator.start_up_seconds().unwrap_or(0.0);
        let worth_a_pod = MIN_BATCH_SECONDS.max(MIN_BATCH_START_UPS * start_up);
        // Free slots start in parallel, so only the control plane's speed limits how finely their
        // work is split. The square root is the size at which batches can still finish together,
        // although each starts `JOB_SECONDS` after the previous batch.
        let spread = (left / number(idle)).max((2.0 * left * JOB_SECONDS).sqrt());
        // An interruption costs a whole batch, so no batch is planned to take very long.
        (left / shares).max(worth_a_pod.min(spread)).min(plan.timeout(first).as_secs_f64() / 2.0)
    }
}
