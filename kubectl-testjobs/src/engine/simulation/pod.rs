//! A model of one pod and its kubelet.

use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::process::{Act, Process, Reaction};
use crate::engine::Input;
use crate::model::{Cause, Reason, since};
use crate::observe::{Container, Interrupter, Interruption, JobView, PodView, Termination};

pub const GRACE: Duration = Duration::from_secs(10);

/// A pending stop of a pod's containers, and when the stop began.
#[derive(Clone, Debug)]
pub struct Kill {
    pub at: Timestamp,
    /// An interruption by the kubelet or a deadline, which shows only with the pod's final phase.
    pub late_interruption: Option<Interruption>,
}

/// How a worker's container is to end. The model of the worker sets this.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorkerEnd {
    pub code: Option<i32>,
    pub out_of_memory: bool,
}

#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct Pod {
    pub view: PodView,
    pub process: Process,
    /// The `imageID` that the pod's status shows once the test has started.
    pub image_id: Option<String>,
    pub node_lost_at: Option<Timestamp>,
    /// Whether Kubernetes evicts the pod from a lost node. Kubernetes does not when most nodes are
    /// down.
    pub evicted_if_lost: bool,
    /// The pod has the condition `DisruptionTarget`.
    pub disrupted: bool,
    pub gone: bool,
    /// Set only if the stop began before the pod's final phase.
    pub kill: Option<Kill>,
    pub worker: Option<WorkerEnd>,
    /// This entry stands for a worker's assignment, and log rotation removed part of that
    /// assignment's log.
    pub rotated: bool,
    /// When the pod's Job was deleted without it. The pod runs on.
    pub orphaned_at: Option<Timestamp>,
    deleting: bool,
    next_change: Timestamp,
}

/// Truncates a time to whole seconds, as the API does.
pub fn stamp(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap()
}

fn after(now: Timestamp, rng: &mut SmallRng, most_millis: u64) -> Timestamp {
    now + Duration::from_millis(rng.random_range(0..=most_millis))
}

impl Pod {
    pub fn new(job: &JobView, uid: u32, process: Process, now: Timestamp) -> Self {
        let view = PodView {
            name: format!("{}-{uid}", job.name),
            uid: uid.to_string(),
            job: job.name.clone(),
            job_uid: job.uid.clone(),
            created: stamp(now),
            node: Some("node".into()),
            grace: GRACE,
            ..PodView::default()
        };
        Self {
            view,
            process,
            image_id: None,
            node_lost_at: None,
            evicted_if_lost: true,
            disrupted: false,
            gone: false,
            worker: job.worker.map(|_| WorkerEnd::default()),
            rotated: false,
            orphaned_at: None,
            deleting: false,
            kill: None,
            next_change: now,
        }
    }

    pub fn is_running(&self) -> bool {
        !self.gone
            && !self.view.over
            && (self.view.others_running || !matches!(self.view.test, Container::Ended(_)))
    }

    pub fn is_at_rest(&self, now: Timestamp) -> bool {
        self.next_change > now || (self.view.over && !self.deleting)
    }

    /// Applies a change, and returns the watch event if the change is visible.
    pub fn change(&mut self, change: impl FnOnce(&mut Self)) -> Option<Input> {
        let before = self.view.clone();
        change(self);
        let event = if self.gone { Input::PodDeleted } else { Input::Pod };
        (self.gone || self.view != before).then(|| event(Box::new(self.view.clone())))
    }

    pub fn evict(&mut self, reason: &str, now: Timestamp) {
        self.disrupted |= !self.view.over;
        self.delete(reason, now);
    }

    pub fn delete(&mut self, reason: &str, now: Timestamp) {
        if self.view.over {
            return self.force_delete(now);
        }
        self.deleting = true;
        self.view.interruption.get_or_insert(Interruption {
            by: Interrupter::Api,
            at: Some(stamp(now)),
            cause: Cause::new(reason, ""),
        });
        self.kill.get_or_insert(Kill { at: now, late_interruption: None });
        self.next_change = now;
    }

