//! A record of format version 1, taken from a real run. It must open unchanged in every release.

use std::sync::Arc;

use serde_json::Value;
use testjobs_common::labels;

use super::{Head, Identity, Ledger, codec};
use crate::run::State;

const OWNER: &str = include_str!("../../fixtures/record-v1/owner.json");
const HEAD: &str = include_str!("../../fixtures/record-v1/head.json");
const PLAN: &str = include_str!("../../fixtures/record-v1/plan.json");
const JOURNAL: &str = include_str!("../../fixtures/record-v1/journal.ndjson");

fn unpack(plan: &str) -> Result<crate::plan::Plan, codec::Damage> {
    let owner: Value = serde_json::from_str(OWNER).unwrap();
    let digest = owner["metadata"]["annotations"][labels::PLAN_DIGEST].as_str().unwrap();
    codec::unpack_plan(&codec::compress(plan.as_bytes()).unwrap(), digest)
}

pub fn open() -> (Identity, Ledger) {
    let mut ledger = Ledger::new(Arc::new(unpack(PLAN).unwrap()));
    for entry in codec::entries(JOURNAL.as_bytes()).unwrap() {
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

/// Otherwise `--if-exists resume` would refuse every run that an earlier release began.
#[test]
fn a_version_1_plan_is_written_as_it_was_stored() {
    let written = serde_json::to_string(&unpack(PLAN).unwrap()).unwrap();
    assert!(PLAN.ends_with(&format!(r#""plan":{written}}}"#)), "{written}");
}

#[test]
fn a_plan_that_was_changed_is_refused() {
    let error = unpack(&PLAN.replace("exit 3", "exit 0")).unwrap_err();
    assert_eq!(error.to_string(), "its content is not what its digest says");
}
