//! What a tool prints as it goes. It writes its report last, so after a crash or a hang only these
//! lines tell which test was running and which had failed. They never give a pass.

use crate::framework::output::Output;
use crate::framework::{Reported, Status};

/// No tool runs as many at once, so this only bounds what a test's own output can do.
const MAX_RUNNING: usize = 1000;

/// What one line says. A test is given by its position in the selection.
#[derive(Clone, Copy)]
pub enum Step {
    Began(usize),
    /// With no position, it is of the test that is running.
    Failed(Option<usize>),
    /// In any other way.
    Ended(Option<usize>),
    /// The tool's own retry made up for its failures.
    Recovered(usize),
}

pub(super) struct Progress {
    /// A test is here once for each of its cases that is running.
    running: Vec<usize>,
    /// For each test that has failed, the lines about that.
    failures: Vec<Option<Output>>,
    /// The lines since the last step, if that was a beginning.
    lead: Option<Output>,
    /// The test whose failure was the last step. Some tools print its output next.
    explaining: Option<usize>,
    /// Whether that step was the last line.
    just_failed: bool,
}

impl Progress {
    pub fn new(tests: usize) -> Self {
        let (running, failures) = (Vec::new(), vec![None; tests]);
        Self { running, failures, lead: None, explaining: None, just_failed: false }
    }

    /// `step` is what `line` says.
    pub fn take(&mut self, line: &str, step: Option<Step>) {
        if let Some(step) = step {
            self.explaining = None;
            let lead = self.lead.take();
            self.advance(step, lead.unwrap_or_default());
        }
        self.just_failed = step.is_some() && self.explaining.is_some();
        let failure = self.explaining.and_then(|test| self.failures[test].as_mut());
        // A stack has its cause at the beginning.
        if let Some(output) = failure.or(self.lead.as_mut()).filter(|it| it.has_room_for(line)) {
            output.push(line);
        }
    }

    /// For a line that is not the tool's.
    pub fn pass_over(&mut self) {
        self.just_failed = false;
    }

    fn advance(&mut self, step: Step, lead: Output) {
        match step {
            Step::Began(_) if self.running.len() == MAX_RUNNING => {}
            Step::Began(test) => {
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

    /// The test that ended, if that is certain.
    fn end(&mut self, test: Option<usize>) -> Option<usize> {
        if test.is_some() {
            self.running.retain(|&other| Some(other) != test);
            return test;
        }
        self.running.pop().filter(|test| self.running.iter().all(|other| other == test))
    }

    /// A failure keeps its time, so that what befalls the pod later does not void it.
    pub fn news(&self) -> impl Iterator<Item = usize> {
        let has_news = |&test: &usize| self.failures[test].is_none();
        (0..self.failures.len())
            .filter(has_news)
            .chain(self.explaining.filter(|_| self.just_failed))
    }

    /// What stands for a test that has no usable report, if anything better does.
    pub fn instead(&mut self, test: usize) -> Option<Reported> {
        if let Some(mut output) = self.failures[test].take() {
            output.set_message("it failed, and its process ended before it had written its report");
            return Some(output.report(Status::Failed, None));
        }
        // Alone it is the suspect anyway, and what is wrong with the report says more.
        (self.failures.len() > 1 && self.running.contains(&test)).then_some(Reported::Started)
    }
}
