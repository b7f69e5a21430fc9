//! Python projects, installed by pip, uv or Poetry, and tested by pytest.
//!
//! Every set-up ends with an active `.venv` in the working directory, which needs no root.

mod manifests;
mod requirements;

use anyhow::Result;

use self::manifests::Manifests;
use self::requirements::{Needs, Place};
use super::project::{Project, capture, pattern, strings};
use super::suite::{Chosen, Framework, Suite, quote};
use super::version::{Images, Wanted, numeric_tag, pep440_allows, semver_allows};
use super::{Detected, Language};

pub const LANGUAGE: Language = Language {
    manifests: &[
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "*requirements*.txt",
        // This entry is for the first look, which sees only the names in the top folder.
        "requirements",
        "requirements/*.txt",
        "tox.ini",
        "pytest.ini",
    ],
    frameworks: &[Framework::Pytest],
    detect,
    plan,
};

const IMAGES: Images = Images {
    language: "Python",
    repository: "python",
    tags: &["3.13", "3.14", "3.12", "3.11", "3.10", "3.9", "3.8", "3.7"],
    version_files: &[".python-version"],
    tool_names: &["python"],
    tag_of: |version| {
        numeric_tag(version.trim_start_matches("cpython").trim_start_matches(['-', '@']))
    },
    // Poetry also takes npm's carets, tildes and alternatives.
    allows: |range, version| {
        let allows = |it: &str| {
            pep440_allows(it, version).or_else(|| semver_allows(&it.replace(',', " "), version))
        };
        range
            .split('|')
            .filter(|it| !it.is_empty())
            .try_fold(false, |any, it| Some(any | allows(it)?))
    },
};

/// Build plugins that ask git for the version, each with the variable that answers instead.
const VERSION_PLUGINS: [(&str, &str); 6] = [
    ("setuptools[-_]scm|hatch[-_]vcs|flit[-_]scm", "SETUPTOOLS_SCM_PRETEND_VERSION"),
    ("poetry[-_]dynamic[-_]versioning", "POETRY_DYNAMIC_VERSIONING_BYPASS"),
    ("uv[-_]dynamic[-_]versioning", "UV_DYNAMIC_VERSIONING_BYPASS"),
    ("pdm-scm", "PDM_BUILD_SCM_VERSION"),
    ("use_scm_version", "SETUPTOOLS_SCM_PRETEND_VERSION"),
    ("pbr", "PBR_VERSION"),
];

/// The version of a project with no tag. It is high, since the tests' own dependencies may demand
/// some least version of the project.
const UNTAGGED_VERSION: &str = "999.0.0";

const CREATE_ENVIRONMENT: &str = "python -m venv .venv";
const ACTIVATE: &str = ". .venv/bin/activate";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Installer {
    Pip,
    Uv,
    Poetry,
}

fn detect(project: &Project) -> Result<Detected> {
    let manifests = Manifests::read(project)?;
    let file = main_file(project);
    let test = pattern(r"(?:^|/)(?:test[^/]*|[^/]*_tests?|conftest|(?:tests?|testing)/.*)\.py$");
    let has_tests = project.paths().any(|path| test.is_match(path));
    Ok(if has_tests || manifests.pytest_settings().is_some() {
        Detected::Frameworks(vec![(Framework::Pytest, file.into())])
    } else {
        Detected::Nothing(format!("there is a {file}, but no Python file is named like a test"))
    })
}

fn main_file(project: &Project) -> &str {
    LANGUAGE.manifests.iter().find_map(|glob| project.matching(glob).next()).unwrap_or_default()
}

