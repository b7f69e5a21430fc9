//! A model of a worker, of the connection that carries its commands, and of the drivers that read
//! its log.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;

use super::World;
use super::api::Message;
use super::model::process;
use super::pod::Pod;
use super::process::{Act, Process};
use super::witness::EvidenceKind;
use crate::engine::{Evidence, Input, WorkerEvent};
use crate::journal::assignment_name;
use crate::model::since;
use crate::observe::{Container, JobView};
use crate::worker::{Assignment, AssignmentEnd, Command};

/// A worker that gets nothing from a driver for this long exits.
const IDLE: Duration = Duration::from_secs(90);
/// A worker exits when its assignment has made no progress for this long.
const GIVES_UP: Duration = Duration::from_secs(80);

#[derive(Default)]
pub struct Worker {
    /// The position of the worker's pod in the model.
    pub pod: usize,
    input: Connection,
    commands: VecDeque<Command>,
    /// When the worker last had contact with a driver.
    last_contact: Timestamp,
    /// The last generation of queued assignments that the worker has dropped.
    dropped_generation: u32,
    running: Option<Running>,
    /// The last test that the worker has begun.
    last_test: Option<crate::model::TestId>,
    log: Vec<WorkerEvent>,
    /// For each driver, how far the driver has read, and whether it is still owed a `CaughtUp`.
    readers: BTreeMap<u32, (usize, bool)>,
    /// A test has leaked, so the resident process will exit with 1.
    leaked: bool,
    /// What the worker's next `alive` frames will repeat about the assignments that log rotation
    /// damaged.
    reminders: Vec<WorkerEvent>,
    /// The worker's process has exited. Under `--watch`, the pod keeps running.
    has_exited: bool,
    /// For each assignment, the position of the entry in the model's pods that holds its process,
    /// and whether its log is complete.
    pub assignments: Vec<(usize, bool)>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Connection {
    #[default]
    None,
    /// The driver with this number is attached.
    Open(u32),
    /// Nothing gets through, and neither side is told.
    Dead,
    Closed,
}

struct Running {
    assignment: Assignment,
    generation: u32,
    progress_at: Timestamp,
    /// When the worker drops its queue if this assignment has not ended.
    due: Timestamp,
    /// The position of the entry in the model's pods that holds the assignment's process.
    holder: usize,
    /// Log rotation removed the beginning of the assignment.
    unseen: bool,
}

impl Worker {
    pub fn is_in_use(&self) -> bool {
        !self.has_exited && !self.assignments.is_empty()
    }
}

impl World {
    /// The worker's real pod, if `pod` is an entry that stands for an assignment.
    pub(super) fn worker_of_assignment(&self, pod: &Pod) -> Option<&Pod> {
        let mut workers = self.workers.iter();
        let worker = workers.find(|it| {
            it.assignments
                .iter()
                .any(|assignment| std::ptr::eq(&raw const self.model.pods[assignment.0], pod))
        })?;
        Some(&self.model.pods[worker.pod])
    }

    /// The real pod in which a process ran.
    pub(super) fn host_of<'a>(&'a self, pod: &'a Pod) -> &'a Pod {
        self.worker_of_assignment(pod).unwrap_or(pod)
    }

    /// The resident process in which an assignment ran.
    pub(super) fn session_of(&self, pod: &Pod) -> Option<&Process> {
        self.worker_of_assignment(pod).filter(|_| self.scenario.is_resident()).map(|it| &it.process)
    }

    /// The position of a pod's worker. The worker is created when it is first needed.
    fn worker_of(&mut self, pod: &str) -> usize {
        let pod = self.model.pods.iter().position(|it| it.view.name == pod).unwrap();
        let known = self.workers.iter().position(|worker| worker.pod == pod);
        known.unwrap_or_else(|| {
            self.workers.push(Worker { pod, last_contact: self.now, ..Worker::default() });
            self.workers.len() - 1
        })
    }

