//! A seeded simulation of the engine against a model cluster.
//!
//! Events are dropped, repeated, delayed and reordered; lists are stale; creates are unclear or land
//! late; pods are evicted and nodes lost; and the driver dies between any two effects. Set
//! `TESTJOBS_SEEDS=FROM..TO` to try other seeds, or to trace one.

mod checks;
mod model;
mod scenario;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};

use self::model::{Mishap, Model};
use self::scenario::Scenario;
use super::{Effect, Engine, Evidence, Input, Namer, Refusal, Snapshot};
use crate::record::Ledger;
use crate::time::since;

const STEP: Duration = Duration::from_millis(500);
const LIST_PAUSE: Duration = Duration::from_secs(8);

/// Mishaps end after this long, so that the run can.
const STORM: Duration = Duration::from_mins(1);
const LONGEST_RUN: Duration = Duration::from_mins(30);

enum Message {
    /// On its way to the cluster, from the driver with this number. It lands even if that dies.
    Request(u32, Effect),
    Reply(Input),
}

struct World {
    rng: SmallRng,
    scenario: Scenario,
    model: Model,
    stored: Ledger,
    start: Timestamp,
    now: Timestamp,
    /// By arrival, and then by sending.
    network: BTreeMap<(Timestamp, u32), Message>,
    sent: u32,
    driver: u32,
    last_list: Option<Snapshot>,
    /// How often things go wrong, and how often a watch event is lost.
    rate: f64,
    loss: f64,
    /// The UIDs of Jobs made by a request that its sender had stopped waiting for.
    late: BTreeSet<String>,
    /// By name, the UID of the first Job to have it.
    first_uids: BTreeMap<String, String>,
    trace: bool,
}

