use serde_json::json;

use super::*;
use crate::model::{Batch, TestId};

const MATRIX: &str = "apiVersion: testjobs.dev/v1\nkind: Suite\nname: api\nimage: shop:py{python}\n\
    env: {DATABASE: \"{db}\", HOME: \"${db} {other}\"}\nlabel: {db: \"{db}\", team: a}\n\
    command: run {db} {test}\ntests: [a, b]\nmatrix: {python: [3.10, \"3.13\"], db: [postgres, sqlite]}\n";

fn matrix(line: &str) -> Result<Request, String> {
    resolve(&format!("-f @m.yaml {line}"), &[("m.yaml", MATRIX.as_bytes())])
}

fn two(first: &str, second: &str, line: &str) -> Result<Request, String> {
    let [first, second] = [first, second].map(|body| format!("{HEADER}{body}"));
    let files = [("unit.yaml", first.as_bytes()), ("e2e.yaml", second.as_bytes())];
    resolve(&format!("-f @unit.yaml -f @e2e.yaml {line}"), &files)
}

#[test]
fn each_combination_is_a_part_with_its_values_put_in() {
    let plan = planned(matrix(""));
    assert_eq!(plan.tests.len(), 8);
    assert_eq!(plan.tests[4].name, "api[db=sqlite,python=3.10]::a");
    let container = container(&plan, 4);
    assert_eq!(container["image"], "shop:py3.10");
    assert_eq!(container["command"], json!(["run", "sqlite", "a"]));
    let variables = ["DATABASE", "HOME", "TESTJOBS_TEST"].map(|name| variable(&container, name));
    assert_eq!(variables, ["sqlite", "${db} {other}", "a"]);
    assert_eq!(job(&plan, &[4])["metadata"]["labels"]["db"], "sqlite");
    assert_eq!(plan.labels.keys().collect::<Vec<_>>(), ["team"]);
}

#[test]
fn a_run_of_one_part_does_not_name_it() {
    let plan = planned(suite("name: api\nmatrix: {db: sqlite}\ntests: [\"a-{db}\"]\n", ""));
    assert_eq!((names(&plan), &plan.parts[0].name), (vec!["a-sqlite"], &None));
}

#[test]
fn flags_choose_tests_by_name_with_or_without_the_part() {
    let chosen = |line| planned(matrix(line)).tests.len();
    assert_eq!(["--filter '^a$'", "--filter db=sqlite", "--test c"].map(chosen), [4, 4, 4]);
    let name = "api[db=sqlite,python=3.13]::b";
    assert_eq!(names(&planned(matrix(&format!("--test {name}")))), [name]);
}

#[test]
fn a_suite_chooses_the_same_tests_beside_another_as_alone() {
    let other = "tests: [x]\n";
    let plan =
        planned(two("tests: [a, unit_b]\nskip: unit\n", "tests: [x, e2e_y]\nfilter: e2e\n", ""));
    assert_eq!(names(&plan), ["unit::a", "e2e::e2e_y"]);

    let ruled = "tests: [a]\ncommand: [run]\noverrides: [{match: unit, command: [ping]}]\n";
    assert_eq!(container(&planned(two(ruled, other, "")), 0)["command"], json!(["run"]));

    let [unit, e2e] = ["testsFrom: list\n", other].map(|body| format!("{HEADER}{body}"));
    let files = [
        ("unit.yaml", unit.as_bytes()),
        ("e2e.yaml", e2e.as_bytes()),
        ("list", b"unit::a\ne2e::b\n"),
    ];
    let plan = planned(resolve("-f @unit.yaml -f @e2e.yaml", &files));
    assert_eq!(names(&plan), ["unit::unit::a", "unit::e2e::b", "e2e::x"]);
}

#[test]
fn a_suite_can_name_the_parts_of_its_own_matrix() {
    let body = "name: s\nmatrix: {db: [x, y]}\ntestsFrom: list\nskip: 'db=y.::b'\n";
    let text = format!("{HEADER}{body}");
    let files = [("s.yaml", text.as_bytes()), ("list", b"s[db=y]::a\nb\n")];
    assert_eq!(names(&planned(resolve("-f @s.yaml", &files))), ["s[db=x]::b", "s[db=y]::a"]);
}

