//! Tests what `status` and a following `wait` see, against the scripted API server.

use std::time::Duration;

use serde_json::{Value, json};
use testjobs_common::labels;
use tokio::time::sleep;

use super::{Foreign, Viewer, Waits};
use crate::journal::Entry;
use crate::k8s::Resource;
use crate::k8s::scripted::{Api, Fate};
use crate::model::{Notice, Settings, State, TestId};
use crate::store::tests::{Shop, histories};

async fn submitted(tests: &[&str]) -> Shop {
    let shop = Shop::new(tests, Settings::default()).await;
    shop.submit().await;
    shop.elsewhere().await
}

#[tokio::test(start_paused = true)]
async fn a_submitted_run_shows_what_has_ended_and_what_waits_and_is_not_changed() {
    let shop = submitted(&["a", "b", "c", "unplaced"]).await;
    shop.api.exit("a", 0).await;
    shop.api.exit("b", 1).await;

    let run = Viewer::find(&shop.api.cluster(), "shop").await.unwrap().refresh().await.unwrap();

    assert_eq!(run.state, State::Submitted);
    assert_eq!(
        histories(&run),
        ["a passed: passed", "b failed: failed", "c open: open", "unplaced open: open"]
    );
    assert!(run.tests.at(3).attempts[0].message.as_ref().unwrap().contains("0/1 nodes"));
    assert!(shop.api.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_viewer_shows_the_verdicts_of_one_digest_however_often_it_refreshes() {
    let shop = submitted(&["a", "b", "c"]).await;
    let mut viewer = Viewer::find(&shop.api.cluster(), "shop").await.unwrap();
    for (test, image_id) in [("b", "shop@sha256:1"), ("a", "shop@sha256:2"), ("c", "shop@sha256:1")]
    {
        shop.api.exit_on(test, 0, image_id).await;
        viewer.refresh().await.unwrap();
    }
    assert_eq!(
        histories(&viewer.refresh().await.unwrap()),
        ["a open: error", "b passed: passed", "c passed: passed"]
    );

    let mut lease = shop.acquire("driver").await.unwrap();
    let pin = Entry::Pinned { image: "shop:1".into(), digest: "sha256:2".into() };
    lease.append(&[pin], shop.overview()).await.unwrap();
    lease.release(shop.overview()).await.unwrap();

    assert_eq!(
        histories(&viewer.refresh().await.unwrap()),
        ["a passed: passed", "b open: error", "c open: error"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_with_a_live_driver_shows_only_stored_verdicts() {
    let shop = submitted(&["a"]).await;
    shop.acquire("driver").await.unwrap();
    shop.api.exit("a", 0).await;

    let run = Viewer::find(&shop.api.cluster(), "shop").await.unwrap().refresh().await.unwrap();

    assert_eq!((run.state, histories(&run)), (State::Running, vec!["a open: open".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn other_clients_jobs_that_share_a_label_are_a_run() {
    let api = Api::default();
    let cluster = api.cluster();
    for (name, run) in [("ci-a", "nightly"), ("ci-b", "nightly"), ("ci-c", "weekly")] {
        let job = json!({
            "metadata": {"name": name, "labels": {labels::RUN: run}},
            "spec": {"backoffLimit": 0, "template": {"spec": {"containers": [{"name": "main"}]}}},
        });
        cluster.create::<Value>(Resource::Jobs, &job).await.unwrap();
    }
    let mut viewer = Viewer::find(&cluster, "nightly").await.unwrap();
    api.exit("a", 0).await;
    assert_eq!(
        histories(&viewer.refresh().await.unwrap()),
        ["ci-a passed: passed", "ci-b open: open"]
    );
    api.exit("b", 3).await;
    assert_eq!(
        histories(&viewer.refresh().await.unwrap()),
        ["ci-a passed: passed", "ci-b failed: failed"]
    );

    assert_eq!(viewer.container("ci-a"), "main");
    let runs = Foreign::list(&cluster, None).await.unwrap();
    assert_eq!(runs.iter().map(|run| &run.identity.id).collect::<Vec<_>>(), ["nightly", "weekly"]);
    assert_eq!(api.writes().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_name_that_no_run_has_is_not_found() {
    let shop = submitted(&["a"]).await;
    for name in ["other", "shop-record", "shop/x", ".."] {
        let error = Viewer::find(&shop.api.cluster(), name).await.err().unwrap();
        assert!(format!("{error:#}").contains(&format!("run {name} not found")), "{error:#}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_follower_learns_why_a_test_waits_even_after_a_check_has_failed() {
    let shop = submitted(&["a", "unplaced"]).await;
    let (ledger, mut waits) = (shop.stored().await, Waits::new());
    shop.api.on_request(|_| Fate::Hang);
    assert!(waits.notices(&shop.record, &ledger).await.is_empty());
    shop.api.on_request(|_| Fate::Pass);
    sleep(Duration::from_secs(10)).await;

    let notices = waits.notices(&shop.record, &ledger).await;

    let [Notice::Waiting { test: TestId(1), cause, .. }] = &notices[..] else {
        panic!("{notices:?}")
    };
    assert!(cause.message.contains("0/1 nodes"), "{cause:?}");
    let calls = shop.api.calls().len();
    waits.notices(&shop.record, &ledger).await;
    assert_eq!(shop.api.calls().len(), calls, "the next check is not due yet");
}
