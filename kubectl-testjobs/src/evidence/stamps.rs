//! Handles the timestamps that the kubelet can put before each line of a log.

use std::io::BufRead;

use jiff::Timestamp;

/// The length of an RFC 3339 time with nanoseconds and an offset, plus a space.
const LONGEST_STAMP: usize = 36;

const MAX_STRETCHES: usize = 4096;

/// Splits a stream into lines and their timestamps. Only the first part of a line has a timestamp,
/// however the runtime split the line. The kubelet's own error messages have no timestamp.
#[derive(Default)]
pub struct Stamps {
    /// The start of a line, buffered until it is known to be a timestamp or not.
    buffer: Vec<u8>,
    in_line: bool,
    at: Option<Timestamp>,
}

impl Stamps {
    /// Takes the next bytes, which may be split anywhere. Calls `sink` with the log's text and the
    /// time of that text.
    pub fn feed(&mut self, mut bytes: &[u8], mut sink: impl FnMut(&[u8], Option<Timestamp>)) {
        while !bytes.is_empty() {
            if self.in_line {
                let all = bytes;
                let line = &all[..bytes.skip_until(b'\n').unwrap_or_default()];
                self.in_line = !line.ends_with(b"\n");
                sink(line, self.at);
                continue;
            }
            let room = &bytes[..bytes.len().min(LONGEST_STAMP - self.buffer.len())];
            let end = room.iter().position(|byte| matches!(byte, b' ' | b'\n'));
            let (start, rest) = bytes.split_at(end.map_or(room.len(), |end| end + 1));
            self.buffer.extend(start);
            bytes = rest;
            if end.is_some() || self.buffer.len() == LONGEST_STAMP {
                let word = self.buffer.strip_suffix(b" ").and_then(|it| str::from_utf8(it).ok());
                match word.and_then(|word| word.parse().ok()) {
                    Some(at) => self.at = Some(at),
                    None => sink(&self.buffer, self.at),
                }
                self.in_line = !self.buffer.ends_with(b"\n");
                self.buffer.clear();
            }
        }
    }
}

/// Records when each stretch of a log was written, in bounded memory. A recorded time may be late,
/// but is never early.
#[derive(Default)]
pub struct Times {
    /// The end offset of each stretch, and the latest time in the stretch.
    ends: Vec<(u64, Option<Timestamp>)>,
    /// A stretch holds the lines of `2^coarseness` milliseconds.
    coarseness: u32,
}

impl Times {
    pub fn note(&mut self, end: u64, at: Option<Timestamp>) {
        let slot = |at: Option<Timestamp>| at.map(|at| at.as_millisecond() >> self.coarseness);
        match self.ends.last_mut() {
            Some(last) if slot(at) <= slot(last.1) => *last = (end, at.max(last.1)),
            _ => self.ends.push((end, at)),
        }
        if self.ends.len() > MAX_STRETCHES {
            self.coarseness += 1;
            for (end, at) in std::mem::take(&mut self.ends) {
                self.note(end, at);
            }
        }
    }

    /// The length and the time of each stretch.
    pub fn stretches(&self) -> impl Iterator<Item = (u64, Option<Timestamp>)> {
        self.ends
            .iter()
            .scan(0, |start, &(end, at)| Some((end - std::mem::replace(start, end), at)))
    }

    pub fn last(&self) -> Option<Timestamp> {
        self.ends.last()?.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_kubelets_times_are_taken_out_wherever_the_stream_is_cut() {
        let stream = "2026-01-01T00:00:01.000000000Z one\n\
                      2026-01-01T00:00:02.000000000Z \n\
                      2026-01-01T01:00:03.000000000+01:00 2020-01-01T00:00:00Z its own\n\
                      failed to read log file\n\
                      an-error-with-a-first-word-longer-than-any-time x\n\
                      2026-01-01T00:00:04.000000000Z no newline";
        let log = "one\n\n2020-01-01T00:00:00Z its own\nfailed to read log file\n\
                   an-error-with-a-first-word-longer-than-any-time x\nno newline";
        for size in 1..=stream.len() {
            let (mut stamps, mut text, mut seconds) = (Stamps::default(), Vec::new(), Vec::new());
            for chunk in stream.as_bytes().chunks(size) {
                stamps.feed(chunk, |bytes, at| {
                    text.extend(bytes);
                    seconds.push(at.unwrap().as_second() % 60);
                });
            }
            seconds.dedup();
            assert_eq!(
                (String::from_utf8(text).unwrap().as_str(), seconds),
                (log, vec![1, 2, 3, 4])
            );
        }
    }

    #[test]
    fn the_times_of_a_long_log_are_few_and_never_early() {
        let mut times = Times::default();
        let at = |line: u64| Timestamp::from_second(line.try_into().unwrap()).ok();
        (1..=100_000).for_each(|line| times.note(line, at(line)));
        let mut end = 0;
        for (length, time) in times.stretches() {
            end += length;
            assert!(time == at(end) && length < 100);
        }
        assert!(end == 100_000 && times.ends.len() <= MAX_STRETCHES);
    }
}
