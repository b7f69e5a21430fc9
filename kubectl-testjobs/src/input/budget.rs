//! Limits the memory that input can take by being multiplied. A matrix copies the options for each
//! part, and parts, overrides and `--repeat` copy the tests. Each copy is counted before it is
//! made.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use crate::model::{EnvValue, Overrides, Test};

/// The most tests in a run, counting each iteration of `--repeat`.
const MAX_TESTS: usize = 1_000_000;

/// This limit lets a million tests have 268 bytes of text each, and keeps a stored plan well within
/// the size that a reader accepts.
const MAX_MIB: usize = 256;

/// The size of the smallest node of a `BTreeMap` of strings.
const MAP_BYTES: usize = 544;

/// Counts bytes against [`MAX_MIB`].
#[derive(Debug)]
pub struct Budget {
    bytes: Cell<usize>,
    /// Names what is counted, for the error message.
    what: &'static str,
}

impl Budget {
    pub fn for_parts() -> Self {
        Self { bytes: Cell::new(0), what: "the options and lists of tests, copied for each part," }
    }

    pub fn for_tests() -> Self {
        let what = "the tests' names and overrides, copied for each part and each --repeat,";
        Self { bytes: Cell::new(0), what }
    }

    /// Counts `copies` of `bytes` each. Once the limit is exceeded, every later call fails too.
    pub fn spend(&self, copies: usize, bytes: usize) -> Result<()> {
        self.bytes.set(self.bytes.get().saturating_add(copies.saturating_mul(bytes)));
        self.check()
    }

    pub fn check(&self) -> Result<()> {
        let is_within = self.bytes.get() <= MAX_MIB << 20;
        ensure!(
            is_within,
            "{} are over the limit of {MAX_MIB} MiB in a run: split the run into smaller runs",
            self.what
        );
        Ok(())
    }
}

pub fn check_count(total: usize) -> Result<()> {
    ensure!(
        total <= MAX_TESTS,
        "{total} tests are over the limit of {MAX_TESTS} in a run: split the run, or lower --repeat"
    );
    Ok(())
}

/// The bytes that a test takes beyond its fixed size, in memory or in the stored plan.
pub fn test_bytes(test: &Test) -> usize {
    let texts = [Some(&*test.name), test.selector.as_deref(), test.group.as_deref()];
    texts.into_iter().flatten().map(text_bytes).sum::<usize>()
        + test.overrides.as_deref().map_or(0, overrides_bytes)
}

pub fn overrides_bytes(own: &Overrides) -> usize {
    let words = own.command.iter().flatten().map(|word| size_of::<String>() + text_bytes(word));
    let value_bytes = |value: &EnvValue| match value {
        EnvValue::Plain(text) => text_bytes(text),
        EnvValue::Secret { .. } => 0,
    };
    size_of::<Overrides>()
        + words.sum::<usize>()
        + map_bytes(&own.env.0, value_bytes)
        + map_bytes(&own.requests, String::len)
        + map_bytes(&own.limits, String::len)
}

fn map_bytes<V>(map: &BTreeMap<String, V>, value_bytes: impl Fn(&V) -> usize) -> usize {
    let texts = map.iter().map(|(key, value)| text_bytes(key) + value_bytes(value));
    // A node of a `BTreeMap` holds at least five entries.
    map.len().div_ceil(5) * MAP_BYTES + texts.sum::<usize>()
}

/// An upper bound on the length of `text` once it is escaped as JSON.
fn text_bytes(text: &str) -> usize {
    let written = |byte| match byte {
        0..b' ' => 6,
        b'"' | b'\\' => 2,
        _ => 1,
    };
    text.bytes().map(written).sum()
}
