use std::sync::Arc;

use serde_json::json;

use super::*;

/// Plans a run of two test programs, each of which has a test named `shared`.
fn two_binaries(line: &str, logs: &[&str]) -> anyhow::Result<Arc<Plan>> {
    let request =
        resolve(&format!("--image i --framework libtest --binary /a --binary /b {line}"), &[]);
    let request = request.unwrap();
    let list = |own: &str| format!("shared: test\n{own}: test\n\n2 tests, 0 benchmarks\n");
    let logs: Vec<String> =
        logs.iter().map(|&log| log.into()).chain([list("x"), list("y")]).collect();
    assert_eq!(request.discovery().unwrap().tests.len(), logs.len());
    request.plan(&logs)
}

#[test]
fn a_name_without_its_group_picks_the_test_in_every_group() {
    let plan = two_binaries("--test shared --test b::y", &[]).unwrap();
    assert_eq!(names(&plan), ["a::shared", "b::shared", "b::y"]);
    let command = container(&plan, 1)["command"].take();
    assert_eq!(command[0], "/b");
    assert!(command.as_array().unwrap().contains(&json!("shared")));
}

#[test]
fn a_list_command_chooses_among_the_frameworks_tests() {
    assert_eq!(names(&two_binaries("--list-command changed", &["x\n"]).unwrap()), ["a::x"]);
}

#[test]
fn a_name_that_the_listing_lacks_is_refused() {
    let error = two_binaries("--test x --test typo", &[]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the image has no test named \"typo\"; `kubectl testjobs discover` lists the names"
    );
}

#[test]
fn names_need_no_listing_where_there_is_one_group() {
    let request = resolve("--image i --framework pytest --test t.py::a", &[]).unwrap();
    assert_eq!(request.discovery(), None);
    assert_eq!(names(&request.plan(&[]).unwrap()), ["t.py::a"]);
}

#[test]
fn a_listing_has_the_frameworks_variables_unless_the_user_sets_them() {
    let seed = |line: &str| {
        let request = resolve(&format!("--image i --framework pytest {line}"), &[]).unwrap();
        let listing = request.discovery().unwrap();
        assert_eq!(listing.parts[0].framework, None);
        variable(&container(&listing, 0), "PYTHONHASHSEED").clone()
    };
    assert!(seed("").is_string());
    assert_eq!(seed("--env PYTHONHASHSEED=99"), "99");
}

#[test]
fn a_tests_own_command_must_suit_the_framework_too() {
    let body = "framework: pytest\noverrides: [{match: a, command: 'pytest {test}'}]\n";
    assert_refused(suite(body, ""), "take {test} out of the command");
}

fn units(request: Result<Request, String>) -> Vec<Option<usize>> {
    planned(request).tests.iter().map(|test| test.unit).collect()
}

const CLASSES: &str = "framework: gtest\nbinary: /t\ntests: [A.a, B.a, A.b]\n";

#[test]
fn together_groups_the_tests_of_a_file_or_class() {
    assert_eq!(units(suite(CLASSES, "")), [None; 3]);
    assert_eq!(units(suite(CLASSES, "--together class")), [Some(0), None, Some(0)]);
    assert_eq!(units(suite(&format!("{CLASSES}together: file\n"), "")), [Some(0); 3]);
    assert_refused(suite("together: file\n", ""), "--together needs --framework");
}

#[test]
fn grouped_tests_share_their_overrides_and_cannot_have_different_ones() {
    let one = format!("{CLASSES}overrides: [{{match: A.b, env: {{X: y}}}}");
    let plan = planned(suite(&format!("{one}]\n"), "--together class"));
    assert_eq!(variable(&container_of_batch(&plan, &[0, 2]), "X"), "y");
    let two = suite(&format!("{one}, {{match: A.a, retries: 1}}]\n"), "--together class");
    assert_refused(two, "\"A.a\" and \"A.b\" are kept together");
}

#[test]
fn a_group_that_is_too_large_for_one_job_is_refused() {
    let tests = ["a", "b"].map(|end| format!("A.{}{end}", "x".repeat(60 << 10))).join(", ");
    let body = format!("framework: gtest\nbinary: /t\ntogether: class\ntests: [{tests}]\n");
    assert_refused(suite(&body, ""), "one Job takes at most");
}

#[test]
fn source_with_no_usable_command_is_refused_with_the_flag_that_helps() {
    for (line, remedy) in [
        ("--framework pytest -- test_a.py", "give test_a.py before the -- instead"),
        ("--test a", "entrypoint. Choose a test framework with --framework, give a command"),
        ("--test a --report tap", "entrypoint. Give a command after --"),
    ] {
        let refused = resolve(&format!("--image i --source @. {line}"), &[("test_a.py", b"")]);
        assert_refused(refused, remedy);
    }
}
