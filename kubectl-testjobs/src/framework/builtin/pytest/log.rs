//! Reads the log of a process that ran tests.

use super::junit_log::JunitLog;
use crate::framework::marks::{Mark, Marks, first_word};
use crate::framework::output::{last_bytes, seconds};
use crate::framework::reader::{Parser, Selection};
use crate::framework::{Report, Reported, Status, Unrunnable};

const OUTPUT_BYTES: usize = 4 << 10;
const MESSAGE_BYTES: usize = 500;
const TRACEBACK: &str = "Traceback";

/// What is not captured, as under `-s`, and whatever plugins add.
const OTHER_OUTPUT: &str = "Output";
const SECTIONS: [&str; 5] =
    [TRACEBACK, "Captured stdout", "Captured stderr", "Captured log", OTHER_OUTPUT];

pub struct Log {
    selection: Selection,
    marks: Marks,
    /// Until the plugin shows itself.
    older: Option<JunitLog>,
    reports: Vec<Option<Reported>>,
    current: Option<usize>,
    owner: Option<usize>,
    sections: Sections,
    floor: Option<String>,
}

impl Log {
    pub fn new(selection: Selection) -> Self {
        Self {
            older: Some(JunitLog::new(selection.clone())),
            reports: selection.states(),
            selection,
            marks: Marks::default(),
            current: None,
            owner: None,
            sections: Sections::default(),
            floor: None,
        }
    }

    fn take(&mut self, mark: &Mark<'_>) {
        match mark.word {
            "----" => self.sections.open(mark.text),
            "FLOOR" => self.floor = Some(first_word(mark.text).0.to_owned()),
            word => self.take_progress(word, mark.text).unwrap_or_default(),
        }
    }

    fn take_progress(&mut self, word: &str, text: &str) -> Option<()> {
        let (number, rest) = first_word(text);
        let test = number.parse::<usize>().ok()?.checked_sub(1)?;
        let name = self.selection.names().get(test)?;
        let (duration, message) = first_word(rest);
        let message = &message[..message.floor_char_boundary(MESSAGE_BYTES)];
        let sections = std::mem::take(&mut self.sections);
        let ended = |status| {
            Reported::Ended(Report {
                cases: Vec::new(),
                cases_say_all: false,
                status,
                duration: duration.strip_suffix('s').and_then(seconds),
                message: (!message.is_empty()).then(|| message.to_owned()),
                output: (status == Status::Failed).then(|| sections.text()).flatten(),
            })
        };
        let report = match word {
            "START" => Reported::Started,
            "PASSED" => ended(Status::Passed),
            "FAILED" => ended(Status::Failed),
            "SKIPPED" => ended(Status::Skipped),
            "NEEDS" => Reported::Unrunnable(Unrunnable::MissingPrerequisite, needs(message)),
            "GONE" => Reported::Unrunnable(Unrunnable::UnstableId, gone(name).into()),
            _ => Reported::Nothing,
        };
        self.owner = Some(test);
        self.current = self.owner.filter(|_| report == Reported::Started);
        // A plugin may run a test again, which does not undo a failure.
        if !matches!(&self.reports[test], Some(Reported::Ended(it)) if it.status == Status::Failed)
        {
            self.reports[test] = Some(report);
        }
        Some(())
    }
}

impl Parser for Log {
    fn line(&mut self, line: &str) {
        self.owner = self.current;
        if let Some(mark) = self.marks.find(line) {
            self.older = None;
            if !mark.before.is_empty() {
                self.sections.push(mark.before);
            }
            self.take(&mark);
        } else if let Some(older) = &mut self.older {
            older.line(line);
        } else {
            self.sections.push(line);
        }
    }

    fn part(&mut self, text: &str) {
        if let Some(older) = &mut self.older {
            older.part(text);
        }
    }

    fn owner(&self) -> Option<usize> {
        self.owner
    }

    fn warnings(&self) -> Vec<String> {
        let warning = |floor| {
            format!(
                "the coverage floor of {floor} was not checked, since each Job runs only some of \
                 the tests. To combine their coverage, see docs/frameworks.md#coverage"
            )
        };
        self.floor.iter().map(warning).collect()
    }

    fn finish(self: Box<Self>) -> Vec<Reported> {
        if let Some(older) = self.older {
            return Box::new(older).finish();
        }
        self.selection.answers(self.reports.into_iter().map(|it| it.unwrap_or(Reported::Nothing)))
    }
}

fn needs(prerequisite: &str) -> String {
    format!(
        "it depends on {prerequisite}, which did not run in its process: keep them in one with \
         --together file, or across files with an xdist_group mark"
    )
}

fn gone(name: &str) -> &'static str {
    if name.ends_with(']') {
        "its id changes between processes: it was listed, but its Job has no such test. Give its \
         parameters fixed ids, with ids= in parametrize"
    } else {
        "its id changes between processes, or it exists only beside other files: it was listed, \
         but its Job has no such test. Give it a fixed name, or its parameters ids="
    }
}

/// The end of each of [`SECTIONS`], for the test in hand.
#[derive(Default)]
struct Sections {
    tails: [String; SECTIONS.len()],
    open: Option<usize>,
}

impl Sections {
    fn open(&mut self, title: &str) {
        self.open = SECTIONS.iter().position(|known| title.starts_with(known));
    }

    fn push(&mut self, line: &str) {
        let tail = &mut self.tails[self.open.unwrap_or(SECTIONS.len() - 1)];
        tail.push_str(last_bytes(line, OUTPUT_BYTES));
        tail.push('\n');
        if tail.len() > 2 * OUTPUT_BYTES {
            *tail = last_bytes(tail, OUTPUT_BYTES).to_owned();
        }
    }

    /// The traceback may take half of the room and the others equal shares, and each what the
    /// rest leave unused.
    fn text(&self) -> Option<String> {
        let tails = self.tails.each_ref().map(|tail| tail.trim_matches('\n'));
        let heading = |at: usize| format!("\n--- {} ---\n", SECTIONS[at]);
        let mut others: Vec<usize> = (1..tails.len()).filter(|&at| !tails[at].is_empty()).collect();
        let mut room = OUTPUT_BYTES - others.iter().map(|&at| heading(at).len()).sum::<usize>();
        let wanted: usize = others.iter().map(|&at| tails[at].len()).sum();
        let mut kept = [""; SECTIONS.len()];
        kept[0] = whole_lines(tails[0], room.saturating_sub(wanted).max(room / 2));
        room -= kept[0].len();
        others.sort_by_key(|&at| tails[at].len());
        for (done, &at) in others.iter().enumerate() {
            kept[at] = whole_lines(tails[at], room / (others.len() - done));
            room -= kept[at].len();
        }
        others.sort_unstable();
        let text =
            others.iter().fold(kept[0].to_owned(), |text, &at| text + &heading(at) + kept[at]);
        (!text.is_empty()).then(|| text.trim_start_matches('\n').to_owned())
    }
}

/// The end of `text`, from the start of a line unless that would cost most of it.
fn whole_lines(text: &str, most: usize) -> &str {
    let end = last_bytes(text, most);
    match end.split_once('\n') {
        Some((_, rest)) if end.len() < text.len() && rest.len() > most / 2 => rest,
        _ => end,
    }
}
