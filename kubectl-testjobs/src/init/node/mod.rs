//! Node projects.
//!
//! The suite starts the framework itself and not `npm test`, since a script would repeat its linters
//! and builds for each file, and would pass our arguments to whichever command comes last.

mod arguments;
mod manager;
mod script;
mod shell;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use self::arguments::Arguments;
use self::manager::Manager;
use self::script::{Preparation, Start, Step, steps};
use super::project::{Project, fields, pattern, strings};
use super::suite::{Chosen, Framework, Suite};
use super::version::{Images, Wanted, numeric_tag, semver_allows};
use super::{Detected, Language};

pub const LANGUAGE: Language = Language {
    manifests: &[MANIFEST],
    frameworks: &[
        Framework::Jest,
        Framework::Vitest,
        Framework::Mocha,
        Framework::Node,
        Framework::Playwright,
    ],
    detect,
    plan,
};

const MANIFEST: &str = "package.json";

const IMAGES: Images = Images {
    language: "Node",
    repository: "node",
    tags: &["24", "22", "26", "20", "18", "16"],
    version_files: &[".nvmrc", ".node-version"],
    tool_names: &["nodejs", "node"],
    tag_of: |version| match version.to_lowercase().as_str() {
        "lts/*" | "lts" => Some("lts".into()),
        "node" | "stable" | "latest" | "current" => Some("current".into()),
        // The stock image has a tag for each code name, such as `jod`.
        name => {
            super::project::capture("^lts/([a-z]+)$", name).map(Into::into).or(numeric_tag(name))
        }
    },
    allows: semver_allows,
};

const PACKAGES: [(Framework, &str); 4] = [
    (Framework::Jest, "jest"),
    (Framework::Vitest, "vitest"),
    (Framework::Mocha, "mocha"),
    (Framework::Playwright, "@playwright/test"),
];

/// How many test files are searched for their imports.
const SAMPLED_FILES: usize = 200;

fn read(project: &Project) -> Result<Value> {
    let package = project.json(MANIFEST)?;
    for key in ["scripts", "dependencies", "devDependencies"] {
        ensure!(
            package[key].is_null() || package[key].is_object(),
            "{MANIFEST}: `{key}` must be an object"
        );
    }
    let test = &package["scripts"]["test"];
    ensure!(test.is_null() || test.is_string(), "{MANIFEST}: the script `test` must be a string");
    Ok(package)
}

fn dependencies(package: &Value) -> impl Iterator<Item = (&str, &Value)> {
    fields(&package["devDependencies"]).chain(fields(&package["dependencies"]))
}

fn detect(project: &Project) -> Result<Detected> {
    let package = read(project)?;
    let steps = steps(project, &package, "test")?;
    let mut found: BTreeSet<Framework> =
        steps.iter().filter_map(Step::start).map(|it| it.framework).collect();
    if found.is_empty() {
        if let Some(Step::OtherTests(text)) =
            steps.iter().find(|it| matches!(it, Step::OtherTests(_)))
        {
            return Ok(Detected::Nothing(format!(
                "the test script of {MANIFEST} runs `{text:.100}`, and init knows only Jest, Vitest, \
                 Mocha, node:test and Playwright, started in this folder"
            )));
        }
        let has = |name: &str| dependencies(&package).any(|(it, _)| it == name);
        found
            .extend(PACKAGES.iter().filter(|(_, name)| has(name)).map(|(framework, _)| *framework));
        if found.is_empty() && test_importing(project, "node:test").is_some() {
            found.insert(Framework::Node);
        }
    }
    Ok(if found.is_empty() {
        Detected::Nothing(format!(
            "{MANIFEST} names none of Jest, Vitest, Mocha, node:test and Playwright"
        ))
    } else {
        Detected::Frameworks(found.into_iter().map(|it| (it, MANIFEST.into())).collect())
    })
}

