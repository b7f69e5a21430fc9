//! Records which evidence of each process the model cluster really showed to a driver.
//!
//! The oracle excuses a missed fault only if the cluster destroyed the evidence before any driver
//! could store it.

use std::collections::BTreeSet;

use super::World;
use super::model::Disruption;
use super::pod::Pod;
use super::process::Act;
use crate::engine::{Input, WorkerEvent};
use crate::journal::assignment_name;
use crate::observe::{Container, PodView};

/// A kind of evidence about a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EvidenceKind {
    /// The driver got the process's log.
    Log,
    /// The driver got the process's exit code.
    Exit,
    /// The process had made no progress for a whole timeout when the driver asked for its log.
    Overdue,
}

/// The evidence that drivers have received. Each piece is paired with the name of its process.
#[derive(Default)]
pub struct Witness {
    /// The pods that the current driver has seen end.
    ended: BTreeSet<String>,
    /// The evidence that the current driver has received. It is lost if that driver dies.
    given: BTreeSet<(String, EvidenceKind)>,
    /// The evidence that a driver had received when it stored the end of the assignment or Job.
    kept: BTreeSet<(String, EvidenceKind)>,
}

impl Witness {
    /// Drops what only the previous driver knew.
    pub fn forget(&mut self) {
        (self.ended, self.given) = Default::default();
    }

    /// Records that the current driver has this evidence about a process.
    pub fn give(&mut self, process: &str, kind: EvidenceKind) {
        self.given.insert((process.to_owned(), kind));
    }

    /// Records the evidence in one of the driver's inputs.
    pub fn see(&mut self, input: &Input) {
        let pods: &[PodView] = match input {
            Input::Pod(pod) | Input::PodDeleted(pod) => std::slice::from_ref(pod),
            Input::Listed(snapshot) | Input::Inspected(_, snapshot) => &snapshot.pods,
            Input::Worker(job, event) => {
                if let WorkerEvent::Failed(assignment, _) = &**event {
                    self.give(&assignment_name(job, assignment.number), EvidenceKind::Exit);
                }
                return;
            }
            _ => return,
        };
        let ended = pods.iter().filter(|pod| matches!(pod.test, Container::Ended(_)));
        self.ended.extend(ended.map(|pod| pod.name.clone()));
    }

    /// Records whether the driver knew the exit code when it decided how a pod ended.
    pub fn decide(&mut self, pod: &str) {
        if self.ended.contains(pod) {
            self.give(pod, EvidenceKind::Exit);
        }
    }

    /// Makes the evidence about an execution permanent. The names of a Job's pods and assignments
    /// begin with the Job's name.
    pub fn store(&mut self, execution: &str) {
        // A digit that follows makes another name: `x-1` must not match `x-12`.
        let belongs = |name: &str| {
            name.strip_prefix(execution).is_some_and(|rest| !rest.starts_with(char::is_numeric))
        };
        self.kept.extend(self.given.extract_if(.., |(process, _)| belongs(process)));
    }

    fn has(&self, pod: &Pod, kind: EvidenceKind) -> bool {
        self.kept.contains(&(pod.view.name.clone(), kind))
    }
}

impl World {
    /// Whether something outside the run destroyed the log or the exit code, or the process may
    /// have been started by a driver that had been replaced. That is so for a Job from a request that
    /// the current driver did not await, and for any worker once two drivers have overlapped.
    ///
    /// `is_only_in_log` says that the exit code would not show the failure.
    pub(super) fn has_lost_its_evidence(&self, pod: &Pod, is_only_in_log: bool) -> bool {
        let host = self.host_of(pod);
        let mut disruptions = self.model.disruptions_of(&host.view.job);
        // A Job's status outlasts its pod, but says nothing of a worker's assignments.
        let needs_log = is_only_in_log || host.worker.is_some() || pod.process.tests.len() > 1;
        disruptions.any(|it| needs_log || it != Disruption::RemoveEndedPod)
            || (pod.rotated && (is_only_in_log || pod.process.own_exit.is_none()))
            || self.late.contains_key(&host.view.job_uid)
            || (self.overlapped && host.worker.is_some())
    }

    /// Whether a driver stored the execution while it had evidence that shows this act.
    pub(super) fn was_witnessed(&self, pod: &Pod, act: Act) -> bool {
        let (witness, host) = (&self.witness, self.host_of(pod));
        match act {
            Act::FailWithExit0 | Act::Recover => witness.has(pod, EvidenceKind::Log),
            Act::Fail | Act::FailCase(_) => {
                witness.has(pod, EvidenceKind::Log)
                    || (pod.process.own_exit.is_some() && witness.has(pod, EvidenceKind::Exit))
            }
            Act::Hang | Act::HangAtExit => self.was_timed_out(pod),
            _ if self.session_of(pod).is_some() => witness.has(host, EvidenceKind::Exit),
            _ => witness.has(pod, EvidenceKind::Exit),
        }
    }

    pub(super) fn was_timed_out(&self, pod: &Pod) -> bool {
        self.witness.has(pod, EvidenceKind::Overdue)
    }
}
