//! Label and annotation keys. Users select by these, so they never change.

/// `"true"` marks a test Job and its pods; `"false"` opts a Job out of its namespace's policy.
pub const TEST_JOB: &str = "testjobs.dev/test-job";

/// Jobs that share this label's value are one run.
pub const RUN: &str = "testjobs.dev/run";

/// On a namespace, `enabled` makes every Job in it a test Job.
pub const POLICY: &str = "testjobs.dev/policy";

/// The UID of the record that a Job, pod or ConfigMap belongs to. Other clients' Jobs lack it.
pub const RECORD: &str = "testjobs.dev/record";

/// Which part of a run's record an object is: `owner`, `head`, `plan` or `journal`.
pub const RECORD_PART: &str = "testjobs.dev/record-part";

/// Annotation: the name of the test that a Job runs, or of the first test of its batch.
pub const TEST_NAME: &str = "testjobs.dev/test";

/// Annotation: the positions in the plan of the tests that a Job runs, joined by commas.
pub const TEST_INDEXES: &str = "testjobs.dev/test-indexes";

/// Annotation on a record's owner Job: the SHA-256 of the plan.
pub const PLAN_DIGEST: &str = "testjobs.dev/plan-digest";
