//! Report files, which `hand-over.sh` prints into the log when the test's process has ended.

use std::io::Read;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;

use super::progress::Progress;
use super::{Dialect, Findings, Format, MAX_BYTES, too_large};
use crate::framework::output::Output;
use crate::framework::reader::{Parser, Selection};
use crate::framework::{Bundle, Reported, join};
use crate::model::FrameworkConfig;

pub(super) const SCRIPT: &str = include_str!("hand-over.sh");
const MARK: &str = "[testjobs-report ";

/// The script, for `/testjobs-report`.
pub fn bundle() -> Bundle {
    Bundle { name: "testjobs-report", files: vec![("hand-over.sh", SCRIPT.into())] }
}

/// `command`, followed by the handing over of the files that match `glob`.
pub fn wrap(glob: &str, command: &[String]) -> Vec<String> {
    join(&["sh", "/testjobs-report/hand-over.sh", glob], command)
}

impl FrameworkConfig {
    /// What to say in place of the runtime's words, if those mean that [`wrap`] found no shell.
    pub fn explain_start_error(&self, message: &str) -> Option<&'static str> {
        let is_wrapped = self.bundle(Duration::ZERO).is_some_and(|it| it.name == bundle().name);
        (is_wrapped && message.contains(r#""sh": executable file not found"#))
            .then_some("the image has no sh on its PATH, which it needs to hand over report files")
    }
}

/// Reads the log of [`wrap`]. `glob` is for messages.
pub fn parser(
    format: Format,
    glob: &str,
    dialect: Dialect,
    selection: Selection,
) -> Box<dyn Parser> {
    let (glob, log) = (glob.to_owned(), Log::default());
    let (progress, closed) = (Progress::new(selection.names().len()), dialect.closing.is_none());
    Box::new(Files { format, glob, dialect, selection, log, progress, closed })
}

struct Files {
    format: Format,
    glob: String,
    dialect: Dialect,
    selection: Selection,
    log: Log,
    progress: Progress,
    /// Whether the log has had the line of [`Dialect::closing`], or needs none.
    closed: bool,
}

#[derive(Default)]
struct Log {
    /// From the log's first line, which is written before the test starts. If that line is lost,
    /// the last hand-over is the true one.
    token: Option<String>,
    has_lines: bool,
    /// The earlier parts of a very long frame.
    long: String,
    /// What is not a frame.
    output: Output,
    hand_over: Option<HandOver>,
}

#[derive(Default)]
struct HandOver {
    token: String,
    findings: Findings,
    file: Option<File>,
    files: usize,
    /// The first file that was there before, and is as it was.
    old: Option<String>,
    whole: bool,
    /// Whether it had the file of [`Dialect::closing`].
    closed: bool,
}

struct File {
    what: String,
    packed: bool,
    text: String,
    lines: usize,
}

impl File {
    fn bytes(self, lines: &str) -> Result<Vec<u8>, String> {
        let cut = || format!("{} is cut short in the log", self.what);
        if self.text.len() > MAX_BYTES {
            return Err(too_large(&self.what));
        } else if lines.parse() != Ok(self.lines) {
            return Err(cut());
        } else if !self.packed {
            return Ok(self.text.into_bytes());
        }
        let packed = BASE64_STANDARD.decode(&self.text).map_err(|_| cut())?;
        let mut bytes = Vec::new();
        let mut unpacked = GzDecoder::new(&packed[..]).take(MAX_BYTES as u64 + 1);
        let size = unpacked.read_to_end(&mut bytes).map_err(|_| cut())?;
        if size > MAX_BYTES { Err(too_large(&self.what)) } else { Ok(bytes) }
    }
}

impl HandOver {
    fn frame(&mut self, format: Format, dialect: &Dialect, frame: &str) {
        let (word, rest) = frame.split_once(' ').unwrap_or((frame, ""));
        match (word, &mut self.file) {
            ("|", Some(file)) => {
                file.lines += 1;
                if file.text.len() <= MAX_BYTES {
                    file.text.extend([rest, if file.packed { "" } else { "\n" }]);
                }
            }
            ("packed" | "text", _) => {
                let (what, packed) = (format!("its report {rest}"), word == "packed");
                self.file = Some(File { what, packed, text: String::new(), lines: 0 });
            }
            ("lines", file) => {
                let Some(file) = file.take() else { return };
                let what = file.what.clone();
                self.files += 1;
                match file.bytes(rest) {
                    _ if dialect.closing.is_some_and(|it| what.contains(it.file)) => {
                        self.closed = true
                    }
                    Ok(bytes) => self.findings.read(format, &what, &bytes),
                    Err(why) => self.findings.flaw(why),
                }
            }
            ("old", _) => _ = self.old.get_or_insert_with(|| rest.into()),
            ("unreadable", _) => self.findings.flaw(format!("its report {rest} cannot be read")),
            ("end", _) => self.whole = rest.parse() == Ok(self.files),
            _ => {}
        }
    }

