//! The network between the drivers and the model cluster, on which messages are lost, delayed and
//! repeated. This file also applies each effect to the model.

use std::time::Duration;

use rand::RngExt;

use super::World;
use super::pod::Pod;
use super::scenario::Obstruction;
use super::witness::EvidenceKind;
use crate::engine::{Effect, Evidence, Input, Progress};
use crate::framework::Reading;
use crate::journal::Entry;
use crate::model::{Adjustment, Work, since};
use crate::observe::{JobView, Refusal, Snapshot};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The sender of a request whose answer nobody waits for.
const NOBODY: u32 = u32::MAX;

/// A message in flight, with the number of the driver that sent it or will receive it.
pub enum Message {
    /// A request takes effect even if its driver dies.
    Request(u32, Effect),
    Reply(u32, Input),
}

impl World {
    /// Applies the requests that have reached the cluster, and returns the inputs that have reached
    /// the drivers.
    pub(super) fn receive(&mut self) -> Vec<(u32, Input)> {
        let mut inputs = Vec::new();
        while let Some(entry) = self.network.first_entry().filter(|it| it.key().0 <= self.now) {
            match entry.remove() {
                Message::Reply(driver, input) => inputs.push((driver, input)),
                Message::Request(driver, effect) => {
                    if let Some(answer) = self.apply(driver, effect) {
                        self.reply(driver, answer);
                    }
                }
            }
        }
        inputs
    }

    /// Sends a driver's effect to the cluster, perhaps late or with its answer lost.
    pub(super) fn request(&mut self, driver: u32, effect: Effect) {
        if let Effect::Collect { pod, .. } | Effect::CollectWorker { pod, .. } = &effect
            && driver == self.holder
        {
            self.witness.decide(&pod.name);
            if self.is_overdue(self.model.pod(&pod.name)) && pod.interruption.is_none() {
                self.witness.give(&pod.name, EvidenceKind::Overdue);
            }
        }
        if let Effect::Send { job, command } = effect {
            return self.command(driver, &job, &command);
        } else if let Effect::Connect { pod, attach, .. } = effect {
            return self.connect(driver, &pod.name, attach);
        } else if let Effect::Adjust(Adjustment::Pin { digest, .. }) = effect {
            self.pins.insert(driver, digest);
            return;
        } else if let Effect::Create { job, .. } = &effect {
            if !self.model.jobs.contains_key(job) {
                self.model.pinned.insert(job.clone(), self.pins.get(&driver).cloned());
            }
            let no_answer = Input::Created(job.clone(), Err(Refusal::NoAnswer));
            if self.obstruction() == Some(Obstruction::Unanswered) {
                return self.send_after(Message::Reply(driver, no_answer), REQUEST_TIMEOUT);
            } else if self.happens(2.0) {
                self.reply(driver, no_answer);
                if self.rng.random_bool(0.7) {
                    self.send(Message::Request(NOBODY, effect), 6000);
                }
                return;
            }
        }
        let most = if self.happens(1.0) { 4000 } else { 0 };
        self.send(Message::Request(driver, effect), most);
    }

    /// Sends the model's watch events to a driver.
    pub(super) fn publish(&mut self, driver: u32, events: &[Input]) {
        for event in events {
            if self.happens(1.0) {
                self.send(Message::Reply(driver, event.clone()), 30_000);
            }
            if !self.rng.random_bool(self.loss) {
                self.reply(driver, event.clone());
            }
        }
    }

    fn reply(&mut self, driver: u32, input: Input) {
        let most = if self.happens(2.0) { 6000 } else { 0 };
        self.send(Message::Reply(driver, input), most);
    }

    fn send(&mut self, message: Message, most_millis: u64) {
        let delay = Duration::from_millis(self.rng.random_range(0..=most_millis));
        self.send_after(message, delay);
    }

    pub(super) fn send_after(&mut self, message: Message, delay: Duration) {
        self.sent += 1;
        self.network.insert((self.now + delay, self.sent), message);
    }

    pub(super) fn obstruction(&self) -> Option<Obstruction> {
        self.scenario.obstruction_at(since(self.start, self.now))
    }

