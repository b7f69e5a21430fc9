//! A record of each format version, taken from a real run. They must open unchanged in every release.

use std::sync::Arc;

use serde_json::Value;
use testjobs_common::labels;

use super::{Damage, Head, StoredPlan, bytes, entries, unpack_plan};
use crate::journal::{Identity, Ledger};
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
fn a_version_2_record_opens_whole_and_is_what_this_release_writes() {
    insta::assert_snapshot!(run_of_version_2(record!("record-v2")));
}

#[test]
fn so_does_one_with_workers_a_digest_source_history_and_quarantine() {
    insta::assert_snapshot!(run_of_version_2(record!("record-v2-workers")));
}

fn run_of_version_2([owner, head, plan, journal]: [&str; 4]) -> String {
    let owner: Value = serde_json::from_str(owner).unwrap();
    let digest = owner["metadata"]["annotations"][labels::PLAN_DIGEST].as_str().unwrap();
    let plan =
        unpack_plan(&bytes::compress(plan.as_bytes()).unwrap(), digest, &Value::Null).unwrap().plan;
    let plan = Arc::new(plan);
    assert_eq!(super::pack_plan(&plan).unwrap().digest, digest);

    let (mut ledger, mut written) = (Ledger::new(plan), Vec::new());
    for entry in entries(journal.as_bytes()).unwrap() {
        super::append(&mut written, &entry).unwrap();
        ledger.apply(entry).unwrap();
    }
    assert_eq!(String::from_utf8(written).unwrap(), journal);

    let overview = serde_json::from_str::<Head>(head).unwrap().overview;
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
    let mut journal = Vec::new();
    ledger.entries().iter().for_each(|entry| super::append(&mut journal, entry).unwrap());
    assert_eq!(String::from_utf8(journal).unwrap(), JOURNAL);
}

#[test]
fn a_run_can_be_resumed_with_other_timings_and_with_nothing_else_changed() {
    let stored = || StoredPlan { plan: unpack(PLAN).unwrap().plan, template_digest: None };
    let mut wanted = stored().plan;
    wanted.tests[0].expected_seconds = Some(3.0);
    assert!(stored().can_resume_as(&wanted));
    // The fixture has its template only with the server's defaults.
    assert!(!unpack(PLAN).unwrap().can_resume_as(&wanted));
    wanted.tests.pop();
    assert!(!stored().can_resume_as(&wanted));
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
    assert_eq!(error.to_string(), "its content is not what its digest says");
}
