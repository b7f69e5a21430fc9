//! The default suite, `run PATH...` and `rerun -- FLAGS`.

use super::*;
use crate::input::{add_flags, default_suite};

fn list_args(request: Result<Request, String>) -> Vec<String> {
    let parts = request.unwrap().base.parts;
    let listed = |part: crate::model::Part| part.framework.unwrap().list_args.join(" ");
    parts.into_iter().map(listed).collect()
}

fn listings(request: &Request) -> Vec<String> {
    let plan = request.discovery().unwrap();
    plan.tests.iter().map(|test| plan.part(test.part).name.clone().unwrap()).collect()
}

#[test]
fn the_folders_suite_is_used_only_when_the_flags_give_no_image() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let is_used = |line: &str| {
        let line = line.replace('@', &format!("{}/", folder.display()));
        let mut flags = Cli::parse_from(line.split(' ')).input.options;
        let guessed = default_suite::guess(folder, &flags);
        assert_eq!(default_suite::find(folder, &mut flags).unwrap(), guessed);
        guessed.is_some()
    };
    assert!(!is_used("run"));
    fs::write(folder.join("testjobs.yaml"), HEADER).unwrap();
    fs::write(folder.join("whole"), "spec: {containers: [{name: a, image: i}]}").unwrap();
    fs::write(folder.join("bare"), "spec: {containers: [{name: a}, {name: db, image: i}]}")
        .unwrap();

    assert!(is_used("run --retries 1") && is_used("run --pod-template @bare"));
    assert!(!is_used("run --image i") && !is_used("run --pod-template @whole"));
    assert!(!is_used("run --pod-template @bare --container db"));
}

#[test]
fn only_a_run_with_no_suite_is_pointed_to_init() {
    assert_refused(resolve("--framework pytest", &[]), "`kubectl testjobs init`");
    let bare = b"apiVersion: testjobs.dev/v1\nkind: Suite\n";
    assert_refused(resolve("-f @s", &[("s", bare)]), "no image: give --image, or `image:`");
}

#[test]
fn paths_replace_a_suites_paths_and_tests_and_keep_its_options() {
    let body = "framework: pytest\nlistArgs: [-m, slow, tests]\ntests: [a]\n";
    assert_eq!(list_args(suite(body, "a.py::b api -- -v")), ["a.py::b api -m slow"]);
    assert_eq!(list_args(suite(body, "a.py --list-arg=-x --list-arg b.py")), ["a.py b.py -x"]);
    assert!(suite(body, "a.py").unwrap().discovery().is_some());
}

#[test]
fn a_local_path_becomes_relative_to_the_source() {
    let run = |line: &str| resolve(&format!("--image i --source @. {line}"), &[("a.py", b"")]);
    assert_eq!(list_args(run("--framework pytest @a.py::b")), ["a.py::b"]);
    assert_eq!(list_args(run("--framework go @...")), ["./..."]);
    assert_eq!(list_args(run("--framework go @a.py")), ["./a.py"]);
}

#[test]
fn a_path_goes_to_the_parts_that_have_it() {
    let files = [
        ("unit.yaml", "framework: pytest\nlistArgs: tests/unit"),
        ("db.yaml", "framework: pytest\nlistArgs: [./tests/db/, -x]"),
        ("web.yaml", "framework: jest"),
        ("smoke.yaml", "command: ./smoke"),
    ]
    .map(|(name, body)| (name, format!("{HEADER}{body}")));
    let files = files.each_ref().map(|(name, text)| (*name, text.as_bytes()));
    let run = |line: &str| resolve(&format!("-f @unit.yaml -f @db.yaml {line}"), &files);

    let request = run("-f @web.yaml -f @smoke.yaml tests/db/a.py::b web::cart").unwrap();
    assert_eq!(listings(&request), ["db", "web"]);
    assert_eq!(listings(&run("other.py").unwrap()), ["unit", "db"]);
    assert_refused(run("-f @web.yaml other.py"), "name the part, as in unit::other.py");
    assert_refused(run("-f @smoke.yaml smoke::a"), "needs --framework");
}