    pub(super) fn connect(&mut self, driver: u32, pod: &str, attach: bool) {
        let index = self.worker_of(pod);
        let worker = &mut self.workers[index];
        worker.readers.insert(driver, (0, !attach));
        if attach {
            assert!(worker.input == Connection::None, "a second attach");
            worker.input = Connection::Open(driver);
            worker.log.push(WorkerEvent::Ready);
        }
    }

    /// Whether a driver sent this assignment after it had been replaced.
    pub(super) fn is_stray(&self, pod: &Pod) -> bool {
        self.strays.contains(&pod.view.name)
    }

    pub(super) fn command(&mut self, driver: u32, job: &str, command: &Command) {
        if let Command::Run { assignment, .. } = command
            && driver != self.holder
        {
            self.strays.insert(assignment_name(job, assignment.number));
        }
        let pods = &self.model.pods;
        let open =
            |it: &&mut Worker| pods[it.pod].view.job == job && it.input == Connection::Open(driver);
        self.workers.iter_mut().filter(open).for_each(|it| it.commands.push_back(command.clone()));
    }

    /// Ends the connections of the drivers that are `gone`.
    pub(super) fn hang_up(&mut self, gone: impl Fn(u32) -> bool) {
        for index in 0..self.workers.len() {
            if matches!(self.workers[index].input, Connection::Open(driver) if gone(driver)) {
                let dead = self.happens(3.0);
                self.workers[index].input =
                    if dead { Connection::Dead } else { Connection::Closed };
            }
        }
    }

    pub(super) fn advance_workers(&mut self) {
        let is_new =
            |pod: &&Pod| pod.worker.is_some() && matches!(pod.view.test, Container::Running(_));
        let running = self.model.pods.iter().filter(is_new).map(|pod| pod.view.name.clone());
        for name in running.collect::<Vec<_>>() {
            self.worker_of(&name);
        }
        for index in 0..self.workers.len() {
            let mut worker = std::mem::take(&mut self.workers[index]);
            self.break_connection(&mut worker);
            let pod = &self.model.pods[worker.pod];
            let (lost_at, gone) = (pod.node_lost_at, pod.gone);
            if pod.is_running() && lost_at.is_none() && pod.kill.is_none() && !worker.has_exited {
                let code = self.work(&mut worker);
                if code.is_some() || self.rng.random_bool(0.2) {
                    worker.log.append(&mut worker.reminders);
                }
                let pod = &mut self.model.pods[worker.pod];
                (worker.has_exited, pod.process.own_exit) =
                    (code.is_some(), code.map(|code| (code, self.now)));
                if self.kept.contains(&pod.view.job) && !pod.worker.unwrap().out_of_memory {
                    worker.log.extend(code.map(WorkerEvent::Exited));
                } else {
                    pod.worker.as_mut().unwrap().code = code;
                    // Only a container's first process can announce its exit.
                    let is_announced = code == Some(0) && self.rng.random_bool(0.7);
                    worker.log.extend(is_announced.then_some(WorkerEvent::Exited(0)));
                }
            }
            if let Some(running) = &worker.running {
                self.model.pods[running.holder].node_lost_at = lost_at;
            }
            for driver in worker.readers.keys().copied().collect::<Vec<_>>() {
                let readable = lost_at.is_none() && !gone;
                if !self.happens(3.0) {
                    self.read(&mut worker, driver, readable);
                }
            }
            self.workers[index] = worker;
        }
    }

    fn break_connection(&mut self, worker: &mut Worker) {
        let Connection::Open(driver) = worker.input else { return };
        worker.last_contact = self.now;
        if !self.happens(0.6) {
            return;
        }
        worker.input = Connection::Dead;
        if self.rng.random_bool(0.5) {
            worker.input = Connection::Closed;
            self.tell(driver, worker, WorkerEvent::Detached(None));
        }
    }

