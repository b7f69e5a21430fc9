//! Tests the driver's loop with the real engine, store and client, against the scripted API server.

use std::num::NonZeroU32;
use std::time::Duration;

use http::Method;
use tokio::time::sleep;

use super::{Driver, OnSignal, new_holder};
use crate::console::Console;
use crate::console::signals::Signals;
use crate::k8s::scripted::{Fate, in_time, until};
use crate::model::{Run, Settings, State, Verdict};
use crate::report::Reporter;
use crate::store::format::SILENCE;
use crate::store::tests::{Shop, histories};

const RESULTS: [&str; 3] =
    ["a passed: passed", "b failed: failed failed", "c flaky: failed passed"];

/// A run of three tests, which run one at a time and have one retry each.
async fn shop() -> Shop {
    let settings = Settings { parallelism: NonZeroU32::MIN, retries: 1, ..Settings::default() };
    Shop::new(&["a", "b", "c"], settings).await
}

/// Ends the attempts of `b` and `c` as [`RESULTS`] describes.
async fn play_the_rest(shop: &Shop) {
    let attempts = async |test, codes: [i32; 2]| {
        for code in codes {
            shop.api.exit(test, code).await;
        }
    };
    tokio::join!(attempts("b", [1, 1]), attempts("c", [1, 0]));
}

async fn play(shop: &Shop) {
    shop.api.exit("a", 0).await;
    play_the_rest(shop).await;
}

async fn drive(shop: &Shop) -> Run {
    let (folder, holder) = (tempfile::tempdir().unwrap(), new_holder());
    let mut reporter = Reporter::quiet(Console::default());
    let mut driver =
        Driver::new(shop.record.clone(), &shop.plan, &holder, folder.path(), &mut reporter);
    let mut signals = Signals::listen().unwrap();
    in_time(Box::pin(driver.run(&mut signals, OnSignal::Detach))).await.1.unwrap();
    driver.ledger.run(&shop.record.identity(), State::Abandoned)
}

/// Asserts that the results are right and stored, that no attempt ran twice, and that only the pods
/// of failures are left.
async fn assert_complete(shop: &Shop, run: &Run) {
    assert_eq!((run.state, histories(run)), (State::Finished, RESULTS.map(String::from).to_vec()));
    assert_eq!(shop.stored().await.run(&shop.record.identity(), State::Abandoned), *run);
    let mut pods = shop.api.pods_made();
    pods.sort();
    assert_eq!(pods, ["a", "b", "b", "c", "c"]);
    assert!(shop.api.all("pods").iter().all(|pod| pod["status"]["phase"] == "Failed"));
}

async fn run_through(shop: &Shop) -> Run {
    let (run, ()) = tokio::join!(drive(shop), play(shop));
    assert_complete(shop, &run).await;
    run
}

/// Drops a driver, as `kill -9` does, after `a` has passed and while `b` is running.
async fn abandon(shop: &Shop) {
    let begin = async {
        shop.api.exit("a", 0).await;
        shop.api.running("b").await;
    };
    tokio::select! { _ = drive(shop) => panic!("the run cannot end yet"), () = begin => () }
}

