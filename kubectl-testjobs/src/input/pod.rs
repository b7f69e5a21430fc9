//! Lays the options over the pod template, and fills in what every test's pod needs.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::options::Options;
use super::values::Pair;
use crate::job::container::{list, named};
use crate::job::{ARTIFACTS_CONTAINER, ARTIFACTS_MOUNT, container};
use crate::model::{FrameworkConfig, Part};

/// `nobody`, which most images have in /etc/passwd.
const RESTRICTED_USER: u32 = 65534;

/// How long a test that is being stopped has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);

/// In place of the server's 300s, which is how long a test would sit on a dead node.
const TOLERATION_SECONDS: u32 = 15;

/// The name and the image of the test's container.
pub fn test_container(pod: &Value, options: &Options) -> Result<(String, String)> {
    let containers = pod["spec"]["containers"].as_array().map_or(&[][..], Vec::as_slice);
    let names = containers.iter().map(|container| container["name"].as_str());
    let names: Vec<&str> =
        names.collect::<Option<_>>().context("a container of the pod template has no name")?;
    let name = options.container.as_deref().or(names.first().copied()).unwrap_or("test");
    let given = containers.iter().find(|container| container["name"] == name);
    if given.is_none() && !containers.is_empty() {
        bail!("the pod template has no container {name:?}, only: {}", names.join(", "));
    }
    let image = options.image.as_deref().or_else(|| given?["image"].as_str());
    let image = image.context("no image: give --image, or a suite file with -f")?;
    for image in [image].into_iter().chain(options.artifacts_image.as_deref()) {
        check_image(image)?;
    }
    Ok((name.into(), image.into()))
}

/// The usual cause of a bad name is a CI variable that is not set.
pub fn check_image(image: &str) -> Result<()> {
    let valid = image.split([':', '@']).all(|part| !part.is_empty())
        && image.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'{');
    ensure!(valid, "{image:?} is not an image's name");
    Ok(())
}

/// The folder of `--artifacts` as an absolute path.
pub fn artifacts_path(options: &Options) -> Result<Option<String>> {
    let Some(given) = &options.artifacts else {
        ensure!(options.artifacts_image.is_none(), "--artifacts-image needs --artifacts");
        return Ok(None);
    };
    let path = match &options.workdir {
        Some(workdir) if !given.starts_with('/') => format!("{workdir}/{given}"),
        _ => given.clone(),
    };
    let parts: Vec<&str> = path.split('/').filter(|part| !["", "."].contains(part)).collect();
    ensure!(
        path.starts_with('/') && !parts.is_empty() && !parts.contains(&".."),
        "--artifacts takes a folder's absolute path, such as /artifacts, or one below --workdir"
    );
    Ok(Some(format!("/{}", parts.join("/"))))
}

pub fn build(
    pod: &mut Value,
    options: &Options,
    part: &Part,
    linger: Duration,
    warnings: &mut Vec<String>,
) {
    let spec = &mut pod["spec"];
    let test = named(&mut spec["containers"], &part.container);
    set_up_test(test, options, part);
    guard_verdict(test, part, warnings);
    if let Some(account) = &options.service_account {
        spec["serviceAccountName"] = json!(account);
        container::remove(spec, "serviceAccount");
    }
    for secret in &options.image_pull_secret {
        named(&mut spec["imagePullSecrets"], secret);
    }
    if let Some(user) = options.run_as_user {
        spec["securityContext"]["runAsUser"] = json!(user);
    }
    if options.restricted == Some(true) {
        restrict(spec);
    }
    fill_defaults(spec, linger);
}

fn set_up_test(test: &mut Value, options: &Options, part: &Part) {
    test["image"] = json!(part.image);
    if let Some(policy) = options.image_pull_policy {
        test["imagePullPolicy"] = json!(policy);
    }
    if let Some(workdir) = &options.workdir {
        test["workingDir"] = json!(workdir);
    }
    container::set_env(test, &Pair::map(&options.env));
    for (name, value) in part.framework.iter().flat_map(FrameworkConfig::env) {
        let variable = named(&mut test["env"], name);
        if *variable == json!({"name": name}) {
            variable["value"] = json!(container::literal(value));
        }
    }
    for secret in &options.env_from_secret {
        list(&mut test["envFrom"]).push(json!({"secretRef": {"name": secret}}));
    }
    container::set_resources(test, &Pair::map(&options.requests), &Pair::map(&options.limits));
}

