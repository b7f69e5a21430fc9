//! Keeps the end of each section of a test's output, such as its traceback and its captured stdout.

use crate::framework::output::{OUTPUT_BYTES, last_bytes, push_line};

const TRACEBACK: &str = "Traceback";

/// The section for uncaptured output, as with pytest's `-s`, and for any section with another title.
const OTHER_OUTPUT: &str = "Output";
const SECTIONS: [&str; 5] =
    [TRACEBACK, "Captured stdout", "Captured stderr", "Captured log", OTHER_OUTPUT];

/// The end of each of the [`SECTIONS`] of the current test.
#[derive(Default)]
pub struct Sections {
    tails: [String; SECTIONS.len()],
    open: Option<usize>,
}

impl Sections {
    pub fn open(&mut self, title: &str) {
        self.open = SECTIONS.iter().position(|known| title.starts_with(known));
    }

    pub fn push(&mut self, line: &str) {
        push_line(&mut self.tails[self.open.unwrap_or(SECTIONS.len() - 1)], line);
    }

    /// Joins the sections within the size limit. The traceback may take half of the space, and the
    /// other sections share the rest equally. Space that one section leaves unused goes to the
    /// others.
    pub fn text(&self) -> Option<String> {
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

/// The last `most` bytes of `text`, starting at a line break unless that would drop over half of
/// them.
fn whole_lines(text: &str, most: usize) -> &str {
    let end = last_bytes(text, most);
    match end.split_once('\n') {
        Some((_, rest)) if end.len() < text.len() && rest.len() > most / 2 => rest,
        _ => end,
    }
}
