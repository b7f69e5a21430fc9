//! Puts in order what a container does before its command: it overlays `--source`, runs `--setup`,
//! serves the rounds of `--watch`, and checks for an installed copy of the project.

use serde_json::{Value, json};

use super::container::{self, list, named};
use super::setup;
use crate::framework::{Bundle, INSTALLED_CHECK, overlays_source, starts_pytest};
use crate::model::{FrameworkConfig, Part, Source, SourceStore};

/// The key under which a record's ConfigMap or Secret holds its bytes.
pub const CONTENT: &str = "content.gz";

const VOLUME: &str = "testjobs-source";
const OVERLAY: &str = "/testjobs-overlay/overlay.sh";

/// How a pod gets its source.
pub enum Delivery {
    /// From the record's chunks.
    Stored,
    /// From the record's chunks, and then each round's changes on standard input.
    Rounds,
}

/// Mounts the stored source in the pod. `object` returns the name of the object that holds a chunk.
pub fn mount_source(
    pod: &mut Value,
    container: &str,
    source: &Source,
    object: impl Fn(usize) -> String,
) {
    let kind = match source.store {
        SourceStore::Secrets => "secret",
        SourceStore::ConfigMaps => "configMap",
    };
    let chunk = |index| json!({kind: {"name": object(index), "items": [{"key": CONTENT, "path": format!("{index:02}")}]}});
    let chunks: Vec<Value> = (0..source.chunks).map(chunk).collect();
    let spec = &mut pod["spec"];
    named(&mut spec["volumes"], VOLUME)["projected"] = json!({"sources": chunks});
    *named(&mut named(&mut spec["containers"], container)["volumeMounts"], VOLUME) =
        json!({"name": VOLUME, "mountPath": format!("/{VOLUME}"), "readOnly": true});
}

/// Wraps the command in a script for each step, from the last step to the first. The pytest plugin
/// takes the steps that come directly before it, so that its image needs no shell.
pub fn wrap(pod: &mut Value, part: &Part, source: Option<&Source>, delivery: &Delivery) {
    if source.is_none() && part.setup.is_none() {
        return;
    }
    let name = &part.container;
    let test = named(&mut pod["spec"]["containers"], name);
    // The scripts report through the default termination log.
    container::remove(test, "terminationMessagePath");
    let command: Vec<&str> = list(&mut test["command"]).iter().filter_map(Value::as_str).collect();
    let (plugin_overlays, plugin_checks) = (overlays_source(&command), starts_pytest(&command));
    let program = part.command.first().map(String::as_str).or(command.first().copied());
    let program = program.unwrap_or_default().to_owned();
    let (mut files, mut plugin_steps) = (Vec::new(), Vec::new());
    let overlay_script = ("overlay.sh", include_str!("overlay.sh").to_owned());

    let may_be_python =
        part.framework.as_ref().is_none_or(FrameworkConfig::is_own) && !plugin_checks;
    if source.is_some() && may_be_python {
        container::prepend(test, &["sh", "/testjobs-overlay/installed.sh", &program]);
        files.push(("installed.sh", include_str!("installed.sh").to_owned()));
        files.push(("installed.py", INSTALLED_CHECK.to_owned()));
    }
    if let Delivery::Rounds = delivery {
        // This variable tells a round's process to leave the next round's commands unread.
        named(&mut test["env"], "TESTJOBS_ROUNDS")["value"] = "1".into();
        if plugin_overlays {
            plugin_steps.push("rounds");
        } else {
            container::prepend(test, &["sh", OVERLAY, "rounds"]);
        }
    }
    if let Some(setup) = &part.setup {
        setup::wrap(pod, name, setup);
    }
    let test = named(&mut pod["spec"]["containers"], name);
    match source.map(|it| it.summary.digest.as_str()) {
        Some(digest) if plugin_overlays && part.setup.is_none() => plugin_steps.insert(0, digest),
        Some(digest) => {
            container::prepend(test, &["sh", OVERLAY, digest]);
            files.push(overlay_script);
        }
        None => {}
    }
    if !plugin_steps.is_empty() {
        named(&mut test["env"], "TESTJOBS_SOURCE")["value"] = plugin_steps.join(" ").into();
    }
    if !files.is_empty() {
        container::mount(pod, name, Bundle { name: "testjobs-overlay", files });
    }
}
