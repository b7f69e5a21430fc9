//! From the options of one suite, or of one combination of its matrix, to a part.

use std::collections::HashMap;

use anyhow::{Error, Result, ensure};
use serde_json::Value;

use super::options::Options;
use super::pod;
use super::selection::{Choosers, Selection};
use super::template::Template;
use crate::job::{ARTIFACTS_CONTAINER, container};
use crate::model::{Batch, FrameworkConfig, NamespaceRules, Overrides, Pace, Part, Settings};

/// A part whose tests are yet to be found.
#[derive(Debug)]
pub struct PartRequest {
    pub part: Part,
    /// The pod that lists the tests, which saves no artifacts.
    pub discovery_template: Value,
    pub selection: Selection,
    /// Whether the pod's user, and the resources of the artifacts' container, are our own choice.
    chose_user: bool,
    chose_resources: bool,
}

impl PartRequest {
    /// `own` has the options of entries of `tests:`. The policy may change the settings' TTL.
    pub fn new(
        options: Options,
        own: HashMap<String, Overrides>,
        choosers: Choosers,
        template: Template,
        settings: &mut Settings,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let spec = &template.pod["spec"];
        let chose_user = options.restricted == Some(true)
            && options.run_as_user.is_none()
            && spec["securityContext"]["runAsUser"].is_null();
        let mut containers = spec["containers"].as_array().into_iter().flatten();
        let chose_resources = options.artifacts.is_some()
            && !containers
                .any(|it| it["name"] == ARTIFACTS_CONTAINER && it["resources"].is_object());
        let mut part = build(&options, template, settings, warnings)?;
        let mut discovery_template = part.template.clone();
        pod::drop_artifacts(&mut discovery_template);
        if part.artifacts.is_some() {
            pod::add_artifacts(&mut part, options.artifacts_image.as_deref());
        } else {
            part.template.clone_from(&discovery_template);
        }
        let selection = Selection::new(options, &part, own, choosers)?;
        Ok(Self { part, discovery_template, selection, chose_user, chose_resources })
    }

    pub fn can_be_fitted(&self) -> bool {
        self.chose_user || self.chose_resources
    }

    /// Changes only what the user has not stated.
    pub fn fit(&mut self, rules: &NamespaceRules) {
        if self.chose_user && rules.assigns_users {
            for pod in [&mut self.part.template, &mut self.discovery_template] {
                container::remove(&mut pod["spec"]["securityContext"], "runAsUser");
            }
        }
        if self.chose_resources {
            let containers = &mut self.part.template["spec"]["containers"];
            container::fit_resources(
                container::named(containers, ARTIFACTS_CONTAINER),
                &rules.bounds,
            );
        }
    }
}

/// Refuses options that make no sense together.
pub fn check(options: &Options) -> Result<()> {
    ensure!(
        options.framework.is_none() || options.report.is_none(),
        "give either --framework, which knows its own report, or --report"
    );
    if options.framework.is_none() {
        ensure!(
            options.batch.is_none_or(|batch| batch == Batch::NONE),
            "--batch needs --framework, whose report gives each test of a batch its own verdict"
        );
        ensure!(options.together.is_none(), "--together needs --framework");
        ensure!(options.binary.is_empty(), "--binary needs --framework");
        ensure!(options.list_arg.is_empty(), "--list-arg needs --framework");
    }
    ensure!(
        options.command.first().is_none_or(|program| !program.trim().is_empty()),
        "the command is empty"
    );
    ensure!(
        options.restricted != Some(true) || options.run_as_user != Some(0),
        "--restricted does not allow --run-as-user 0"
    );
    Ok(())
}

fn build(
    options: &Options,
    template: Template,
    settings: &mut Settings,
    warnings: &mut Vec<String>,
) -> Result<Part> {
    let names_given =
        options.tests.is_some() || options.list_command.is_some() || !options.test.is_empty();
    let framework = options.framework.map(|name| FrameworkConfig {
        name: name.0.into(),
        binaries: options.binary.clone(),
        list_args: options.list_arg.clone(),
        named: names_given,
        report: None,
    });
    let framework = framework.or_else(|| options.report.as_ref().map(Into::into));
    if let Some(framework) = &framework {
        framework.check(&options.command).map_err(Error::msg)?;
    }
    let (container, image) = pod::test_container(&template.pod, options)?;
    let mut part = Part {
        name: None,
        image,
        container,
        command: options.command.clone(),
        framework,
        artifacts: pod::artifacts_path(options)?,
        job: template.job,
        pace: Pace::default(),
        template: Value::Null,
    };
    let mut pod = template.pod;
    pod::build(&mut pod, options, &part, settings.linger, warnings);
    part.template = pod;
    for warning in crate::job::admit(&mut part, &mut settings.ttl)? {
        // The policy names itself for the sake of other clients' users.
        warnings.push(warning.to_string().trim_start_matches("testjobs: ").to_owned());
    }
    if settings.workers.is_some() {
        fit_for_workers(&mut part)?;
    }
    Ok(part)
}

/// A worker is told each command in full, and its pod is made before its tests are known.
fn fit_for_workers(part: &mut Part) -> Result<()> {
    if part.command.is_empty() && part.framework.as_ref().is_none_or(FrameworkConfig::is_own) {
        let container = container::named(&mut part.template["spec"]["containers"], &part.container);
        let words =
            |key: &str| container[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        ensure!(
            words("command").next().is_some(),
            "--workers needs --framework or a command, since a worker takes the place of the image's entrypoint"
        );
        let words = words("command").chain(words("args"));
        ensure!(
            !words.clone().any(|word| word.replace("$$", "").contains("$(")),
            "with --workers, Kubernetes cannot fill $(NAME) into the pod template's command: let a shell read the variable"
        );
        part.command = words.map(|word| word.replace("$$", "$")).collect();
    }
    let template = part.template.to_string();
    for variable in ["TESTJOBS_TEST", "TESTJOBS_ITERATION"] {
        ensure!(
            !template.contains(&format!("$({variable})")),
            "the pod template uses $({variable}), which a worker's pod does not have: read the \
             variable in the command, or leave out --workers"
        );
    }
    Ok(())
}
