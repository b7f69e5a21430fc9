//! Builds a part from the options of one suite, or of one combination of a suite's matrix.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use serde_json::Value;

use super::filters::Filters;
use super::options::Options;
use super::pod;
use super::selection::Selection;
use super::template::Template;
use super::values::Pair;
use crate::job::{ARTIFACTS_CONTAINER, container};
use crate::model::{
    Batch, Env, EnvPacker, FrameworkConfig, NamespaceRules, Overrides, Part, PartOverrides,
    Settings, Setup,
};

const SETUP_TIMEOUT: Duration = Duration::from_mins(15);

/// A set-up is stored in each pod's annotations, which hold 256 KiB in all.
const MAX_SETUP_KIB: usize = 64;

/// A part whose tests are yet to be found.
#[derive(Debug)]
pub struct PartRequest {
    pub part: Part,
    /// The template of the pod that lists the tests. That pod saves no artifacts.
    pub discovery_template: Value,
    pub selection: Selection,
    /// The plugin, not the user, chose the pod's user id.
    chose_user: bool,
    /// The plugin, not the user, chose the resources of the artifacts container.
    chose_resources: bool,
}

impl PartRequest {
    /// `own` holds the overrides of the suite's `tests:` entries, by test name. The Job policy may
    /// change the TTL in `settings`.
    pub fn new(
        options: Options,
        own: BTreeMap<String, Overrides>,
        filters: Filters,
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
        let selection = Selection::new(options, &part, own, filters)?;
        Ok(Self { part, discovery_template, selection, chose_user, chose_resources })
    }

    /// Moves every environment value into `packer`. This includes the values of overrides that may
    /// match no test, because the Secrets are stored before workers list the tests.
    pub fn pack_env(&mut self, packer: &mut EnvPacker) -> Result<()> {
        packer.pack(&mut self.part.env)?;
        Ok(self.selection.all_overrides().try_for_each(|own| packer.pack(&mut own.env))?)
    }

    pub fn can_be_fitted(&self) -> bool {
        self.chose_user || self.chose_resources
    }

    /// Adapts the pod to the namespace's rules, changing only what the user has not stated.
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
        "give either --framework or --report, not both: a framework reads its own report"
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
        "the command is empty: check the first word after --"
    );
    ensure!(
        options.setup.is_some() || options.setup_timeout.is_none(),
        "--setup-timeout needs --setup"
    );
    ensure!(
        options
            .setup
            .as_ref()
            .is_none_or(|it| it.len() <= MAX_SETUP_KIB << 10 && !it.contains('\0')),
        "--setup must be text of at most {MAX_SETUP_KIB} KiB: put a longer script in a file, and run that"
    );
    ensure!(
        options.restricted != Some(true) || options.run_as_user != Some(0),
        "--restricted does not allow --run-as-user 0, which is root: choose another user id"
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
        keeps_order: false,
        whole_suite: false,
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
        setup: options.setup.clone().filter(|it| !it.trim().is_empty()).map(|command| Setup {
            command,
            timeout: options.setup_timeout.map_or(SETUP_TIMEOUT, |it| it.0),
        }),
        artifacts: pod::artifacts_path(options)?,
        job: template.job,
        overrides: PartOverrides::default(),
        env: Env::plain(Pair::map(&options.env)),
        template: Value::Null,
    };
    let mut pod = template.pod;
    pod::build(&mut pod, options, &part, settings.linger, warnings);
    if options.source.is_some() {
        pod::refuse_lasting_workdir(&pod, &part.container)?;
    }
    part.template = pod;
    for warning in crate::job::admit(&mut part, &mut settings.ttl)? {
        // The policy prefixes its warnings for users of other clients. Here the prefix is noise.
        warnings.push(warning.to_string().trim_start_matches("testjobs: ").to_owned());
    }
    if settings.workers.is_some() {
        prepare_for_workers(&mut part)?;
    }
    Ok(part)
}

/// Checks that the part can run on workers, and makes its command explicit. A worker is sent each
/// command in full, and its pod is created before its tests are known.
fn prepare_for_workers(part: &mut Part) -> Result<()> {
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
