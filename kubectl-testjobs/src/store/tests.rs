//! Tests the record and its lease against the scripted API server.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::json;
use tokio::time::sleep;

use super::format::SILENCE;
use super::{Lease, LeaseError, Record, VERSION_ANNOTATION, Vanished};
use crate::console::signals::Signals;
use crate::journal::{Entry, Ledger, Stop};
use crate::k8s::Resource;
use crate::k8s::scripted::{Api, Fate};
use crate::model::{Cause, Plan, Reason, Run, Settings, State, Test};

/// One client's view of the run `shop`, which is stored on a scripted server.
pub struct Shop {
    pub api: Api,
    pub plan: Arc<Plan>,
    pub record: Record,
}

impl Shop {
    pub async fn new(tests: &[&str], settings: Settings) -> Self {
        let mut plan = Plan::new("shop:1", tests.iter().copied().map(Test::named).collect());
        plan.settings = settings;
        plan.parts[0].container = "test".into();
        plan.parts[0].template =
            json!({"spec": {"containers": [{"name": "test", "image": "shop:1"}]}});
        let (api, plan, id) = (Api::default(), Arc::new(plan), "shop".parse().unwrap());
        let mut signals = Signals::listen().unwrap();
        let record = Record::create(&api.cluster(), &id, &plan, None, &mut signals).await.unwrap();
        Self { api, plan, record }
    }

    /// Another client's view of the same run.
    pub async fn elsewhere(&self) -> Self {
        let api = self.api.elsewhere();
        let record = Record::open(&api.cluster(), &self.record.id).await.unwrap().unwrap();
        Self { api, plan: Arc::clone(&self.plan), record }
    }

    pub async fn stored(&self) -> Ledger {
        let mut ledger = Ledger::new(Arc::clone(&self.plan));
        self.record.catch_up(&self.record.read().await.unwrap(), &mut ledger).await.unwrap();
        ledger
    }

    pub async fn acquire(&self, holder: &str) -> Option<Lease> {
        let reading = self.record.read().await.unwrap();
        Lease::acquire(&self.record, reading, holder, Duration::from_hours(1)).await.unwrap()
    }

    /// Creates the first Job of each test, as `submit` does.
    pub async fn submit(&self) {
        let ledger = self.stored().await;
        for test in self.plan.ids() {
            let name = self.record.namer().name(&ledger, &[test]);
            let job = self.record.job(
                &self.plan,
                &name,
                &crate::model::Work::Tests(vec![test]),
                self.plan.settings.ttl,
            );
            crate::k8s::workloads::create(self.record.cluster(), &job, false).await.unwrap();
        }
    }

    pub fn overview(&self) -> Run {
        Ledger::new(Arc::clone(&self.plan)).overview(&self.record.identity(), State::Running)
    }

    async fn state(&self) -> State {
        self.record.read().await.unwrap().head.state(self.record.cluster().now())
    }

    async fn mark_version(&self, version: &str) {
        let patch = json!({"metadata": {"annotations": {VERSION_ANNOTATION: version}}});
        assert!(self.record.cluster().patch(Resource::Jobs, "shop-record", &patch).await.unwrap());
    }

    fn version(&self) -> serde_json::Value {
        self.api.all("jobs")[0]["metadata"]["annotations"][VERSION_ANNOTATION].clone()
    }
}

/// Each test's name, with its verdict and the verdicts of its attempts.
pub fn histories(run: &Run) -> Vec<String> {
    let word = |verdict| json!(verdict).as_str().unwrap_or("open").to_owned();
    let history = |test: &crate::model::TestResult| {
        let attempts: Vec<String> = test.attempts.iter().map(|it| word(it.verdict)).collect();
        format!("{} {}: {}", test.name, word(test.verdict), attempts.join(" "))
    };
    run.tests.iter().map(|test| history(&test)).collect()
}

const STOP: [Entry; 1] = [Entry::Stopped(Stop::Cancelled)];

