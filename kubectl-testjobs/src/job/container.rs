//! Edits a container's JSON. Text given to these functions reaches the process byte for byte.
//!
//! Indexing a [`Value`] to write panics on anything but a mapping or null, so the shape of what is
//! edited here is checked when a pod template is read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::framework::Bundle;
use crate::model::{Bounds, amount};

/// Kubernetes expands `$(NAME)` in commands and variables, and reads `$$` as `$`.
pub fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// Returns the list in `slot`, and creates an empty list if there is none.
pub fn list(slot: &mut Value) -> &mut Vec<Value> {
    match slot {
        Value::Array(items) => items,
        other => {
            *other = json!([]);
            list(other)
        }
    }
}

/// Returns the item with this `name` in a list, and appends such an item if there is none.
pub fn named<'a>(slot: &'a mut Value, name: &str) -> &'a mut Value {
    let items = list(slot);
    let index = items.iter().position(|item| item["name"] == name).unwrap_or_else(|| {
        items.push(json!({"name": name}));
        items.len() - 1
    });
    &mut items[index]
}

pub fn remove(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

/// Replaces the command and arguments of both the image and the template.
pub fn set_command(container: &mut Value, words: &[String]) {
    container["command"] = words.iter().map(|word| literal(word)).collect();
    remove(container, "args");
}

/// Puts words before the container's command.
pub fn prepend(container: &mut Value, words: &[&str]) {
    list(&mut container["command"]).splice(..0, words.iter().map(|word| literal(word).into()));
}

/// The pod's container of this name, or null.
pub fn find<'a>(pod: &'a Value, name: &str) -> &'a Value {
    let mut containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    containers.find(|it| it["name"] == name).unwrap_or(&Value::Null)
}

/// The innermost volume mount that holds the container's working directory, if that is stated.
pub fn workdir_mount(container: &Value) -> Option<&Value> {
    let workdir = Path::new(container["workingDir"].as_str()?);
    let path = |mount: &Value| mount["mountPath"].as_str().map(PathBuf::from);
    let mounts = container["volumeMounts"].as_array()?.iter();
    mounts.filter(|it| path(it).is_some_and(|at| workdir.starts_with(at))).max_by_key(|it| path(it))
}

/// Sets a variable. An existing variable keeps its position, since later variables may refer to it.
pub fn set_variable(container: &mut Value, name: &str, variable: &Value) {
    named(&mut container["env"], name);
    // A template may name a variable twice.
    for entry in list(&mut container["env"]).iter_mut().filter(|entry| entry["name"] == name) {
        entry.clone_from(variable);
    }
}

/// Mounts a bundle's files in a container. The files are stored as the pod's annotations, so no
/// other object is needed.
pub fn mount(pod: &mut Value, container: &str, Bundle { name, files }: Bundle) {
    let mut items = Vec::new();
    for (file, text) in files {
        let key = format!("testjobs.dev/file.{file}");
        let field = format!("metadata.annotations['{key}']");
        items.push(json!({"path": file, "fieldRef": {"fieldPath": field}}));
        pod["metadata"]["annotations"][key] = text.into();
    }
    let spec = &mut pod["spec"];
    *named(&mut spec["volumes"], name) = json!({"name": name, "downwardAPI": {"items": items}});
    *named(&mut named(&mut spec["containers"], container)["volumeMounts"], name) =
        json!({"name": name, "mountPath": format!("/{name}"), "readOnly": true});
}

pub fn set_resources(
    container: &mut Value,
    requests: &BTreeMap<String, String>,
    limits: &BTreeMap<String, String>,
) {
    for (kind, amounts) in [("requests", requests), ("limits", limits)] {
        for (name, amount) in amounts {
            container["resources"][kind][name] = json!(amount);
        }
    }
}

/// Moves a container's default requests and limits into the bounds of a namespace's limit ranges.
pub fn fit_resources(container: &mut Value, all: &[Bounds]) {
    let resources = &mut container["resources"];
    let value = |quantity: &Value| quantity.as_str().and_then(amount);
    for name in ["cpu", "memory"] {
        let all = all.iter().filter(|it| it.r#type == "Container");
        for (bounds, kind) in all.clone().flat_map(|it| [(it, "requests"), (it, "limits")]) {
            let own = &mut resources[kind][name];
            let low = bounds.min.get(name).filter(|min| value(own) < amount(min));
            if let Some(bound) = low.or(bounds.max.get(name).filter(|max| value(own) > amount(max)))
            {
                *own = json!(bound);
            }
        }
        let ratio = value(&resources["limits"][name]).zip(value(&resources["requests"][name]));
        let ratio = ratio.map(|(limit, request)| limit / request);
        if all
            .filter_map(|it| it.max_limit_request_ratio.get(name))
            .any(|most| ratio > amount(most))
        {
            resources["requests"][name] = resources["limits"][name].clone();
        }
    }
}
