//! Recognises the files that decide what a project's set-up installs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// A command that runs one of the project's own scripts or builds, which may read any file.
static BUILD: LazyLock<Regex> = LazyLock::new(|| {
    let scripts = r"\b((npm|pnpm|yarn|bun) +(run|run-script|exec|build)|npx|rake)\b";
    Regex::new(&format!(r"(?m){scripts}|(^|[;&|]) *(make|cmake|tsc)( |$)"))
        .expect("a valid pattern")
});

/// The sources from which installing a Python project compiles modules.
const NATIVE_SOURCES: [&str; 9] = ["c", "cc", "cpp", "h", "hpp", "pyx", "pxd", "rs", "f90"];

const LOCK_FILES: [&str; 14] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "uv.lock",
    "poetry.lock",
    "pdm.lock",
    "Pipfile.lock",
    "pylock.toml",
    "Gemfile.lock",
    "composer.lock",
    "Cargo.lock",
    "go.sum",
];

pub const PYTHON_MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];

const OTHER_MANIFESTS: [&str; 17] = [
    "Pipfile",
    "uv.toml",
    "poetry.toml",
    "environment.yml",
    "package.json",
    "pnpm-workspace.yaml",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    "Gemfile",
    "composer.json",
    "Cargo.toml",
    "go.mod",
    "go.work",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
];

/// The files that a set-up reads, besides manifests and lock files.
#[derive(Clone, Debug, Default)]
pub struct SetupInputs {
    /// The words of the command, some of which may name files.
    words: BTreeSet<PathBuf>,
    builds: bool,
}

impl SetupInputs {
    pub fn add(&mut self, command: &str) {
        let words = command.split(|c: char| c.is_whitespace() || "'\";&|()<=".contains(c));
        self.words.extend(words.map(|word| word.trim_start_matches("./").into()));
        self.builds |= BUILD.is_match(command);
    }

    pub fn reads(&self, path: &Path, is_python_project: bool) -> bool {
        let is_native =
            path.extension().is_some_and(|it| NATIVE_SOURCES.iter().any(|own| it == *own));
        self.builds
            || self.words.contains(path)
            || (is_native && is_python_project && !self.words.is_empty())
    }
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Whether the file pins dependencies. pip's requirements and constraints files count too.
pub fn is_lock_file(path: &Path) -> bool {
    let is_for_pip = |name: &str| name.contains("requirements") || name.starts_with("constraints");
    let is_text = path.extension().is_some_and(|it| it == "txt");
    LOCK_FILES.contains(&name(path))
        || (is_text && (is_for_pip(name(path)) || path.parent().map(name) == Some("requirements")))
}

pub fn is_python_manifest(path: &Path) -> bool {
    PYTHON_MANIFESTS.contains(&name(path))
}

pub fn is_manifest_or_lock_file(path: &Path) -> bool {
    is_lock_file(path)
        || is_python_manifest(path)
        || OTHER_MANIFESTS.contains(&name(path))
        || path.extension().is_some_and(|it| it == "gemspec" || it == "patch")
}