impl World {
    fn new(seed: u64, batched: bool, trace: bool) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let scenario = Scenario::random(batched, &mut rng);
        let mut model = Model::default();
        model.sidecars = rng.random_bool(0.2);
        model.job_quota = rng.random_bool(0.15).then_some(2);
        let start = Timestamp::from_second(1_800_000_000).unwrap();
        Self {
            stored: Ledger::new(scenario.plan.clone()),
            rate: *[0.0, 0.02, 0.05, 0.1].choose(&mut rng).unwrap(),
            loss: *[0.0, 0.2, 0.6, 1.0].choose(&mut rng).unwrap(),
            rng,
            scenario,
            model,
            start,
            now: start,
            network: BTreeMap::new(),
            sent: 0,
            driver: 0,
            last_list: None,
            late: BTreeSet::new(),
            first_uids: BTreeMap::new(),
            trace,
        }
    }

    fn run(mut self) {
        while self.stored.finished_at().is_none() {
            self.drive();
            // Nobody drives for a while. The next one to do so fences off the last one's writes.
            for _ in 0..self.rng.random_range(0..40) {
                self.pass_time();
                while self.receive().is_some() {}
            }
            self.driver += 1;
            self.network.retain(|_, message| {
                !matches!(message, Message::Reply(_) | Message::Request(_, Effect::Store(_)))
            });
        }
        for _ in 0..80 {
            self.pass_time();
            while self.receive().is_some() {}
        }
        self.check_end();
    }

    /// Until the run ends or the driver dies.
    fn drive(&mut self) {
        let mut ledger = self.stored.clone();
        let namer = Namer { run: "run".parse().unwrap(), record_uid: "uid".into() };
        let mut engine = Engine::new(&mut ledger, namer, self.start, self.now);
        self.last_list = None;
        let mut inputs = vec![Input::Listed(self.list())];
        let mut listed_at = self.now;
        while engine.ledger().finished_at().is_none() {
            for input in inputs.into_iter().chain([Input::Tick]) {
                self.note(|| format!("{input:?}"));
                for effect in engine.step(input, self.now) {
                    if self.happens(0.2) {
                        return self.note(|| "the driver dies".into());
                    }
                    self.note(|| format!("    {effect:?}"));
                    self.check_effect(&effect);
                    self.request(effect);
                }
            }
            self.pass_time();
            if since(listed_at, self.now) >= LIST_PAUSE {
                listed_at = self.now;
                self.request(Effect::List);
            }
            inputs = std::iter::from_fn(|| self.receive()).collect();
            inputs.extend(self.happens(0.02).then_some(Input::Cancel));
        }
    }

    fn pass_time(&mut self) {
        use Mishap::{DeleteJob, Evict, ForceDelete, KubeletEvict, LoseNode, OrphanPod, Suspend};
        self.now += STEP;
        assert!(since(self.start, self.now) < LONGEST_RUN, "the run does not end");
        if self.happens(1.5)
            && let Some(job) = self.model.jobs.keys().choose(&mut self.rng).cloned()
        {
            let all =
                [Evict, Evict, KubeletEvict, ForceDelete, LoseNode, DeleteJob, OrphanPod, Suspend];
            let mishap = *all.choose(&mut self.rng).unwrap();
            self.note(|| format!("{mishap:?} {job}"));
            self.model.inflict(mishap, &job, self.now);
        }
        self.model
            .advance(self.now, &mut self.rng, |test| self.scenario.behaviour(test, &self.stored));
        for event in std::mem::take(&mut self.model.events) {
            if self.happens(1.0) {
                self.send(Message::Reply(event.clone()), 30_000);
            }
            if !self.rng.random_bool(self.loss) {
                self.reply(event);
            }
        }
    }

    /// The next input that has arrived. Requests that have arrived take effect on the way.
    fn receive(&mut self) -> Option<Input> {
        loop {
            match self.network.first_entry().filter(|entry| entry.key().0 <= self.now)?.remove() {
                Message::Reply(input) => return Some(input),
                Message::Request(driver, effect) => {
                    let awaited = driver == self.driver;
                    if let Some(answer) = self.apply(effect, awaited).filter(|_| awaited) {
                        self.reply(answer);
                    }
                }
            }
        }
    }

    fn request(&mut self, effect: Effect) {
        if let Effect::Create { job, .. } = &effect
            && self.happens(2.0)
        {
            self.reply(Input::Created(job.clone(), Err(Refusal::NoAnswer)));
            if self.rng.random_bool(0.7) {
                self.send(Message::Request(u32::MAX, effect), 6000);
            }
            return;
        }
        let most = if self.happens(1.0) { 4000 } else { 0 };
        self.send(Message::Request(self.driver, effect), most);
    }

    fn reply(&mut self, input: Input) {
        let most = if self.happens(2.0) { 6000 } else { 0 };
        self.send(Message::Reply(input), most);
    }

    fn send(&mut self, message: Message, most_millis: u64) {
        self.sent += 1;
        let arrival = self.now + Duration::from_millis(self.rng.random_range(0..=most_millis));
        self.network.insert((arrival, self.sent), message);
    }

    fn apply(&mut self, effect: Effect, awaited: bool) -> Option<Input> {
        Some(match effect {
            Effect::Create { job, tests, .. } => {
                let is_new = !self.model.jobs.contains_key(&job);
                let created = self.model.create(&job, &tests, self.now);
                self.late.extend(
                    created.iter().filter(|_| is_new && !awaited).map(|job| job.uid.clone()),
                );
                if let Some(created) = &created {
                    self.first_uids.entry(job.clone()).or_insert_with(|| created.uid.clone());
                }
                Input::Created(job, created.ok_or(Refusal::Quota("exceeded quota".into())))
            }
            Effect::List => Input::Listed(self.list()),
            Effect::Inspect { job } => {
                Input::Inspected(job.clone(), self.model.snapshot(Some(&job), self.now))
            }
            Effect::Diagnose => Input::Diagnosed(Vec::new()),
            Effect::Collect { job, pod, .. } => {
                let pod = self.model.pod(&pod.name);
                let lost = pod.gone || pod.node_lost_at.is_some();
                let reports = if lost || self.scenario.plan.framework.is_none() {
                    Vec::new()
                } else {
                    pod.reports.clone()
                };
                Input::Collected(
                    job,
                    Evidence {
                        log: !lost,
                        log_incomplete: lost,
                        reading: crate::framework::Reading { reports, ..Default::default() },
                        ..Evidence::default()
                    },
                )
            }
            Effect::Store(entries) => {
                for entry in entries {
                    self.check_entry(&entry);
                    self.stored.apply(entry).unwrap();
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
            Effect::Nudge { .. }
            | Effect::Follow { .. }
            | Effect::Release { .. }
            | Effect::Notify(_) => return None,
        })
    }

    /// Sometimes what the last one showed, passed off as new.
    fn list(&mut self) -> Snapshot {
        let stale = self.happens(2.0);
        let list = self
            .last_list
            .take()
            .filter(|_| stale)
            .unwrap_or_else(|| self.model.snapshot(None, self.now));
        self.last_list = Some(list.clone());
        Snapshot { as_of: self.now, ..list }
    }

    fn happens(&mut self, weight: f64) -> bool {
        since(self.start, self.now) < STORM && self.rng.random_bool(self.rate * weight)
    }

    fn note(&self, text: impl FnOnce() -> String) {
        if self.trace {
            println!("{:7.1} {}", since(self.start, self.now).as_secs_f64(), text());
        }
    }
}

fn simulate(default: Range<u64>, batched: bool) {
    let given = std::env::var("TESTJOBS_SEEDS").ok().map(|range| {
        let (from, to) = range.split_once("..").unwrap();
        from.parse().unwrap()..to.parse().unwrap()
    });
    let seeds = given.unwrap_or(default);
    let trace = seeds.end - seeds.start == 1;
    for seed in seeds {
        let result = std::panic::catch_unwind(|| World::new(seed, batched, trace).run());
        assert!(result.is_ok(), "trace it with TESTJOBS_SEEDS={seed}..{}", seed + 1);
    }
}

#[test]
fn every_test_gets_one_true_verdict_whatever_breaks() {
    simulate(0..2000, false);
}

#[test]
fn every_batched_test_gets_one_true_verdict_whatever_breaks() {
    simulate(0..1500, true);
}
