//! A seeded simulation of the engine against a model cluster.
//!
//! Watch events are dropped, repeated, delayed and reordered. Lists are stale. Creates are refused,
//! hang or take effect late. An image's tag moves. Pods are evicted or removed, and nodes are lost.
//! A driver dies between any two effects, or keeps running after another driver has taken over.
//!
//! The model knows what each test really did. At the end, [`oracle`] and [`blame`] compare the
//! stored verdicts with that truth. Set `TESTJOBS_SEEDS=FROM..TO` to try other seeds. A range of
//! one seed prints a trace.

mod api;
mod blame;
mod checks;
mod model;
mod oracle;
mod pod;
mod process;
mod scenario;
mod witness;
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
use self::model::{Disruption, Model};
use self::scenario::{Mode, Obstruction, Scenario};
use self::witness::Witness;
use self::worker::Worker;
use super::{Effect, Engine, Input, Ownership, Queue};
use crate::job::Namer;
use crate::journal::Ledger;
use crate::model::{Notice, Work, since};
use crate::observe::Snapshot;

const STEP: Duration = Duration::from_millis(500);
const LIST_PAUSE: Duration = Duration::from_secs(8);

/// The cluster is disrupted only for this long, so that the run can finish.
const DISRUPTION_PERIOD: Duration = Duration::from_mins(1);
const LONGEST_RUN: Duration = Duration::from_mins(40);

/// Far more drivers than can die while the cluster is disrupted.
const MOST_DRIVERS: usize = 64;

/// One simulated run: the cluster, the network and the stored journal.
struct World {
    rng: SmallRng,
    scenario: Scenario,
    model: Model,
    /// The journal as the cluster has stored it.
    stored: Ledger,
    start: Timestamp,
    now: Timestamp,
    /// The messages in flight, ordered by arrival time and then by the order of sending.
    network: BTreeMap<(Timestamp, u32), Message>,
    sent: u32,
    /// The number of the driver that holds the run's lease. Only that driver's writes succeed.
    holder: u32,
    last_list: Option<Snapshot>,
    /// The base probability of each disruption.
    rate: f64,
    /// The probability that a watch event is lost.
    loss: f64,
    cancelled: bool,
    /// The names of all Jobs that ever existed.
    created_jobs: BTreeSet<String>,
    /// The name and creation time, by UID, of each Job that was created by a request that the
    /// current driver was not waiting for, such as a replaced driver's.
    late: BTreeMap<String, (String, Timestamp)>,
    /// The pods whose logs the holder follows.
    followed: BTreeSet<String>,
    witness: Witness,
    /// The names of the assignments that a driver sent after it had been replaced.
    strays: BTreeSet<String>,
    /// The Jobs of the workers that `--watch` keeps.
    kept: Vec<String>,
    workers: Vec<Worker>,
    /// The image digest that each driver pins its Jobs to, by the driver's number.
    pins: BTreeMap<u32, String>,
    /// Whether two drivers were ever running at once.
    overlapped: bool,
    trace: bool,
}

struct Driver<'a> {
    number: u32,
    engine: Engine<'a>,
    listed_at: Timestamp,
    /// When this driver finds out that another has taken over.
    ends_at: Timestamp,
    /// Since when the cluster has refused this driver's creates.
    obstructed_since: Option<Timestamp>,
    /// Whether the driver has told the user why a test waits.
    has_explained: bool,
}

impl World {
    fn new(seed: u64, mode: Mode, trace: bool) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let scenario = Scenario::random(mode, &mut rng);
        let mut model = Model::default();
        // The cleaner can remove every pod before its pass is seen, so with almost unlimited
        // retries the run might never end.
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
            created_jobs: BTreeSet::new(),
            late: BTreeMap::new(),
            followed: BTreeSet::new(),
            witness: Witness::default(),
            strays: BTreeSet::new(),
            kept: Vec::new(),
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
                // The holder's heartbeat is late, so another driver takes over while the holder
                // keeps running.
                Some(driver) if self.may_lose_driver(0.1) => {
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
        // Requests that are still on their way must arrive before the checks.
        for _ in 0..80 {
            self.pass_time();
            self.receive();
        }
        self.check_green();
        self.check_verdicts();
        self.check_workers();
        self.check_end();
    }

