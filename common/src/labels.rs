//! The keys of labels and annotations, and the rules for users' own labels. Users select objects by
//! these keys, so the keys never change.

use crate::naming::MAX_NAME;

/// `"true"` marks a test Job and its pods; `"false"` opts a Job out of its namespace's policy.
pub const TEST_JOB: &str = "testjobs.dev/test-job";

/// Jobs that share this label's value are one run.
pub const RUN: &str = "testjobs.dev/run";

/// The UID of the record that a Job, pod or ConfigMap belongs to. Other clients' Jobs do not have
/// this label.
pub const RECORD: &str = "testjobs.dev/record";

/// Which part of a run's record an object is: `owner`, `head`, `plan`, `journal`, `source`, `env`,
/// `evidence` or `driver`.
pub const RECORD_PART: &str = "testjobs.dev/record-part";

/// `"true"` marks the ConfigMaps of histories, and the Job that owns them.
pub const HISTORY: &str = "testjobs.dev/history";

/// Annotation: the name of the test that a Job runs, or of the first test of its batch.
pub const TEST_NAME: &str = "testjobs.dev/test";

/// Annotation: the positions in the plan of the tests that a Job runs, joined by commas.
pub const TEST_INDEXES: &str = "testjobs.dev/test-indexes";

/// Annotation on a worker's Job, which has no tests of its own: the worker's number.
pub const WORKER: &str = "testjobs.dev/worker";

/// Annotation on other clients' Jobs: how many Jobs their run has.
pub const RUN_SIZE: &str = "testjobs.dev/run-size";

/// Annotation on a pod, and on a worker's Job: the position of the pod's part in the plan. It is
/// absent for the first part.
pub const PART_INDEX: &str = "testjobs.dev/part-index";

/// Annotation on a pod that runs `--setup`: how many seconds the set-up may take.
pub const SETUP_TIMEOUT: &str = "testjobs.dev/setup-timeout";

/// Annotation on a record's owner Job: the SHA-256 of the plan.
pub const PLAN_DIGEST: &str = "testjobs.dev/plan-digest";

/// The label on the workers that `--watch` keeps, and on their owner Job. Its value is the run's id.
pub const WATCH: &str = "testjobs.dev/watch";

const RULE: &str =
    "use up to 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit";

/// Why a user cannot set a label.
#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("the label {0:?} is reserved for testjobs or the Job controller")]
    Reserved(String),
    #[error("{0:?} is not a label key: after an optional domain and '/', {RULE}")]
    Key(String),
    #[error("{0:?} is not a label value: {RULE}")]
    Value(String),
}

pub fn check_key(key: &str) -> Result<(), Invalid> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(a, b)| (Some(a), b));
    let reserved = match prefix {
        Some(prefix) => ["testjobs.dev", "batch.kubernetes.io"].contains(&prefix),
        None => ["job-name", "controller-uid"].contains(&name),
    };
    if reserved {
        Err(Invalid::Reserved(key.into()))
    } else if is_name(name) && prefix.is_none_or(is_domain) {
        Ok(())
    } else {
        Err(Invalid::Key(key.into()))
    }
}

pub fn check_value(value: &str) -> Result<(), Invalid> {
    if value.is_empty() || is_name(value) { Ok(()) } else { Err(Invalid::Value(value.into())) }
}

/// Whether `text` is valid as a label's value, or as a label's key without a domain.
pub fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 253 && name.split('.').all(|part| is_word(part, plain, "-"))
}

/// Whether `word` starts and ends with `plain` characters, and has only `plain` and `inner`
/// characters in between.
fn is_word(word: &str, plain: fn(char) -> bool, inner: &str) -> bool {
    word.starts_with(plain)
        && word.ends_with(plain)
        && word.chars().all(|c| plain(c) || inner.contains(c))
}
