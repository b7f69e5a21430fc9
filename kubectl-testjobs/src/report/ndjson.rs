//! The events of `-o ndjson`.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::Output;
use crate::model::{Attempt, Reason, Run, TestResult};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Event<'a> {
    RunStarted {
        id: &'a str,
        namespace: &'a str,
        total: usize,
    },
    AttemptStarted {
        name: &'a str,
        iteration: u32,
        job: &'a str,
    },
    /// A test cannot start yet.
    Waiting {
        name: &'a str,
        iteration: u32,
        job: &'a str,
        reason: &'a Reason,
        message: &'a str,
    },
    AttemptFinished {
        name: &'a str,
        iteration: u32,
        #[serde(flatten)]
        attempt: &'a Attempt,
    },
    /// Emitted once for each test.
    TestFinished(&'a TestResult),
    Stopping {
        reason: &'a Reason,
        message: &'a str,
    },
    /// The run without its tests.
    RunFinished(&'a Run),
}

impl Event<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            event: &'a Event<'a>,
            time: Timestamp,
        }
        Output::Ndjson.write(out, &Line { event: self, time: Timestamp::now() })
    }
}
