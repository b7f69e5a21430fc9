//! The way between drivers and the model cluster, on which messages are lost, late and repeated.

use std::time::Duration;

use rand::RngExt;

use super::World;
use super::scenario::Obstruction;
use crate::engine::{Effect, Evidence, Input};
use crate::journal::Entry;
use crate::model::{Adjustment, TestId, Work, since};
use crate::observe::{JobView, Refusal, Snapshot};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// The sender of a request whose answer nobody waits for.
const NOBODY: u32 = u32::MAX;

/// Each has the number of the driver that it is from, or for.
pub enum Message {
    /// It lands even if its driver dies.
    Request(u32, Effect),
    Reply(u32, Input),
}

impl World {
    /// The inputs that have arrived. Requests that have arrived take effect on the way.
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

    pub(super) fn request(&mut self, driver: u32, effect: Effect) {
        if let Effect::Order { job, order } = effect {
            return self.order(driver, &job, &order);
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

    fn apply(&mut self, driver: u32, effect: Effect) -> Option<Input> {
        let holds = driver == self.holder;
        Some(match effect {
            Effect::Create { job, work, repeated } => {
                // A repeated create makes a second Job if the first is gone by the time it lands.
                let remade = repeated && self.made.contains(&job);
                let created = self.create(&job, work, !holds || remade);
                Input::Created(job, created)
            }
            Effect::List => Input::Listed(self.list()),
            Effect::Inspect { job } => {
                Input::Inspected(job.clone(), self.model.snapshot(Some(&job), self.now))
            }
            Effect::Diagnose => Input::Diagnosed(self.model.complaints()),
            Effect::Collect { job, pod, .. } => {
                Input::Collected(job, self.collect(&pod.name, holds))
            }
            Effect::CollectWorker { pod, .. } => {
                self.collect_worker(driver, &pod.name);
                return None;
            }
            Effect::Connect { .. } | Effect::Order { .. } => unreachable!("they keep their order"),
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
        let full = self.scenario.job_quota.is_some_and(|quota| self.model.jobs.len() >= quota);
        let text = String::from("refused");
        match self.obstruction() {
            Some(Obstruction::Denied) => return Err(Refusal::Denied(text)),
            Some(Obstruction::Unavailable) => return Err(Refusal::Unavailable(text)),
            Some(Obstruction::Blocked) => return Err(Refusal::Blocked(text)),
            Some(Obstruction::JobQuota) => return Err(Refusal::Quota(text)),
            // The run's own Jobs fill the quota, beside others that will not go.
            _ if full && self.rng.random_bool(0.5) => return Err(Refusal::Blocked(text)),
            _ if full => return Err(Refusal::Quota(text)),
            _ => {}
        }
        let created = self.model.create(job, work, self.now);
        self.made.insert(job.to_owned());
        if late {
            self.late.insert(created.uid.clone(), (job.to_owned(), self.now));
        }
        Ok(created)
    }

    /// A follower still has the log of a pod that is gone.
    fn collect(&mut self, name: &str, holds: bool) -> Evidence {
        let pod = self.model.pod(name);
        if (pod.gone || pod.node_lost_at.is_some()) && !self.followed.contains(name) {
            return Evidence { log_incomplete: true, ..Evidence::default() };
        }
        let mut evidence = Evidence { log: true, ..Evidence::default() };
        if self.scenario.plan.parts[0].framework.is_some() {
            evidence.reading = pod.process.log();
            if holds {
                self.note_shown_failures(name);
            }
        }
        evidence
    }

    fn store(&mut self, entry: Entry) {
        self.check_stop(&entry);
        if let Entry::Ended(job) = &entry {
            let own =
                |(_, pod): &mut (TestId, String)| super::oracle::process_name(job) == Some(pod);
            self.shown_failures.extend(self.pending_failures.extract_if(.., own));
        }
        self.stored.apply(entry).unwrap();
    }

    /// Sometimes what the last one showed, passed off as new.
    pub(super) fn list(&mut self) -> Snapshot {
        let stale = self.happens(2.0);
        let list = self.last_list.take().filter(|_| stale);
        let list = list.unwrap_or_else(|| self.model.snapshot(None, self.now));
        self.last_list = Some(list.clone());
        Snapshot { as_of: self.now, ..list }
    }
}
