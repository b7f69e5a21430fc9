//! npm, pnpm and Yarn: which of them a project uses, and how to install with it.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::script::Preparation;
use super::{MANIFEST, dependencies};
use crate::init::project::{Project, capture, pattern};
use crate::init::suite::{Chosen, quote};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Npm,
    Pnpm,
    YarnClassic,
    YarnBerry,
}

/// Each lock file with its program, in the order of precedence.
const LOCK_FILES: [(&str, &str); 4] = [
    ("pnpm-lock.yaml", "pnpm"),
    ("yarn.lock", "yarn"),
    ("npm-shrinkwrap.json", "npm"),
    ("package-lock.json", "npm"),
];

/// A project's package manager.
pub struct Manager {
    kind: Kind,
    /// The npm package that provides the program, with its version. The image has npm itself.
    package: Option<String>,
    lock_file: Option<&'static str>,
}

impl Manager {
    pub fn find(project: &Project, package: &Value, doubts: &mut Vec<String>) -> Result<Self> {
        let declared = package["packageManager"].as_str().map(|text| {
            let form = pattern(r"^(npm|pnpm|yarn)@[\^~]?([0-9][0-9A-Za-z.-]*)(?:\+.*)?$");
            form.captures(text).map(|it| it.extract::<2>().1).with_context(|| {
                format!("{MANIFEST}: packageManager is `{text:.100}`, and init knows only npm, pnpm and yarn, each with @VERSION")
            })
        });
        let declared = declared.transpose()?;
        let locks = LOCK_FILES.into_iter().filter(|(file, _)| project.has(file));
        let locks: Vec<_> =
            locks.filter(|(_, it)| declared.is_none_or(|[name, _]| name == *it)).collect();
        if let [(used, program), .., (other, other_program)] = locks[..]
            && program != other_program
        {
            doubts.push(format!("There is both a {used} and a {other}, and no packageManager. The set-up uses {used}."));
        }
        let lock_file = locks.first().map(|(file, _)| *file);
        if let Some(file) = project.matching("bun.lock*").next().filter(|_| lock_file.is_none()) {
            doubts.push(format!(
                "{file} is not read, so the dependencies' versions may differ from it."
            ));
        }
        let unlocked = if project.has("pnpm-workspace.yaml") { "pnpm" } else { "npm" };
        let program =
            declared.map(|[name, _]| name).or(locks.first().map(|(_, it)| *it)).unwrap_or(unlocked);
        let lock = || {
            Ok::<_, anyhow::Error>(
                lock_file.map(|it| project.text(it)).transpose()?.flatten().unwrap_or_default(),
            )
        };
        let (kind, package) = match (program, declared.map(|[_, version]| version)) {
            ("pnpm", Some(version)) => (Kind::Pnpm, Some(format!("pnpm@{version}"))),
            ("pnpm", None) => (Kind::Pnpm, Some(format!("pnpm@{}", pnpm_for(&lock()?)))),
            ("yarn", Some(version)) => yarn(project, version),
            ("yarn", None) => yarn(project, yarn_for(&lock()?)),
            _ => (Kind::Npm, None),
        };
        Ok(Self { kind, package, lock_file })
    }

