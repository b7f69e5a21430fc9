//! Parses the dialects of `JUnit` XML. The format has no standard, so nothing doubtful counts as a
//! pass.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::{Entry, Findings, append, first_bytes, first_line};
use crate::framework::Status;
use crate::framework::cases::NAME_BYTES;
use crate::framework::output::{last_bytes, seconds};

/// Matches the start of `<testsuites` too.
pub const START: &str = "<testsuite";
const MAX_DEPTH: usize = 100;

/// How many bytes from the end of a case's output are kept after the case's stack.
const OUTPUT_BYTES: usize = 1000;

/// Decodes by the byte-order mark if there is one, else as UTF-8 if that is valid, else by the XML
/// declaration.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let declared = || match Reader::from_reader(bytes).read_event() {
        Ok(Event::Decl(it)) => Encoding::for_label(&it.encoding()?.ok()?),
        _ => None,
    };
    let encoding = str::from_utf8(bytes).err().and_then(|_| declared());
    encoding.map_or(UTF_8, Encoding::output_encoding).decode(bytes).0
}

/// Reads a file that holds one or more XML documents.
pub fn read_file(text: &str, what: &str, findings: &mut Findings) {
    let mut rest = text;
    while !rest.trim().is_empty() {
        let Some(after) = document(rest, what, findings) else { return };
        rest = after;
    }
    if !text.contains(START) {
        findings.flaw(format!("{what} is not JUnit XML: it has no testsuite element"));
    }
}

/// Reads the XML documents in a process's output, ignoring the text between them.
pub fn read_output(text: &str, findings: &mut Findings) {
    if text.is_empty() {
        findings.flaw("its report is missing: the output has no testsuite element".into());
    }
    let mut rest = text;
    while let Some(start) = rest.find(START) {
        rest = document(&rest[start..], "its report", findings).unwrap_or_default();
    }
}

/// Reads to the end of the next root element, and returns the remaining text.
fn document<'a>(text: &'a str, what: &str, findings: &mut Findings) -> Option<&'a str> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut walk = Walk { what, findings, open: Vec::new(), case: None, seen: Counts::default() };
    let result = walk.run(&mut reader);
    // The document may have broken off inside a case that had already failed.
    if let Some(case) = walk.case.take().filter(|case| case.entry.status == Status::Failed) {
        walk.findings.add(case.finish());
    }
    if let Err(why) = result {
        findings.flaw(format!("{what} {why}"));
        return None;
    }
    text.get(usize::try_from(reader.buffer_position()).ok()?..)
}

#[derive(Clone, Copy, Default)]
struct Counts {
    /// Counts tries, because some tools count each try of a case as a test.
    tries: usize,
    failures: usize,
}

enum Element {
    Suite {
        name: String,
        header: Counts,
        before: Counts,
    },
    Case,
    /// A failure, error or skip. `message` is only kept here for an element outside any case.
    Problem {
        message: Option<String>,
        text: String,
    },
    Output,
    Other,
}

struct Case {
    entry: Entry,
    output: String,
    asserts_nothing: bool,
}

impl Case {
    /// Raises the case's status: a failure outranks a skip, and a skip outranks a retry. Returns
    /// whether the case now has `status`.
    fn mark(&mut self, status: Status) -> bool {
        let order = [Status::Passed, Status::Flaky, Status::Skipped, Status::Failed];
        let rank = |status| order.iter().position(|it| *it == status);
        if rank(status) > rank(self.entry.status) {
            (self.entry.status, self.entry.message) = (status, None);
        }
        self.entry.status == status
    }

    fn finish(self) -> Entry {
        let Self { mut entry, output, .. } = self;
        // Some tools give the reason only in the element's text, after lines that name the case.
        let says_little = |it: &String| it.eq_ignore_ascii_case("failed");
        if entry.message.as_ref().is_none_or(says_little) {
            let names_it = |line: &&str| line.trim_end().ends_with(&entry.name);
            let mut lines = entry.details.lines().filter(|line| !names_it(line));
            entry.message = lines.find_map(first_line).or(entry.message);
        }
        entry.details.extend(["\n", last_bytes(output.trim(), OUTPUT_BYTES)]);
        entry
    }
}

