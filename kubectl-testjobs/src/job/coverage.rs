//! Gives the pod that merges coverage data its scripts, its data and a folder for reports.

use serde_json::{Value, json};

use super::container::{self, named};
use super::setup::mount_empty;
use crate::framework::Bundle;
use crate::model::Part;

const DATA: &str = "testjobs-coverage-data";
const REPORTS: &str = "testjobs-coverage-reports";

/// Where one piece of a part's data is stored.
pub struct Chunk {
    pub config_map: String,
    pub key: String,
}

/// Mounts the chunks as files whose names sort in the order of `chunks`.
pub fn mount(Part { template: pod, container, .. }: &mut Part, scripts: Bundle, chunks: &[Chunk]) {
    container::mount(pod, container, scripts);
    mount_empty(pod, container, REPORTS, &format!("/{REPORTS}"));
    let source = |(index, Chunk { config_map, key }): (usize, &Chunk)| json!({"configMap": {"name": config_map, "items": [{"key": key, "path": format!("{index:05}")}]}});
    let sources: Vec<Value> = chunks.iter().enumerate().map(source).collect();
    let spec = &mut pod["spec"];
    named(&mut spec["volumes"], DATA)["projected"] = json!({"sources": sources});
    *named(&mut named(&mut spec["containers"], container)["volumeMounts"], DATA) =
        json!({"name": DATA, "mountPath": format!("/{DATA}"), "readOnly": true});
}
