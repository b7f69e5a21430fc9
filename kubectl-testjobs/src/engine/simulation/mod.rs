//! A seeded simulation of the engine against a model cluster.
//!
//! Events are dropped, repeated, delayed and reordered; lists are stale; creates are refused, hang
//! or land late; a tag moves; pods are evicted or removed and nodes lost; and a driver dies between any two
//! effects, or goes on beside its successor. Set `TESTJOBS_SEEDS=FROM..TO` to try other seeds, or to
//! trace one.

mod api;
mod checks;
mod model;
mod oracle;
mod pod;
mod process;
mod scenario;
mod worker;
mod worker_checks;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};

use self::api::Message;
use self::model::{Mishap, Model};
use self::scenario::{Mode, Obstruction, Scenario};
use self::worker::Worker;
use super::{Effect, Engine, Input};
use crate::job::Namer;
use crate::journal::Ledger;
use crate::model::{Notice, TestId, since};
use crate::observe::Snapshot;

const STEP: Duration = Duration::from_millis(500);
const LIST_PAUSE: Duration = Duration::from_secs(8);

/// Mishaps end after this long, so that the run can.
const STORM: Duration = Duration::from_mins(1);
const LONGEST_RUN: Duration = Duration::from_mins(40);

/// Far more than can come and go in a storm.
const MOST_DRIVERS: usize = 64;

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
    /// The number of the driver whose writes count.
    holder: u32,
    last_list: Option<Snapshot>,
    /// How often things go wrong, and how often a watch event is lost.
    rate: f64,
    loss: f64,
    cancelled: bool,
    /// The names of all Jobs that ever existed.
    made: BTreeSet<String>,
    /// By UID, the name and time of each Job made by a request that the holder was not waiting for.
    late: BTreeMap<String, (String, Timestamp)>,
    /// The pods whose logs the holder follows.
    followed: BTreeSet<String>,
    /// The failures in logs that the holder has read, with their pods: before and after it stored
    /// their attempts.
    pending_failures: Vec<(TestId, String)>,
    shown_failures: Vec<(TestId, String)>,
    workers: Vec<Worker>,
    /// The digest that each driver gives its Jobs.
    pins: BTreeMap<u32, String>,
    /// Whether two drivers were ever at work at once.
    overlapped: bool,
    trace: bool,
}

struct Driver<'a> {
    number: u32,
    engine: Engine<'a>,
    listed_at: Timestamp,
    /// When one that has been replaced finds out.
    ends_at: Timestamp,
    /// Since when its creates have been obstructed, and whether it has said why a test waits.
    obstructed_since: Option<Timestamp>,
    has_explained: bool,
}

