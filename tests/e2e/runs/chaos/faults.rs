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
pub fn spoil_traffic(relay: &Relay, seed: u64) {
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
pub struct Blows {
    evictions: usize,
    deletions: usize,
    expiries: usize,
    silences: usize,
}

/// Until it is calm: evicts pods, deletes Jobs and breaks the plugin's connections. Blows keep pace
/// with the run and not with the clock, so that a slow machine is not hit harder.
pub fn strike_until(calm: &AtomicBool, ns: &Namespace, relay: &Relay, seed: u64) -> Blows {
    let mut random = StdRng::seed_from_u64(seed);
    let mut blows = Blows::default();
    let running = format!("{}?fieldSelector=status.phase=Running", Kind::Pod.path(ns.name()));
    while !calm.load(Ordering::Relaxed) {
        sleep(Duration::from_millis(300));
        let creates = relay.count(Verb::Create, "jobs");
        if blows.silences < (creates + 45) / 60 {
            relay.silence_connections();
            blows.silences += 1;
        }
        if blows.expiries < creates / 25 {
            relay.expire_watches();
            blows.expiries += 1;
        }
        let (eviction_due, deletion_due) =
            (blows.evictions < creates / 8, blows.deletions < creates / 16);
        if !eviction_due && !deletion_due {
            continue;
        }
        // The API server may be down, and a Job that is being deleted may have let go of its pod.
        let pods = ns.cluster().api().get(&running).unwrap_or_default();
        let pod = pods["items"].as_array().and_then(|pods| pods.choose(&mut random));
        let fresh = |pod: &&Value| {
            pod["metadata"]["ownerReferences"].is_array()
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let Some(pod) = pod.filter(fresh) else { continue };
        if deletion_due {
            let propagation = ["Background", "Foreground", "Orphan"][blows.deletions % 3];
            blows.deletions += usize::from(delete_job(ns, job_of(pod), propagation).is_ok());
        } else {
            blows.evictions += usize::from(evict(ns, name_of(pod)).is_ok());
        }
    }
    blows
}

pub fn describe(
    relay: &Relay,
    Blows { evictions, deletions, expiries, silences }: Blows,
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

/// The times when no client could have learnt of an ending.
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

    /// The length of `span`, less the outages in it.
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
