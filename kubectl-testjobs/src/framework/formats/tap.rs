//! Parses the Test Anything Protocol, versions 12 to 14. Each test point without subtests is a
//! case.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::{ALL_DETAIL_BYTES, Entry, Findings, append, first_bytes, first_line};
use crate::framework::Status;
use crate::framework::cases::{MAX_CASES, NAME_BYTES};

/// Lines that are indented by more levels than this are not TAP.
const MAX_DEPTH: usize = 32;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static POINT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(not )?ok(?:\s+([0-9]+))?(?:\s+-)?(?:\s+(.*))?$"));
static PLAN: LazyLock<Regex> = LazyLock::new(|| regex(r"^1\.\.([0-9]+)\s*(?:#\s*(.*))?$"));
static DIRECTIVE: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)(?:^|\s|\\\\)(#)\s*(?:(skip)\S*|todo\b:?)\s*(.*)"));
static TIME: LazyLock<Regex> = LazyLock::new(|| regex(r"\s*# time=([0-9.]+)(m?s)$"));
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| regex(r"\\([\\#])"));

/// A TAP document, or the subtests of one test point.
#[derive(Default)]
struct Level {
    /// The position of the level's first entry in the findings.
    start: usize,
    plan: Option<usize>,
    /// Whether the plan came after the test points, and so ended the level.
    closed: bool,
    points: usize,
    numbers: HashSet<usize>,
    /// A test point whose subtests follow in braces.
    opener: Option<String>,
}

/// The YAML block after a test point.
struct Block {
    indent: usize,
    /// Whether the next line is the text of `message: |`.
    message_follows: bool,
}

pub struct Tap {
    what: String,
    levels: Vec<Level>,
    version_14: bool,
    has_lines: bool,
    /// The depth of the last test point and its entry, if any, while diagnostics may still follow.
    last: Option<(usize, Option<usize>)>,
    block: Option<Block>,
    /// The name of the last test point, if it failed but has no entry because a subtest failed too.
    failed_parent: Option<String>,
}

impl Tap {
    /// `what` names the report in messages.
    pub fn new(what: &str) -> Self {
        let (what, levels) = (what.into(), Vec::new());
        Self {
            what,
            levels,
            version_14: false,
            has_lines: false,
            last: None,
            block: None,
            failed_parent: None,
        }
    }

    pub fn line(&mut self, line: &str, findings: &mut Findings) {
        let line = line.trim_start_matches('\u{feff}').trim_end();
        let text = line.trim_start_matches(' ');
        let indent = line.len() - text.len();
        if let Some(block) = self.block.as_ref().filter(|block| indent >= block.indent) {
            if text == "..." && indent == block.indent {
                self.block = None;
            } else {
                self.yaml(&line[block.indent..], findings);
            }
        } else if text == "---" && self.last.is_some_and(|(depth, _)| indent > 4 * depth) {
            self.block = Some(Block { indent, message_follows: false });
        } else if let Some(comment) = text.strip_prefix('#') {
            self.comment(comment, findings);
        } else if indent.is_multiple_of(4) && indent / 4 < MAX_DEPTH {
            self.statement(indent / 4, text, findings);
        }
    }

    pub fn finish(mut self, findings: &mut Findings) {
        if !self.has_lines {
            findings.flaw(format!("{} is missing: no line of the output is TAP", self.what));
        }
        self.close_to(0, findings);
    }

    fn statement(&mut self, depth: usize, text: &str, findings: &mut Findings) {
        if POINT.is_match(text) {
            match text.strip_suffix(" {") {
                // A final brace opens subtests only in version 14 or after a time. Otherwise the
                // brace is part of the name.
                Some(point) if TIME.is_match(point) || self.version_14 => {
                    self.level(depth, findings).opener = Some(point.into());
                    self.last = None;
                }
                _ => self.point(depth, text, findings),
            }
        } else if let Some(plan) = PLAN.captures(text) {
            let count = plan[1].parse().unwrap_or(usize::MAX);
            self.plan(depth, count, plan.get(2).map_or("", |it| it.as_str()), findings);
        } else if text.get(..9).is_some_and(|it| it.eq_ignore_ascii_case("bail out!")) {
            findings.fault(text, "");
        } else if let Some(version) = text.strip_prefix("TAP version ").filter(|_| depth == 0) {
            self.close_to(0, findings);
            self.level(0, findings);
            self.version_14 = version == "14";
        } else if let Some(point) =
            self.levels.get_mut(depth).and_then(|level| level.opener.take_if(|_| text == "}"))
        {
            self.point(depth, &point, findings);
        } else {
            return;
        }
        (self.has_lines, self.block) = (true, None);
    }