fn plan(project: &Project, framework: Framework) -> Result<Suite> {
    let manifests = Manifests::read(project)?;
    let mut doubts = Vec::new();
    let image = IMAGES.choose(project, wanted_versions(&manifests), &mut doubts)?;
    let installer = installer(project, &manifests, &mut doubts);
    let needs = Needs::find(project, &manifests, installer, &mut doubts)?;
    let (steps, what) = match installer {
        Installer::Uv => (with_uv(&needs)?, "uv installs uv.lock"),
        Installer::Poetry => (with_poetry(&needs)?, "Poetry installs pyproject.toml"),
        Installer::Pip if manifests.is_package() => {
            (with_pip(&needs, true)?, "pip installs the project")
        }
        Installer::Pip => (with_pip(&needs, false)?, "pip makes an environment"),
    };
    let setup = Chosen::new(steps, format!("{what}{}.", needs.description()));
    let reason = match (manifests.pytest_settings(), &needs.pytest_in) {
        (Some((file, _)), _) => format!("{file} has settings for pytest."),
        (None, Some(file)) => format!("{file} names pytest."),
        (None, None) => format!(
            "{} marks a Python project, and pytest also runs unittest's tests.",
            main_file(project)
        ),
    };
    if project.has("manage.py") && !needs.has_pytest_django {
        doubts.push("manage.py marks a Django project, whose tests may need pytest-django.".into());
    }
    if project.has("Pipfile") {
        doubts.push("Pipfile is not read, so its packages are not installed.".into());
    }
    let mut suite = Suite::new(image, setup, Chosen::new(framework, reason), doubts);
    if installer == Installer::Pip && !manifests.is_package() {
        // Nothing is installed that leads to the checkout, so Python must look in this folder.
        suite.command = ["python", "-m", "pytest"].map(Into::into).into();
    }
    suite.list_args = unusual_test_files(project, &manifests);
    pretend_version(project, &manifests, &mut suite);
    Ok(suite)
}