    fn finish(mut self, glob: &str) -> Findings {
        if !self.whole {
            self.findings.flaw("its report is cut short in the log".into());
        } else if self.files == 0 {
            self.findings.flaw(match self.old {
                Some(old) => format!("its report is missing: {old} was there before it ran"),
                None => format!("its report is missing: no file matches {glob}"),
            });
        }
        self.findings
    }
}

impl Log {
    /// Whether it was a frame of the script's.
    fn frame(&mut self, format: Format, dialect: &Dialect, line: &str) -> bool {
        let is_first = !std::mem::replace(&mut self.has_lines, true);
        // What another process left of a line may stand before it.
        let frame = line.split_once(MARK).and_then(|(_, rest)| rest.split_once("] "));
        let Some((token, frame)) = frame else { return false };
        match (frame, &mut self.hand_over) {
            ("start", _) if is_first => self.token = Some(token.into()),
            _ if self.token.as_ref().is_some_and(|ours| ours != token) => return false,
            ("begin", slot) => {
                let findings = Findings { sign: dialect.sign, ..Findings::default() };
                *slot = Some(HandOver { token: token.into(), findings, ..HandOver::default() });
            }
            (_, Some(hand_over)) if hand_over.token == token => {
                hand_over.frame(format, dialect, frame)
            }
            _ => return false,
        }
        true
    }
}

impl Parser for Files {
    fn line(&mut self, line: &str) {
        let whole = std::mem::take(&mut self.log.long) + line;
        if self.log.frame(self.format, &self.dialect, &whole) {
            self.progress.pass_over();
        } else {
            self.log.output.push(line);
            self.closed |= self.dialect.closing.is_some_and(|it| line.contains(it.line));
            self.progress.take(line, (self.dialect.step)(&self.selection, line));
        }
    }

    fn part(&mut self, text: &str) {
        let long = &mut self.log.long;
        if (!long.is_empty() || text.contains(MARK)) && long.len() <= 2 * MAX_BYTES {
            long.push_str(text);
        }
    }

    fn news(&self, of: &mut dyn FnMut(usize)) {
        self.progress.news().for_each(of);
    }

    fn tail(&self) -> Option<String> {
        Some(self.log.output.tail().unwrap_or_default())
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        let mut findings = if let Some(hand_over) = self.log.hand_over {
            self.closed |= hand_over.closed;
            hand_over.finish(&self.glob)
        } else {
            let flaw = Some("its report is missing: the log ends before it".into());
            Findings { flaw, ..Findings::default() }
        };
        if !self.closed {
            findings.flaw("its report is cut short: the process ended before its summary".into());
        }
        let mut answers = findings.answers(&self.selection, self.dialect);
        for (answer, &test) in answers.iter_mut().zip(self.selection.asked()) {
            if let Reported::Unusable(_) = answer
                && let Some(better) = self.progress.instead(test)
            {
                *answer = better;
            }
        }
        answers
    }
}