#[tokio::test(start_paused = true)]
async fn a_run_is_driven_to_its_end_and_its_lease_is_released() {
    let shop = shop().await;
    let run = run_through(&shop).await;

    assert_eq!(run.tests.at(1).attempts[1].log_tail.as_deref(), Some("log of b"));
    let head = shop.record.read().await.unwrap().head;
    assert_eq!((head.holder, head.overview.state), (None, State::Finished));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_drivers_run_is_resumed_and_repeats_no_test() {
    let shop = shop().await;
    abandon(&shop).await;
    let (run, ()) = tokio::join!(drive(&shop), play_the_rest(&shop));
    assert_complete(&shop, &run).await;
}

#[tokio::test(start_paused = true)]
async fn two_clients_that_resume_at_once_report_the_same_result() {
    let shop = shop().await;
    abandon(&shop).await;
    let other = shop.elsewhere().await;
    let (first, second, ()) = tokio::join!(drive(&shop), drive(&other), play_the_rest(&shop));
    assert_eq!(first, second);
    assert_complete(&shop, &first).await;
}

#[tokio::test(start_paused = true)]
async fn a_follower_writes_nothing_while_the_driver_lives_and_reports_the_same() {
    let shop = shop().await;
    let other = shop.elsewhere().await;
    let follow = async {
        shop.api.running("a").await;
        drive(&other).await
    };
    let slowly = async {
        sleep(SILENCE * 3).await;
        play(&shop).await;
    };
    let (driven, followed, ()) = tokio::join!(drive(&shop), follow, slowly);

    assert_eq!(driven, followed);
    assert_complete(&shop, &driven).await;
    assert!(other.api.writes().is_empty());
    assert!(
        other.api.calls().iter().any(|call| call.kind == "pods"),
        "the follower looks for tests that cannot start"
    );
}

#[tokio::test(start_paused = true)]
async fn a_driver_that_was_cut_off_and_replaced_reports_the_same() {
    let shop = shop().await;
    let other = shop.elsewhere().await;
    let replace = async {
        shop.api.running("a").await;
        shop.api.on_request(|_| Fate::Refuse(503));
        let run = run_through(&other).await;
        shop.api.on_request(|_| Fate::Pass);
        run
    };
    let (woken, run) = tokio::join!(drive(&shop), replace);
    assert_eq!(woken, run);
    assert_complete(&shop, &run).await;
}

#[tokio::test(start_paused = true)]
async fn a_driver_that_froze_in_mid_heartbeat_and_was_replaced_starts_nothing() {
    let shop = shop().await;
    let mut frozen = Box::pin(drive(&shop));
    let heartbeat = async {
        shop.api.running("a").await;
        let late = |is_write| if is_write { Fate::LateReply } else { Fate::Pass };
        shop.api.on_request(move |call| late(call.method == Method::PUT));
        until(|| (shop.api.met(Fate::LateReply) > 0).then_some(())).await;
        sleep(Duration::from_millis(100)).await;
    };
    tokio::select! { _ = &mut frozen => panic!("the run cannot end yet"), () = heartbeat => () }
    let run = run_through(&shop.elsewhere().await).await;
    let before = shop.api.writes().len();

    assert_eq!(frozen.await, run);

    let later = shop.api.writes().split_off(before);
    assert!(
        later.iter().all(|call| call.kind == "configmaps" || call.name == "shop-record"),
        "{later:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn another_clients_cancel_stops_the_run_and_keeps_its_verdicts() {
    let shop = shop().await;
    let cancel = async {
        shop.api.exit("a", 0).await;
        shop.api.running("b").await;
        shop.elsewhere().await.record.request_cancel().await.unwrap();
    };
    let (run, ()) = tokio::join!(drive(&shop), cancel);

    assert_eq!(run.state, State::Cancelled);
    let verdicts: Vec<_> = run.tests.iter().map(|test| test.verdict.unwrap()).collect();
    assert_eq!(verdicts, [Verdict::Passed, Verdict::Cancelled, Verdict::Cancelled]);
    assert!(shop.api.all("pods").iter().all(|pod| pod["status"]["phase"] != "Running"));
}

/// Guards against fault F5: a pod that was running in one list and had ended in the next stayed
/// "running".
#[tokio::test(start_paused = true)]
async fn a_pod_that_ends_between_two_lists_is_judged_with_no_watch() {
    let shop = shop().await;
    shop.api.on_request(|call| if call.is_watch { Fate::Hang } else { Fate::Pass });
    let after_a_list = async {
        sleep(Duration::from_secs(20)).await;
        play(&shop).await;
    };
    let (run, ()) = tokio::join!(drive(&shop), after_a_list);
    assert_complete(&shop, &run).await;
}

#[tokio::test(start_paused = true)]
async fn lost_replies_and_refusals_of_a_third_of_all_requests_change_no_result() {
    for fate in [Fate::LoseReply, Fate::Refuse(429), Fate::Refuse(500)] {
        let shop = shop().await;
        let mut fates = [fate, Fate::Pass, Fate::Pass].into_iter().cycle();
        shop.api.on_request(move |_| fates.next().unwrap());
        run_through(&shop).await;
        assert!(shop.api.met(fate) > 5);
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_whose_creation_is_never_answered_is_created_once() {
    let shop = shop().await;
    let mut names = std::collections::HashSet::new();
    shop.api.on_request(move |call| {
        let first = call.method == Method::POST && names.insert(call.created_name());
        if first { Fate::LoseReply } else { Fate::Pass }
    });
    run_through(&shop).await;
    assert_eq!(shop.api.met(Fate::LoseReply), 5);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_forbids_everything_just_after_its_restart_fails_nothing() {
    let shop = shop().await;
    let restart = async {
        shop.api.running("a").await;
        for fate in [Fate::LoseReply, Fate::Refuse(403)] {
            shop.api.on_request(move |_| fate);
            sleep(SILENCE).await;
            assert!(shop.api.met(fate) > 3);
        }
        shop.api.on_request(|_| Fate::Pass);
        play(&shop).await;
    };
    let (run, ()) = tokio::join!(drive(&shop), restart);
    assert_complete(&shop, &run).await;
}

#[tokio::test(start_paused = true)]
async fn logs_that_cannot_be_read_change_no_verdict() {
    let shop = shop().await;
    shop.api.on_request(|call| if call.kind == "log" { Fate::Hang } else { Fate::Pass });
    let run = run_through(&shop).await;
    assert!(
        run.tests.iter().flat_map(|test| test.into_owned().attempts).all(|it| it.log_incomplete)
    );
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_passed_a_test_is_not_blamed_for_a_program_that_it_cannot_execute() {
    let settings = Settings { parallelism: NonZeroU32::MIN, ..Settings::default() };
    let shop = Shop::new(&["a", "b"], settings).await;
    let play = async {
        for (test, code, log) in [("a", 0, ""), ("b", 1, "exec ./b: exec format error\n")] {
            shop.api.exit_under_cri_o(test, code, "shop@sha256:1", log).await;
        }
    };
    let (run, ()) = tokio::join!(drive(&shop), play);
    assert_eq!(histories(&run), ["a passed: passed", "b failed: failed"]);
}

/// A Job with a failure policy would start another pod in place of the deleted one.
#[tokio::test(start_paused = true)]
async fn a_kept_job_is_removed_when_its_pod_is_deleted() {
    let settings = Settings { parallelism: NonZeroU32::MIN, ..Settings::default() };
    let shop = Shop::new(&["a", "b"], settings).await;
    let play = async {
        let pod = shop.api.running("a").await;
        let job = pod.strip_suffix("-pod").unwrap();
        let has_job = || shop.api.all("jobs").iter().any(|it| it["metadata"]["name"] == job);
        shop.api.exit("a", 1).await;
        sleep(SILENCE).await;
        assert!(has_job());
        shop.api.delete_pod(&pod);
        sleep(SILENCE).await;
        assert!(!has_job());
        shop.api.exit("b", 0).await;
    };
    let (run, ()) = tokio::join!(drive(&shop), play);
    assert_eq!(histories(&run), ["a failed: failed", "b passed: passed"]);
}
