use serde_json::json;

use super::{config, recorded};

const LISTINGS: [(&str, &[&str], &str); 4] = [
    ("pytest", &[], recorded!("pytest-list")),
    ("go", &[], recorded!("go-list")),
    ("libtest", &["/t/cart"], recorded!("libtest-list")),
    ("gtest", &["/t/cart"], recorded!("gtest-list")),
];

fn names(kind: &str, binaries: &[&str], log: &str) -> Result<Vec<String>, String> {
    let logs = vec![log.to_owned(); binaries.len().max(1)];
    let found = config(kind, binaries).found(&logs).map_err(|error| error.to_string())?;
    Ok(found.into_iter().map(|test| test.name).collect())
}

#[test]
fn every_test_is_found_and_no_noise() {
    let prebuilt = ("go", &["/t/cart"][..], recorded!("go-binary-list"));
    let all = LISTINGS.into_iter().chain([prebuilt]);
    let lists: Vec<_> =
        all.map(|(kind, binaries, log)| names(kind, binaries, log).unwrap().join("\n")).collect();
    insta::assert_snapshot!(lists.join("\n\n"));
}

#[test]
fn lines_of_stderr_anywhere_change_nothing() {
    let noise = "\nW1225 main.cc:12] shop::Cart is slow.\n  Retrying\n\nwarning: cart.py::x\n";
    for (kind, binaries, log) in LISTINGS {
        assert_eq!(names(kind, binaries, &log.replace('\n', noise)), names(kind, binaries, log));
    }
}

#[test]
fn a_list_without_its_end_is_an_error() {
    for (kind, binaries, log) in LISTINGS {
        let (cut, _) = log.trim_end().rsplit_once('\n').unwrap();
        let error = names(kind, binaries, cut).unwrap_err();
        assert!(error.contains("does not end as") || error.contains("did not succeed"), "{error}");
        assert!(names(kind, binaries, "").unwrap_err().starts_with("cannot read the list"));
    }
}

#[test]
fn a_list_that_lost_a_line_is_an_error() {
    for (kind, binaries, log) in LISTINGS.into_iter().filter(|(kind, ..)| *kind != "go") {
        let lines: Vec<_> =
            log.lines().filter(|it| !it.to_lowercase().contains("skipped")).collect();
        let error = names(kind, binaries, &lines.join("\n")).unwrap_err();
        assert!(error.contains("tests and names"), "{error}");
    }
}

#[test]
fn go_set_up_without_a_newline_hides_no_test() {
    let found = names("go", &["/t"], "in TestMain\nloading...TestA\nTestB\n");
    assert_eq!(found.unwrap(), ["TestA", "TestB"]);
    assert_eq!(names("go", &["/t"], "in TestMain\nTestB\n").unwrap(), ["TestB"]);
}

#[test]
fn one_name_in_several_binaries_gives_unique_names() {
    let found = names("go", &["/a/cart", "/b/cart", "/b/stock"], "TestA\n");
    assert_eq!(found.unwrap(), ["/a/cart::TestA", "/b/cart::TestA", "stock::TestA"]);
    let twice = names("go", &["/t"], "TestA\nTestA\n");
    assert!(twice.unwrap_err().contains("two tests named TestA"));
}

#[test]
fn go_set_up_that_prints_before_and_after_the_list_hides_no_test() {
    for (output, expected) in [
        ("loading...TestA\ndone\n", &["TestA"][..]),
        ("setupTestA\nteardown", &["TestA"]),
        ("in TestMainTestA\n", &["TestA"]),
        ("TestingTestA\nBenchmarkTestB\nExampleC\n", &["TestA", "ExampleC"]),
        ("..BenchmarkTestB\nExampleC\n", &["ExampleC"]),
        ("..TestA\nnoise on stderr\nTestB\nafter TestSuite\n", &["TestA", "TestB"]),
        ("preparing TestB\n..TestA\nTestB\n", &["TestA", "TestB"]),
    ] {
        assert_eq!(names("go", &["/t"], output).unwrap(), expected, "{output}");

        let event =
            |action, text| json!({"Action": action, "Package": "p", "Output": text}).to_string();
        let events = output.split_inclusive('\n').map(|line| event("output", line));
        let log: Vec<_> = events.chain([event("pass", "")]).collect();
        let expected: Vec<_> = expected.iter().map(|name| format!("p::{name}")).collect();
        assert_eq!(names("go", &[], &log.join("\n")).unwrap(), expected, "{output}");
    }
}

#[test]
fn a_go_package_that_builds_with_a_warning_loads() {
    let log = format!("./cart.go:12:5: can inline Total\n{}", recorded!("go-list"));
    assert_eq!(config("go", &[]).unloadable(&[log]), []);
}
