//! Tests how a command line and its files become plans and Jobs.

mod flags;
mod frameworks;
mod habits;
mod jobs;
mod lists;
mod parts;
mod pods;
mod reports;
mod schema;
mod suites;

use std::fs;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Parser;
use serde_json::Value;

use super::{InputArgs, Request};
use crate::job::JobRequest;
use crate::job::secrets::Secrets;
use crate::model::{Plan, TestId};

const HEADER: &str = "apiVersion: testjobs.dev/v1\nkind: Suite\nimage: shop:1\n";

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    input: InputArgs,
}

/// Resolves a command line, in which `@name` is the path of the file of that name.
fn resolve(line: &str, files: &[(&str, &[u8])]) -> Result<Request, String> {
    let folder = tempfile::tempdir().unwrap();
    let prefix = format!("{}/", folder.path().display());
    for (name, content) in files {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let words = shlex::split(line).unwrap().into_iter();
    let words =
        words.map(|word| word.strip_prefix('@').map_or(word.clone(), |n| prefix.clone() + n));
    let cli = Cli::try_parse_from(["run".into()].into_iter().chain(words));
    let input = cli.map_err(|error| error.to_string())?.input;
    input.resolve().map_err(|error| format!("{error:#}").replace(&prefix, ""))
}

fn flags(line: &str) -> Arc<Plan> {
    resolve(line, &[]).unwrap().plan(&[]).unwrap()
}

/// Resolves a suite file whose first three lines are [`HEADER`].
fn suite(body: &str, line: &str) -> Result<Request, String> {
    let text = format!("{HEADER}{body}");
    resolve(&format!("-f @suite.yaml {line}"), &[("suite.yaml", text.as_bytes())])
}

fn planned(request: Result<Request, String>) -> Arc<Plan> {
    request.unwrap().plan(&[]).unwrap()
}

fn names(plan: &Arc<Plan>) -> Vec<&str> {
    plan.tests.iter().map(|test| test.name.as_str()).collect()
}

fn job(plan: &Arc<Plan>, tests: &[usize]) -> Value {
    crate::job::build(
        plan,
        &JobRequest {
            run: &"shop-1".parse().unwrap(),
            owner: Some(("shop-1", "owner-uid")),
            name: "shop-1-job",
            work: &crate::model::Work::Tests(tests.iter().copied().map(TestId).collect()),
            ttl: plan.settings.ttl,
        },
    )
}

fn container(plan: &Arc<Plan>, test: usize) -> Value {
    container_of_batch(plan, &[test])
}

/// The first container of a Job, with each value that the kubelet would take from the run's Secrets.
fn container_of_batch(plan: &Arc<Plan>, tests: &[usize]) -> Value {
    let mut container = job(plan, tests)["spec"]["template"]["spec"]["containers"][0].take();
    let secrets = Secrets { run: &"shop-1".parse().unwrap(), owner: Some(("shop-1", "owner-uid")) };
    for secret in secrets.of_env(&plan.settings.env_secrets) {
        for variable in container["env"].as_array_mut().unwrap() {
            let place = &variable["valueFrom"]["secretKeyRef"];
            if place["name"] == secret["metadata"]["name"] {
                let encoded = secret["data"][place["key"].as_str().unwrap()].as_str().unwrap();
                let text = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
                *variable = serde_json::json!({"name": variable["name"], "value": text});
            }
        }
    }
    container
}

fn variable<'a>(container: &'a Value, name: &str) -> &'a Value {
    let env = container["env"].as_array().unwrap();
    &env.iter().rfind(|variable| variable["name"] == name).unwrap()["value"]
}

#[track_caller]
fn assert_refused(request: Result<Request, String>, reason: &str) {
    let message = match request.map(|request| request.plan(&[])) {
        Err(message) => message,
        Ok(Err(error)) => format!("{error:#}"),
        Ok(Ok(_)) => panic!("accepted, but expected: {reason}"),
    };
    assert!(message.contains(reason), "expected {reason:?} in: {message}");
}