/// The kubelet stops a container whose probe fails without leaving a mark on the pod, so a test
/// that traps SIGTERM and exits 0 would pass. A restart would hide a failure.
fn guard_verdict(test: &mut Value, part: &Part, warnings: &mut Vec<String>) {
    for field in ["livenessProbe", "startupProbe", "restartPolicy", "restartPolicyRules"] {
        if container::remove(test, field).is_some() {
            warnings.push(format!(
                "the test container's {field} is left out: a test that it stops or restarts could \
                 seem to have passed"
            ));
        }
    }
    if !test["lifecycle"]["postStart"].is_null() {
        warnings.push(
            "if the test container's postStart hook fails, a test that exits 0 on SIGTERM will \
             seem to have passed: do set-up in an init container"
                .into(),
        );
    }
    let has_command = test.get("command").or(test.get("args")).is_some();
    if has_command
        && part.framework.as_ref().is_some_and(|it| !it.is_own())
        && part.command.is_empty()
    {
        warnings.push(
            "the framework's command replaces the pod template's: give a base command after --"
                .into(),
        );
    }
}

/// Fills in what the profile demands. What the template says itself is left for the server to judge.
fn restrict(spec: &mut Value) {
    let pod = &mut spec["securityContext"];
    fill(pod, "runAsNonRoot", true);
    fill(pod, "runAsUser", RESTRICTED_USER);
    fill(pod, "seccompProfile", json!({"type": "RuntimeDefault"}));
    for kind in ["initContainers", "containers"] {
        for container in spec.get_mut(kind).into_iter().flat_map(list) {
            let context = &mut container["securityContext"];
            fill(context, "allowPrivilegeEscalation", false);
            context["capabilities"]["drop"] = json!(["ALL"]);
        }
    }
}

fn fill_defaults(spec: &mut Value, linger: Duration) {
    // A Service named postgres would set POSTGRES_PORT=tcp://..., which programs misread.
    fill(spec, "enableServiceLinks", false);

    // The kubelet stops native sidecars itself when the test ends, within the grace period.
    let mut init = spec["initContainers"].as_array().into_iter().flatten();
    let has_sidecars = init.any(|container| container["restartPolicy"] == "Always");
    let grace = if has_sidecars { GRACE.max(linger) } else { GRACE };
    fill(spec, "terminationGracePeriodSeconds", grace.as_secs());

    let tolerations = list(&mut spec["tolerations"]);
    for taint in ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"] {
        let covers = |toleration: &Value| {
            let is = |field, value| ["", value].contains(&toleration[field].as_str().unwrap_or(""));
            is("key", taint) && is("effect", "NoExecute")
        };
        if !tolerations.iter().any(covers) {
            tolerations.push(json!({
                "key": taint,
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": TOLERATION_SECONDS,
            }));
        }
    }
}

/// Gives the test a folder that outlives it, and adds the container that hands the folder over.
/// A template's container of that name is the base for it.
pub fn add_artifacts(part: &mut Part, image: Option<&str>) {
    let Some(path) = &part.artifacts else { return };
    let spec = &mut part.template["spec"];
    let test = named(&mut spec["containers"], &part.container);
    let mounts = list(&mut test["volumeMounts"]);
    let is_at_path = |mount: &&Value| {
        mount["mountPath"].as_str().is_some_and(|at| at.trim_end_matches('/') == path)
    };
    let given = mounts.iter().find(is_at_path).cloned();
    let own = json!({"name": ARTIFACTS_CONTAINER, "mountPath": path});
    if given.is_none() {
        mounts.push(own.clone());
    }
    let test = test.clone();
    if given.is_none() {
        named(&mut spec["volumes"], ARTIFACTS_CONTAINER)["emptyDir"] = json!({});
    }
    let mut mount = given.unwrap_or(own);
    mount["mountPath"] = json!(ARTIFACTS_MOUNT);
    mount["readOnly"] = json!(true);

    let helper = named(&mut spec["containers"], ARTIFACTS_CONTAINER);
    if let Some(image) = image {
        helper["image"] = json!(image);
    }
    fill(helper, "image", part.image.as_str());
    container::set_command(helper, &["tar".into(), "-tf".into(), "-".into()]);
    helper["stdin"] = json!(true);
    helper["stdinOnce"] = json!(true);
    helper["volumeMounts"] = json!([mount]);
    // A quota on CPU or memory refuses a pod unless all its containers state both.
    let resources = json!({
        "requests": {"cpu": "10m", "memory": "16Mi"},
        "limits": {"cpu": "250m", "memory": "64Mi"},
    });
    fill(helper, "resources", resources);
    // As the test's user, it can read all that the test wrote.
    for field in ["securityContext", "imagePullPolicy"] {
        if let Some(value) = test.get(field) {
            fill(helper, field, value.clone());
        }
    }
}

/// Takes a template's own artifacts container out of a pod that saves no artifacts.
pub fn drop_artifacts(pod: &mut Value) {
    list(&mut pod["spec"]["containers"]).retain(|other| other["name"] != ARTIFACTS_CONTAINER);
}

fn fill(object: &mut Value, key: &str, default: impl Into<Value>) {
    if object[key].is_null() {
        object[key] = default.into();
    }
}