    fn tell(&mut self, driver: u32, worker: &Worker, event: WorkerEvent) {
        let job = self.model.pods[worker.pod].view.job.clone();
        self.send_after(
            Message::Reply(driver, Input::Worker(job, Box::new(event))),
            Duration::ZERO,
        );
    }

    /// Sends a driver the part of the worker's log that the driver has not read.
    fn read(&mut self, worker: &mut Worker, driver: u32, readable: bool) {
        let (from, catching_up) = worker.readers.get(&driver).copied().unwrap_or_default();
        let to = if readable { worker.log.len() } else { from };
        worker.readers.insert(driver, (to, false));
        let job = self.model.pods[worker.pod].view.job.clone();
        for (position, event) in (from..).zip(&worker.log[from..to]) {
            let began = |it: &WorkerEvent| {
                if let WorkerEvent::Began(assignment, _) = it {
                    Some(assignment.number)
                } else {
                    None
                }
            };
            if let WorkerEvent::Ended {
                end: AssignmentEnd::Exited(_) | AssignmentEnd::OutOfMemory,
                ..
            } = event
                && let Some(number) = worker.log[..position].iter().rev().find_map(began)
                && driver == self.holder
            {
                for kind in [EvidenceKind::Log, EvidenceKind::Exit] {
                    self.witness.give(&assignment_name(&job, number), kind);
                }
            }
            self.tell(driver, worker, event.clone());
        }
        if catching_up {
            self.tell(driver, worker, WorkerEvent::CaughtUp);
        }
    }

    pub(super) fn collect_worker(&mut self, driver: u32, pod: &str) {
        let index = self.worker_of(pod);
        let mut worker = std::mem::take(&mut self.workers[index]);
        let pod = &self.model.pods[worker.pod];
        let (job, readable) = (pod.view.job.clone(), !pod.gone && pod.node_lost_at.is_none());
        if worker.input == Connection::Open(driver) {
            worker.input = Connection::Closed;
        }
        self.read(&mut worker, driver, readable);
        worker.readers.remove(&driver);
        if let Some(running) = worker.running.as_ref().filter(|it| readable && !it.unseen) {
            self.tell(driver, &worker, WorkerEvent::Cut(self.evidence(running.holder)));
            if driver == self.holder {
                self.witness
                    .give(&assignment_name(&job, running.assignment.number), EvidenceKind::Log);
            }
        }
        let own = Evidence { log: readable, log_incomplete: !readable, ..Evidence::default() };
        self.send_after(Message::Reply(driver, Input::Collected(job, own)), Duration::ZERO);
        self.workers[index] = worker;
    }

    fn evidence(&self, holder: usize) -> Evidence {
        let framework = self.scenario.plan.parts[0].framework.as_ref();
        let reading = framework.map(|_| self.model.pods[holder].process.log());
        Evidence { log: true, reading: reading.unwrap_or_default(), ..Evidence::default() }
    }

    /// Advances a worker by one step, and returns the exit code if the worker exits.
    fn work(&mut self, worker: &mut Worker) -> Option<i32> {
        if worker.running.is_some() {
            return self.continue_assignment(worker);
        }
        loop {
            match worker.commands.pop_front() {
                Some(Command::Run { assignment, generation, steal_after })
                    if generation > worker.dropped_generation =>
                {
                    self.check_order(worker.last_test, &assignment.tests);
                    worker.last_test = assignment.tests.last().copied();
                    let name =
                        assignment_name(&self.model.pods[worker.pod].view.job, assignment.number);
                    let job = JobView { name: name.clone(), ..JobView::default() };
                    let process = process(&self.scenario, &assignment.tests, &self.model.pods);
                    let mut holder = Pod::new(&job, 0, process, self.now);
                    (holder.view.name, holder.gone) = (name, true);
                    let unseen = self.happens(0.3);
                    holder.rotated = unseen;
                    worker.running = Some(Running {
                        assignment: assignment.clone(),
                        generation,
                        progress_at: self.now,
                        due: self.now + steal_after,
                        holder: self.model.pods.len(),
                        unseen,
                    });
                    worker.assignments.push((self.model.pods.len(), false));
                    self.model.pods.push(holder);
                    worker.log.extend(
                        (!unseen).then_some(WorkerEvent::Began(assignment, Some(self.now))),
                    );
                    return if self.rng.random_bool(0.5) {
                        self.continue_assignment(worker)
                    } else {
                        None
                    };
                }
                Some(Command::Leave) => break,
                Some(_) => {}
                None if worker.input == Connection::Closed => break,
                None if since(worker.last_contact, self.now) >= IDLE => break,
                None => return None,
            }
        }
        worker.log.extend((worker.input != Connection::None).then_some(WorkerEvent::Leaving));
        Some(worker.leaked.into())
    }

