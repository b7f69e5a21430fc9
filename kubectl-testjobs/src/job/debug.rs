//! The pod of `debug`: one like a test's own, which runs no test and waits for a shell.

use serde_json::{Value, json};

use super::container::{self, named};
use super::set_command;
use crate::framework::Bundle;
use crate::model::{Part, Plan, Test, TestId};

const SCRIPT: &str = "/testjobs-debug/debug.sh";

/// The line that the pod writes once a shell may enter.
pub const READY: &str = "[testjobs -] ready";

/// The words before the user's command, or before nothing for a shell.
pub const ENTER: [&str; 3] = ["sh", SCRIPT, "enter"];

pub fn waiting_command() -> Vec<String> {
    ["sh", SCRIPT, "wait"].map(String::from).into()
}

/// The command that runs a test, with the tests before it in its unit. `None` if only the image
/// knows its program.
pub fn test_command(plan: &Plan, test: TestId) -> Option<Vec<String>> {
    let part = plan.part_of(test);
    let tests: Vec<&Test> = plan
        .ids()
        .filter(|&it| it <= test && plan.same_unit(it, test))
        .map(|it| plan.test(it))
        .collect();
    let mut own = container::find(&part.template, &part.container).clone();
    match part.framework.as_ref().filter(|_| tests[0].load_error().is_some()) {
        Some(framework) => {
            container::set_command(&mut own, &framework.listings(&part.command).remove(0).command)
        }
        None => set_command(part, &mut own, &tests),
    }
    let words = |key: &str| own[key].as_array().into_iter().flatten().filter_map(Value::as_str);
    words("command").next()?;
    Some(words("command").chain(words("args")).map(|it| it.replace("$$", "$")).collect())
}

/// Adds the script to the pod of `part`, and gives the pod the test's command as shell text.
pub fn prepare(Part { template: pod, container: name, .. }: &mut Part, command: &str) {
    container::mount(
        pod,
        name,
        Bundle {
            name: "testjobs-debug",
            files: vec![("debug.sh", include_str!("debug.sh").into())],
        },
    );
    let own = named(&mut pod["spec"]["containers"], name);
    named(&mut own["env"], "TESTJOBS_COMMAND")["value"] = json!(container::literal(command));
    own["stdin"] = true.into();
    // A probe for the tests' process would stop a pod that has none.
    container::remove(own, "livenessProbe");
}
