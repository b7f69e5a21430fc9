//! Go modules and workspaces.

use anyhow::{Context, Result, ensure};

use super::project::{Project, capture, pattern};
use super::suite::{Chosen, Framework, Suite};
use super::{Detected, Language};

pub const LANGUAGE: Language =
    Language { manifests: &["go.mod", "go.work"], frameworks: &[Framework::Go], detect, plan };

/// testjobs reads `-test.v=test2json`, which came with Go 1.20.
const OLDEST_MINOR: u32 = 20;
const DEFAULT_IMAGE: &str = "golang:1.26";

fn manifest(project: &Project) -> &'static str {
    if project.has("go.work") { "go.work" } else { "go.mod" }
}

fn detect(project: &Project) -> Result<Detected> {
    let file = manifest(project);
    read(project, file)?;
    Ok(if project.paths().any(|path| path.ends_with("_test.go")) {
        Detected::Frameworks(vec![(Framework::Go, file.into())])
    } else {
        Detected::Nothing(format!("there is a {file}, but no file is named *_test.go"))
    })
}

/// The manifest's text without its comments.
fn read(project: &Project, file: &str) -> Result<String> {
    let text = project.text(file)?.unwrap_or_default();
    let text = pattern("//.*").replace_all(&text, "").into_owned();
    let needed = if file == "go.mod" { "module" } else { "use" };
    let has_line = pattern(&format!(r"(?m)^\s*{needed}\b")).is_match(&text);
    ensure!(has_line, "{file} is not valid: it has no `{needed}` line");
    ensure!(
        text.matches('(').count() == text.matches(')').count(),
        "{file} is not valid: its parentheses do not match"
    );
    Ok(text)
}

fn plan(project: &Project, framework: Framework) -> Result<Suite> {
    let file = manifest(project);
    let text = read(project, file)?;
    let mut doubts = Vec::new();
    let image = image(file, &text, &mut doubts)?;
    let setup = if project.has("vendor/modules.txt") {
        Chosen::new(Vec::new(), "No set-up is needed, since vendor/ holds the dependencies.")
    } else {
        Chosen::new(vec!["go mod download".into()], format!("Downloads the modules of {file}."))
    };
    let modules = if file == "go.work" { workspace_modules(&text) } else { vec![".".into()] };
    doubts.extend(left_out(project, &modules));
    if pattern(r"(?m)(?:=>|^\s*(?:use\s+)?)\s*(?:\.\./|\.\.\s*$)").is_match(&text) {
        doubts
            .push(format!("{file} names a module outside this folder, which pods will not have."));
    }
    let framework = Chosen::new(framework, format!("{file} marks a Go project."));
    let mut suite = Suite::new(image, setup, framework, doubts);
    // The default, `./...`, stops at the edge of a module.
    if modules != ["."] {
        suite.list_args = modules.iter().map(|folder| format!("{folder}/...")).collect();
    }
    Ok(suite)
}

fn image(file: &str, text: &str, doubts: &mut Vec<String>) -> Result<Chosen<String>> {
    let Some(version) = capture(r"(?m)^\s*go[ \t]+(\S+)", text) else {
        doubts.push(format!("{file} gives no version of Go, so the image is a default."));
        return Ok(Chosen::new(DEFAULT_IMAGE.into(), "This is the default for Go."));
    };
    let minor_of =
        |version| capture(r"^1\.([0-9]+)(?:\.[0-9]+|(?:rc|beta)[0-9]+)?$", version)?.parse().ok();
    let minor: u32 = minor_of(version)
        .with_context(|| format!("{file} is not valid: {version:.100} is no version of Go"))?;
    // Go ignores a toolchain that is older than the `go` line.
    let toolchain = capture(r"(?m)^\s*toolchain[ \t]+go([0-9a-z.]+)", text)
        .filter(|it| minor_of(it).is_some_and(|own| own >= minor.max(OLDEST_MINOR)));
    Ok(match toolchain {
        Some(it) => {
            Chosen::new(format!("golang:{it}"), format!("{file} asks for toolchain go{it}."))
        }
        None if minor >= OLDEST_MINOR => {
            Chosen::new(format!("golang:1.{minor}"), format!("{file} asks for Go {version}."))
        }
        None => Chosen::new(
            DEFAULT_IMAGE.into(),
            format!(
                "{file} allows Go {version} or later, and testjobs needs 1.{OLDEST_MINOR} or later."
            ),
        ),
    })
}

/// The folders that `go.work` uses, each as `.` or `./FOLDER`.
fn workspace_modules(text: &str) -> Vec<String> {
    let uses = pattern(r"(?m)^\s*use\s*(?:\(([^)]*)\)|(.+))");
    let lists = uses.captures_iter(text).filter_map(|it| it.get(1).or(it.get(2)));
    let folders = lists.flat_map(|list| list.as_str().lines());
    let folders = folders.map(|it| it.trim().trim_matches('"').trim_end_matches('/'));
    folders
        .filter(|it| !it.is_empty())
        .map(|it| if it.starts_with('.') { it.to_owned() } else { format!("./{it}") })
        .collect()
}

/// Names the nested modules whose tests the suite does not run.
fn left_out(project: &Project, modules: &[String]) -> Option<String> {
    let tests: Vec<&str> = project.paths().filter(|it| it.ends_with("_test.go")).collect();
    let nested: Vec<&str> = project
        .paths()
        .filter_map(|path| path.strip_suffix("/go.mod"))
        .filter(|folder| !folder.contains("testdata") && !modules.contains(&format!("./{folder}")))
        .filter(|folder| {
            tests.iter().any(|it| it.strip_prefix(folder).is_some_and(|it| it.starts_with('/')))
        })
        .collect();
    (!nested.is_empty()).then(|| {
        format!(
            "As with `go test ./...`, these nested modules are left out: {}.",
            nested.join(", ")
        )
    })
}
