//! Reads report files from a log. `hand-over.sh` prints the files there after the test's process
//! has ended.

use std::io::Read;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;

use super::progress::Progress;
use super::{Dialect, Findings, Format, MAX_BYTES, too_large};
use crate::framework::marks::{MarkLine, OPENING};
use crate::framework::output::Output;
use crate::framework::reader::{Parser, Selection};
use crate::framework::timing::Change;
use crate::framework::{Bundle, Reported, join};
use crate::model::FrameworkConfig;

/// Defines `supervise`, for each script that has work left when its command has ended.
pub const SUPERVISE: (&str, &str) = ("supervise.sh", include_str!("supervise.sh"));

/// The bundle that mounts the script at `/testjobs-report`.
pub fn bundle() -> Bundle {
    Bundle::of("testjobs-report", &[("hand-over.sh", include_str!("hand-over.sh")), SUPERVISE])
}

/// Wraps `command` so that the files which match `glob` are printed after the command has ended.
pub fn wrap(glob: &str, command: &[String]) -> Vec<String> {
    join(&["sh", "/testjobs-report/hand-over.sh", glob], command)
}

impl FrameworkConfig {
    /// A clearer message than the container runtime's, if `message` means that [`wrap`] found no
    /// shell.
    pub fn explain_start_error(&self, message: &str) -> Option<&'static str> {
        let is_wrapped =
            self.bundle(&[], Duration::ZERO).is_some_and(|it| it.name == bundle().name);
        (is_wrapped && message.contains(r#""sh": executable file not found"#)).then_some(
            "the image has no sh on its PATH, which is needed to copy report files into the log: \
             use an image that has a shell",
        )
    }
}

/// A parser for the log of a command from [`wrap`]. `glob` is only used in messages.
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
    /// Whether the tool is known to have finished. Always true if there is no [`Dialect::closing`].
    closed: bool,
}

#[derive(Default)]
struct Log {
    /// The script's token, from the log's first line, which is written before the test starts. If
    /// rotation has removed that line, the last transfer in the log is taken to be the script's.
    token: Option<String>,
    has_lines: bool,
    /// The earlier parts of a very long frame line.
    long: String,
    /// The lines that are not frames.
    output: Output,
    transfer: Option<Transfer>,
}

/// The report files that the script printed between its `begin` and `end` frames.
#[derive(Default)]
struct Transfer {
    token: String,
    findings: Findings,
    file: Option<File>,
    files: usize,
    /// The first matching file that existed before the test ran and has not changed.
    old: Option<String>,
    whole: bool,
    /// Whether the file named by [`Dialect::closing`] was among the files.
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

impl Transfer {
    fn frame(&mut self, format: Format, dialect: &Dialect, word: &str, rest: &str) {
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
                Some(old) => format!("its report is missing: {old} was there before the test ran, and has not changed"),
                None => format!("its report is missing: no file matches {glob}"),
            });
        }
        self.findings
    }
}

impl Log {
    /// Handles `line` if it is one of the script's frames, and returns whether it was.
    fn frame(&mut self, format: Format, dialect: &Dialect, line: &str) -> bool {
        let is_first = !std::mem::replace(&mut self.has_lines, true);
        // Another process's unfinished line may come before the frame.
        let is_ours = |token: &str| self.token.as_ref().is_none_or(|ours| ours == token);
        let Some(MarkLine { token, word, text, .. }) = MarkLine::find(line, is_ours) else {
            return false;
        };
        match (word, &mut self.transfer) {
            ("start", _) if is_first => self.token = Some(token.into()),
            ("begin", slot) => {
                let findings = Findings { marker: dialect.marker, ..Findings::default() };
                *slot = Some(Transfer { token: token.into(), findings, ..Transfer::default() });
            }
            (_, Some(transfer)) if transfer.token == token => {
                transfer.frame(format, dialect, word, text)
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
            self.progress.skip_line();
        } else {
            self.log.output.push(line);
            self.closed |= self.dialect.closing.is_some_and(|it| line.contains(it.line));
            self.progress.take(line, (self.dialect.step)(&self.selection, line));
        }
    }

    fn part(&mut self, text: &str) {
        let long = &mut self.log.long;
        if (!long.is_empty() || text.contains(OPENING)) && long.len() <= 2 * MAX_BYTES {
            long.push_str(text);
        }
    }

    fn updated(&self, of: &mut dyn FnMut(usize)) {
        self.progress.updated().for_each(of);
    }

    fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.progress.changes)
    }

    fn tail(&self) -> Option<String> {
        Some(self.log.output.tail().unwrap_or_default())
    }

    fn finish(mut self: Box<Self>) -> Vec<Reported> {
        let mut findings = if let Some(transfer) = self.log.transfer {
            self.closed |= transfer.closed;
            transfer.finish(&self.glob)
        } else {
            let flaw = Some(
                "its report is missing: the log ends before the report files were printed".into(),
            );
            Findings { flaw, ..Findings::default() }
        };
        if !self.closed {
            findings.flaw("its report is cut short: the process ended before its summary".into());
        }
        let mut reports = findings.into_reports(&self.selection, self.dialect);
        for (report, &test) in reports.iter_mut().zip(self.selection.asked()) {
            if let Reported::Unusable(_) = report
                && let Some(better) = self.progress.fallback(test)
            {
                *report = better;
            }
        }
        reports
    }
}