fn wanted_versions(manifests: &Manifests) -> Vec<Wanted> {
    let Manifests { pyproject, setup_cfg, setup_py, .. } = manifests;
    let in_cfg = setup_cfg.get("options", "python_requires");
    let ranges = [
        ("pyproject.toml", pyproject["project"]["requires-python"].as_str()),
        ("pyproject.toml", pyproject["tool"]["poetry"]["dependencies"]["python"].as_str()),
        ("setup.cfg", in_cfg.as_deref()),
        (
            "setup.py",
            capture(r#"python_requires["']?\s*[=:]\s*["']([^"'{%]+)["']\s*[,)\n]"#, setup_py),
        ),
    ];
    // Old projects write `>=3.6.*`, which pip once took and PEP 440 does not.
    let loose = pattern(r"([<>]=?\s*[0-9.]+)\.\*");
    let wanted = |(file, range): (&str, Option<&str>)| {
        let range = loose.replace_all(range?.trim().trim_end_matches(','), "$1").into_owned();
        (!range.is_empty()).then(|| Wanted::Range { range, file: file.into() })
    };
    ranges.into_iter().filter_map(wanted).collect()
}

fn installer(project: &Project, manifests: &Manifests, doubts: &mut Vec<String>) -> Installer {
    if manifests.pyproject.is_null() {
        return Installer::Pip;
    }
    match (project.has("uv.lock"), project.has("poetry.lock")) {
        (true, true) => {
            doubts
                .push("There is both a uv.lock and a poetry.lock. The set-up uses uv.lock.".into());
            Installer::Uv
        }
        (true, false) => Installer::Uv,
        (false, true) => Installer::Poetry,
        (false, false) if manifests.pyproject["tool"]["poetry"].is_object() => Installer::Poetry,
        (false, false) => Installer::Pip,
    }
}

fn with_pip(needs: &Needs, is_package: bool) -> Result<Vec<String>> {
    let mut steps = vec![CREATE_ENVIRONMENT.to_owned(), ACTIVATE.to_owned()];
    let groups = needs.flags(Place::Group, "--group")?;
    if !groups.is_empty() {
        // Older versions do not know dependency groups.
        steps.push("pip install 'pip>=25.1'".into());
    }
    // A file with hashes forbids anything without a hash in the same command.
    for file in needs.names(Place::File) {
        steps.push(format!("pip install -r {}", quote(file)?));
    }
    // The project comes last, so that it replaces any release of itself that a file has installed.
    let extras = needs.names(Place::Extra).collect::<Vec<_>>().join(",");
    let target = if extras.is_empty() { ".".into() } else { quote(&format!(".[{extras}]"))? };
    let editable = if is_package { format!(" -e {target}") } else { String::new() };
    let arguments = format!("{editable}{groups}{}", needs.packages()?);
    steps.extend((!arguments.is_empty()).then(|| format!("pip install{arguments}")));
    Ok(steps)
}

/// Installs a tool apart from the project, whose lock file may pin the tool's own dependencies.
fn install_tool(tool: &str) -> Vec<String> {
    vec!["python -m venv ~/.tools".into(), format!("~/.tools/bin/pip install {tool}")]
}

fn with_uv(needs: &Needs) -> Result<Vec<String>> {
    let mut steps = install_tool("uv");
    let chosen = needs.flags(Place::Extra, "--extra")? + &needs.flags(Place::Group, "--group")?;
    // Without `--python`, uv may download an interpreter of its own.
    steps.extend([format!("~/.tools/bin/uv sync --python python{chosen}"), ACTIVATE.into()]);
    steps.extend(needs.unlocked()?.map(|it| format!("~/.tools/bin/uv pip install{it}")));
    Ok(steps)
}

fn with_poetry(needs: &Needs) -> Result<Vec<String>> {
    let mut steps = install_tool("poetry");
    let chosen = needs.flags(Place::Extra, "--extras")? + &needs.flags(Place::Group, "--with")?;
    // Poetry installs into the environment that is active.
    steps.extend([CREATE_ENVIRONMENT.into(), ACTIVATE.into()]);
    steps.push(format!("~/.tools/bin/poetry install --no-interaction{chosen}"));
    steps.extend(needs.unlocked()?.map(|it| format!("pip install{it}")));
    Ok(steps)
}

/// The files that unittest would find, in a project where pytest would find none by itself.
fn unusual_test_files(project: &Project, manifests: &Manifests) -> Vec<String> {
    let usual = pattern(r"(?:^|/)(?:test_[^/]*|[^/]*_test)\.py$");
    let is_configured = manifests.pytest_settings().is_some_and(|(_, names_files)| names_files);
    if is_configured || project.paths().any(|path| usual.is_match(path)) {
        return Vec::new();
    }
    let unusual = pattern(r"(?:^|/)(?:tests?|[^/]*_tests|tests?/test[^/]*)\.py$");
    project.paths().filter(|path| unusual.is_match(path)).map(Into::into).collect()
}

/// Gives the build a version, if it would otherwise look for one in `.git`, which pods lack.
fn pretend_version(project: &Project, manifests: &Manifests, suite: &mut Suite) {
    let Manifests { pyproject, setup_cfg, setup_py, .. } = manifests;
    let mut plugins: Vec<&str> = strings(&pyproject["build-system"]["requires"]).collect();
    plugins.extend(super::project::fields(&pyproject["tool"]).map(|(tool, _)| tool));
    if pyproject["tool"]["pdm"]["version"]["source"] == "scm" {
        // PDM has no plugin for this, so the setting gets a name here.
        plugins.push("pdm-scm");
    }
    let texts = [
        ("pyproject.toml", plugins.join(" ")),
        ("setup.py", setup_py.clone()),
        ("setup.cfg", setup_cfg.get("options", "setup_requires").unwrap_or_default()),
    ];
    let naming = |plugin: &str| {
        let name = pattern(&format!(r"(?i)\b(?:{plugin})\b"));
        texts.iter().find(|(_, text)| name.is_match(text)).map(|(file, _)| *file)
    };
    let tag = project.latest_tag.as_deref().and_then(|it| capture(r"([0-9]+(?:\.[0-9]+)+)", it));
    for (plugin, variable) in VERSION_PLUGINS {
        if let Some(file) = naming(plugin) {
            let origin = if tag.is_some() { "was the latest tag" } else { "is a stand-in" };
            let reason =
                format!("{file} takes the version from git, and pods have no .git. This {origin}.");
            let version = Chosen::new(tag.unwrap_or(UNTAGGED_VERSION).into(), reason);
            suite.env.entry(variable.into()).or_insert(version);
        }
    }
    if let Some(file) = naming("versioningit|setuptools-git-versioning") {
        suite.doubts.push(format!(
            "{file} takes the version from git. Pods have no .git, so it needs a default."
        ));
    }
}
