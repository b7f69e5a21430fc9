//! Frames: the lines that a worker itself writes to its log, such as
//! `[testjobs 5f3a9c01d2e4b678] end 2 0`.

use std::time::Duration;

use super::{Assignment, Token};
use crate::framework::marks::{MarkSplitter, Span, first_word};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// The worker has its token and, if it is resident, has collected its tests.
    Ready,
    Begin(Assignment),
    End {
        number: u32,
        end: AssignmentEnd,
        /// The worker has no teardown or closing hook left to run.
        nothing_pending: bool,
    },
    /// Precedes the `End` of an assignment that did not exit 0. Log rotation may remove this frame,
    /// so the worker repeats its latest failures before each `Alive` and when it exits.
    Failed(Assignment, AssignmentEnd),
    /// `failed NUMBER timeout LABEL`: no driver stopped this assignment, so the worker gave up on
    /// it at its time limit. The worker then exits.
    TimedOut(Assignment),
    /// The worker has dropped the queued assignments of this generation.
    Yield(u32),
    /// A resident worker asks which assignment follows this one, to know which fixtures to keep.
    Want(u32),
    /// The heartbeat, written every 5s.
    Alive {
        /// The number of the last assignment that has finished.
        over: u32,
        /// How many `Failed` frames were repeated just before this frame.
        repeated: usize,
    },
    /// The worker got SIGTERM, and is passing the signal on to its test.
    Stopping,
    /// The worker takes no more assignments.
    Leaving,
    /// Under `--watch`, `Round` and `Exited` enclose each round's process. Earlier lines belong to
    /// other rounds.
    Round,
    /// Also the last line of any other worker whose container is about to exit with code 0.
    Exited(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AssignmentEnd {
    Exited(i32),
    /// The kernel killed a process of the container for lack of memory. The worker then leaves.
    OutOfMemory,
    /// The image lacks the program, or the worker has not collected one of the tests.
    Unable,
    /// No worker writes this value. It means that the log continues without the assignment's `End`.
    Lost,
}

impl AssignmentEnd {
    fn parse(word: &str) -> Option<Self> {
        Some(match word {
            "oom" => Self::OutOfMemory,
            "unable" => Self::Unable,
            code => Self::Exited(code.parse().ok()?),
        })
    }
}

impl Frame {
    fn parse(text: &str) -> Option<Self> {
        let (word, rest) = first_word(text);
        let mut words = rest.split(' ');
        Some(match word {
            "ready" => Self::Ready,
            "begin" => Self::Begin(rest.parse().ok()?),
            "end" => Self::End {
                number: words.next()?.parse().ok()?,
                end: AssignmentEnd::parse(words.next()?)?,
                nothing_pending: words.next() == Some("clear"),
            },
            "failed" => {
                let (number, end, label) = (words.next()?, words.next()?, words.next()?);
                let assignment = format!("{number} {label}").parse().ok()?;
                match end {
                    "timeout" => Self::TimedOut(assignment),
                    _ => Self::Failed(assignment, AssignmentEnd::parse(end)?),
                }
            }
            "yield" => Self::Yield(rest.parse().ok()?),
            "want" => Self::Want(rest.parse().ok()?),
            "alive" => Self::Alive {
                over: words.next()?.parse().ok()?,
                repeated: words.next().map_or(Ok(0), str::parse).ok()?,
            },
            "stopping" => Self::Stopping,
            "leaving" => Self::Leaving,
            "round" => Self::Round,
            "exited" => Self::Exited(rest.parse().ok()?),
            _ => return None,
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Output(&'a [u8]),
    Frame(Frame),
    /// The pieces that follow were written this long before the log's line that holds them.
    Age(Duration),
}

/// Separates the frames in a log from the tests' output.
pub struct Splitter {
    prefix: String,
    marks: MarkSplitter,
}

impl Splitter {
    pub fn new(token: &Token) -> Self {
        Self { prefix: token.prefix(), marks: MarkSplitter::new(&token.prefix()) }
    }

    /// Takes the next bytes of the log, which may be split anywhere.
    pub fn feed(&mut self, bytes: &[u8], mut sink: impl FnMut(Piece<'_>)) {
        self.marks.feed(bytes, |span| match span {
            Span::Output(bytes) => sink(Piece::Output(bytes)),
            Span::Mark(text) => match text.strip_prefix("packed ") {
                Some(packed) => unpack(&self.prefix, packed, &mut sink),
                None => _ = Frame::parse(text).map(Piece::Frame).map(&mut sink),
            },
        });
    }

    /// The output that is still buffered at the end of the log.
    pub fn rest(&self) -> &[u8] {
        self.marks.rest()
    }
}

/// Takes apart a `packed` frame, which holds the frames and marks of many quick tests. Tabs separate
/// those lines, and each begins with its age in microseconds.
fn unpack(prefix: &str, packed: &str, sink: &mut impl FnMut(Piece<'_>)) {
    for (age, line) in packed.split('\t').map(first_word) {
        sink(Piece::Age(Duration::from_micros(age.parse().unwrap_or(0))));
        match line.strip_prefix(prefix) {
            Some(text) => _ = Frame::parse(text).map(Piece::Frame).map(&mut *sink),
            None => sink(Piece::Output(format!("{line}\n").as_bytes())),
        }
    }
}