#[test]
fn files_that_a_script_adds_to_the_paths_are_left_out() {
    let log = ["BEGIN mocha", r#"TESTS ["test/",null,["a.js","b.js"]]"#, "LISTED 2"];
    let log = log.map(|mark| format!("[testjobs 0123abcd] {mark}\n")).concat();
    let request = suite("framework: mocha\ncommand: npm test\n", "test/b.js").unwrap();
    assert_eq!(names(&request.plan(&[log]).unwrap()), ["test/b.js"]);
}

#[test]
fn paths_are_refused_where_they_have_no_meaning() {
    for (line, reason) in [
        ("./run-one", "needs --framework. A command goes after --"),
        ("--framework pytest --test a b.py", "cannot choose the tests too"),
        ("--framework pytest --restricted false", "with ="),
        ("--framework pytest ''", "is empty"),
        ("--framework go cart/a_test.go", "chosen by package"),
        ("--framework go --binary /t ./cart", "go with --binary does not choose tests by path"),
        ("--framework gtest --binary /t a.cc", "use --filter"),
        ("--framework ctest tests", "ctest does not choose tests by path"),
        ("--framework junit A.java", "--select-package"),
        ("--framework nextest tests/cart.rs", "chosen by name"),
    ] {
        assert_refused(resolve(&format!("--image i {line}"), &[]), reason);
    }
}

#[test]
fn a_bare_cov_flag_does_not_take_a_path_as_its_value() {
    let request = resolve("--image i --framework pytest a.py -- --cov", &[]).unwrap();
    let listing = container(&request.discovery().unwrap(), 0).to_string();
    assert!(listing.contains(r#"[\"a.py\",\"--cov\"]"#), "{listing}");
}

/// The plan of a run with this command line, after a rerun has added `flags`.
fn rerun(line: &str, flags: &str) -> Result<Plan, String> {
    let mut plan = (*resolve(&format!("--image i {line}"), &[])?.without_tests()).clone();
    plan.tests.push(crate::model::Test::named("a"));
    add_flags(&mut plan, &shlex::split(flags).unwrap()).map_err(|it| format!("{it:#}"))?;
    Ok(plan)
}

#[test]
fn a_reruns_flags_reach_the_framework() {
    for (line, flags, command) in [
        ("--framework pytest", "-vv", "-vv"),
        ("--framework pytest -- uv run pytest", "-p no:x", "uv run pytest -p no:x"),
        ("--framework jest -- npm test", "--ci", "npm test -- --ci"),
        ("--framework jest -- npm test -- -i", "--ci", "npm test -- -i --ci"),
        ("--framework go -- go test -args -db", "-race -args -x", "go test -race -args -db -x"),
        ("--framework gtest --binary /t -- valgrind", "--v", "valgrind {binary} --v"),
        ("--framework gtest --binary /t", "--v", "--v"),
        ("--test a -- ./run {test}", "-v", "./run {test} -v"),
        ("--test a -- sh -ec 'run \"$@\"' sh", "-v", "sh -ec run \"$@\" sh -v"),
    ] {
        assert_eq!(rerun(line, flags).unwrap().parts[0].command.join(" "), command);
    }
}

#[test]
fn a_reruns_flags_are_checked() {
    for (line, flags, reason) in [
        ("--framework pytest", "--collect-only", "take --collect-only out"),
        ("--framework pytest", "-v tests", "would run all of tests"),
        ("--framework pytest", "pytest -v", "pytest is not a flag"),
        ("--test a", "-v", "the command of its image"),
        ("--test a -- /bin/sh -c ./run", "-v", "would have no effect"),
    ] {
        let message = rerun(line, flags).unwrap_err();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_test_with_its_own_command_gets_a_reruns_flags_too() {
    let mut plan = (*planned(suite("tests: [{name: a, command: ./own}]\n", ""))).clone();
    add_flags(&mut plan, &["-v".into()]).unwrap();
    assert_eq!(container(&Arc::new(plan), 0)["command"], serde_json::json!(["./own", "-v"]));
}
