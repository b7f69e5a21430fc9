//! Carries out the engine's effects, and sends the engine every change to the run's Jobs and pods.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::kept_workers::BorrowedWorkers;
use super::workers::WorkerConnections;
use crate::engine::{Effect, Input, Progress};
use crate::evidence::{Collector, Follower};
use crate::k8s::watch::watch;
use crate::k8s::{ApiError, Cluster, Resource, artifacts, workloads};
use crate::model::{Adjustment, Plan};
use crate::observe::{JobView, PodView};
use crate::store::{Record, room};

/// The pause between lists. Together with a request's deadline, it bounds how long the end of a pod
/// can go unnoticed.
const LIST_PAUSE: Duration = Duration::from_secs(8);

/// The most effects in flight. Each holds a connection, and perhaps a file.
const CONCURRENCY: usize = 64;

type Inputs = mpsc::UnboundedSender<Input>;

/// Dropping an executor stops every task that it has started.
pub struct Executor<'a> {
    record: &'a Record,
    plan: &'a Arc<Plan>,
    collector: Arc<Collector>,
    inputs: Inputs,
    tasks: JoinSet<Result<(), ApiError>>,
    permits: Arc<Semaphore>,
    census: Arc<room::Census>,
    list_now: Arc<Notify>,
    followers: HashMap<String, Follower>,
    adjustments: Vec<Adjustment>,
    workers: WorkerConnections<'a>,
}

impl<'a> Executor<'a> {
    pub fn start(
        record: &'a Record,
        plan: &'a Arc<Plan>,
        folder: &Path,
        borrowed: Option<BorrowedWorkers>,
        inputs: Inputs,
    ) -> Self {
        let (cluster, folder) = (record.cluster().clone(), Some(folder.to_owned()));
        let collector = Arc::new(Collector::new(cluster, Arc::clone(plan), folder));
        let selector = match &borrowed {
            Some(borrowed) => workloads::selector_of_both(&record.uid, &borrowed.kept.record.uid),
            None => workloads::selector(&record.uid),
        };
        let mut executor = Self {
            record,
            plan,
            workers: WorkerConnections::new(
                record,
                plan,
                Arc::clone(&collector),
                borrowed,
                inputs.clone(),
            ),
            collector,
            inputs: inputs.clone(),
            tasks: JoinSet::new(),
            permits: Arc::new(Semaphore::new(CONCURRENCY)),
            census: Arc::default(),
            list_now: Arc::default(),
            followers: HashMap::new(),
            adjustments: Vec::new(),
        };
        let watcher = Watcher { record: record.clone(), plan: Arc::clone(plan), selector, inputs };
        executor.tasks.spawn(watcher.run(Arc::clone(&executor.list_now)));
        executor
    }

    pub fn collector(&self) -> Arc<Collector> {
        Arc::clone(&self.collector)
    }

