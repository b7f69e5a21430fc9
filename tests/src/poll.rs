//! Waiting for a state, with a deadline.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// The deadline for any wait. It is generous, since only a failing test ever reaches it.
pub const WAIT_DEADLINE: Duration = Duration::from_mins(8);

/// Polls until `probe` yields a value.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    eventually_within(WAIT_DEADLINE, what, probe)
}

/// Polls until `holds` is true.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Polls until `probe` yields a value, for at most `limit`.
#[track_caller]
pub fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> Option<T>,
) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(5);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} in vain for {what}");
        sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(300));
    }
}