    /// Carries out an effect, and returns the answer if there is one.
    fn apply(&mut self, driver: u32, effect: Effect) -> Option<Input> {
        let holds = driver == self.holder;
        Some(match effect {
            Effect::Create { job, work, repeated } => {
                // A repeated create produces a second Job if the first Job is gone when the request
                // arrives.
                let recreated = repeated && self.created_jobs.contains(&job);
                let created = self.create(&job, work, !holds || recreated);
                Input::Created(job, created)
            }
            Effect::List => Input::Listed(self.list()),
            Effect::Inspect { job } => {
                Input::Inspected(job.clone(), self.model.snapshot(Some(&job), self.now))
            }
            Effect::Diagnose => Input::Diagnosed(self.model.warning_events()),
            Effect::Collect { job, pod, .. } => {
                Input::Collected(job, self.collect(&pod.name, holds))
            }
            Effect::CheckProgress { job, pod, .. } => {
                let log = self.readable_log(&pod.name);
                Input::Progress(
                    job,
                    log.map_or(Progress::Unknown, |it| {
                        it.last_line_at.map_or(Progress::NoTestBegan, Progress::At)
                    }),
                )
            }
            Effect::CollectWorker { pod, .. } => {
                self.collect_worker(driver, &pod.name);
                return None;
            }
            Effect::Connect { .. } | Effect::Send { .. } => {
                unreachable!("commands and connections bypass the network, to keep their order")
            }
            // The record's compare-and-swap fences off a driver that has been replaced.
            Effect::Store(_) if !holds => return None,
            Effect::Store(entries) => {
                for entry in entries {
                    self.store(entry);
                }
                Input::Stored
            }
            Effect::CollectRest { job, .. } => Input::CollectedRest(job),
            Effect::Remove { job, pods } => {
                self.model.delete_job(&job, self.now);
                for pod in pods {
                    self.model.force_delete(&pod, self.now);
                }
                Input::Removed(job)
            }
            Effect::RemoveOrphan { pod } => {
                self.model.force_delete(&pod, self.now);
                return None;
            }
            Effect::Stop { pod } => {
                self.model.stop(&pod, self.now);
                return None;
            }
            Effect::Follow { pod, .. } => {
                self.followed.extend(holds.then_some(pod.name));
                return None;
            }
            Effect::MergeCoverage => unreachable!("no simulated process measures coverage"),
            Effect::Adjust(_)
            | Effect::Nudge { .. }
            | Effect::Release { .. }
            | Effect::Notify(_) => return None,
        })
    }

    fn create(&mut self, job: &str, work: Work, late: bool) -> Result<JobView, Refusal> {
        if let Some(existing) = self.model.jobs.get(job) {
            return Ok(existing.view.clone());
        }
        let own = self.model.jobs.keys().filter(|job| !self.kept.contains(job));
        let full = self.scenario.job_quota.is_some_and(|quota| own.count() >= quota);
        let text = String::from("refused");
        match self.obstruction() {
            Some(Obstruction::Denied) => return Err(Refusal::Denied(text)),
            Some(Obstruction::Unavailable) => return Err(Refusal::Unavailable(text)),
            Some(Obstruction::Blocked) => return Err(Refusal::Blocked(text)),
            Some(Obstruction::JobQuota) => return Err(Refusal::Quota(text)),
            // The quota is full of the run's own Jobs and of other Jobs that will never be deleted.
            _ if full && self.rng.random_bool(0.5) => return Err(Refusal::Blocked(text)),
            _ if full => return Err(Refusal::Quota(text)),
            _ => {}
        }
        let created = self.model.create(job, work, self.now);
        self.created_jobs.insert(job.to_owned());
        if late {
            self.late.insert(created.uid.clone(), (job.to_owned(), self.now));
        }
        Ok(created)
    }

    /// Whether a process has made no progress for a whole timeout, and no disruption explains that.
    pub(super) fn is_overdue(&self, pod: &Pod) -> bool {
        let (process, host) = (&pod.process, self.host_of(pod));
        let is_undisrupted = self.model.disruptions_of(&host.view.job).next().is_none();
        let limit = self.scenario.plan.settings.test_timeout.saturating_sub(Duration::from_secs(2));
        is_undisrupted
            && process.own_exit.is_none()
            && process.performed.last().is_some_and(|it| since(it.1, self.now) >= limit)
    }

    /// The pod's log, if a driver can read it. A driver that was streaming the log still has it
    /// after the pod is gone.
    fn readable_log(&self, name: &str) -> Option<Reading> {
        let pod = self.model.pod(name);
        let is_there = !pod.gone && pod.node_lost_at.is_none();
        (is_there || self.followed.contains(name)).then(|| pod.process.log())
    }

    fn collect(&mut self, name: &str, holds: bool) -> Evidence {
        let Some(reading) = self.readable_log(name) else {
            return Evidence { log_incomplete: true, ..Evidence::default() };
        };
        let mut evidence = Evidence { log: true, ..Evidence::default() };
        if self.scenario.plan.parts[0].framework.is_some() {
            evidence.reading = reading;
            if holds {
                self.witness.give(name, EvidenceKind::Log);
            }
        }
        evidence
    }

    fn store(&mut self, entry: Entry) {
        self.check_stop(&entry);
        if let Entry::Ended(job) = &entry {
            self.witness.store(&job.name);
        }
        self.stored.apply(entry).unwrap();
    }

    /// Lists the Jobs and pods. Sometimes this returns the previous list with a new time, as a
    /// stale cache would.
    pub(super) fn list(&mut self) -> Snapshot {
        let stale = self.happens(2.0);
        let list = self.last_list.take().filter(|_| stale);
        let list = list.unwrap_or_else(|| self.model.snapshot(None, self.now));
        self.last_list = Some(list.clone());
        Snapshot { as_of: self.now, ..list }
    }
}