    /// Completes when the cluster has refused an effect, or has been unreachable for too long. The
    /// future is cancel safe.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            match self.tasks.join_next().await {
                Some(Ok(Ok(()))) => {}
                Some(Ok(Err(error))) => return error.into(),
                Some(Err(panic)) => return panic.into(),
                None => unreachable!("the watcher ends only by failing"),
            }
        }
    }

    pub fn perform(&mut self, effect: Effect) {
        tracing::debug!(?effect);
        let cluster = self.record.cluster().clone();
        let collector = Arc::clone(&self.collector);
        let census = Arc::clone(&self.census);
        match effect {
            Effect::Create { job, work, repeated } => {
                let mut object = self.record.job(self.plan, &job, &work, self.plan.settings.ttl);
                crate::job::adjust(&mut object, &self.adjustments);
                self.spawn_request(async move {
                    let created = match workloads::create(&cluster, &object, repeated).await {
                        Err(refusal) => Err(room::explain(&cluster, &census, refusal).await),
                        created => created,
                    };
                    Ok(Input::Created(job, created))
                });
            }
            Effect::Adjust(adjustment) => self.adjustments.push(adjustment),
            Effect::List => self.list_now.notify_one(),
            Effect::Inspect { job } => {
                let plan = Arc::clone(self.plan);
                self.spawn_request(async move {
                    let snapshot = workloads::inspect(&cluster, &job, &plan).await?;
                    Ok(Input::Inspected(job, snapshot))
                });
            }
            Effect::Diagnose => self.spawn_request(async move {
                let once = cluster.with_retry_deadline(Duration::ZERO);
                Ok(Input::Diagnosed(room::warning_events(&once, &census).await.unwrap_or_default()))
            }),
            Effect::Nudge { job } => self.spawn_optional(async move {
                workloads::nudge(&cluster.with_retry_deadline(Duration::ZERO), &job).await
            }),
            Effect::Follow { job, tests, pod } => {
                let (inputs, ended) = (self.inputs.clone(), Input::LogEnded(job.clone()));
                let follower = collector.follow(&job, &tests, *pod, move || _ = inputs.send(ended));
                self.followers.insert(job, follower);
            }
            Effect::CheckProgress { job, tests, pod } => {
                let follower = self.followers.get(&job).filter(|it| it.pod_uid == pod.uid);
                let followed = follower.map_or(Progress::Unknown, Follower::progress);
                self.spawn_request(async move {
                    Ok(Input::Progress(job, collector.progress(&tests, &pod, followed).await))
                });
            }
            Effect::Collect { job, tests, pod } => {
                let follower = self.followers.remove(&job);
                self.spawn_request(async move {
                    let evidence = collector.collect(&job, &tests, &pod, follower).await;
                    Ok(Input::Collected(job, evidence))
                });
            }
            Effect::Connect { job, part, pod, attach } => {
                self.workers.connect(job, part, *pod, attach)
            }
            Effect::Send { job, command } => self.workers.send(&job, &command),
            Effect::CollectWorker { job, part, pod } => {
                let log = self.workers.take_log(&job, part);
                self.spawn_request(
                    async move { Ok(Input::Collected(job, log.finish(&pod).await)) },
                );
            }
            // If releasing or stopping a pod fails, the pod keeps running, and the engine
            // escalates.
            Effect::Release { pod } => {
                self.spawn_optional(async move { artifacts::release(&cluster, &pod).await })
            }
            Effect::Stop { pod } => {
                self.spawn_optional(async move { workloads::stop(&cluster, &pod).await })
            }
            Effect::CollectRest { job, pod, test_log } => self.spawn_request(async move {
                collector.collect_rest(&job, &pod, test_log).await;
                Ok(Input::CollectedRest(job))
            }),
            Effect::Remove { job, pods } => {
                self.followers.remove(&job);
                self.workers.forget(&job);
                self.spawn_request(async move {
                    workloads::remove(&cluster, &job, &pods).await?;
                    Ok(Input::Removed(job))
                });
            }
            // If the deletion fails, the next list shows the pod again.
            Effect::RemoveOrphan { pod } => {
                self.spawn_optional(async move { workloads::remove_pod(&cluster, &pod).await })
            }
            Effect::Store(_) | Effect::MergeCoverage | Effect::Notify(_) => {
                unreachable!("the driver's loop takes these")
            }
        }
    }

    /// Runs `work`, and sends its result to the engine.
    fn spawn_request(
        &mut self,
        work: impl Future<Output = Result<Input, ApiError>> + Send + 'static,
    ) {
        let (inputs, permits) = (self.inputs.clone(), Arc::clone(&self.permits));
        self.tasks.spawn(async move {
            let _permit = permits.acquire().await;
            _ = inputs.send(work.await?);
            Ok(())
        });
    }

    /// Runs `work`, whose failure the engine can do without hearing of.
    fn spawn_optional<T, E: std::fmt::Display>(
        &mut self,
        work: impl Future<Output = Result<T, E>> + Send + 'static,
    ) {
        self.tasks.spawn(async move {
            _ = work.await.inspect_err(|error| tracing::debug!(%error, "an optional step failed"));
            Ok(())
        });
    }
}

struct Watcher {
    record: Record,
    plan: Arc<Plan>,
    selector: String,
    inputs: Inputs,
}

impl Watcher {
    /// Watches make changes known quickly, and a periodic list makes up for any event that they
    /// lose.
    async fn run(self, list_now: Arc<Notify>) -> Result<(), ApiError> {
        let cluster: &Cluster = self.record.cluster();
        let selector = &self.selector;
        let list = || async {
            _ = self.inputs.send(Input::Listed(
                workloads::list_selected(cluster, selector, &self.plan).await?,
            ));
            Ok::<_, ApiError>(())
        };
        // The list comes first, so that each Job of an earlier driver arrives together with its
        // pods.
        list().await?;
        let jobs = watch(cluster, Resource::Jobs, selector, |job: Job, deleted| {
            let job = JobView::of(&job);
            _ = self.inputs.send(if deleted { Input::JobDeleted(job) } else { Input::Job(job) });
        });
        let pods = watch(cluster, Resource::Pods, selector, |pod: Pod, deleted| {
            let pod = Box::new(PodView::in_run(&pod, &self.plan));
            _ = self.inputs.send(if deleted { Input::PodDeleted(pod) } else { Input::Pod(pod) });
        });
        let lists = async {
            loop {
                _ = timeout(LIST_PAUSE, list_now.notified()).await;
                list().await?;
            }
        };
        // The watches never end, so a future is dropped only when a list fails.
        tokio::select! {
            failure = lists => failure,
            ((), ()) = async { tokio::join!(jobs, pods) } => Ok(()),
        }
    }
}
