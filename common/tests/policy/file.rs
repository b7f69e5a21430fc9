use serde_json::json;
use testjobs_common::policy::Policy;

use crate::{HEADER, created, custom_policy, job, policy};

#[test]
fn the_shipped_file_and_a_minimal_file_equal_the_default() {
    let shipped = Policy::from_yaml(include_bytes!("../../../manifests/policy.yaml")).unwrap();
    assert_eq!(shipped, Policy::default());
    assert_eq!(policy(""), Policy::default());
    assert_eq!(policy("labels:\nttlSecondsAfterFinished:\n"), Policy::default());
}

#[test]
fn a_file_of_version_1_still_opens_however_it_was_saved() {
    let (job, _) = created(&custom_policy(), &job(&json!({})));
    assert_eq!(job["spec"]["ttlSecondsAfterFinished"], 600);
    assert_eq!(job["spec"]["activeDeadlineSeconds"], 1800);
    assert_eq!(job["metadata"]["labels"]["example.com/cost-centre"], "4711");

    let windows = include_str!("../fixtures/policy-v1.yaml").replace('\n', " \r\n\r\n");
    assert_eq!(
        Policy::from_yaml(format!("\u{feff}{windows}").as_bytes()).unwrap(),
        custom_policy()
    );
}

#[test]
fn a_mistake_is_refused_with_its_line_and_cause() {
    for (settings, line, cause) in [
        ("mode: audit", 3, "expected one of enforce, warn"),
        ("\nlables: {}", 4, "unknown field `lables`"),
        ("activeDeadlineSeconds: 0", 3, "nonzero"),
        ("activeDeadlineSeconds: 24h", 3, "invalid"),
        ("ttlSecondsAfterFinished:\n  max: 100", 4, "min is 60, default 3600 and max 100"),
        ("ttlSecondsAfterFinished:\n  min: -1", 4, "0 <= min"),
        ("labels:\n  a: b\n  team: two words", 5, "not a label value"),
        ("labels:\n  a: b\n  Example.com/team: x", 5, "not a label key"),
        ("labels:\n  testjobs.dev/test-job: x", 4, "reserved"),
        ("labels:\n  job-name: x", 4, "reserved"),
    ] {
        let error = Policy::from_yaml(format!("{HEADER}{settings}").as_bytes()).unwrap_err();
        let error = error.to_string();
        assert!(error.contains(&format!("line {line} ")) && error.contains(cause), "{error}");
    }
}

#[test]
fn another_version_or_kind_is_refused() {
    for (file, expected) in [
        ("apiVersion: testjobs.dev/v2\nkind: Policy", "testjobs.dev/v1"),
        ("apiVersion: testjobs.dev/v1\nkind: Suite", "Policy"),
        ("mode: warn", "apiVersion"),
    ] {
        let error = Policy::from_yaml(file.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
