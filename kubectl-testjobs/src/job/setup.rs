//! Makes a pod run `--setup` before its command, and gives the set-up folders that it can write.

use serde_json::{Value, json};
use testjobs_common::labels;

use super::container::{self, list, named};
use crate::framework::Bundle;
use crate::model::Setup;

/// The init container that copies the image's working directory to a volume.
pub const WORKDIR_CONTAINER: &str = "testjobs-workdir";

/// The user `nobody`, which most images have in /etc/passwd, with no home folder.
pub const NOBODY: u32 = 65534;

const HOME: &str = "testjobs-home";
const SCRATCH: &str = "testjobs-scratch";

/// Wraps the container's command. The set-up runs in the tests' own container, since it may
/// install things anywhere.
pub fn wrap(pod: &mut Value, name: &str, setup: &Setup) {
    let seconds = setup.timeout.as_secs().to_string();
    pod["metadata"]["annotations"][labels::SETUP_TIMEOUT] = json!(seconds);
    let files = vec![
        ("setup.sh", include_str!("setup.sh").to_owned()),
        ("command", setup.command.replace("\r\n", "\n")),
    ];
    container::mount(pod, name, Bundle { name: "testjobs-setup", files });
    for volume in [HOME, SCRATCH] {
        mount_empty(pod, name, volume, &format!("/{volume}"));
    }
    if needs_writable_workdir(pod, name) {
        copy_workdir_to_volume(pod, name);
    }
    let test = named(&mut pod["spec"]["containers"], name);
    container::prepend(test, &["sh", "/testjobs-setup/setup.sh", &seconds]);
    named(&mut test["env"], "TESTJOBS_HAS_SETUP")["value"] = "1".into();
    // With this probe the pod's status says when the set-up has ended. The probe never gives up,
    // since the kubelet would then stop a test that is running.
    test["startupProbe"] = json!({
        "exec": {"command": ["sh", "-c", format!("[ -e /{SCRATCH}/done ]")]},
        "periodSeconds": 1,
        "timeoutSeconds": 30,
        "failureThreshold": i32::MAX,
    });
}

/// Gives the user `nobody` a home folder, in which compilers and package managers keep caches.
pub fn give_nobody_a_home(pod: &mut Value, name: &str) {
    if security_setting(pod, name, "runAsUser") != NOBODY {
        return;
    }
    let home = named(&mut named(&mut pod["spec"]["containers"], name)["env"], "HOME");
    if *home == json!({"name": "HOME"}) {
        home["value"] = json!(format!("/{HOME}"));
        mount_empty(pod, name, HOME, &format!("/{HOME}"));
    }
}

/// Whether the pod's settings suggest that the container cannot write in its image's folders.
pub fn needs_writable_workdir(pod: &Value, name: &str) -> bool {
    security_setting(pod, name, "runAsUser").as_u64().is_some_and(|user| user != 0)
        || security_setting(pod, name, "runAsNonRoot") == true
        || security_setting(pod, name, "readOnlyRootFilesystem") == true
}

fn security_setting<'a>(pod: &'a Value, name: &str, key: &str) -> &'a Value {
    match &container::find(pod, name)["securityContext"][key] {
        Value::Null => &pod["spec"]["securityContext"][key],
        own => own,
    }
}

/// Mounts a copy of the working directory in its place, so that absolute paths keep their meaning
/// and the image's files stay.
fn copy_workdir_to_volume(pod: &mut Value, name: &str) {
    let test = container::find(pod, name).clone();
    let workdir = test["workingDir"].as_str().filter(|it| *it != "/");
    let Some(workdir) = workdir.filter(|_| container::workdir_mount(&test).is_none()) else {
        return;
    };
    mount_empty(pod, name, WORKDIR_CONTAINER, workdir);
    let mut copier = json!({
        "name": WORKDIR_CONTAINER,
        "command": ["cp", "-RP", ".", format!("/{WORKDIR_CONTAINER}")],
        "volumeMounts": [{"name": WORKDIR_CONTAINER, "mountPath": format!("/{WORKDIR_CONTAINER}")}],
    });
    for field in ["image", "imagePullPolicy", "workingDir", "securityContext", "resources"] {
        if let Some(value) = test.get(field) {
            copier[field] = value.clone();
        }
    }
    list(&mut pod["spec"]["initContainers"]).push(copier);
    let variables = &mut named(&mut pod["spec"]["containers"], name)["env"];
    named(variables, "TESTJOBS_OWN_WORKDIR")["value"] = "1".into();
}

pub(super) fn mount_empty(pod: &mut Value, container: &str, volume: &str, path: &str) {
    let spec = &mut pod["spec"];
    named(&mut spec["volumes"], volume)["emptyDir"] = json!({});
    named(&mut named(&mut spec["containers"], container)["volumeMounts"], volume)["mountPath"] =
        path.into();
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    #[test]
    #[cfg(target_os = "linux")]
    fn a_set_up_ends_though_its_watchdog_loses_the_signal_to_stop() {
        let folder = tempfile::tempdir().unwrap();
        let scratch = folder.path().to_str().unwrap();
        fs::write(folder.path().join("command"), "export READY=yes").unwrap();
        let script = include_str!("setup.sh")
            .replace("/testjobs-scratch", scratch)
            .replace("/dev/termination-log", "/dev/null");
        let script = format!("kill() {{ [ $1 != -s ] || command kill \"$@\"; }}\n{script}");
        let words = ["-c", &script, &format!("{scratch}/setup.sh"), "60", "printenv", "READY"];

        let output = Command::new("sh").args(words).output().unwrap();

        assert_eq!(output.stdout, b"yes\n", "{output:?}");
    }
}
