//! Makes a pod lay `--source` over its working directory before its command runs.

use serde_json::{Value, json};

use super::container::{self, list, literal, named};
use crate::framework::{Bundle, lays_source};
use crate::model::Source;

/// The key of a record's ConfigMap that has its bytes.
pub const CONTENT: &str = "content.gz";

const VOLUME: &str = "testjobs-source";
const SCRIPT: &str = "/testjobs-lay/lay.sh";

/// `object` names the ConfigMap of each chunk.
pub fn from_record(
    pod: &mut Value,
    container: &str,
    source: &Source,
    object: impl Fn(usize) -> String,
) {
    let chunk = |index| json!({"configMap": {"name": object(index), "items": [{"key": CONTENT, "path": format!("{index:02}")}]}});
    let chunks: Vec<Value> = (0..source.chunks).map(chunk).collect();
    let spec = &mut pod["spec"];
    named(&mut spec["volumes"], VOLUME)["projected"] = json!({"sources": chunks});
    *named(&mut named(&mut spec["containers"], container)["volumeMounts"], VOLUME) =
        json!({"name": VOLUME, "mountPath": format!("/{VOLUME}"), "readOnly": true});
    wrap(pod, container, &source.summary.digest);
}

/// For a worker that is sent each round's changes.
pub fn from_input(pod: &mut Value, container: &str) {
    wrap(pod, container, "rounds");
    // A round's process must leave the next one's orders unread.
    named(&mut named(&mut pod["spec"]["containers"], container)["env"], "TESTJOBS_ROUNDS")["value"] =
        "1".into();
}

fn wrap(pod: &mut Value, name: &str, how: &str) {
    let container = named(&mut pod["spec"]["containers"], name);
    // A refusal is told through the default file.
    container::remove(container, "terminationMessagePath");
    let command = list(&mut container["command"]);
    if lays_source(&command.iter().filter_map(Value::as_str).collect::<Vec<_>>()) {
        named(&mut container["env"], "TESTJOBS_SOURCE")["value"] = how.into();
        return;
    }
    command.splice(..0, ["sh", SCRIPT, how].map(|word| literal(word).into()));
    let files = vec![("lay.sh", include_str!("lay.sh").to_owned())];
    container::mount(pod, name, Bundle { name: "testjobs-lay", files });
}
