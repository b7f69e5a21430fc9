//! The lines of a worker's own in its log, such as `[testjobs-worker 5f3a9c01d2e4b678] end 2 0`.

use std::io::BufRead;

use memchr::memmem::Finder;

use super::{Token, Turn};

/// The longest is the start of a turn with all its tests, which one command holds too.
const LONGEST_FRAME: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// It has its token, and a resident process has collected its tests.
    Ready,
    Begin(Turn),
    End(u32, TurnEnd),
    /// It has dropped the turns of this hand that had not begun.
    Yield(u32),
    /// A resident process must know what follows this turn, to keep what that needs set up.
    Want(u32),
    /// Every 5s. The turns up to this one are over.
    Alive(u32),
    /// It was told to stop, and passes that on to its test.
    Stopping,
    /// It takes no more turns.
    Leaving,
    /// Under `--watch`, these stand around each round's process. What came before is another round's.
    Round,
    Exited(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnEnd {
    Exited(i32),
    /// The kernel killed a process of the container. The worker then leaves.
    OutOfMemory,
    /// It has no such program, or has not collected such a test.
    Unable,
    /// Never written: the log goes on without the turn's end.
    Lost,
}

impl Frame {
    fn parse(text: &str) -> Option<Self> {
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        Some(match word {
            "ready" => Self::Ready,
            "begin" => Self::Begin(rest.parse().ok()?),
            "end" => {
                let (number, end) = rest.split_once(' ')?;
                let end = match end {
                    "oom" => TurnEnd::OutOfMemory,
                    "unable" => TurnEnd::Unable,
                    code => TurnEnd::Exited(code.parse().ok()?),
                };
                Self::End(number.parse().ok()?, end)
            }
            "yield" => Self::Yield(rest.parse().ok()?),
            "want" => Self::Want(rest.parse().ok()?),
            "alive" => Self::Alive(rest.parse().ok()?),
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
}

/// Takes the frames out of a log. One can begin in the middle of a test's line, which then goes on.
pub struct Splitter {
    prefix: Finder<'static>,
    /// What may be the start of a prefix, or else the frame so far.
    held: Vec<u8>,
    in_frame: bool,
}

impl Splitter {
    pub fn new(token: &Token) -> Self {
        let prefix = Finder::new(&token.prefix()).into_owned();
        Self { prefix, held: Vec::new(), in_frame: false }
    }

    /// Takes the next bytes, cut anywhere.
    pub fn feed(&mut self, mut bytes: &[u8], mut sink: impl FnMut(Piece<'_>)) {
        while bytes.read_until(b'\n', &mut self.held).is_ok_and(|read| read > 0) {
            let length = self.prefix.needle().len();
            if !self.in_frame {
                let found = self.prefix.find(&self.held);
                let open = if self.held.ends_with(b"\n") { 0 } else { length - 1 };
                let output = found.unwrap_or(self.held.len().saturating_sub(open));
                if output > 0 {
                    sink(Piece::Output(&self.held[..output]));
                }
                self.in_frame = found.is_some();
                self.held.drain(..found.map_or(output, |at| at + length));
            }
            if self.in_frame && (self.held.ends_with(b"\n") || self.held.len() > LONGEST_FRAME) {
                let text = self.held.strip_suffix(b"\n").and_then(|it| str::from_utf8(it).ok());
                text.and_then(Frame::parse).map(Piece::Frame).map(&mut sink);
                self.held.clear();
                self.in_frame = false;
            }
        }
    }

    /// The output that was held back at the log's end.
    pub fn rest(&self) -> &[u8] {
        if self.in_frame { &[] } else { &self.held }
    }
}
