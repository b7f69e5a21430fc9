//! Connects to a worker when its pod is running, and stops a worker that takes too long in any
//! state.

use std::time::Duration;

use super::worker::{Origin, State, Worker};
use super::{Context, PoolEffect};
use crate::engine::protocol::Effect;
use crate::model::{Cause, End, Reason, since};
use crate::observe::{Container, JobState};
use crate::worker::{COLLECTING, Command};

/// A worker that does not act on a command for this long has lost its connection to the driver.
const UNRESPONSIVE: Duration = Duration::from_secs(20);

/// How long a worker may take to start up or to exit before the user is told.
const SLOW: Duration = Duration::from_secs(25);

/// How long a borrowed worker's assignment may continue after the run is stopped.
const LAST_ASSIGNMENT: Duration = Duration::from_millis(1500);

impl Worker {
    /// Does what the current time and the state of the pod require, for a worker whose Job has not
    /// ended.
    pub(super) fn check(&mut self, seen: &JobState, cx: &mut Context<'_, '_>) {
        if cx.dispatcher.ledger().stop().is_some() && seen.test_is_open() {
            return self.cancel(cx);
        }
        let pod = seen.pods().next_back();
        let is_unused = match self.origin {
            Origin::Inherited { caught_up_at: Some(_), was_attached } => !was_attached,
            Origin::Inherited { .. } => {
                pod.is_none_or(|pod| !pod.view.has_log() || pod.view.test == Container::Waiting)
            }
            Origin::Owned | Origin::Borrowed => false,
        };
        if is_unused {
            return cx.ask(&self.job, PoolEffect::Discard);
        }
        let Some(pod) = pod.filter(|pod| pod.test_is_running()).map(|pod| &pod.view) else {
            return;
        };
        if self.state == State::Pending {
            let attach = !self.is_inherited();
            self.enter(if attach { State::Starting } else { State::Leaving }, cx.now);
            let (job, part, pod) = (self.job.clone(), self.id.part, Box::new(pod.clone()));
            cx.ask(&self.job, PoolEffect::Perform(Effect::Connect { job, part, pod, attach }));
        }
        if pod.interruption.is_some() && self.is_available() {
            self.enter(State::Draining { error: None }, cx.now);
        }
        // While the pod is being stopped or its node is silent, a worker's silence proves nothing.
        if pod.interruption.is_none()
            && !pod.node_silent
            && let Some(effect) = self.overdue(cx)
        {
            cx.ask(&self.job, effect);
        }
    }

    /// The effect that warns about or stops the worker, if the worker has taken too long.
    fn overdue(&mut self, cx: &Context<'_, '_>) -> Option<PoolEffect> {
        let limit = cx.plan.part_timeout(self.id.part);
        if let Some(running) = &self.running {
            let is_late = since(running.progress_at.unwrap_or(running.since), cx.now) >= limit;
            return is_late.then(|| {
                self.stop(true);
                PoolEffect::End(End::TimedOut(Cause::timeout(limit)))
            });
        }
        let (waited, most) = (since(self.active_at, cx.now), limit.max(COLLECTING));
        let lost =
            |message: &str| PoolEffect::End(End::Interrupted(Cause::new(Reason::Lost, message)));
        let announce = |reason, message| PoolEffect::Announce(Cause::new(reason, message));
        let unresponsive = "the worker does not respond to the driver's commands";
        Some(match &self.state {
            State::Starting if waited >= most => {
                lost("the worker did not finish starting up in time")
            }
            State::Starting if waited >= SLOW => {
                announce(Reason::Starting, "a worker is still starting")
            }
            State::Ready { .. } if !self.prefetched.is_empty() && waited >= UNRESPONSIVE => {
                lost(unresponsive)
            }
            State::Draining { error } if waited >= UNRESPONSIVE => {
                lost(error.as_deref().unwrap_or(unresponsive))
            }
            State::Leaving if waited >= most => {
                PoolEffect::End(End::TimedOut(Cause::timeout(most)))
            }
            State::Leaving if waited >= SLOW => announce(
                Reason::Unfinished,
                "a worker has run its last test, but has not exited yet",
            ),
            _ => return None,
        })
    }

    /// Ends the worker because the run is stopped. A worker that is borrowed from `--watch` gets a
    /// moment to exit by itself, so that its pod can be used again.
    fn cancel(&mut self, cx: &mut Context<'_, '_>) {
        match (self.origin, &self.state) {
            (Origin::Borrowed, State::Pending | State::Starting) => {
                cx.ask(&self.job, PoolEffect::GiveBack)
            }
            (Origin::Borrowed, State::Ready { .. }) => self.drain(cx),
            (Origin::Borrowed, _) if since(self.active_at, cx.now) < LAST_ASSIGNMENT => {}
            _ => cx.ask(&self.job, PoolEffect::End(End::Cancelled)),
        }
    }

    /// Tells the worker to exit, and sends it no more assignments.
    pub(super) fn drain(&mut self, cx: &mut Context<'_, '_>) {
        self.enter(State::Draining { error: None }, cx.now);
        cx.send(&self.job, Command::Leave);
    }
}
