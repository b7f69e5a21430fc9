//! A driver's connections to its workers.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::kept_workers::BorrowedWorkers;
use crate::engine::{Input, WorkerEvent};
use crate::evidence::{Collector, WorkerLog};
use crate::k8s::attach::{self, AttachError};
use crate::k8s::logs::ContainerRef;
use crate::k8s::preflight::WITHOUT_ATTACH;
use crate::model::{Cause, PartId, Plan, Reason};
use crate::observe::PodView;
use crate::store::Record;
use crate::worker::{Command, Token};

/// Dropping this value closes every worker's standard input, which ends the workers.
pub struct WorkerConnections<'a> {
    record: &'a Record,
    plan: &'a Plan,
    collector: Arc<Collector>,
    borrowed: Option<BorrowedWorkers>,
    inputs: mpsc::UnboundedSender<Input>,
    logs: HashMap<String, WorkerLog>,
    attached: HashMap<String, (mpsc::UnboundedSender<String>, JoinSet<()>)>,
}

impl<'a> WorkerConnections<'a> {
    pub fn new(
        record: &'a Record,
        plan: &'a Plan,
        collector: Arc<Collector>,
        borrowed: Option<BorrowedWorkers>,
        inputs: mpsc::UnboundedSender<Input>,
    ) -> Self {
        Self {
            record,
            plan,
            collector,
            borrowed,
            inputs,
            logs: HashMap::new(),
            attached: HashMap::new(),
        }
    }

    fn event_sender(&self, job: &str) -> impl Fn(WorkerEvent) + Send + Sync + use<> {
        let (inputs, job) = (self.inputs.clone(), job.to_owned());
        move |event| _ = inputs.send(Input::Worker(job.clone(), Box::new(event)))
    }

    /// Follows a worker's log and, with `attach`, opens its standard input for commands.
    pub fn connect(&mut self, job: String, part: PartId, pod: PodView, attach: bool) {
        let mut log = self.take_log(&job, part);
        let kept = self
            .borrowed
            .as_ref()
            .and_then(|borrowed| Some((borrowed.begin_round(self.record, &pod)?, borrowed.since)));
        if let Some((_, since)) = kept {
            log.skip_to(since);
        }
        log.follow(pod.clone(), !attach);
        self.logs.insert(job.clone(), log);
        if !attach {
            return;
        }
        let greeting = Command::greeting(&Token::new(&self.record.uid, &job));
        if let Some((commands, _)) = kept {
            _ = commands.send(greeting);
            self.attached.insert(job, (commands, JoinSet::new()));
            return;
        }
        let (commands, lines) = mpsc::unbounded_channel();
        _ = commands.send(greeting);
        let (cluster, send_event) = (self.record.cluster().clone(), self.event_sender(&job));
        let (ping, mut task) = (Command::Ping.line(self.plan), JoinSet::new());
        task.spawn(async move {
            let source = ContainerRef { pod: &pod.name, container: &pod.container };
            send_event(match attach::feed(&cluster, source, lines, &ping).await {
                Ok(()) => WorkerEvent::Detached(None),
                Err(AttachError::Failed(why)) => {
                    WorkerEvent::Detached(Some(format!("cannot attach: {why}")))
                }
                Err(AttachError::Forbidden) => {
                    let message =
                        format!("the cluster forbids attaching to pods. {WITHOUT_ATTACH}");
                    WorkerEvent::Refused(Cause::new(Reason::AttachDenied, message))
                }
            });
        });
        self.attached.insert(job, (commands, task));
    }

    /// A command that cannot be sent needs no error: the engine notices that the worker does not
    /// respond.
    pub fn send(&self, job: &str, command: &Command) {
        if let Some((commands, _)) = self.attached.get(job) {
            _ = commands.send(command.line(self.plan));
        }
    }

    /// Closes a worker's input, and returns its log, whether or not the log was being followed.
    pub fn take_log(&mut self, job: &str, part: PartId) -> WorkerLog {
        self.attached.remove(job);
        self.logs.remove(job).unwrap_or_else(|| {
            let token = Token::new(&self.record.uid, job);
            WorkerLog::new(Arc::clone(&self.collector), job, part, token, self.event_sender(job))
        })
    }

    pub fn forget(&mut self, job: &str) {
        self.attached.remove(job);
        self.logs.remove(job);
    }
}