struct Walk<'a> {
    what: &'a str,
    findings: &'a mut Findings,
    open: Vec<Element>,
    case: Option<Case>,
    seen: Counts,
}

impl Walk<'_> {
    fn run(&mut self, reader: &mut Reader<&[u8]>) -> Result<(), String> {
        let mut begun = false;
        loop {
            match reader.read_event() {
                Ok(Event::Start(_)) if self.open.len() == MAX_DEPTH => {
                    return Err(format!("is over the limit of {MAX_DEPTH} levels"));
                }
                Ok(Event::Start(tag)) => {
                    let element = self.start(&tag)?;
                    self.open.push(element);
                    begun = true;
                }
                Ok(Event::End(_)) => {
                    self.end();
                    if self.open.is_empty() {
                        return Ok(());
                    }
                }
                Ok(Event::Text(text)) => self.text(&String::from_utf8_lossy(&text)),
                Ok(Event::CData(text)) => self.text(&String::from_utf8_lossy(&text)),
                Ok(Event::GeneralRef(name)) => {
                    self.text(&unescaped(&format!("&{};", String::from_utf8_lossy(&name))));
                }
                Ok(Event::Decl(_)) => begun = true,
                Ok(Event::Eof) if !begun => return Ok(()),
                Ok(Event::Eof) | Err(quick_xml::Error::Syntax(_)) => {
                    return Err("is cut short".into());
                }
                Ok(_) => {}
                Err(error) => return Err(format!("is not well-formed XML: {error}")),
            }
        }
    }

    fn start(&mut self, tag: &BytesStart<'_>) -> Result<Element, String> {
        let attributes = attributes(tag)?;
        let get = |name: &str| attributes.get(name).map_or("", |value| value.trim());
        let status = match tag.local_name().as_ref() {
            b"testsuite" | b"testsuites" => {
                let count = |name| get(name).parse::<usize>().unwrap_or_default();
                let failures = count("failures").saturating_add(count("errors"));
                let header = Counts { tries: count("tests"), failures };
                let name = first_bytes(get("name"), NAME_BYTES).to_owned();
                return Ok(Element::Suite { name, header, before: self.seen });
            }
            b"testcase" if self.case.is_some() => return Err("has a case inside a case".into()),
            b"testcase" => {
                let mut entry = Entry::new(get("name"), Status::Passed);
                entry.class = get("classname").into();
                if entry.class.is_empty() {
                    entry.class = self.suite().into();
                }
                entry.duration = time(get("time"));
                entry.file = Some(get("file")).filter(|it| !it.is_empty()).map(Into::into);
                entry.line = get("line").parse().ok();
                let asserts_nothing = get("assertions") == "0";
                let mut case = Case { entry, output: String::new(), asserts_nothing };
                case.mark(status(get("status"))?);
                case.mark(status(get("result"))?);
                self.case = Some(case);
                self.seen.tries += 1;
                return Ok(Element::Case);
            }
            b"failure" | b"error" => Status::Failed,
            b"rerunFailure" | b"rerunError" => {
                self.seen.tries += 1;
                Status::Failed
            }
            b"flakyFailure" | b"flakyError" | b"rerun" => {
                self.seen.tries += 1;
                Status::Flaky
            }
            b"skipped" if self.case.is_some() => Status::Skipped,
            // This warning is PHPUnit 9's only sign of a test that could not be run.
            b"warning" if self.case.as_ref().is_some_and(|it| it.asserts_nothing) => {
                Status::Skipped
            }
            b"system-out" | b"system-err" => return Ok(Element::Output),
            b"stackTrace" => return Ok(Element::Problem { message: None, text: String::new() }),
            _ => return Ok(Element::Other),
        };
        let mut message = first_line(get("message"));
        if let Some(case) = &mut self.case {
            if case.mark(status) && case.entry.message.is_none() {
                case.entry.message = message.take();
            }
        } else {
            message.get_or_insert_default();
        }
        Ok(Element::Problem { message, text: String::new() })
    }

    fn suite(&self) -> &str {
        let mut names = self.open.iter().rev().filter_map(|element| match element {
            Element::Suite { name, .. } => Some(name.as_str()),
            _ => None,
        });
        names.next().unwrap_or_default()
    }

    fn text(&mut self, more: &str) {
        match (self.open.last_mut(), &mut self.case) {
            (Some(Element::Problem { text, .. }), _) => append(text, more),
            (Some(Element::Output), Some(Case { entry, output, .. })) => {
                let marker = self.findings.marker;
                if entry.marker.is_none() && !marker.is_empty() {
                    entry.marker = more.split_once(marker).and_then(|(_, rest)| first_line(rest));
                }
                output.push_str(last_bytes(more, OUTPUT_BYTES));
                if output.len() > 4 * OUTPUT_BYTES {
                    *output = last_bytes(output, OUTPUT_BYTES).to_owned();
                }
            }
            _ => {}
        }
    }

    fn end(&mut self) {
        match (self.open.pop(), &mut self.case) {
            (Some(Element::Problem { text, .. }), Some(case)) => {
                append(&mut case.entry.details, &format!("{}\n", text.trim()));
            }
            (Some(Element::Problem { message: Some(message), text }), None) => {
                self.seen.failures += 1;
                let why = first_line(&message).or_else(|| first_line(&text));
                let why = why.map(|why| format!(": {why}")).unwrap_or_default();
                self.findings.fault(&format!("an error outside any case{why}"), &text);
            }
            (Some(Element::Case), case) => {
                let Some(entry) = case.take().map(Case::finish) else { return };
                let has_failed = matches!(entry.status, Status::Failed | Status::Flaky);
                self.seen.failures += usize::from(has_failed);
                self.findings.add(entry);
            }
            (Some(Element::Suite { header, before, .. }), _) => {
                let (what, tries) = (self.what, self.seen.tries - before.tries);
                if header.failures > 0 && self.seen.failures == before.failures {
                    let message = format!("{what} counts a failure that none of its cases has");
                    self.findings.fault(&message, "");
                } else if header.tries > tries {
                    let counted = header.tries;
                    self.findings.flaw(format!("{what} counts {counted} cases and has {tries}"));
                }
            }
            _ => {}
        }
    }
}

