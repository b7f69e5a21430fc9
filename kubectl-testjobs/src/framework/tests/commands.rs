use super::{config, words};
use crate::model::FrameworkConfig;

#[test]
fn go_flags_go_before_the_users_args() {
    let command = config("go", &[]).command(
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
        FrameworkConfig { list_args: words(args), ..config("go", &[]) }
            .listings(&[])
            .remove(0)
            .command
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
        let gtest = config("gtest", &["/t/cart"]);
        assert_eq!(gtest.check(&words(base)), Ok(()));
        let command = gtest.command(&words(base), Some("/t/cart"), &["A.b", "A.c-d:e"]);
        assert_eq!(command, words(&format!("{program} --gtest_filter=A.b:A.c?d?e")));
    }
}

#[test]
fn usual_commands_are_accepted() {
    for (kind, base) in [
        ("pytest", ""),
        ("pytest", "-m 'not slow' -c ci.ini --tb=short -x"),
        ("pytest", "uv run python -m pytest -p no:cacheprovider"),
        ("go", "go test -race -coverpkg ./... -args ./data"),
        ("go", "./go-wrapper test"),
        ("libtest", "/t/cart --include-ignored"),
        ("gtest", "/t/cart"),
        ("junit", "-cp classes --exclude-engine junit-vintage"),
        ("junit", "nice -n 5 java -p mods -m org.junit.platform.console execute"),
        ("nextest", "cargo nextest run --profile ci"),
        ("ctest", "env -S ctest --test-dir build -j4 -L unit"),
    ] {
        assert_eq!(config(kind, &[]).check(&words(base)), Ok(()), "{base}");
    }
}

#[test]
fn commands_that_would_run_other_tests_are_refused() {
    for (kind, binaries, base, reason) in [
        ("pytest", &[][..], "pytest tests/", "would run all of tests/"),
        ("pytest", &[], "python -m pytest -xv tests", "would run all of tests"),
        ("pytest", &[], "pytest --setup-only", "take --setup-only out"),
        ("pytest", &[], "pytest {test}", "take {test} out"),
        ("pytest", &["/t"], "", "pytest takes no --binary"),
        ("go", &[], "go test -race ./...", "would run all of ./..."),
        ("go", &[], "go test -run=TestA", "take -run out"),
        ("go", &[], "/t/cart.test", "as --binary /t/cart.test"),
        ("libtest", &[], "", "libtest needs --binary"),
        ("libtest", &[], "cargo test", "libtest needs --binary"),
        ("junit", &[], "mvn test", "must start the console launcher"),
        ("junit", &[], "java -jar console.jar --scan-classpath", "take --scan-classpath out"),
        ("junit", &[], "--include-tag=fast", "take --include-tag out"),
        ("nextest", &[], "cargo test", "must have `nextest run`"),
        ("nextest", &[], "-E 'test(a)'", "take -E out"),
        ("ctest", &[], "--repeat until-pass:3", "take --repeat out"),
        ("gtest", &[], "", "gtest needs --binary"),
        ("gtest", &[], "valgrind {binary}", "there is no --binary"),
        ("gtest", &["/t", "/t"], "", "--binary /t is given twice"),
        ("gtest", &["/t"], "--gtest_filter=A.*", "take --gtest_filter out"),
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
    assert_eq!(groups("pytest", &[]), Some(None));
    assert_eq!(groups("go", &["/t"]), Some(Some("/t".into())));
    assert_eq!(groups("go", &[]), None);
    assert_eq!(groups("gtest", &["/a", "/b"]), None);
}

#[test]
fn libtest_runs_the_ignored_tests_that_it_has_listed() {
    let framework =
        FrameworkConfig { list_args: words("--ignored cart"), ..config("libtest", &["/t"]) };
    assert_eq!(
        framework.command(&[], Some("/t"), &["a", "b"]),
        words("/t --exact --ignored --show-output -- a b")
    );
}

#[test]
fn a_list_argument_that_adds_tests_also_applies_when_they_run() {
    for (kind, binaries, flag) in
        [("gtest", &["/t"][..], "--gtest_also_run_disabled_tests"), ("go", &[], "-tags=db")]
    {
        let framework = FrameworkConfig { list_args: words(flag), ..config(kind, binaries) };
        let command = framework.command(&[], binaries.first().copied(), &["A"]);
        assert!(command.contains(&flag.to_owned()), "{command:?}");
    }
}
