//! A model of one pod under its kubelet.

use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::process::{Act, Process, Reaction};
use crate::engine::Input;
use crate::model::{Cause, Reason, since};
use crate::observe::{Container, Interrupter, JobView, Mark, PodView, Termination};

pub const GRACE: Duration = Duration::from_secs(10);

/// What is to stop a pod's containers, and from when.
#[derive(Clone, Debug)]
pub struct Kill {
    pub at: Timestamp,
    /// The kubelet's marks show only with the final phase.
    pub late_mark: Option<Mark>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WorkerEnd {
    pub code: Option<i32>,
    pub out_of_memory: bool,
}

#[expect(clippy::struct_excessive_bools, reason = "independent facts, not one state")]
pub struct Pod {
    pub view: PodView,
    pub process: Process,
    /// It shows once the test has started.
    pub image_id: Option<String>,
    pub node_lost_at: Option<Timestamp>,
    /// Whether Kubernetes evicts it from a lost node, which it does not when most nodes are down.
    pub evicted_if_lost: bool,
    /// It has the condition `DisruptionTarget`.
    pub disrupted: bool,
    pub gone: bool,
    /// It is set only before the final phase.
    pub kill: Option<Kill>,
    pub worker: Option<WorkerEnd>,
    deleting: bool,
    next_change: Timestamp,
}

/// The API has only whole seconds.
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

    /// Returns the watch event, if there is one.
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
        self.view.mark.get_or_insert(Mark {
            by: Interrupter::Api,
            at: Some(stamp(now)),
            cause: Cause::new(reason, ""),
        });
        self.kill.get_or_insert(Kill { at: now, late_mark: None });
        self.next_change = now;
    }

    /// The last delete erases the time of the first, unless a condition holds it.
    pub fn force_delete(&mut self, now: Timestamp) {
        let unknown =
            Mark { by: Interrupter::Api, at: None, cause: Cause::new(Reason::Evicted, "") };
        let mark = self.view.mark.get_or_insert(unknown);
        mark.at = mark.at.filter(|_| self.disrupted);
        if !self.view.over {
            self.kill.get_or_insert(Kill { at: now, late_mark: None });
        }
        self.gone = true;
    }

    pub fn stop_quietly(&mut self, by: Interrupter, now: Timestamp) {
        if !self.view.over {
            self.disrupted |= by == Interrupter::Kubelet;
            let late_mark = Some(Mark { by, at: None, cause: Cause::new(Reason::Evicted, "") });
            self.kill.get_or_insert(Kill { at: now, late_mark });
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
                let code = self.process.stop(*all.choose(rng).unwrap(), now);
                self.exit(code, now);
                (self.view.others_running, self.view.others_open) = (false, false);
            }
            (Container::Ended(_), None) if self.view.others_running => {}
            (_, kill) => {
                (self.view.over, self.view.others_running, self.view.others_open) =
                    (true, false, false);
                self.view.mark = kill.and_then(|kill| kill.late_mark).or(self.view.mark.take());
            }
        }
    }

    fn exit(&mut self, code: i32, now: Timestamp) {
        let Container::Running(started) = self.view.test else { unreachable!() };
        let out_of_memory =
            self.worker.map_or(self.process.did(Act::OutOfMemory), |it| it.out_of_memory);
        self.view.test = Container::Ended(Termination {
            code,
            reason: if out_of_memory { "OOMKilled" } else { "" }.into(),
            message: String::new(),
            started: Some(started),
            finished: Some(stamp(now)),
        });
    }
}
