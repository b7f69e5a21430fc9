//! Suggests flags that would shorten a run, based on the run's timeline.

use super::duration;
use super::timeline::{Bar, Timeline};

/// A phase is worth advice if it takes at least this share of the run.
const LARGE: f64 = 0.25;

/// A shorter phase is never worth advice, since Kubernetes gives times in whole seconds.
const LEAST_SECONDS: f64 = 5.0;

/// Pod start-up is worth advice if it takes this percentage of the Jobs' time.
const STARTING_PERCENT: f64 = 40.0;

pub struct Advice {
    pub finding: String,
    pub flag: &'static str,
    /// The rest of the sentence, which starts with the flag.
    pub effect: &'static str,
}

/// `title` gives the name of a bar's test.
pub fn of(timeline: &Timeline, title: impl Fn(&Bar) -> String) -> Vec<Advice> {
    let bars = &timeline.bars;
    let matters = |seconds: f64| seconds >= LEAST_SECONDS.max(timeline.seconds * LARGE);
    // Time before the first Job, such as for listing the tests, is not time spent waiting for a
    // slot.
    let begun = bars.first().map_or(0.0, |bar| bar.phases.created);
    let queue = bars.iter().rfind(|bar| bar.first).map_or(0.0, |bar| bar.waited - begun);
    let crowded = bars.iter().filter(|bar| bar.first).count() > timeline.lanes as usize;
    let queued = crowded && matters(queue);
    let mut all = Vec::new();
    let mut add = |finding, flag, effect| all.push(Advice { finding, flag, effect });

    let percent = timeline.starting_percent();
    if percent >= STARTING_PERCENT {
        let finding = format!("Starting took {percent}% of the Jobs' time.");
        if queued && bars.iter().any(|bar| bar.batched > 0) {
            add(finding, "--batch", "with a larger number starts fewer pods.");
        } else if queued {
            let effect = "lets tests share a pod, but needs --framework. Otherwise use --workers.";
            add(finding, "--batch auto", effect);
        } else if bars.iter().any(|bar| matters(bar.phases.starting())) {
            let effect = "with smaller amounts helps if pods waited for room on a node. If they \
                          waited for the image, make the image smaller.";
            add(finding, "--requests", effect);
        }
    }
    if queued {
        let finding = format!("The last test waited {} for a slot.", duration(queue));
        let flag = if bars.iter().any(|bar| bar.on_worker) { "--workers" } else { "--parallelism" };
        add(finding, flag, "with a higher number helps if the cluster has room.");
    }
    let last = bars.iter().max_by(|a, b| a.phases.finished.total_cmp(&b.phases.finished));
    let with_retries = |last: &Bar| {
        bars.iter().filter(|bar| bar.test == last.test).map(|bar| bar.phases.testing()).sum()
    };
    if let Some(last) = last.filter(|bar| matters(with_retries(bar))) {
        let long = duration(last.phases.testing());
        let mut ends: Vec<f64> = bars.iter().map(|bar| bar.phases.finished).collect();
        ends.sort_by(f64::total_cmp);
        let straggled = matters(last.phases.finished - ends[ends.len() / 2]);
        if last.stopped && last.batched == 0 {
            let own = bars.iter().filter(|bar| bar.test == last.test).collect::<Vec<_>>();
            let total = duration(own.iter().map(|bar| bar.phases.finished - bar.begins()).sum());
            let attempts =
                if own.len() == 1 { "attempt".into() } else { format!("{} attempts", own.len()) };
            let (title, all) = (title(last), duration(timeline.seconds));
            let finding =
                format!("{title} timed out, and its {attempts} took {total} of the run's {all}.");
            add(
                finding,
                "--test-timeout",
                "with a shorter time gives up sooner on a test that hangs.",
            );
        } else if straggled && last.first && crowded && last.phases.created > begun + LEAST_SECONDS
        {
            let finding = format!("A Job of {long} started late and ended last.");
            add(finding, "--timings", "with this run's run.json starts the longest tests first.");
        } else if straggled && last.batched > 0 {
            let finding = format!("A batch of {long} ended long after most Jobs.");
            add(finding, "--batch", "with a smaller number spreads its tests over more pods.");
        }
    }
    all
}
