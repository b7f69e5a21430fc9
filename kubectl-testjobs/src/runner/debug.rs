//! Starts a pod like a test's own, and connects the user to a shell or a command in it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use testjobs_common::naming::RunId;

use super::helper_run;
use crate::console::signals::Signals;
use crate::console::{is_github_actions, shell_text};
use crate::job::{borrowed, debug};
use crate::journal::Ledger;
use crate::k8s::logs::ContainerRef;
use crate::k8s::{exec, preflight};
use crate::model::TestId;
use crate::store::Record;

/// Every pod has a deadline, even one in which somebody has left a shell open.
const LONGEST_SESSION: Duration = Duration::from_hours(12);

/// Returns the exit code of `command`, or of a shell if `command` is empty. The pod belongs to a
/// helper run, whose short TTL removes the pod if this process is killed.
pub async fn enter(
    record: &Record,
    ledger: &Ledger,
    test: TestId,
    command: &[String],
) -> anyhow::Result<u8> {
    let (cluster, original, mut signals) = (record.cluster(), ledger.plan(), Signals::listen()?);
    signals.abort(preflight::require_exec(cluster)).await?;
    let own = debug::test_command(original, test)
        .map(|words| shell_text(words.iter().map(String::as_str)));
    let mut part = record.borrowed_part(original, test, debug::waiting_command());
    debug::prepare(&mut part, own.as_deref().unwrap_or_default());
    let name = original.part_of(test).own_name(original.test(test));
    let plan = Arc::new(borrowed::plan(original, ledger.digests(), part, name, LONGEST_SESSION));

    cluster.console().note(format!("Starting a pod of {}", plan.parts[0].image));
    let mut result = None;
    let session = async |helper: &Record| {
        let (pod, ()) =
            helper_run::await_log(helper, &plan, |log| log.contains(debug::READY).then_some(()))
                .await;
        cluster.console().note(format!("You are in pod {}, which goes when you leave.", pod.name));
        cluster.console().write(&match &own {
            Some(own) => format!(
                "This command runs the test, as does eval \"$TESTJOBS_COMMAND\":\n  {own}\n"
            ),
            None => "The test's command is the image's entrypoint.\n".into(),
        });
        if is_github_actions() {
            // A pipe must get the output unchanged, so the runner is told to ignore commands for the rest of the step.
            cluster
                .console()
                .annotate(&format!("::stop-commands::{:032x}\n", rand::random::<u128>()));
        }
        let words: Vec<&str> =
            debug::ENTER.into_iter().chain(command.iter().map(String::as_str)).collect();
        result = Some(
            exec::interact(
                cluster,
                ContainerRef { pod: &pod.name, container: &pod.container },
                &words,
            )
            .await,
        );
    };
    let (id, logs) =
        (RunId::generate(&format!("{}-debug", record.id), rand::random()), tempfile::tempdir()?);
    let run = Box::pin(helper_run::drive(cluster, &id, &plan, logs.path(), &mut signals, session))
        .await?;
    result.unwrap_or_else(|| match helper_run::how_it_ended(&run) {
        how if how.contains(r#""sh""#) || how.contains("`sh`") => Err(anyhow!(
            "the image has no sh on its PATH, which debug needs. Add a shell to the image, or mount one with --pod-template"
        )),
        how => Err(anyhow!("the pod has ended: {how}")),
    })
}
