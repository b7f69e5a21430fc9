//! Follows the progress lines that a tool prints. A tool writes its report last, so after a crash
//! or a hang only these lines show which test was running and which tests had failed. Progress
//! lines never give a pass.

use crate::framework::output::Output;
use crate::framework::timing::Change;
use crate::framework::{Reported, Status};

/// No tool runs this many tests at once. The limit bounds memory if a test imitates progress lines.
const MAX_RUNNING: usize = 1000;

/// The meaning of one progress line. Each number is a test's position in the selection.
#[derive(Clone, Copy)]
pub enum Step {
    Began(usize),
    /// The test is still running, and began at an unknown earlier time.
    Slow(usize),
    /// A test failed. `None` means the running test.
    Failed(Option<usize>),
    /// A test ended without failing. `None` means the running test.
    Ended(Option<usize>),
    /// The test passed, which cancels any failure before the tool's own retry.
    Recovered(usize),
}

pub(super) struct Progress {
    /// A test appears here once for each of its running cases.
    running: Vec<usize>,
    /// For each failed test, the lines about its failure.
    failures: Vec<Option<Output>>,
    /// The lines since the last step, if that step began a test.
    lead: Option<Output>,
    /// The test whose failure was the last step. Some tools print the test's output next.
    explaining: Option<usize>,
    /// Whether the last line reported that failure.
    just_failed: bool,
    pub changes: Vec<Change>,
}

impl Progress {
    pub fn new(tests: usize) -> Self {
        let (running, failures) = (Vec::new(), vec![None; tests]);
        Self {
            running,
            failures,
            lead: None,
            explaining: None,
            just_failed: false,
            changes: Vec::new(),
        }
    }

    /// Takes in a line of the log, with the step that was parsed from the line.
    pub fn take(&mut self, line: &str, step: Option<Step>) {
        if let Some(step) = step {
            self.explaining = None;
            let lead = self.lead.take();
            self.advance(step, lead.unwrap_or_default());
        }
        self.just_failed = step.is_some() && self.explaining.is_some();
        let failure = self.explaining.and_then(|test| self.failures[test].as_mut());
        // Keep the first lines, because a stack trace starts with the cause.
        if let Some(output) = failure.or(self.lead.as_mut()).filter(|it| it.has_room_for(line)) {
            output.push(line);
        }
    }

    /// Notes a line that the tool did not write.
    pub fn skip_line(&mut self) {
        self.just_failed = false;
    }

    fn advance(&mut self, step: Step, lead: Output) {
        match step {
            Step::Began(_) | Step::Slow(_) if self.running.len() == MAX_RUNNING => {}
            Step::Began(test) | Step::Slow(test) => {
                if matches!(step, Step::Began(_)) {
                    self.changes.push(Change::Began(test));
                }
                self.running.push(test);
                self.lead = Some(Output::default());
            }
            Step::Ended(test) => _ = self.end(test),
            Step::Recovered(test) => {
                self.end(Some(test));
                self.failures[test] = None;
            }
            Step::Failed(test) => {
                self.explaining = self.end(test).filter(|&test| self.failures[test].is_none());
                if let Some(test) = self.explaining {
                    self.failures[test] = Some(lead);
                }
            }
        }
    }

    /// Marks a test as ended. Returns the test, unless it is unclear which running test ended.
    fn end(&mut self, test: Option<usize>) -> Option<usize> {
        if let Some(test) = test {
            self.running.retain(|&other| other != test);
            self.changes.push(Change::Ended(test));
            return Some(test);
        }
        let test = self.running.pop()?;
        if !self.running.contains(&test) {
            self.changes.push(Change::Ended(test));
        }
        self.running.iter().all(|&other| other == test).then_some(test)
    }

    /// The tests whose time of last activity the last line updates. A failed test keeps the time of
    /// its failure, so that a later interruption of the pod does not void the failure.
    pub fn updated(&self) -> impl Iterator<Item = usize> {
        let is_updated = |&test: &usize| self.failures[test].is_none();
        (0..self.failures.len())
            .filter(is_updated)
            .chain(self.explaining.filter(|_| self.just_failed))
    }

    /// The result that the progress lines give to a test with no usable report, if they give any.
    pub fn fallback(&mut self, test: usize) -> Option<Reported> {
        if let Some(mut output) = self.failures[test].take() {
            output.set_message("the test failed, and its process ended before writing a report");
            return Some(output.report(Status::Failed, None));
        }
        // A test that ran alone is the suspect anyway, and the report's defect makes a better
        // message.
        (self.failures.len() > 1 && self.running.contains(&test)).then_some(Reported::Started)
    }
}
