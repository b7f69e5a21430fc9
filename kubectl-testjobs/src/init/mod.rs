//! Works out a suite from a project's own files, for `init`. Only `disk` does I/O, and nothing runs
//! the project's code.

mod disk;
mod go;
mod node;
mod project;
mod python;
mod ruby;
mod suite;
#[cfg(test)]
pub mod tests;
mod version;

use anyhow::{Result, bail};

pub use self::disk::{FILE_NAME, create, open, refuse_existing};
use self::project::Project;
pub use self::suite::{Framework, Suite};

/// How to recognise the projects of one language, and to plan their suites.
struct Language {
    /// Any of these files in the top folder marks a project. A `*` stands for any text.
    manifests: &'static [&'static str],
    frameworks: &'static [Framework],
    detect: fn(&Project) -> Result<Detected>,
    plan: fn(&Project, Framework) -> Result<Suite>,
}

const LANGUAGES: [Language; 4] = [python::LANGUAGE, node::LANGUAGE, go::LANGUAGE, ruby::LANGUAGE];

/// What one language's files say about the tests.
enum Detected {
    /// One or more frameworks, each with the file that names it.
    Frameworks(Vec<(Framework, String)>),
    /// Why there is nothing to run. Many projects have a second language only for their tools.
    Nothing(String),
}

impl Language {
    fn is_in(&self, project: &Project) -> bool {
        self.manifests.iter().any(|pattern| project.matching(pattern).next().is_some())
    }
}

/// Plans the suite for `framework`, or else for the only framework that the project uses.
pub fn plan(project: &Project, framework: Option<Framework>) -> Result<Suite> {
    let framework = framework.map_or_else(|| only_framework(project), Ok)?;
    let language = LANGUAGES.iter().find(|it| it.frameworks.contains(&framework));
    let language = language.expect("every framework has a language");
    if !language.is_in(project) {
        bail!(
            "--framework {framework} needs one of these files in this folder, not ignored by git: {}",
            language.manifests.join(", ")
        );
    }
    let suite = (language.plan)(project, framework)?;
    suite.check()?;
    Ok(suite)
}

fn only_framework(project: &Project) -> Result<Framework> {
    let (mut found, mut reasons) = (Vec::new(), Vec::new());
    for language in LANGUAGES.iter().filter(|it| it.is_in(project)) {
        match (language.detect)(project)? {
            Detected::Frameworks(frameworks) => found.extend(frameworks),
            Detected::Nothing(reason) => reasons.push(reason),
        }
    }
    match found.as_slice() {
        [(only, _)] => Ok(*only),
        [] if reasons.is_empty() => Err(no_project()),
        [] => bail!("cannot tell how to run the tests: {}", reasons.join("; ")),
        [(first, _), ..] => {
            let each: Vec<_> = found.iter().map(|(it, file)| format!("{it} ({file})")).collect();
            bail!(
                "the project has more than one framework: {}. Choose one, as in --framework {first}",
                each.join(", ")
            )
        }
    }
}

fn no_project() -> anyhow::Error {
    anyhow::anyhow!(
        "there is no project in this folder. Run init beside a pyproject.toml, setup.py, \
         requirements.txt, package.json, go.mod or Gemfile that git does not ignore"
    )
}
