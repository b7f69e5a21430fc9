//! Tests a record of each format version, taken from a real run. These records must open unchanged
//! in every release.

use std::sync::Arc;

use serde_json::Value;
use testjobs_common::labels;

use super::{Damage, Head, StoredPlan, bytes, entries, unpack_plan};
use crate::journal::{Entry, Identity, Ledger};
use crate::model::State;

const OWNER: &str = include_str!("../../../fixtures/record-v1/owner.json");
const HEAD: &str = include_str!("../../../fixtures/record-v1/head.json");
const PLAN: &str = include_str!("../../../fixtures/record-v1/plan.json");
const JOURNAL: &str = include_str!("../../../fixtures/record-v1/journal.ndjson");

fn unpack(plan: &str) -> Result<StoredPlan, Damage> {
    let owner: Value = serde_json::from_str(OWNER).unwrap();
    let digest = owner["metadata"]["annotations"][labels::PLAN_DIGEST].as_str().unwrap();
    unpack_plan(&bytes::compress(plan.as_bytes()).unwrap(), digest, &owner["spec"]["template"])
}

pub fn open() -> (Identity, Ledger) {
    let mut ledger = Ledger::new(Arc::new(unpack(PLAN).unwrap().plan));
    for entry in entries(JOURNAL.as_bytes()).unwrap() {
        ledger.apply(entry).unwrap();
    }
    let started_at = "2026-12-25T14:08:00Z".parse().unwrap();
    (Identity { id: "shop".into(), namespace: "default".into(), started_at }, ledger)
}

#[test]
fn a_version_1_record_opens_whole() {
    let (identity, ledger) = open();
    let head: Head = serde_json::from_str(HEAD).unwrap();
    assert_eq!(ledger.overview(&identity, State::Abandoned), head.overview);
    insta::assert_snapshot!(
        serde_json::to_string_pretty(&ledger.run(&identity, State::Abandoned)).unwrap()
    );
}

/// The owner, head, plan and journal in a fixture's folder.
macro_rules! record {
    ($folder:literal) => {
        [
            include_str!(concat!("../../../fixtures/", $folder, "/owner.json")),
            include_str!(concat!("../../../fixtures/", $folder, "/head.json")),
            include_str!(concat!("../../../fixtures/", $folder, "/plan.json")),
            include_str!(concat!("../../../fixtures/", $folder, "/journal.ndjson")),
        ]
    };
}

#[test]
fn a_version_2_record_opens_whole() {
    insta::assert_snapshot!(run_of(record!("record-v2")));
}

#[test]
fn a_version_2_record_with_workers_source_history_and_quarantine_opens_whole() {
    insta::assert_snapshot!(run_of(record!("record-v2-workers")));
}

/// `tests/capture-record` regenerates this fixture, which is allowed only until version 3 is
/// released.
#[test]
fn a_version_3_record_opens_whole_and_is_what_this_release_writes() {
    let record @ [owner, _, plan, journal] = record!("record-v3");
    assert_eq!(written(&entries(journal.as_bytes()).unwrap()), journal);
    insta::assert_snapshot!(run_of(record));

    let packed = bytes::compress(plan.as_bytes()).unwrap();
    let digest = testjobs_common::naming::digest(plan.as_bytes());
    let opened = Arc::new(unpack_plan(&packed, &digest, &Value::Null).unwrap().plan);
    assert_eq!(super::pack_plan(&opened).unwrap().digest, digest);
    assert_eq!(opened.settings.env_secrets.count, 1);
    assert!(!plan.contains("made-up") && !owner.contains("made-up"));
}

fn written(entries: &[Entry]) -> String {
    let mut journal = Vec::new();
    for entry in entries {
        super::append(&mut journal, entry).unwrap();
    }
    String::from_utf8(journal).unwrap()
}

fn run_of([owner, head, plan, journal]: [&str; 4]) -> String {
    let owner: Value = serde_json::from_str(owner).unwrap();
    let digest = owner["metadata"]["annotations"][labels::PLAN_DIGEST].as_str().unwrap();
    let plan =
        unpack_plan(&bytes::compress(plan.as_bytes()).unwrap(), digest, &Value::Null).unwrap().plan;
    let plan = Arc::new(plan);

    let mut ledger = Ledger::new(plan);
    for entry in entries(journal.as_bytes()).unwrap() {
        ledger.apply(entry).unwrap();
    }
    assert_eq!(entries(written(ledger.entries()).as_bytes()).unwrap(), ledger.entries());

    let mut overview = serde_json::from_str::<Head>(head).unwrap().overview;
    // A version 2 head has the next command in a problem's message. Reports derive it from the Job.
    for problem in &mut overview.problems {
        let command = format!(". To repeat it: kubectl testjobs rerun shop --job {}", problem.job);
        problem.message = problem.message.replace(&command, "");
    }
    let started_at = overview.started_at.unwrap();
    let identity = Identity { id: "shop".into(), namespace: "fixture".into(), started_at };
    assert_eq!(ledger.overview(&identity, State::Abandoned), overview);
    serde_json::to_string_pretty(&ledger.run(&identity, State::Abandoned)).unwrap()
}

#[test]
fn what_is_stored_comes_back_the_same() {
    let (_, ledger) = open();
    let packed = super::pack_plan(ledger.plan()).unwrap();
    assert_eq!(
        unpack_plan(&packed.bytes, &packed.digest, &Value::Null).unwrap().plan,
        **ledger.plan()
    );
    assert_eq!(entries(written(ledger.entries()).as_bytes()).unwrap(), ledger.entries());
}

#[test]
fn a_field_of_a_later_release_is_refused_and_not_ignored() {
    let later = JOURNAL.replacen(r#""outcomes""#, r#""shard":1,"outcomes""#, 1);
    let error = entries(later.as_bytes()).unwrap_err().to_string();
    assert!(error.contains("of a later release: unknown field `shard`"), "{error}");
}

#[test]
fn a_plan_that_was_changed_is_refused() {
    let error = unpack(&PLAN.replace("exit 3", "exit 0")).err().unwrap();
    assert_eq!(error.to_string(), "its content does not match its digest");
}
