//! The faults of a chaos run.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use testjobs_tests::{Delivery, Fate, Kind, Namespace, Relay, Verb, name_of, test_of};

use super::super::support::*;

/// Refuses requests, loses replies to writes, repeats events, and drops all events of one test in ten.
pub fn disrupt_traffic(relay: &Relay, seed: u64) {
    let mut random = StdRng::seed_from_u64(seed);
    relay.on_request(move |call| match (random.random_range(0..100), call.verb) {
        (0..3, _) => Fate::Refuse(429),
        (3..6, _) => Fate::Refuse(500),
        (6..16, Verb::Create | Verb::Update | Verb::Patch | Verb::Delete) => Fate::LoseReply,
        (6..16, Verb::Watch) => Fate::Expire,
        (16..26, Verb::Watch) => Fate::Refuse(410),
        _ => Fate::Pass,
    });
    let mut random = StdRng::seed_from_u64(seed);
    relay.on_event(move |event| {
        let mut hasher = DefaultHasher::new();
        test_of(&event["object"]).hash(&mut hasher);
        match random.random_range(0..20) {
            _ if !test_of(&event["object"]).is_empty() && hasher.finish().is_multiple_of(10) => {
                Delivery::Never
            }
            0 => Delivery::Twice,
            _ => Delivery::Once,
        }
    });
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FaultCounts {
    evictions: usize,
    deletions: usize,
    expiries: usize,
    silences: usize,
}

/// Evicts pods, deletes Jobs and breaks the plugin's connections until `calm` is set. The faults
/// follow the run's progress and not the clock, so that a slow machine does not get more faults.
pub fn inject_faults_until(
    calm: &AtomicBool,
    ns: &Namespace,
    relay: &Relay,
    seed: u64,
) -> FaultCounts {
    let mut random = StdRng::seed_from_u64(seed);
    let mut fault_counts = FaultCounts::default();
    let running = format!("{}?fieldSelector=status.phase=Running", Kind::Pod.path(ns.name()));
    while !calm.load(Ordering::Relaxed) {
        sleep(Duration::from_millis(300));
        let creates = relay.count(Verb::Create, "jobs");
        if fault_counts.silences < (creates + 45) / 60 {
            relay.silence_connections();
            fault_counts.silences += 1;
        }
        if fault_counts.expiries < creates / 25 {
            relay.expire_watches();
            fault_counts.expiries += 1;
        }
        let (eviction_due, deletion_due) =
            (fault_counts.evictions < creates / 8, fault_counts.deletions < creates / 16);
        if !eviction_due && !deletion_due {
            continue;
        }
        // The API server may be down, and a Job that is being deleted may no longer own its pod.
        let pods = ns.cluster().api().get(&running).unwrap_or_default();
        let pod = pods["items"].as_array().and_then(|pods| pods.choose(&mut random));
        let fresh = |pod: &&Value| {
            pod["metadata"]["ownerReferences"].is_array()
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let Some(pod) = pod.filter(fresh) else { continue };
        if deletion_due {
            let propagation = ["Background", "Foreground", "Orphan"][fault_counts.deletions % 3];
            fault_counts.deletions += usize::from(delete_job(ns, job_of(pod), propagation).is_ok());
        } else {
            fault_counts.evictions += usize::from(evict(ns, name_of(pod)).is_ok());
        }
    }
    fault_counts
}

pub fn describe(
    relay: &Relay,
    FaultCounts { evictions, deletions, expiries, silences }: FaultCounts,
) -> String {
    let [throttled, failed, gone] = [429, 500, 410].map(|code| relay.met(Fate::Refuse(code)));
    format!(
        "faults: one node and then two cut off, API server killed, relay silent, plugin killed; {evictions} evictions, \
         {deletions} Jobs deleted, {silences} times all connections dropped, {} events dropped, {} replies lost, \
         answers 429: {throttled}, 500: {failed}, 410: {}",
        relay.dropped_events(),
        relay.met(Fate::LoseReply),
        gone + relay.met(Fate::Expire) + expiries,
    )
}

/// The periods in which no client could have learnt that a test had ended.
#[derive(Debug, Default)]
pub struct Outages(Vec<Range<Timestamp>>);

impl Outages {
    pub fn cause(&mut self, length: Duration, begin: impl FnOnce(), end: impl FnOnce()) {
        let start = Timestamp::now();
        begin();
        sleep(length);
        end();
        self.0.push(start..Timestamp::now());
    }

    /// The length of `span`, minus the outages within that span.
    pub fn outside(&self, span: &Range<Timestamp>) -> Duration {
        let length = |start: Timestamp, end: Timestamp| {
            Duration::try_from(end.duration_since(start)).unwrap_or_default()
        };
        let overlaps = self
            .0
            .iter()
            .map(|outage| length(outage.start.max(span.start), outage.end.min(span.end)));
        length(span.start, span.end).saturating_sub(overlaps.sum())
    }
}
