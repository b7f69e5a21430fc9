//! The Secrets of a run, which hold its source and the values of its variables.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};
use testjobs_common::labels;
use testjobs_common::naming::RunId;

use super::name::record_object;
use super::startup::CONTENT;
use crate::model::{CHUNK, EnvSecrets, Source};

/// The kinds of Secret, as they appear in names and in the label `testjobs.dev/record-part`.
pub const SOURCE: &str = "source";
pub const ENV: &str = "env";

/// Names and builds the Secrets of one run.
#[derive(Clone, Copy, Debug)]
pub struct Secrets<'a> {
    pub run: &'a RunId,
    /// The name and UID of the record's owner Job. A dry run has none.
    pub owner: Option<(&'a str, &'a str)>,
}

impl Secrets<'_> {
    pub fn name(self, kind: &str, position: usize) -> String {
        let uid = self.owner.map_or("", |(_, uid)| uid);
        record_object(self.run, uid, kind, &position.to_string())
    }

    pub fn of_source(self, source: &Source) -> impl Iterator<Item = Value> {
        let chunks = source.archive.as_deref().unwrap_or_default().chunks(CHUNK).enumerate();
        chunks.map(move |(position, chunk)| {
            self.manifest(SOURCE, position, [(CONTENT.to_owned(), chunk)])
        })
    }

    pub fn of_env(self, secrets: &EnvSecrets) -> impl Iterator<Item = Value> {
        let all = secrets.values.as_deref().unwrap_or_default().iter().enumerate();
        all.map(move |(position, values)| {
            let data = values.iter().enumerate().map(|(key, it)| (key.to_string(), it.as_bytes()));
            self.manifest(ENV, position, data)
        })
    }

    fn manifest<'b>(
        self,
        kind: &str,
        position: usize,
        data: impl IntoIterator<Item = (String, &'b [u8])>,
    ) -> Value {
        let encoded = |(key, bytes)| (key, BASE64_STANDARD.encode(bytes).into());
        let data: Map<String, Value> = data.into_iter().map(encoded).collect();
        let mut metadata = json!({
            "name": self.name(kind, position),
            "labels": {labels::RUN: self.run, labels::RECORD_PART: kind},
        });
        if let Some((name, uid)) = self.owner {
            metadata["labels"][labels::RECORD] = json!(uid);
            metadata["ownerReferences"] =
                json!([{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid}]);
        }
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "immutable": true,
            "data": data,
        })
    }
}
