//! Tests of each rule, on projects that are held in memory.

mod go;
mod node;
mod python;
mod ruby;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::project::Project;
use super::{Framework, Suite, plan};

type Files<'a> = &'a [(&'a str, &'a str)];

/// A typical project for each installer and each framework.
const SAMPLES: [(&str, Files<'static>); 10] = [
    (
        "pip",
        &[
            (
                "pyproject.toml",
                "[build-system]\nrequires = ['hatchling', 'hatch-vcs']\n[project]\nrequires-python = '>=3.9'\n[project.optional-dependencies]\ntest = ['pytest']\n",
            ),
            ("tests/test_a.py", ""),
        ],
    ),
    (
        "uv",
        &[
            (
                "pyproject.toml",
                "[project]\nname = 'shop'\n[dependency-groups]\ntests = ['pytest']\n",
            ),
            ("uv.lock", ""),
            (".python-version", "3.12\n"),
            ("tests/test_a.py", ""),
        ],
    ),
    (
        "poetry",
        &[
            (
                "pyproject.toml",
                "[tool.poetry.dependencies]\npython = '~3.11'\n[tool.poetry.group.test.dependencies]\npytest = '*'\n",
            ),
            ("tests/test_a.py", ""),
        ],
    ),
    (
        "jest",
        &[
            ("package.json", r#"{"scripts": {"test": "cross-env TZ=UTC jest --ci"}}"#),
            ("yarn.lock", "__metadata:\n  version: 8\n"),
            (".nvmrc", "v22.11.0\n"),
        ],
    ),
    (
        "vitest",
        &[
            (
                "package.json",
                r#"{"packageManager": "pnpm@10.3.0", "scripts": {"test": "eslint . && vitest run"}}"#,
            ),
            ("pnpm-lock.yaml", ""),
        ],
    ),
    (
        "mocha",
        &[
            (
                "package.json",
                r#"{"engines": {"node": ">=18"}, "scripts": {"pretest": "tsc", "test": "c8 mocha --exit 'test/**/*.js'"}}"#,
            ),
            ("package-lock.json", "{}"),
        ],
    ),
    (
        "node",
        &[
            ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
            (".tool-versions", "nodejs 22.1.0\n"),
        ],
    ),
    (
        "playwright",
        &[(
            "package.json",
            r#"{"scripts": {"test": "playwright test --project=chromium"}, "devDependencies": {"@playwright/test": "1.66.0"}}"#,
        )],
    ),
    ("go", &[("go.mod", "module example.com/shop\n\ngo 1.24.1\n"), ("a_test.go", "")]),
    ("rspec", &[("Gemfile", "ruby '3.2.2'\ngem 'rspec'\n")]),
];

/// The name and the text of a suite file for each installer and each framework.
pub fn samples() -> Vec<(&'static str, String)> {
    SAMPLES.iter().map(|(name, files)| (*name, suite(files).to_string())).collect()
}

fn project(files: Files<'_>) -> Project {
    let texts: BTreeMap<String, String> =
        files.iter().map(|&(name, text)| (name.into(), text.into())).collect();
    Project::new(texts.clone().into_keys(), move |name| {
        Ok(texts[name.trim_start_matches("./")].clone())
    })
}

fn suite(files: Files<'_>) -> Suite {
    plan(&project(files), None).unwrap()
}

fn error(files: Files<'_>) -> String {
    format!("{:#}", plan(&project(files), None).unwrap_err())
}

fn doubts(suite: &Suite) -> String {
    suite.doubts.join("\n")
}

#[test]
fn each_sample_has_its_suite() {
    let texts: Vec<String> =
        samples().iter().map(|(name, text)| format!("--- # {name}\n{text}")).collect();
    insta::assert_snapshot!(texts.concat());
}

#[test]
fn windows_line_ends_and_blank_lines_change_nothing() {
    for (name, files) in SAMPLES {
        let texts: Vec<String> =
            files.iter().map(|(_, text)| format!("\n{text}\n").replace('\n', "\r\n\r\n")).collect();
        let changed: Vec<_> =
            files.iter().zip(&texts).map(|((file, _), text)| (*file, text.as_str())).collect();
        assert_eq!(suite(&changed).to_string(), suite(files).to_string(), "{name}");
    }
}

#[test]
fn two_languages_need_a_choice_unless_only_one_has_tests() {
    let mut files = vec![("go.mod", "module a"), ("a_test.go", ""), ("package.json", "{}")];
    assert_eq!(suite(&files).framework.value, Framework::Go);
    files[2].1 = r#"{"scripts": {"test": "jest"}}"#;
    assert!(error(&files).contains("jest (package.json), go (go.mod). Choose one"));
    assert_eq!(plan(&project(&files), Some(Framework::Go)).unwrap().framework.value, Framework::Go);
    let absent = plan(&project(&files), Some(Framework::Rspec)).unwrap_err();
    assert!(absent.to_string().contains("Gemfile"), "{absent}");
}

#[test]
fn a_bad_manifest_is_named_with_the_cause() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for (file, text, cause) in [
        ("package.json", "{\n\"a\": }".into(), "not valid JSON: expected value at line 2"),
        ("package.json", "[]".into(), "must hold a JSON object"),
        ("package.json", r#"{"scripts": []}"#.into(), "`scripts` must be an object"),
        ("package.json", format!(r#"{{"a": {}}}"#, nested(64)), "limit of 64"),
        ("package.json", format!(r#"{{"a": {}}}"#, nested(100_000)), "limit of 64"),
        ("pyproject.toml", "\n[project".into(), "at line 2"),
        ("pyproject.toml", format!("a = {}", nested(100_000)), "limit of 64"),
        ("pyproject.toml", format!("{}a = 1", "a.".repeat(100_000)), "limit of 64"),
        ("setup.cfg", "[options".into(), "not a valid INI file"),
        ("go.mod", "go 1.22".into(), "no `module` line"),
    ] {
        let message = error(&[(file, &text)]);
        assert!(message.starts_with(file) && message.contains(cause), "{message}");
    }
    assert!(error(&[("README.md", "")]).contains("no project"));
}

#[test]
fn a_projects_text_stays_text() {
    for text in [
        "a: b # c",
        "x\nimage: other",
        "'\"\\",
        "$(id)`id`",
        "\u{1b}\u{85}\u{2028}é",
        "null",
        "1.10",
        "a  b ",
        "[a, {b}]",
        "-",
    ] {
        let word = shlex::try_quote(text).unwrap();
        let package =
            json!({"scripts": {"test": format!("eslint {word} && A={word} mocha -g=x{word}")}});
        let yaml = suite(&[("package.json", &package.to_string())]).to_string();
        let read: Value = testjobs_common::yaml::parse(yaml.as_bytes()).unwrap();
        assert_eq!(read["command"], json!(["mocha", format!("-g=x{text}")]), "{yaml}");
        assert_eq!(
            (&read["env"], &read["image"]),
            (&json!({"A": text}), &json!("node:24")),
            "{yaml}"
        );

        let pyproject = format!("[project.optional-dependencies]\n{} = ['pytest']", json!(text));
        let yaml = suite(&[("pyproject.toml", &pyproject), ("test_a.py", "")]).to_string();
        let read: Value = testjobs_common::yaml::parse(yaml.as_bytes()).unwrap();
        let words = shlex::split(read["setup"].as_str().unwrap()).unwrap();
        assert_eq!(words.last(), Some(&format!(".[{text}]")), "{yaml}");
    }
}