fn plan(project: &Project, framework: Framework) -> Result<Suite> {
    let package = read(project)?;
    let mut doubts = Vec::new();
    let manager = Manager::find(project, &package, &mut doubts)?;
    let image = if framework == Framework::Playwright {
        manager.playwright_image(project, &package)?
    } else {
        IMAGES.choose(project, wanted_versions(&package), &mut doubts)?
    };
    let script = script_for(project, &package, framework)?;
    let (steps, reason) = if let Some((name, steps)) = script {
        (steps, format!("The script {name:?} of {MANIFEST} starts it."))
    } else {
        (Vec::new(), without_script(project, &package, framework, &mut doubts)?)
    };
    let (mut preparations, arguments) = divide(project, &steps, framework, &mut doubts);
    if preparations.is_empty() && imports_build_output(project, &package) {
        preparations.push(Preparation::Script("build".into()));
    }
    let mut setup = manager.install(&package)?;
    for preparation in &preparations {
        setup.value.push(manager.run(preparation)?);
    }
    if !preparations.is_empty() {
        setup.reason += " Then come the steps that the tests depend on.";
    }
    let is_member = dependencies(&package)
        .any(|(_, it)| it.as_str().is_some_and(|it| it.starts_with("workspace:")));
    if is_member && package["workspaces"].is_null() && !project.has("pnpm-workspace.yaml") {
        bail!(
            "{MANIFEST} depends on packages of a workspace above this folder. Run init at the workspace's top"
        );
    }
    let mut suite = Suite::new(image, setup, Chosen::new(framework, reason), doubts);
    if let Some(Arguments { command, paths, selecting, env }) = arguments {
        suite.command = command;
        suite.list_args = [paths, selecting].concat();
        let reason = format!("The script in {MANIFEST} sets it.");
        suite.env =
            env.into_iter().map(|(name, value)| (name, Chosen::new(value, &reason))).collect();
    }
    Ok(suite)
}

fn wanted_versions(package: &Value) -> Vec<Wanted> {
    let volta = strings(&package["volta"]["node"])
        .map(|it| Wanted::Exactly { version: it.into(), file: format!("`volta` in {MANIFEST}") });
    let engines = strings(&package["engines"]["node"]).filter(|it| !it.trim().is_empty());
    volta
        .chain(
            engines.map(|it| Wanted::Range {
                range: it.into(),
                file: format!("`engines` in {MANIFEST}"),
            }),
        )
        .collect()
}

/// The script that starts the framework: `test` if it does, or else the plainest that does.
fn script_for<'a>(
    project: &Project,
    package: &'a Value,
    framework: Framework,
) -> Result<Option<(&'a str, Vec<Step>)>> {
    let (usual, unusual) =
        (pattern("^(?:test|e2e|spec|unit)"), pattern("watch|debug|update|ui$|dev"));
    let names = fields(&package["scripts"]).map(|(name, _)| name);
    let mut names: Vec<&str> =
        names.filter(|it| usual.is_match(it) && !unusual.is_match(it)).collect();
    names.sort_by_key(|name| (*name != "test", name.len()));
    for name in names.into_iter().take(50) {
        let steps = steps(project, package, name)?;
        if steps.iter().filter_map(Step::start).any(|it| it.framework == framework) {
            return Ok(Some((name, steps)));
        }
    }
    Ok(None)
}

/// The reason for a framework that no script is seen to start.
fn without_script(
    project: &Project,
    package: &Value,
    framework: Framework,
    doubts: &mut Vec<String>,
) -> Result<String> {
    if let Some(script) = package["scripts"]["test"].as_str() {
        doubts.push(format!(
            "It is not clear how the test script `{script}` starts {framework}, so the suite has none of its flags."
        ));
    }
    let Some((_, name)) = PACKAGES.iter().find(|(it, _)| *it == framework) else {
        let file = test_importing(project, "node:test");
        return Ok(file
            .map_or("--framework names it.".into(), |file| format!("{file} imports node:test.")));
    };
    let is_there = dependencies(package).any(|(it, _)| it == *name);
    ensure!(
        is_there,
        "{MANIFEST} has no script that starts {framework}, and does not depend on {name}"
    );
    Ok(format!("{MANIFEST} depends on {name}."))
}