    /// Returns the level at `depth`, opening that level and its parents if necessary.
    fn level(&mut self, depth: usize, findings: &Findings) -> &mut Level {
        while self.levels.len() <= depth {
            self.levels.push(Level { start: findings.entries.len(), ..Level::default() });
        }
        &mut self.levels[depth]
    }

    /// Closes all but the first `open` levels, and checks each closed level against its plan.
    fn close_to(&mut self, open: usize, findings: &mut Findings) {
        let what = &self.what;
        if self.levels.len() > open + 1 {
            findings.flaw(format!("{what} is cut short: it has subtests with no parent test"));
        }
        for Level { plan, points, numbers, opener, .. } in
            self.levels.drain(open.min(self.levels.len())..)
        {
            findings.flaw(match plan {
                None => format!("{what} is cut short: it has no plan"),
                Some(plan) if points < plan || opener.is_some() => {
                    format!("{what} is cut short: it plans {plan} tests and has {points}")
                }
                Some(plan) if points > plan => {
                    format!("{what} plans {plan} tests and has {points}")
                }
                Some(plan) if (1..=plan).any(|number| !numbers.contains(&number)) => {
                    format!("{what} does not number its tests from 1 to {plan}")
                }
                Some(_) => continue,
            });
        }
    }

    fn plan(&mut self, depth: usize, count: usize, comment: &str, findings: &mut Findings) {
        // A second plan begins another document.
        let again = self.level(depth, findings).plan.is_some();
        if again {
            self.close_to(depth, findings);
        }
        let level = self.level(depth, findings);
        (level.plan, level.closed) = (Some(count), level.points > 0);
        self.last = None;
        if let Some(skip) = DIRECTIVE.captures(&format!("#{comment}"))
            && (depth, count) == (0, 0)
        {
            let message = first_line(&skip[3]);
            findings.add(Entry { message, ..Entry::new("all", Status::Skipped) });
        }
    }

    fn point(&mut self, depth: usize, text: &str, findings: &mut Findings) {
        let Some(parts) = POINT.captures(text) else { return };
        if self.levels.first().is_some_and(|document| document.closed) {
            self.close_to(0, findings);
        }
        let subtests = self.levels.get(depth + 1).map(|level| level.start);
        self.close_to(depth + 1, findings);
        let level = self.level(depth, findings);
        level.points += 1;
        let number = parts.get(2).map_or(level.points, |it| it.as_str().parse().unwrap_or(0));
        if level.numbers.len() <= MAX_CASES {
            level.numbers.insert(number);
        }
        let description = parts.get(3).map_or("", |it| it.as_str());
        let mut entry = self.entry(parts.get(1).is_none(), description);
        entry.is_planned = self.levels.iter().all(|level| level.plan.is_some() && !level.closed);
        if entry.name.is_empty() {
            entry.name = format!("test {number}");
        }
        let children = subtests.map_or(&mut [][..], |start| &mut findings.entries[start..]);
        for child in &mut *children {
            let name = format!("{} > {}", first_bytes(&entry.name, NAME_BYTES), child.name);
            first_bytes(&name, NAME_BYTES).clone_into(&mut child.name);
            if entry.status == Status::Skipped && parts.get(1).is_some() {
                child.status = Status::Skipped;
            }
        }
        let is_shown_by_subtests = match entry.status {
            Status::Failed => children.iter().any(|child| child.status == Status::Failed),
            _ => !children.is_empty(),
        };
        if subtests.is_some() && children.is_empty() && entry.status == Status::Passed {
            entry.status = Status::Skipped;
        }
        self.failed_parent =
            (is_shown_by_subtests && entry.status == Status::Failed).then(|| entry.name.clone());
        let position = findings.entries.len();
        self.last =
            Some((depth, (!is_shown_by_subtests && findings.add(entry)).then_some(position)));
    }

