use super::{config, words};
use crate::framework::{Config, Kind};

#[test]
fn go_flags_go_before_the_users_args() {
    let command = config(Kind::Go, &[]).command(
        &words("go test -race -args -db=x"),
        Some("example.com/cart"),
        &["TestA", "Test.B"],
    );
    let expected = r"go test -race -v -json=false -count=1 -timeout=0 '-run=^(TestA|Test\.B)$'
        example.com/cart -args -test.v=test2json -db=x";
    assert_eq!(command, words(expected));
}

#[test]
fn go_lists_every_package_unless_some_are_named() {
    let listing = |args| {
        Config { list_args: words(args), ..config(Kind::Go, &[]) }.listings(&[]).remove(0).command
    };
    assert_eq!(listing("-short"), words("go test -json -list=. -short ./..."));
    assert_eq!(listing("./cart"), words("go test -json -list=. ./cart"));
}

#[test]
fn a_base_command_wraps_a_binary_or_gives_it_flags() {
    for (base, program) in [
        ("", "/t/cart"),
        ("--db=x", "/t/cart --db=x"),
        ("valgrind -q", "valgrind -q /t/cart"),
        ("valgrind {binary} --db=x", "valgrind /t/cart --db=x"),
    ] {
        let gtest = config(Kind::Gtest, &["/t/cart"]);
        assert_eq!(gtest.check(&words(base)), Ok(()));
        let command = gtest.command(&words(base), Some("/t/cart"), &["A.b", "A.c-d:e"]);
        assert_eq!(command, words(&format!("{program} --gtest_filter=A.b:A.c?d?e")));
    }
}

#[test]
fn usual_commands_are_accepted() {
    for (kind, base) in [
        (Kind::Pytest, ""),
        (Kind::Pytest, "-m 'not slow' -c ci.ini --tb=short -x"),
        (Kind::Pytest, "uv run python -m pytest -p no:cacheprovider"),
        (Kind::Go, "go test -race -coverpkg ./... -args ./data"),
        (Kind::Go, "./go-wrapper test"),
        (Kind::Libtest, "/t/cart --include-ignored"),
        (Kind::Gtest, "/t/cart"),
    ] {
        assert_eq!(config(kind, &[]).check(&words(base)), Ok(()), "{base}");
    }
}

#[test]
fn commands_that_would_run_other_tests_are_refused() {
    for (kind, binaries, base, reason) in [
        (Kind::Pytest, &[][..], "pytest tests/", "would run all of tests/"),
        (Kind::Pytest, &[], "python -m pytest -xv tests", "would run all of tests"),
        (Kind::Pytest, &[], "pytest --setup-only", "take --setup-only out"),
        (Kind::Pytest, &[], "pytest {test}", "take {test} out"),
        (Kind::Pytest, &["/t"], "", "pytest takes no --binary"),
        (Kind::Go, &[], "go test -race ./...", "would run all of ./..."),
        (Kind::Go, &[], "go test -run=TestA", "take -run out"),
        (Kind::Go, &[], "/t/cart.test", "as --binary /t/cart.test"),
        (Kind::Libtest, &[], "", "libtest needs --binary"),
        (Kind::Libtest, &[], "cargo test", "libtest needs --binary"),
        (Kind::Gtest, &[], "", "gtest needs --binary"),
        (Kind::Gtest, &[], "valgrind {binary}", "there is no --binary"),
        (Kind::Gtest, &["/t", "/t"], "", "--binary /t is given twice"),
        (Kind::Gtest, &["/t"], "--gtest_filter=A.*", "take --gtest_filter out"),
    ] {
        let error = config(kind, binaries).check(&words(base)).unwrap_err();
        assert!(error.contains(reason), "{base}: {error}");
    }
}

#[test]
fn named_tests_need_a_listing_only_to_find_their_group() {
    let groups = |kind, binaries| {
        config(kind, binaries).named(&words("a")).map(|mut found| found.remove(0).group)
    };
    assert_eq!(groups(Kind::Pytest, &[]), Some(None));
    assert_eq!(groups(Kind::Go, &["/t"]), Some(Some("/t".into())));
    assert_eq!(groups(Kind::Go, &[]), None);
    assert_eq!(groups(Kind::Gtest, &["/a", "/b"]), None);
}
