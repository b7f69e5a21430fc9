//! Tests histories against the scripted API server.

use std::sync::Arc;

use futures::future::join_all;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::journal::{Entry, Identity, Ledger};
use crate::k8s::scripted::{Api, Fate};
use crate::model::{Execution, Next, Outcome, Past, Plan, State, Test, TestId, Verdict};

/// A run that ended at this second, with these tests and verdicts.
fn run(second: i64, tests: &[(&str, Verdict)]) -> Run {
    let plan = Plan::new("image", tests.iter().map(|it| Test::named(it.0)).collect());
    let (mut ledger, at) = (Ledger::new(Arc::new(plan)), Timestamp::from_second(second).unwrap());
    let outcome = |(test, it): (usize, &(_, Verdict))| Outcome {
        seconds: Some(1.5),
        ..Outcome::new(TestId(test), it.1, Next::Done)
    };
    let outcomes = tests.iter().enumerate().map(outcome).collect();
    ledger.apply(Entry::Ended(Box::new(Execution { outcomes, ..Execution::default() }))).unwrap();
    ledger.apply(Entry::Finished(at)).unwrap();
    ledger.run(
        &Identity { id: "run".into(), namespace: "ns".into(), started_at: at },
        State::Finished,
    )
}

#[test]
fn only_a_tests_own_failures_count_and_only_in_the_last_50_runs() {
    use Verdict::{Cancelled, Error, Failed, Passed, Timeout};
    let mut history = History::default();
    let first = [
        ("old", Failed),
        ("a", Timeout),
        ("b", Error),
        ("c", Cancelled),
        ("d", Passed),
        ("d", Failed),
    ];
    assert!(history.add("1", &run(1, &first)) && !history.add("1", &run(1, &first)));
    let past =
        |history: &History, name: &str| history.tests.get(name).map(crate::model::Track::past);
    let (failed, flaky) =
        (Past { runs: 1, failed: 1, flaky: 0 }, Past { runs: 1, failed: 0, flaky: 1 });
    assert_eq!(
        ["a", "b", "c", "d"].map(|name| past(&history, name)),
        [Some(failed), None, None, Some(flaky)]
    );
    for second in 2..=51 {
        history.add(&second.to_string(), &run(second, &[("a", Passed)]));
    }
    assert_eq!(
        ["old", "a"].map(|name| past(&history, name)),
        [None, Some(Past { runs: 50, failed: 0, flaky: 0 })]
    );
    assert!(!history.add("1", &run(1, &first)), "a run that was forgotten comes back");
}

/// Enough incompressible names to fill two chunks.
fn many_names() -> Vec<String> {
    (0..30_000_u32).map(|number| digest(&number.to_be_bytes())).collect()
}

#[tokio::test(start_paused = true)]
async fn runs_that_end_at_once_each_count_once_though_answers_are_lost() {
    let (api, names) = (Api::default(), many_names());
    let mut random = SmallRng::seed_from_u64(1);
    api.on_request(move |_| if random.random_bool(0.2) { Fate::LoseReply } else { Fate::Pass });
    let (cluster, template) = (api.cluster(), json!({}));
    let history = StoredHistory::new(&cluster, "feature/Cart");
    let large: Vec<_> = names.iter().map(|name| (name.as_str(), Verdict::Passed)).collect();
    let add = async |number: i64| {
        let tests = if number == 2 { &large[..] } else { &large[..1] };
        history.add(&number.to_string(), &run(number, tests), &template).await.unwrap();
    };
    join_all([0, 1, 1, 2].map(add)).await;
    let stored = history.read().await.unwrap().unwrap();
    assert_eq!(
        (stored.runs.len(), stored.tests.len(), stored.tests[&names[0]].past().runs),
        (3, 30_000, 3)
    );
    assert_eq!((api.all("configmaps").len(), api.all("jobs").len()), (2, 1));
    assert!(history.delete().await.unwrap());
    assert_eq!((api.all("configmaps").len(), api.all("jobs").len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_history_is_replaced_and_a_later_releases_history_is_left_alone() {
    let (cluster, template) = (Api::default().cluster(), json!({}));
    let history = StoredHistory::new(&cluster, "main");
    let add = async |uid| history.add(uid, &run(1, &[("a", Verdict::Passed)]), &template).await;
    let patch =
        async |patch| cluster.patch(Resource::ConfigMaps, &history.object, &patch).await.unwrap();
    add("1").await.unwrap();
    patch(json!({"binaryData": {CONTENT: "AAAA"}})).await;
    assert!(history.read().await.unwrap_err().to_string().starts_with("it is damaged"));
    add("2").await.unwrap();
    assert_eq!(history.read().await.unwrap().unwrap().runs.len(), 1);
    patch(json!({"metadata": {"annotations": {FORMAT: "2"}}})).await;
    assert_eq!(
        add("3").await.unwrap_err().to_string(),
        "it is of version 2: upgrade kubectl-testjobs"
    );
}

#[tokio::test(start_paused = true)]
async fn an_unused_history_is_removed_when_another_history_is_written() {
    let (cluster, template) = (Api::default().cluster(), json!({}));
    let [old, new] = ["old", "new"].map(|name| StoredHistory::new(&cluster, name));
    let run = run(1, &[("a", Verdict::Passed)]);
    old.add("1", &run, &template).await.unwrap();
    let long_ago = json!({"metadata": {"annotations": {USED_AT: cluster.now() - RETENTION}}});
    cluster.patch(Resource::ConfigMaps, &old.object, &long_ago).await.unwrap();
    new.add("2", &run, &template).await.unwrap();
    let names: Vec<_> =
        StoredHistory::list(&cluster).await.unwrap().into_iter().map(|it| it.name).collect();
    assert_eq!(names, ["new"]);
}