fn attributes(tag: &BytesStart<'_>) -> Result<HashMap<String, String>, String> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let mut attributes = tag.attributes();
    let pairs = attributes.with_checks(false).map(|attribute| match attribute {
        Ok(it) => Ok((text(it.key.as_ref()), unescaped(&text(&it.value)))),
        Err(error) => Err(format!("is not well-formed XML: {error}")),
    });
    pairs.collect()
}

/// Expands XML's predefined entities. Text with any other entity is left unchanged.
fn unescaped(text: &str) -> String {
    unescape(text).unwrap_or(text.into()).into_owned()
}

/// Parses a case's `status` or `result` attribute.
fn status(word: &str) -> Result<Status, String> {
    Ok(match word.to_ascii_lowercase().as_str() {
        "" | "run" | "completed" | "pass" | "passed" | "success" | "successful" | "ok" => {
            Status::Passed
        }
        "flaky" => Status::Flaky,
        "notrun" | "skip" | "skipped" | "disabled" | "ignored" | "pending" | "suppressed"
        | "untested" | "todo" | "filtered" => Status::Skipped,
        "fail" | "failed" | "failure" | "error" | "errored" | "broken" | "timeout" | "timedout"
        | "panicked" | "aborted" | "interrupted" | "cancelled" | "undefined" => Status::Failed,
        _ => return Err(format!("gives a case the unknown status {:?}", first_bytes(word, 50))),
    })
}

/// Parses seconds in any locale, taking the last point or comma as the decimal separator.
fn time(text: &str) -> Option<Duration> {
    let (whole, fraction) = text.rsplit_once(['.', ',']).unwrap_or((text, ""));
    let groups = |c: char| c.is_whitespace() || matches!(c, '.' | ',' | '\'' | '’');
    seconds(text).or_else(|| seconds(&format!("{}.{fraction}", whole.replace(groups, ""))))
}
