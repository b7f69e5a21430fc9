//! Works out how many Jobs another client's run should have. The count matters because a Job that
//! has expired leaves no trace.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use testjobs_common::labels;

use crate::model::since;

/// The size is limited because each missing Job becomes a test in memory.
const MAX_SIZE: usize = 100_000;

/// How long after the run's last activity a missing Job may still be created.
pub const JOIN_TIMEOUT: Duration = Duration::from_mins(1);

pub fn parse_size(text: &str) -> Result<usize, String> {
    let size = text.trim().parse().ok().filter(|size| (1..=MAX_SIZE).contains(size));
    size.ok_or_else(|| format!("{text:?} is not a number from 1 to {MAX_SIZE}"))
}

/// The largest size that any of `jobs` states.
pub fn stated(jobs: &[Job]) -> Result<Option<usize>, String> {
    jobs.iter().try_fold(None, |largest, job| {
        let size = job.annotations().get(labels::RUN_SIZE).map(|text| parse_size(text));
        let blame =
            |why| format!("the annotation {} of Job {}: {why}", labels::RUN_SIZE, job.name_any());
        Ok(largest.max(size.transpose().map_err(blame)?))
    })
}

/// Whether a Job that was created with the first of `jobs`, and has the shortest of their TTLs,
/// could have ended and expired by `now`.
pub fn may_have_lost_one(jobs: &[Job], now: Timestamp) -> bool {
    let members = || jobs.iter().filter(|job| job.labels().contains_key(labels::RUN));
    let first = members().filter_map(Job::creation_timestamp).map(|time| time.0).min();
    let ttl = members().filter_map(|job| job.spec.as_ref()?.ttl_seconds_after_finished).min();
    first.zip(ttl).is_some_and(|(first, ttl)| since(first, now).as_secs_f64() >= f64::from(ttl))
}

pub fn expiry_warning(runs: &str) -> String {
    format!(
        "a Job of run {runs} may have expired unseen, and its verdict with it. State the run's size \
         with `wait --expect N` or the annotation {}",
        labels::RUN_SIZE
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn job(size: &str, ttl: Option<i32>) -> Job {
        let metadata = json!({
            "name": "a",
            "creationTimestamp": Timestamp::UNIX_EPOCH,
            "labels": {labels::RUN: "shop"},
            "annotations": {labels::RUN_SIZE: size},
        });
        let spec = json!({"ttlSecondsAfterFinished": ttl, "template": {}});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn the_largest_stated_size_holds_and_a_bad_one_is_named() {
        assert_eq!(stated(&[job("3", None), Job::default(), job("2", None)]), Ok(Some(3)));
        assert_eq!(stated(&[Job::default()]), Ok(None));
        for bad in ["0", "-1", "two", "100001"] {
            assert!(stated(&[job(bad, None)]).unwrap_err().contains(&format!("Job a: {bad:?}")));
        }
    }

    #[test]
    fn a_job_may_be_lost_once_the_run_is_as_old_as_its_shortest_ttl() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let jobs = [job("1", Some(600)), job("1", Some(20)), job("1", None)];
        assert!(!may_have_lost_one(&jobs, at(19)));
        assert!(may_have_lost_one(&jobs, at(20)));
        assert!(!may_have_lost_one(&jobs[2..], at(9999)));
    }
}