async fn shop() -> Shop {
    Shop::new(&["a"], Settings::default()).await
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_refused_while_its_holder_lives_and_free_once_released() {
    let shop = shop().await;
    assert_eq!(shop.state().await, State::Submitted);
    let mut lease = shop.acquire("first").await.unwrap();
    for _ in 0..5 {
        sleep(SILENCE / 2).await;
        assert!(shop.acquire("second").await.is_none());
        lease.append(&[], shop.overview()).await.unwrap();
    }
    assert_eq!(shop.state().await, State::Running);

    lease.release(shop.overview()).await.unwrap();
    assert!(shop.acquire("second").await.is_some());
}

#[tokio::test(start_paused = true)]
async fn of_two_clients_that_read_a_free_lease_only_one_gets_it() {
    let shop = shop().await;
    let reading = shop.record.read().await.unwrap();
    assert!(shop.acquire("first").await.is_some());
    let late = Lease::acquire(&shop.record, reading, "second", Duration::ZERO).await.unwrap();
    assert!(late.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_holder_without_a_heartbeat_is_replaced_and_can_neither_store_nor_release() {
    let shop = shop().await;
    let mut old = shop.acquire("old").await.unwrap();
    sleep(SILENCE).await;
    assert_eq!(shop.state().await, State::Abandoned);
    assert!(shop.acquire("new").await.is_some());

    for _ in 0..2 {
        let refused = old.append(&STOP, shop.overview()).await;
        assert!(matches!(refused, Err(LeaseError::Deposed)), "{refused:?}");
    }
    old.release(shop.overview()).await.unwrap();

    assert_eq!(shop.stored().await.entries(), []);
    assert_eq!(shop.record.read().await.unwrap().head.holder.unwrap(), "new");
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_answer_is_lost_takes_effect_once() {
    let shop = shop().await;
    let mut fates = [Fate::LoseReply, Fate::Pass].into_iter().cycle();
    shop.api.on_request(move |call| {
        if call.method == Method::PUT { fates.next().unwrap() } else { Fate::Pass }
    });
    let mut lease = shop.acquire("first").await.unwrap();
    lease.append(&STOP, shop.overview()).await.unwrap();

    assert_eq!(shop.api.met(Fate::LoseReply), 2);
    assert_eq!(shop.stored().await.entries(), STOP);
}

#[tokio::test(start_paused = true)]
async fn a_request_to_cancel_loses_no_entry_and_reaches_every_later_holder() {
    let shop = shop().await;
    let mut lease = shop.acquire("first").await.unwrap();
    assert!(!lease.cancel_requested());
    shop.record.request_cancel().await.unwrap();
    lease.append(&STOP, shop.overview()).await.unwrap();
    assert!(lease.cancel_requested());
    lease.release(shop.overview()).await.unwrap();

    assert!(shop.acquire("second").await.unwrap().cancel_requested());
    assert_eq!(shop.stored().await.entries(), STOP);
}

#[tokio::test(start_paused = true)]
async fn a_long_journal_is_sealed_in_segments_and_read_back_from_any_point() {
    let shop = shop().await;
    let mut lease = shop.acquire("first").await.unwrap();
    let entry = |n: usize| {
        Entry::Stopped(Stop::SharedFault(Cause::new(
            Reason::Starting,
            n.to_string().repeat(30_000),
        )))
    };
    let entries: Vec<Entry> = (0..8).map(entry).collect();
    let mut readers = Vec::new();
    for entry in entries.chunks(1) {
        readers.push(shop.stored().await);
        lease.append(entry, shop.overview()).await.unwrap();
    }

    let reading = shop.record.read().await.unwrap();
    assert_eq!(reading.head.segments.iter().map(|it| it.entries).collect::<Vec<_>>(), [3, 3]);
    for mut reader in readers {
        shop.record.catch_up(&reading, &mut reader).await.unwrap();
        assert!(reader.entries() == entries);
    }
}

#[tokio::test(start_paused = true)]
async fn a_holder_learns_that_its_record_is_gone() {
    let shop = shop().await;
    let mut lease = shop.acquire("first").await.unwrap();
    shop.record.delete_all(true).await.unwrap();
    let refused = lease.append(&STOP, shop.overview()).await;
    assert!(matches!(&refused, Err(LeaseError::Failed(it)) if it.is::<Vanished>()), "{refused:?}");
    assert!(shop.api.all("configmaps").is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_older_record_gets_the_present_version_before_its_first_new_entry_and_not_by_a_reader() {
    let shop = shop().await;
    shop.mark_version("2").await;
    let shop = shop.elsewhere().await;
    shop.stored().await;
    assert!(shop.api.writes().is_empty());
    let mut lease = shop.acquire("first").await.unwrap();
    lease.append(&[], shop.overview()).await.unwrap();
    assert_eq!(shop.version(), "2");

    shop.api
        .on_request(|call| if call.method == Method::PUT { Fate::Refuse(403) } else { Fate::Pass });
    lease.append(&STOP, shop.overview()).await.unwrap_err();

    assert_eq!(shop.version(), "3");
    assert_eq!(shop.stored().await.entries(), []);
}

#[tokio::test(start_paused = true)]
async fn a_record_of_a_later_release_is_refused_and_left_out_of_lists() {
    let shop = shop().await;
    let cluster = shop.record.cluster();
    assert_eq!(Record::list(cluster, None).await.unwrap().len(), 1);
    shop.mark_version("99").await;

    let error = Record::open(cluster, &shop.record.id).await.err().unwrap();
    assert_eq!(error.to_string(), "run shop has a record of version 99: upgrade kubectl-testjobs");
    assert!(Record::list(cluster, None).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_is_not_repeated_before_the_time_that_the_server_asks_for() {
    let (api, start) = (Api::default(), tokio::time::Instant::now());
    api.on_request(
        move |_| if start.elapsed().as_secs() < 7 { Fate::Throttle(7) } else { Fate::Pass },
    );
    assert!(Record::open(&api.cluster(), &"shop".parse().unwrap()).await.unwrap().is_none());
    assert_eq!(api.calls().len(), 2);
}
