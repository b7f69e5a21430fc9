//! A driver's connections to its workers.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::pool::Loan;
use crate::engine::{Input, News};
use crate::evidence::{Collector, WorkerLog};
use crate::k8s::attach::{self, AttachError};
use crate::k8s::logs::Source;
use crate::k8s::preflight::WITHOUT_ATTACH;
use crate::model::{Cause, PartId, Plan, Reason};
use crate::observe::PodView;
use crate::store::Record;
use crate::worker::{Order, Token};

/// Dropping it closes every worker's input, and so ends them.
pub struct Workers<'a> {
    record: &'a Record,
    plan: &'a Plan,
    collector: Arc<Collector>,
    loan: Option<Loan>,
    inputs: mpsc::UnboundedSender<Input>,
    logs: HashMap<String, WorkerLog>,
    attached: HashMap<String, (mpsc::UnboundedSender<String>, JoinSet<()>)>,
}

impl<'a> Workers<'a> {
    pub fn new(
        record: &'a Record,
        plan: &'a Plan,
        collector: Arc<Collector>,
        loan: Option<Loan>,
        inputs: mpsc::UnboundedSender<Input>,
    ) -> Self {
        Self {
            record,
            plan,
            collector,
            loan,
            inputs,
            logs: HashMap::new(),
            attached: HashMap::new(),
        }
    }

    fn teller(&self, job: &str) -> impl Fn(News) + Send + Sync + use<> {
        let (inputs, job) = (self.inputs.clone(), job.to_owned());
        move |news| _ = inputs.send(Input::Worker(job.clone(), Box::new(news)))
    }

    pub fn connect(&mut self, job: String, part: PartId, pod: PodView, attach: bool) {
        let mut log = self.take_log(&job, part);
        let lent =
            self.loan.as_ref().and_then(|loan| Some((loan.begin(self.record, &pod)?, loan.since)));
        if let Some((_, since)) = lent {
            log.skip_to(since);
        }
        log.follow(pod.clone(), !attach);
        self.logs.insert(job.clone(), log);
        if !attach {
            return;
        }
        let greeting = Order::greeting(&Token::new(&self.record.uid, &job));
        if let Some((orders, _)) = lent {
            _ = orders.send(greeting);
            self.attached.insert(job, (orders, JoinSet::new()));
            return;
        }
        let (orders, lines) = mpsc::unbounded_channel();
        _ = orders.send(greeting);
        let (cluster, tell) = (self.record.cluster().clone(), self.teller(&job));
        let (ping, mut task) = (Order::Ping.line(self.plan), JoinSet::new());
        task.spawn(async move {
            let source = Source { pod: &pod.name, container: &pod.container };
            tell(match attach::feed(&cluster, source, lines, &ping).await {
                Ok(()) => News::Detached(None),
                Err(AttachError::Failed(why)) => {
                    News::Detached(Some(format!("cannot attach: {why}")))
                }
                Err(AttachError::Forbidden) => {
                    let message =
                        format!("the cluster forbids attaching to pods. {WITHOUT_ATTACH}");
                    News::Refused(Cause::new(Reason::AttachDenied, message))
                }
            });
        });
        self.attached.insert(job, (orders, task));
    }

    /// An order that cannot be sent shows as a worker that does not act on it.
    pub fn order(&self, job: &str, order: &Order) {
        if let Some((orders, _)) = self.attached.get(job) {
            _ = orders.send(order.line(self.plan));
        }
    }

    /// The log of a worker that gets no more orders, whether or not it has been read so far.
    pub fn take_log(&mut self, job: &str, part: PartId) -> WorkerLog {
        self.attached.remove(job);
        self.logs.remove(job).unwrap_or_else(|| {
            let token = Token::new(&self.record.uid, job);
            WorkerLog::new(Arc::clone(&self.collector), job, part, token, self.teller(job))
        })
    }

    pub fn forget(&mut self, job: &str) {
        self.attached.remove(job);
        self.logs.remove(job);
    }
}
