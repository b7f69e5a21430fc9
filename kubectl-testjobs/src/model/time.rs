//! Computes and formats durations.

use std::time::Duration;

use jiff::Timestamp;

/// The time from `start` to `end`. Clocks can disagree, so a negative result becomes zero.
pub fn since(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

/// A span in its two largest units, as kubectl shows ages: `45s`, `3m12s`, `2d5h`.
pub fn brief(span: Duration) -> String {
    let seconds = span.as_secs();
    let (large, small) = match seconds {
        0..60 => return format!("{seconds}s"),
        60..3600 => ((seconds / 60, 'm'), (seconds % 60, 's')),
        3600..86400 => ((seconds / 3600, 'h'), (seconds / 60 % 60, 'm')),
        _ => ((seconds / 86400, 'd'), (seconds / 3600 % 24, 'h')),
    };
    match small {
        (0, _) => format!("{}{}", large.0, large.1),
        _ => format!("{}{}{}{}", large.0, large.1, small.0, small.1),
    }
}

/// Formats a test's duration with no more precision than is known: Kubernetes gives times in whole
/// seconds.
pub fn measured(seconds: f64, decimals: usize) -> String {
    match (seconds, seconds.fract()) {
        (0.0, _) => "<1s".into(),
        (_, 0.0) => format!("{seconds}s"),
        _ => format!("{seconds:.decimals$}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_seconds_claim_no_decimals() {
        assert_eq!([0.0, 4.0, 0.25].map(|it| measured(it, 3)), ["<1s", "4s", "0.250s"]);
    }

    #[test]
    fn spans_show_their_two_largest_units() {
        let shown = [0, 59, 60, 192, 3660, 190_800].map(|s| brief(Duration::from_secs(s)));
        assert_eq!(shown, ["0s", "59s", "1m", "3m12s", "1h1m", "2d5h"]);
    }
}
