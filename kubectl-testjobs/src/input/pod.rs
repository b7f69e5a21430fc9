//! Overlays the options on the pod template, and fills in what every test's pod needs.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::options::Options;
use super::values::Pair;
use crate::job::container::{list, named};
use crate::job::setup::NOBODY;
use crate::job::{ARTIFACTS_CONTAINER, ARTIFACTS_MOUNT, container};
use crate::model::{FrameworkConfig, Part};

/// How long a test that is being stopped has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);

/// How long a test stays on a dead node. The API server's default is 300 seconds.
const TOLERATION_SECONDS: u32 = 15;

#[derive(Debug, thiserror::Error)]
#[error("no image: give --image, or `image:` in the suite file")]
pub struct NoImage;

/// The name and the image of the test's container.
pub fn test_container(pod: &Value, options: &Options) -> Result<(String, String)> {
    let containers = pod["spec"]["containers"].as_array().map_or(&[][..], Vec::as_slice);
    let names = containers.iter().map(|container| container["name"].as_str());
    let names: Vec<&str> = names
        .collect::<Option<_>>()
        .context("a container of the pod template has no name: give each container a name")?;
    let name = options.container.as_deref().or(names.first().copied()).unwrap_or("test");
    let given = containers.iter().find(|container| container["name"] == name);
    if given.is_none() && !containers.is_empty() {
        bail!(
            "the pod template has no container {name:?}, only: {}. Choose one with --container",
            names.join(", ")
        );
    }
    let image = options.image.as_deref().or_else(|| given?["image"].as_str());
    let image = image.ok_or(NoImage)?;
    for image in [image].into_iter().chain(options.artifacts_image.as_deref()) {
        check_image(image)?;
    }
    Ok((name.into(), image.into()))
}

/// Refuses a malformed image name. The usual cause is a CI variable that is not set.
pub fn check_image(image: &str) -> Result<()> {
    let valid = image.split([':', '@']).all(|part| !part.is_empty())
        && image.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'{');
    ensure!(
        valid,
        "{image:?} is not an image's name such as shop-tests:42: is a variable in it unset?"
    );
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

/// Refuses a working directory on a volume that outlives the pod. The source would overwrite the
/// volume's files and stay behind, and pods would disturb one another.
pub fn refuse_lasting_workdir(pod: &Value, name: &str) -> Result<()> {
    let Some(mount) = container::workdir_mount(container::find(pod, name)) else { return Ok(()) };
    let mut volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
    let volume = volumes.find(|it| it["name"] == mount["name"]).and_then(Value::as_object);
    let is_own = |key: &String| ["name", "emptyDir", "ephemeral"].contains(&key.as_str());
    ensure!(
        volume.is_none_or(|it| it.keys().all(is_own)),
        "--source cannot be copied to the working directory, which is on the volume {}. Choose a \
         --workdir outside that volume",
        mount["name"]
    );
    Ok(())
}

fn set_up_test(test: &mut Value, options: &Options, part: &Part) {
    test["image"] = json!(part.image);
    if let Some(policy) = options.image_pull_policy {
        test["imagePullPolicy"] = json!(policy);
    }
    if let Some(workdir) = &options.workdir {
        test["workingDir"] = json!(workdir);
    }
    for name in part.env.0.keys() {
        container::set_variable(test, name, &json!({"name": name}));
    }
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

/// Removes or warns about container settings that could produce a false pass.
///
/// The kubelet stops a container whose probe fails without recording that in the pod's status, so a
/// test that traps SIGTERM and exits 0 would pass. A restart would hide a failure.
fn guard_verdict(test: &mut Value, part: &Part, warnings: &mut Vec<String>) {
    for field in ["livenessProbe", "startupProbe", "restartPolicy", "restartPolicyRules"] {
        if container::remove(test, field).is_some() {
            warnings.push(format!(
                "the test container's {field} is left out, because a test that is stopped or \
                 restarted could seem to have passed. Remove the field from the pod template"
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
            "the framework's command replaces the pod template's command: to start the framework \
             another way, give the command after --"
                .into(),
        );
    }
}

/// Fills in what Pod Security's "restricted" profile requires. Values that the template states are
/// left for the API server to judge.
fn restrict(spec: &mut Value) {
    let pod = &mut spec["securityContext"];
    fill(pod, "runAsNonRoot", true);
    fill(pod, "runAsUser", NOBODY);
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
    // With service links, a Service named postgres would set POSTGRES_PORT=tcp://..., which
    // programs misread.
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

/// Mounts a volume for `--artifacts` that outlives the test's container, and adds the helper
/// container from which the files are downloaded. If the template has a container with the helper's
/// name, the helper is based on that container.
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
    // A quota on CPU or memory refuses a pod unless all its containers state requests and limits.
    let resources = json!({
        "requests": {"cpu": "10m", "memory": "16Mi"},
        "limits": {"cpu": "250m", "memory": "64Mi"},
    });
    fill(helper, "resources", resources);
    // Running as the test's user lets the helper read every file that the test wrote.
    for field in ["securityContext", "imagePullPolicy"] {
        if let Some(value) = test.get(field) {
            fill(helper, field, value.clone());
        }
    }
}

/// Removes the template's artifacts container, for a pod that saves no artifacts.
pub fn drop_artifacts(pod: &mut Value) {
    list(&mut pod["spec"]["containers"]).retain(|other| other["name"] != ARTIFACTS_CONTAINER);
}

fn fill(object: &mut Value, key: &str, default: impl Into<Value>) {
    if object[key].is_null() {
        object[key] = default.into();
    }
}
