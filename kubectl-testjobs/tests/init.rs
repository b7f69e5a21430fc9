//! Runs `init` as users do. It needs no cluster and no kubeconfig.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

use std::fs;
use std::process::Command;

use tempfile::TempDir;

const PACKAGE: (&str, &str) = ("package.json", r#"{"scripts": {"test": "mocha"}}"#);

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// The exit code, stdout and stderr.
fn init(folder: &TempDir, args: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-testjobs"));
    command
        .arg("init")
        .args(args)
        .current_dir(folder)
        .env("KUBECONFIG", folder.path().join("none"));
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

fn written(folder: &TempDir) -> Option<String> {
    fs::read_to_string(folder.path().join("testjobs.yaml")).ok()
}

#[test]
fn it_writes_what_a_dry_run_prints_and_never_overwrites() {
    let folder = folder(&[PACKAGE, (".nvmrc", "22")]);
    let (code, printed, said) = init(&folder, &["--dry-run"]);
    assert_eq!((code, written(&folder)), (0, None));
    assert!(said.contains("node:22. .nvmrc asks for Node 22."), "{said}");

    let (code, stdout, _) = init(&folder, &[]);
    assert_eq!((code, stdout.as_str(), written(&folder)), (0, "", Some(printed)));

    fs::write(folder.path().join("testjobs.yaml"), "mine").unwrap();
    let (code, _, said) = init(&folder, &[]);
    assert_eq!((code, written(&folder).unwrap().as_str()), (2, "mine"));
    assert!(said.contains("testjobs.yaml already exists"), "{said}");
    assert_eq!(init(&folder, &["--dry-run"]).0, 0);
}

#[test]
fn bad_input_exits_2_and_writes_nothing() {
    let huge = " ".repeat(5 << 20);
    for (files, cause) in [
        (&[][..], "no project"),
        (&[("package.json", "{")], "package.json is not valid JSON"),
        (&[("package.json", &huge)], "package.json is over the limit of 4 MiB"),
        (&[PACKAGE, ("Gemfile", "gem 'rspec'")], "--framework"),
    ] {
        let folder = folder(files);
        let (code, _, said) = init(&folder, &[]);
        assert_eq!((code, written(&folder)), (2, None), "{said}");
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_byte_order_mark_and_an_ignored_lock_file_change_nothing() {
    let marked = format!("\u{feff}{}\r\n", PACKAGE.1);
    let files =
        [(PACKAGE.0, marked.as_str()), ("package-lock.json", "{}"), (".gitignore", "*-lock.json")];
    assert_eq!(init(&folder(&files), &["--dry-run"]), init(&folder(&[PACKAGE]), &["--dry-run"]));
}