impl World {
    fn new(seed: u64, mode: Mode, trace: bool) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let scenario = Scenario::random(mode, &mut rng);
        let mut model = Model::default();
        // With no event, no pass could ever be seen.
        model.cleaner = scenario.plan.settings.infra_retries < 10 && rng.random_bool(0.25);
        model.tag_moves = seed.is_multiple_of(4);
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
            holder: 0,
            last_list: None,
            cancelled: false,
            made: BTreeSet::new(),
            late: BTreeMap::new(),
            followed: BTreeSet::new(),
            pending_failures: Vec::new(),
            shown_failures: Vec::new(),
            workers: Vec::new(),
            pins: BTreeMap::new(),
            overlapped: false,
            trace,
        }
    }

    fn run(mut self) {
        self.note(|| format!("{:?}", self.scenario));
        let mut ledgers = vec![None; MOST_DRIVERS];
        let mut ledgers = ledgers.iter_mut();
        let mut drivers: Vec<Driver<'_>> = Vec::new();
        let mut next_driver_at = Some(self.now);
        while self.stored.finished_at().is_none() {
            if next_driver_at.take_if(|at| *at <= self.now).is_some() {
                drivers.push(self.take_over(ledgers.next().unwrap()));
            }
            let mut inputs = self.receive();
            if self.happens(0.02) {
                self.cancelled = true;
                inputs.push((self.holder, Input::Cancel));
            }
            drivers.retain_mut(|driver| self.drive(driver, &inputs) && self.now < driver.ends_at);
            match drivers.iter_mut().find(|driver| driver.number == self.holder) {
                _ if next_driver_at.is_some() => {}
                None => next_driver_at = Some(self.now + STEP * self.rng.random_range(0..40)),
                // Its heartbeat is late, so another takes over while it goes on.
                Some(driver) if self.happens(0.1) => {
                    driver.ends_at = self.now + STEP * self.rng.random_range(1..20);
                    next_driver_at = Some(self.now);
                    self.overlapped = true;
                }
                Some(_) => {}
            }
            self.hang_up(|number| drivers.iter().all(|driver| driver.number != number));
            let events = self.pass_time();
            for driver in &drivers {
                self.publish(driver.number, &events);
            }
        }
        self.hang_up(|_| true);
        for _ in 0..80 {
            self.pass_time();
            self.receive();
        }
        self.check_verdicts();
        self.check_workers();
        self.check_end();
    }

    fn take_over<'a>(&mut self, ledger: &'a mut Option<Ledger>) -> Driver<'a> {
        self.holder += 1;
        self.note(|| format!("driver {} takes over", self.holder));
        (self.last_list, self.followed, self.pending_failures) = Default::default();
        let namer = Namer { run: "run".parse().unwrap(), record_uid: "uid".into() };
        let mut driver = Driver {
            number: self.holder,
            engine: Engine::new(ledger.insert(self.stored.clone()), namer, self.start, self.now),
            listed_at: self.now,
            ends_at: Timestamp::MAX,
            obstructed_since: None,
            has_explained: false,
        };
        let list = [(self.holder, Input::Listed(self.list()))];
        if !self.drive(&mut driver, &list) {
            driver.ends_at = self.now;
            driver.number = 0;
        }
        driver
    }

    /// Gives a driver its inputs and a tick. Says whether it lives on.
    fn drive(&mut self, driver: &mut Driver<'_>, inputs: &[(u32, Input)]) -> bool {
        let number = driver.number;
        if number == 0 {
            return false;
        }
        let own = inputs.iter().filter(|(to, _)| *to == number).map(|(_, input)| input.clone());
        for input in own.chain([Input::Tick]) {
            if !matches!(input, Input::Tick) {
                self.note(|| format!("{number} {input:?}"));
            }
            for effect in driver.engine.step(input, self.now) {
                if self.happens(0.2) {
                    self.note(|| format!("driver {number} dies"));
                    return false;
                }
                self.note(|| format!("{number}     {effect:?}"));
                if number == self.holder {
                    self.check_effect(&effect);
                }
                self.watch_silence(driver, &effect);
                self.request(number, effect);
            }
        }
        if since(driver.listed_at, self.now) >= LIST_PAUSE {
            driver.listed_at = self.now;
            self.request(number, Effect::List);
        }
        true
    }

    /// The cause of a wait shows within 30s.
    fn watch_silence(&self, driver: &mut Driver<'_>, effect: &Effect) {
        driver.has_explained |= matches!(effect, Effect::Notify(Notice::Waiting { .. }));
        let waits = self.obstruction().is_some_and(|kind| kind != Obstruction::Denied);
        if matches!(effect, Effect::Create { .. }) && waits && since(self.start, self.now) > STORM {
            let start = *driver.obstructed_since.get_or_insert(self.now);
            let silent = !driver.has_explained && since(start, self.now) > Duration::from_secs(30);
            assert!(!silent, "a silent wait");
        }
    }

    /// Returns the watch events.
    fn pass_time(&mut self) -> Vec<Input> {
        use Mishap::{
            DeleteJob, Evict, ForceDelete, KubeletEvict, LoseNode, OrphanPod, RemoveEndedPod,
            SilenceNode, Suspend,
        };
        self.now += STEP;
        assert!(since(self.start, self.now) < LONGEST_RUN, "the run does not end");
        if self.happens(1.5)
            && let Some(job) = self.model.jobs.keys().choose(&mut self.rng).cloned()
        {
            let pods = [Evict, Evict, KubeletEvict, ForceDelete, RemoveEndedPod];
            let others = [LoseNode, SilenceNode, DeleteJob, OrphanPod, Suspend];
            let mishap = pods.into_iter().chain(others).choose(&mut self.rng).unwrap();
            self.note(|| format!("{mishap:?} {job}"));
            self.model.inflict(mishap, &job, self.now);
        }
        let obstruction = self.obstruction();
        self.model.advance(&self.scenario, obstruction, self.now, &mut self.rng);
        self.advance_workers();
        std::mem::take(&mut self.model.events)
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

fn simulate(default: Range<u64>, mode: Mode) {
    const MOST_FINDINGS: usize = 20;
    let given = std::env::var("TESTJOBS_SEEDS").ok().map(|range| {
        let (from, to) = range.split_once("..").unwrap();
        from.parse().unwrap()..to.parse().unwrap()
    });
    let seeds = given.unwrap_or(default);
    let trace = seeds.end - seeds.start == 1;
    let fails = |&seed: &u64| {
        let failed = std::panic::catch_unwind(|| World::new(seed, mode, trace).run()).is_err();
        if failed {
            println!("Trace that with TESTJOBS_SEEDS={seed}..{}", seed + 1);
        }
        failed
    };
    let failed: Vec<u64> = seeds.filter(fails).take(MOST_FINDINGS).collect();
    assert!(failed.is_empty(), "seeds that fail: {failed:?}");
}

#[test]
fn every_test_gets_one_true_verdict_whatever_breaks() {
    simulate(0..1500, Mode::Plain);
}

#[test]
fn every_batched_test_gets_one_true_verdict_whatever_breaks() {
    simulate(0..3000, Mode::Batched);
}

#[test]
fn every_test_on_workers_gets_one_true_verdict_whatever_breaks() {
    simulate(0..1500, Mode::Workers);
}

#[test]
fn no_test_in_quarantine_hides_or_passes_its_neighbours() {
    simulate(0..1000, Mode::Quarantine);
}