    /// Removes the pod at once. This erases the time of an earlier delete, unless a
    /// `DisruptionTarget` condition records that time.
    pub fn force_delete(&mut self, now: Timestamp) {
        let unknown =
            Interruption { by: Interrupter::Api, at: None, cause: Cause::new(Reason::Evicted, "") };
        let interruption = self.view.interruption.get_or_insert(unknown);
        interruption.at = interruption.at.filter(|_| self.disrupted);
        if !self.view.over {
            self.kill.get_or_insert(Kill { at: now, late_interruption: None });
        }
        self.gone = true;
    }

    /// Stops the pod in a way that shows only with its final phase.
    pub fn stop_quietly(&mut self, by: Interrupter, now: Timestamp) {
        if !self.view.over {
            self.disrupted |= by == Interrupter::Kubelet;
            let late_interruption =
                Some(Interruption { by, at: None, cause: Cause::new(Reason::Evicted, "") });
            self.kill.get_or_insert(Kill { at: now, late_interruption });
            self.next_change = now;
        }
    }

    pub fn advance(&mut self, sidecars: bool, now: Timestamp, rng: &mut SmallRng) {
        self.next_change = after(now, rng, 1500);
        if let Some(lost_at) = self.node_lost_at {
            if !self.view.over && since(lost_at, now) > Duration::from_secs(10) {
                self.view.node_silent = matches!(self.view.test, Container::Running(_));
                if self.evicted_if_lost && since(lost_at, now) > Duration::from_secs(25) {
                    self.evict("Lost", now);
                }
            }
            return;
        }
        match (&self.view.test, self.kill.clone()) {
            _ if self.view.over && self.deleting => self.force_delete(now),
            _ if self.view.over => {}
            (Container::Waiting, None) => {
                self.view.test = Container::Running(stamp(now));
                self.view.image_id.clone_from(&self.image_id);
                (self.view.others_running, self.view.others_open) = (sidecars, sidecars);
                self.view.others = Vec::from_iter(sidecars.then(|| "sidecar".into()));
            }
            (Container::Running(_), None) => {
                self.next_change = after(now, rng, 700);
                if let Some(code) = self.worker.map_or_else(|| self.process.step(now), |it| it.code)
                {
                    self.exit(code, now);
                }
            }
            (Container::Running(_), Some(kill))
                if since(kill.at, now) < GRACE / 2 && rng.random_bool(0.3) => {}
            (Container::Running(_), Some(_)) => {
                let all = [Reaction::Dies, Reaction::ClaimsPass, Reaction::ReportsFailure];
                let all = if self.worker.is_some() { &all[..1] } else { &all };
                let own = self.worker.and_then(|worker| worker.code);
                let code = own.unwrap_or_else(|| self.process.stop(*all.choose(rng).unwrap(), now));
                self.exit(code, now);
                (self.view.others_running, self.view.others_open) = (false, false);
            }
            (Container::Ended(_), None) if self.view.others_running => {}
            (_, kill) => {
                (self.view.over, self.view.others_running, self.view.others_open) =
                    (true, false, false);
                self.view.interruption =
                    kill.and_then(|kill| kill.late_interruption).or(self.view.interruption.take());
            }
        }
    }

    fn exit(&mut self, code: i32, now: Timestamp) {
        let Container::Running(started) = self.view.test else { unreachable!() };
        let out_of_memory =
            self.worker.map_or(self.process.did(Act::OutOfMemory), |it| it.out_of_memory);
        // The model notices a worker's exit at the pod's next change, which is later.
        let own_exit = self.worker.and(self.process.own_exit).filter(|&(own, _)| own == code);
        self.view.test = Container::Ended(Termination {
            code,
            reason: if out_of_memory { "OOMKilled" } else { "" }.into(),
            message: String::new(),
            started: Some(started),
            finished: Some(stamp(own_exit.map_or(now, |(_, at)| at))),
        });
    }
}
