//! Parses and writes `AdmissionReview` messages. The objects in a review stay raw text until the
//! review itself has been parsed.

use json_patch::PatchOperation;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use testjobs_common::policy::{Decision, Denial, Warning};

const API_VERSION: &str = "admission.k8s.io/v1";

/// How deep a review may nest. The review of a Job with every field set is under 30 levels deep.
pub const MAX_DEPTH: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the review is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the body is not an AdmissionReview: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the review's apiVersion is not {API_VERSION}")]
    Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incoming<'a> {
    api_version: String,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    pub uid: String,
    pub operation: Operation,
    pub namespace: Option<String>,
    pub dry_run: Option<bool>,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
    resource: Resource,
    sub_resource: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    #[serde(other)]
    Other,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Other => "other",
        }
    }
}

#[derive(Deserialize)]
struct Resource {
    group: String,
    resource: String,
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        if nests_too_deep(body) {
            return Err(Malformed::TooDeep);
        }
        let review: Incoming = serde_json::from_slice(body)?;
        if review.api_version == API_VERSION { Ok(review.request) } else { Err(Malformed::Version) }
    }

    pub fn is_for_a_job(&self) -> bool {
        self.resource.group == "batch"
            && self.resource.resource == "jobs"
            && self.sub_resource.as_deref().is_none_or(str::is_empty)
    }
}

/// `serde_json` limits the depth of the values that it keeps, but not of the values that it skips,
/// which are most of a Job.
fn nests_too_deep(json: &[u8]) -> bool {
    // Counting brackets is vectorised, and is enough to accept an ordinary review.
    if json.iter().filter(|byte| matches!(byte, b'{' | b'[')).count() <= MAX_DEPTH {
        return false;
    }
    let mut bytes = json.iter();
    let (mut depth, mut in_string) = (0_usize, false);
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) if depth == MAX_DEPTH => return true,
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outgoing<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Default, Serialize)]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(flatten)]
    patch: Option<Patch>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [Warning],
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

#[derive(Serialize)]
#[serde(tag = "patchType", content = "patch")]
enum Patch {
    #[serde(rename = "JSONPatch")]
    Json(ByteString),
}

impl Patch {
    fn new(operations: &[PatchOperation]) -> serde_json::Result<Option<Self>> {
        if operations.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self::Json(ByteString(serde_json::to_vec(operations)?))))
    }
}

/// Encodes the response to the request with this `uid`.
pub fn respond(uid: &str, answer: &Result<Decision, Denial>) -> serde_json::Result<Vec<u8>> {
    let response = match answer {
        Ok(Decision { patch, warnings }) => {
            Response { uid, allowed: true, patch: Patch::new(patch)?, warnings, status: None }
        }
        Err(denial) => {
            let status = Status { code: 403, reason: "Forbidden", message: denial.to_string() };
            Response { uid, allowed: false, status: Some(status), ..Response::default() }
        }
    };
    serde_json::to_vec(&Outgoing { api_version: API_VERSION, kind: "AdmissionReview", response })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_brackets_outside_strings_count_as_nesting() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(!nests_too_deep(nested(MAX_DEPTH).repeat(2).as_bytes()));
        assert!(nests_too_deep(nested(MAX_DEPTH + 1).as_bytes()));
        assert!(!nests_too_deep(format!(r#""\"{}""#, nested(500)).as_bytes()));
        assert!(nests_too_deep(format!(r#"["\\", {}]"#, nested(500)).as_bytes()));
    }
}