    fn program(&self) -> &'static str {
        match self.kind {
            Kind::Npm => "npm",
            Kind::Pnpm => "pnpm",
            Kind::YarnClassic | Kind::YarnBerry => "yarn",
        }
    }

    /// The steps that install the dependencies.
    pub fn install(&self, package: &Value) -> Result<Chosen<Vec<String>>> {
        let mut steps = Vec::new();
        if let Some(package) = &self.package {
            // Corepack needs root to be enabled, and is gone from Node 25.
            steps.push(format!("npm install --prefix ~/.tools {}", quote(package)?));
            steps.push(r#"export PATH="$HOME/.tools/node_modules/.bin:$PATH""#.into());
        }
        let needs_git = pattern(r"\blefthook\b|\bgit config\b");
        let scripts = ["prepare", "postinstall"]
            .map(|it| package["scripts"][it].as_str().unwrap_or_default());
        if scripts.iter().any(|it| needs_git.is_match(it)) {
            // The installation of git hooks fails where there is no repository.
            steps.push("git init --quiet".into());
        }
        let arguments = match (self.kind, self.lock_file) {
            (_, None) => "install",
            (Kind::Npm, _) => "ci",
            (Kind::Pnpm | Kind::YarnClassic, _) => "install --frozen-lockfile",
            (Kind::YarnBerry, _) => "install --immutable",
        };
        let program = self.program();
        steps.push(format!("{program} {arguments}"));
        let reason = match self.lock_file {
            Some(file) => format!("{program} installs the versions in {file}."),
            None => format!(
                "{program} installs the dependencies of {MANIFEST}, which has no lock file."
            ),
        };
        Ok(Chosen::new(steps, reason))
    }

    /// Shell text that runs a script, or a part of one, with the project's programs on the `PATH`.
    pub fn run(&self, preparation: &Preparation) -> Result<String> {
        Ok(match (preparation, self.kind) {
            (Preparation::Script(name), _) => format!("{} run {}", self.program(), quote(name)?),
            (Preparation::Shell(text), Kind::Pnpm) => format!("pnpm exec sh -c {}", quote(text)?),
            (Preparation::Shell(text), Kind::YarnBerry) => format!("yarn exec {}", quote(text)?),
            (Preparation::Shell(text), _) => format!("npm exec -c {}", quote(text)?),
        })
    }

    /// Playwright's image has the browsers of one release, which must be the installed release.
    pub fn playwright_image(&self, project: &Project, package: &Value) -> Result<Chosen<String>> {
        const NAME: &str = "@playwright/test";
        let file = self.lock_file.unwrap_or(MANIFEST);
        let text = project.text(file)?.unwrap_or_default();
        let before_version = match (self.lock_file, self.kind) {
            (None, _) => r#""@playwright/test"\s*:\s*"=?"#,
            (_, Kind::Npm) => {
                r#""(?:node_modules/)?@playwright/test"\s*:\s*\{[^{}]*?"version"\s*:\s*""#
            }
            (_, Kind::Pnpm) => r#"(?m)^\s+['"]?/?@playwright/test[@/]"#,
            (_, Kind::YarnClassic | Kind::YarnBerry) => {
                r#"(?m)^"@playwright/test@.*\s+version:? "?"#
            }
        };
        let expression = format!(r#"{before_version}(1\.[0-9]+\.[0-9]+)(?:["':(]|\s)"#);
        let Some(version) = capture(&expression, &text) else {
            let range = dependencies(package)
                .find(|(name, _)| *name == NAME)
                .and_then(|(_, it)| it.as_str());
            bail!(
                "{file} does not give one release of {NAME} ({:.100}), and the image must match it. \
                 Add a lock file, or an exact version",
                range.unwrap_or("none")
            );
        };
        let minor = version.split('.').nth(1).and_then(|it| it.parse::<u32>().ok());
        let ubuntu = if minor >= Some(47) { "noble" } else { "jammy" };
        let image = format!("mcr.microsoft.com/playwright:v{version}-{ubuntu}");
        Ok(Chosen::new(image, format!("{file} has Playwright {version}.")))
    }
}

/// The major version of pnpm that reads this lock file without rewriting it.
fn pnpm_for(lock: &str) -> &'static str {
    match capture(r"(?m)^lockfileVersion: *\D?([0-9.]+)", lock) {
        Some("5.3") => "6",
        Some("5.4") => "7",
        Some("6.0" | "6.1") => "8",
        _ => "10",
    }
}

/// The major version of Yarn that wrote this lock file.
fn yarn_for(lock: &str) -> &'static str {
    match capture(r"(?m)^__metadata:\s+version: ([0-9]+)", lock) {
        None => "1",
        Some("4") => "2",
        Some("5" | "6") => "3",
        Some(_) => "4",
    }
}

fn yarn(project: &Project, version: &str) -> (Kind, Option<String>) {
    let (kind, package) = match version.split('.').next() {
        Some("0" | "1") => (Kind::YarnClassic, format!("yarn@{version}")),
        // Yarn 1 hands over to the release that the project has committed.
        _ if project.has_folder(".yarn/releases") => (Kind::YarnBerry, "yarn@1".into()),
        _ => (Kind::YarnBerry, format!("@yarnpkg/cli-dist@{version}")),
    };
    (kind, Some(package))
}