    fn entry(&self, ok: bool, description: &str) -> Entry {
        let mut entry = Entry::new("", if ok { Status::Passed } else { Status::Failed });
        let mut name = description;
        if let Some(time) = TIME.captures(name) {
            entry.duration = duration(&time[1], if &time[2] == "ms" { 1000.0 } else { 1.0 });
            name = &name[..name.len() - time[0].len()];
        }
        if let Some(directive) = DIRECTIVE.captures(name) {
            let before = &name[..directive.get(1).map_or(0, |hash| hash.start())];
            // Only version 14 lets a skip excuse a failure, and only the first `#` starts a
            // directive.
            let excuses =
                (directive.get(2).is_none() || self.version_14) && !before.contains(" # ");
            if ok || excuses {
                entry.status = Status::Skipped;
                entry.message = first_line(&ESCAPE.replace_all(&directive[3], "$1"));
                name = before;
            }
        }
        entry.name = ESCAPE.replace_all(name.trim(), "$1").into_owned();
        entry
    }

    /// Returns the last test point's entry, after adding `line` to its details if the point failed.
    fn describe<'a>(&self, line: &str, findings: &'a mut Findings) -> Option<&'a mut Entry> {
        let entry = &mut findings.entries[self.last?.1?];
        if entry.status == Status::Failed && findings.detail_bytes < ALL_DETAIL_BYTES {
            let before = entry.details.len();
            append(&mut entry.details, &format!("{line}\n"));
            findings.detail_bytes += entry.details.len() - before;
        }
        Some(entry)
    }

    fn comment(&mut self, comment: &str, findings: &mut Findings) {
        if comment.starts_with(" Subtest") {
            self.last = None;
        }
        let entry = self.describe(comment.strip_prefix(' ').unwrap_or(comment), findings);
        // bats prints the stack first, in parentheses.
        let is_stack = comment.starts_with(" (") || comment.ends_with([')', ',']);
        if let Some(entry) = entry.filter(|it| it.status == Status::Failed && it.message.is_none())
            && !is_stack
        {
            entry.message = first_line(comment);
        }
    }

    fn yaml(&mut self, line: &str, findings: &mut Findings) {
        // Only node:test says whether a parent failed on its own as well as through a subtest.
        if let Some((name, kind)) =
            self.failed_parent.as_ref().zip(line.strip_prefix("failureType:"))
            && !kind.contains("subtestsFailed")
        {
            findings.fault(
                &format!("{} failed outside its subtests", first_bytes(name, NAME_BYTES)),
                line,
            );
        }
        let (Some(entry), Some(block)) = (self.describe(line, findings), &mut self.block) else {
            return;
        };
        let wants_message = entry.status == Status::Failed && entry.message.is_none();
        if std::mem::take(&mut block.message_follows) {
            entry.message = first_line(line);
        } else if let Some(milliseconds) = line.strip_prefix("duration_ms:") {
            entry.duration = duration(milliseconds.trim(), 1000.0);
        } else if let Some(("message" | "error", value)) = line.trim_start().split_once(": ")
            && wants_message
        {
            block.message_follows = value.starts_with(['|', '>']);
            entry.message = first_line(&unquoted(value.trim()));
        }
    }
}

fn duration(number: &str, in_a_second: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.parse::<f64>().ok()? / in_a_second).ok()
}

/// Removes YAML quoting. Of a quoted string that spans several lines, only the first line is kept.
fn unquoted(value: &str) -> String {
    let Some(quote) = value.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        return value.into();
    };
    let value = first_bytes(value, NAME_BYTES);
    let read = |text: &str| serde_saphyr::from_str::<String>(text).ok();
    read(value).or_else(|| read(&format!("{value}{quote}"))).unwrap_or_else(|| value[1..].into())
}