    /// Advances the running assignment by one step, and returns the exit code if the worker exits.
    fn continue_assignment(&mut self, worker: &mut Worker) -> Option<i32> {
        let (running, resident) = (worker.running.as_mut().unwrap(), self.scenario.is_resident());
        if self.now >= running.due && worker.dropped_generation < running.generation {
            worker.dropped_generation = running.generation;
            worker.log.push(WorkerEvent::Yielded(running.generation));
        }
        let process = &mut self.model.pods[running.holder].process;
        let (code, progress_at) = (process.step(self.now), process.log().last_line_at);
        if let Some(at) = progress_at.filter(|&at| at > running.progress_at) {
            running.progress_at = at;
            worker.log.extend((!running.unseen).then_some(WorkerEvent::Progress(at)));
        }
        let Some(mut code) = code else {
            return (since(running.progress_at, self.now) >= GIVES_UP).then_some(0);
        };
        let out_of_memory = process.did(Act::OutOfMemory);
        if resident && (out_of_memory || process.did(Act::Crash) || process.did(Act::ExitEarly)) {
            self.model.pods[worker.pod].worker.as_mut().unwrap().out_of_memory = out_of_memory;
            return Some(code);
        } else if resident {
            worker.leaked |= process.did(Act::Leak);
            let has_failed = process.performed.iter().any(|it| it.0.is_reported_failure());
            code = self.scenario.dialect.only_failures.filter(|_| has_failed).unwrap_or(0);
            process.own_exit = Some((code, self.now));
            worker.log.push(WorkerEvent::Wants(running.assignment.number));
        }
        let (lost, at) = (self.happens(0.3), Some(self.now));
        let end =
            if out_of_memory { AssignmentEnd::OutOfMemory } else { AssignmentEnd::Exited(code) };
        let nothing_pending = !resident || !self.scenario.has_closing_checks;
        let is_whole = !running.unseen && !lost;
        if is_whole {
            worker.log.push(WorkerEvent::Ended {
                end,
                at,
                evidence: self.evidence(running.holder),
                nothing_pending,
            });
        } else {
            let evidence = Evidence { log_incomplete: true, ..Evidence::default() };
            let lost = WorkerEvent::Ended {
                end: AssignmentEnd::Lost,
                at,
                evidence,
                nothing_pending: false,
            };
            worker.log.extend((!running.unseen).then_some(lost));
            worker.reminders.retain(|it| !matches!(it, WorkerEvent::Over(_)));
            worker.reminders.extend(
                (end != AssignmentEnd::Exited(0))
                    .then(|| WorkerEvent::Failed(running.assignment.clone(), end)),
            );
            worker.reminders.push(WorkerEvent::Over(running.assignment.number));
        }
        self.model.pods[running.holder].rotated = !is_whole;
        worker.assignments.last_mut().unwrap().1 = is_whole;
        (worker.running, worker.last_contact) = (None, self.now);
        self.model.pods[worker.pod].worker.as_mut().unwrap().out_of_memory = out_of_memory;
        out_of_memory.then_some(0)
    }
}