    /// Starts a new driver from the stored journal, and makes that driver the holder.
    fn take_over<'a>(&mut self, ledger: &'a mut Option<Ledger>) -> Driver<'a> {
        self.holder += 1;
        self.note(|| format!("driver {} takes over", self.holder));
        (self.last_list, self.followed) = Default::default();
        self.witness.forget();
        let namer = Namer { run: "run".parse().unwrap(), record_uid: "uid".into() };
        let mut driver = Driver {
            number: self.holder,
            engine: Engine::new(ledger.insert(self.stored.clone()), namer, self.start, self.now),
            listed_at: self.now,
            ends_at: Timestamp::MAX,
            obstructed_since: None,
            has_explained: false,
        };
        if self.scenario.keeps_workers {
            for id in Queue::new(&self.stored).first_workers() {
                self.kept.push(
                    self.model
                        .create(&format!("kept-{}", id.number), Work::KeptWorker(id), self.now)
                        .name,
                );
            }
            driver.engine.expect_workers(self.kept.clone(), Ownership::Borrowed);
        }
        let list = [(self.holder, Input::Listed(self.list()))];
        if !self.drive(&mut driver, &list) {
            driver.ends_at = self.now;
            driver.number = 0;
        }
        driver
    }

    /// Gives a driver its inputs and a tick. Returns whether the driver is still alive.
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
            if number == self.holder {
                self.witness.see(&input);
            }
            for effect in driver.engine.step(input, self.now) {
                if self.may_lose_driver(0.2) {
                    self.note(|| format!("driver {number} dies"));
                    return false;
                }
                self.note(|| format!("{number}     {effect:?}"));
                if number == self.holder {
                    self.check_effect(&effect);
                }
                self.check_wait_is_explained(driver, &effect);
                self.request(number, effect);
            }
        }
        if since(driver.listed_at, self.now) >= LIST_PAUSE {
            driver.listed_at = self.now;
            self.request(number, Effect::List);
        }
        true
    }

    /// Asserts that a driver tells the user within 30 seconds why its creates are refused.
    fn check_wait_is_explained(&self, driver: &mut Driver<'_>, effect: &Effect) {
        driver.has_explained |= matches!(effect, Effect::Notify(Notice::Waiting { .. }));
        let waits = self.obstruction().is_some_and(|kind| kind != Obstruction::Denied);
        if matches!(effect, Effect::Create { .. })
            && waits
            && since(self.start, self.now) > DISRUPTION_PERIOD
        {
            let start = *driver.obstructed_since.get_or_insert(self.now);
            let silent = !driver.has_explained && since(start, self.now) > Duration::from_secs(30);
            assert!(!silent, "a silent wait");
        }
    }

    /// Advances the cluster by one step, perhaps with a disruption, and returns the watch events.
    fn pass_time(&mut self) -> Vec<Input> {
        use Disruption::{
            DeleteJob, Evict, ForceDelete, KubeletEvict, LoseNode, OrphanPod, RemoveEndedPod,
            SilenceNode, Suspend,
        };
        self.now += STEP;
        assert!(since(self.start, self.now) < LONGEST_RUN, "the run does not end");
        if self.happens(1.5)
            && self.stored.finished_at().is_none()
            && let Some(job) = self.model.jobs.keys().choose(&mut self.rng).cloned()
        {
            let pods = [Evict, Evict, KubeletEvict, ForceDelete, RemoveEndedPod];
            let others = [LoseNode, SilenceNode, DeleteJob, OrphanPod, Suspend];
            let disruption = pods.into_iter().chain(others).choose(&mut self.rng).unwrap();
            self.note(|| format!("{disruption:?} {job}"));
            self.model.disrupt(disruption, &job, self.now);
        }
        let obstruction = self.obstruction();
        self.model.advance(&self.scenario, obstruction, self.now, &mut self.rng);
        self.advance_workers();
        std::mem::take(&mut self.model.events)
    }

    /// Decides at random whether the driver is lost now. That never happens under `--watch`, where
    /// no other driver would take over.
    fn may_lose_driver(&mut self, weight: f64) -> bool {
        !self.scenario.keeps_workers && self.happens(weight)
    }

    /// Decides at random whether to disrupt the run now. `weight` scales the base probability.
    fn happens(&mut self, weight: f64) -> bool {
        since(self.start, self.now) < DISRUPTION_PERIOD && self.rng.random_bool(self.rate * weight)
    }

    fn note(&self, text: impl FnOnce() -> String) {
        if self.trace {
            println!("{:7.1} {}", since(self.start, self.now).as_secs_f64(), text());
        }
    }
}

/// Runs the simulation for each seed, and fails with the seeds that break an invariant.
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
            println!("Trace this seed with TESTJOBS_SEEDS={seed}..{}", seed + 1);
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

/// In this seed, a worker's node falls silent before the pod's final phase, and its Job is later suspended.
#[test]
fn a_job_that_may_never_finish_is_not_kept() {
    World::new(10_621, Mode::Workers, false).run();
}

#[test]
fn no_mix_of_features_hides_a_fault() {
    simulate(0..1500, Mode::Mixed);
}