/// Divides a script into what the set-up must do and how the framework starts, and says what is left.
fn divide(
    project: &Project,
    steps: &[Step],
    framework: Framework,
    doubts: &mut Vec<String>,
) -> (Vec<Preparation>, Option<Arguments>) {
    let is_ours = |start: &&Start| start.framework == framework;
    let starts =
        steps.iter().enumerate().filter_map(|(at, it)| Some((at, it.start().filter(is_ours)?)));
    let starts: Vec<_> = starts.map(|(at, it)| (at, it, Arguments::of(project, it))).collect();
    // Of several starts, the first with no paths is the one that runs all tests.
    let main = starts.iter().find(|(.., (it, _))| it.paths.is_empty()).or(starts.first());
    let Some((main_at, _, (main, _))) = main else { return (Vec::new(), None) };
    let (mut merged, mut covered) = (main.clone(), BTreeSet::new());
    for (at, _, (arguments, own_doubts)) in &starts {
        if at == main_at || merged.absorb(arguments, framework) {
            covered.insert(*at);
            doubts.extend(own_doubts.iter().cloned());
        }
    }
    let last = covered.last().copied().unwrap_or_default();
    let (mut preparations, mut left_out) = (Vec::new(), Vec::new());
    for (at, step) in steps.iter().enumerate().filter(|(at, _)| !covered.contains(at)) {
        let text = format!("`{}`", step.text());
        match step {
            Step::Prepare(it) if at < last => preparations.push(it.clone()),
            _ if left_out.contains(&text) => {}
            _ => left_out.push(text),
        }
    }
    if !left_out.is_empty() {
        doubts.push(format!(
            "The suite leaves out these steps of the script: {}.",
            left_out.join(", ")
        ));
    }
    (preparations, Some(merged))
}

/// A test file that imports a module whose name matches `module`, a regular expression.
fn test_importing<'a>(project: &'a Project, module: &str) -> Option<&'a str> {
    let test = pattern(
        r"(?:(?:^|/)(?:tests?|__tests__|spec)/.*|(?:^|[/._-])(?:test|spec))\.[cm]?[jt]sx?$",
    );
    let import =
        regex::Regex::new(&format!(r#"(?:from|require\(|import\(?)\s*["'](?:{module})["']"#))
            .ok()?;
    let mut files = project.paths().filter(|it| test.is_match(it)).take(SAMPLED_FILES);
    // A file that cannot be read is the framework's to complain of.
    files.find(|file| {
        project.text(file).is_ok_and(|text| text.is_some_and(|it| import.is_match(&it)))
    })
}

/// Whether the tests import the package's entry point, which only its `build` script makes.
fn imports_build_output(project: &Project, package: &Value) -> bool {
    let entries = [&package["main"], &package["module"], &package["exports"]].map(Value::to_string);
    let folder = pattern(r#""(?:\./)?([\w-]+)/"#);
    let folders =
        entries.iter().flat_map(|it| folder.captures_iter(it)).map(|it| it.extract::<1>().1[0]);
    let missing: BTreeSet<&str> = folders.filter(|it| !project.has_folder(it)).collect();
    if missing.is_empty() || !package["scripts"]["build"].is_string() {
        return false;
    }
    let folders = missing.into_iter().collect::<Vec<_>>().join("|");
    let own_name = regex::escape(package["name"].as_str().unwrap_or(".."));
    let module = format!(r#"(?:\.\.?/)+(?:{folders})(?:/[^"']*)?|(?:\.\./)*\.\./?|{own_name}"#);
    test_importing(project, &module).is_some()
}
