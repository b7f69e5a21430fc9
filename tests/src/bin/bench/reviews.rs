//! Measures the webhook alone, over TLS: reviews a second, and memory. The load generator runs on
//! the same machine.

use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use testjobs_tests::{LocalWebhook, review};

use crate::samples::Samples;
use crate::samples::Target::{AtLeast, AtMost};

const CONNECTIONS: usize = 16;
const SPAN: Duration = Duration::from_secs(3);

pub fn run(repeats: usize) {
    let job: Value = serde_json::from_str(include_str!("job.json")).unwrap();
    let body = review("705ab4f5-6393-11e8-b7cc-42010a800002", &job).to_string();
    let [mut rate, mut cpu, mut memory] = std::array::from_fn(|_| Samples::default());
    for _ in 0..repeats {
        let webhook = LocalWebhook::start(&[]);
        let start = Instant::now();
        let reviews: u32 = thread::scope(|scope| {
            let load = || load(&webhook, &body, start + SPAN);
            let clients: [_; CONNECTIONS] = std::array::from_fn(|_| scope.spawn(load));
            clients.into_iter().map(|client| client.join().unwrap()).sum()
        });
        rate.push(f64::from(reviews) / start.elapsed().as_secs_f64());
        cpu.push(cpu_seconds(webhook.process.pid()) * 1e6 / f64::from(reviews));
        memory.push(peak_mebibytes(webhook.process.pid()));
    }
    println!(
        "  {CONNECTIONS} connections; each review is {} bytes, mutated and logged",
        body.len()
    );
    rate.judge("reviews a second", AtLeast(10_000.0));
    cpu.report("the webhook's CPU time for a review, µs");
    memory.judge("the webhook's peak resident memory, MiB", AtMost(20.0));
}

/// Sends reviews on one connection until `end`, and returns their number.
fn load(webhook: &LocalWebhook, body: &str, end: Instant) -> u32 {
    let mut connection = webhook.connect().unwrap();
    let mut reviews = 0;
    while Instant::now() < end {
        let reply = connection.post(body);
        assert!(reply.body.contains("JSONPatch"), "{reply:?}");
        reviews += 1;
    }
    reviews
}

fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.split(' ').skip(13).take(2);
    // Linux counts these ticks in hundredths of a second.
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

fn peak_mebibytes(pid: u32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