#[test]
fn only_a_flag_may_leave_a_part_without_tests() {
    for empty in ["tests: []\n", "tests: [a]\nfilter: gone\n"] {
        for flag in ["", "--skip slow"] {
            let error = two(empty, "tests: [x]\n", flag).unwrap().plan(&[]).unwrap_err();
            assert_eq!(
                format!("{error:#}"),
                "part unit: it has no tests: check the suite's `tests`, `filter` and `skip`"
            );
        }
    }
    for flag in ["--filter x", "--skip unit::", "--test e2e::x"] {
        assert_eq!(names(&planned(two("tests: [a]\n", "tests: [x]\n", flag))), ["e2e::x"]);
    }
}

#[test]
fn each_suite_keeps_its_own_overrides_and_groups() {
    let framework = "framework: gtest\nbinary: /t\ntogether: file\ntests: [A.a, A.b]\n";
    let plan = planned(two(&format!("{framework}retries: 2\nbatch: auto\n"), framework, ""));
    assert_eq!(names(&plan), ["unit::A.a", "unit::A.b", "e2e::A.a", "e2e::A.b"]);
    let overrides = |id| (plan.retries(TestId(id)), plan.batch(TestId(id)));
    assert_eq!([overrides(0), overrides(2)], [(2, Batch::Auto), (0, Batch::NONE)]);
    assert!(plan.same_unit(TestId(2), TestId(3)) && !plan.same_unit(TestId(1), TestId(2)));
    assert_eq!(container(&plan, 2)["command"], json!(["/t", "--gtest_filter=A.a"]));
}

#[test]
fn suites_that_differ_in_a_run_wide_option_need_a_flag() {
    let parallelism = |request| planned(request).settings.parallelism.get();
    assert_eq!(parallelism(two("", "parallelism: 3\n", "")), 3);
    assert_eq!(parallelism(two("parallelism: 2\n", "parallelism: 3\n", "--parallelism 4")), 4);
    assert_refused(
        two("maxFail: 2\n", "maxFail: 3\n", ""),
        "unit.yaml and e2e.yaml differ in --max-fail",
    );
}

#[test]
fn each_part_gets_its_own_listing_and_an_empty_part_is_named() {
    let request = two("listCommand: ls\n", "listCommand: find\n", "").unwrap();
    assert_eq!(names(&request.discovery().unwrap()), ["unit::ls", "e2e::find"]);
    assert_eq!(names(&request.plan(&["a\n".into(), "a\n".into()]).unwrap()), ["unit::a", "e2e::a"]);
    let error = request.plan(&["a\n".into(), String::new()]).unwrap_err();
    assert_eq!(
        format!("{error:#}"),
        "part e2e: it has no tests: check the suite's `tests`, `filter` and `skip`"
    );
}

#[test]
fn a_matrix_that_cannot_work_is_refused() {
    let wide =
        format!("matrix: {{a: [{0}], b: [{0}]}}\n", "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17");
    for (body, reason) in [
        ("matrix: {db: []}\n", "has no values"),
        ("matrix: {db: [a, a]}\n", "two parts are called \"suite[db=a]\""),
        ("matrix: {test: [a]}\n", "{test} cannot be a matrix key"),
        ("matrix: {\"a b\": [a]}\n", "may hold only letters"),
        (&wide, "over the limit of 256 parts"),
        (
            "matrix: {db: [a]}\nlimits: {memory: \"{size}\"}\n",
            "names a key that the matrix does not have",
        ),
        ("matrix: {size: [lots]}\nlimits: {memory: \"{size}\"}\n", "\"lots\" is not an amount"),
    ] {
        assert_refused(suite(body, ""), reason);
    }
    assert_refused(matrix("--image shop:{pyhton}"), "is not an image's name");
    assert_refused(two("name: a\n", "name: a\n", ""), "two parts are called \"a\"");
}

#[test]
fn a_million_ordinary_tests_are_within_the_limits() {
    let name =
        "tests/integration/checkout/test_cart.py::TestCart::test_total[with-a-long-parameter]";
    let plan = planned(suite("matrix: {db: [a, b]}\n", &format!("--test {name} --repeat 500000")));
    assert_eq!(plan.tests.len(), 1_000_000);
}
