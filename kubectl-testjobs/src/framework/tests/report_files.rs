//! Tests with recorded output of `JUnit` 5.9, nextest 0.9.143 and `CTest` 3.25 for the suites in
//! `tests/suites`.

use serde_json::Value;

use super::{config, recorded, words};
use crate::framework::{Reported, Status};
use crate::model::FrameworkConfig;

const JUNIT: &str = recorded!("junit-list");
const NEXTEST: &str = recorded!("nextest-list");
const CTEST: &str = recorded!("ctest-list");

/// The name of each listed test, followed by its unit in brackets.
fn listed(kind: &str, log: &str) -> Result<Vec<String>, String> {
    let found = config(kind, &[]).found(&[log.into()]).map_err(|error| error.to_string())?;
    let unit = |unit: Option<String>| unit.map(|it| format!(" [{it}]")).unwrap_or_default();
    Ok(found.into_iter().map(|test| test.name + &unit(test.unit)).collect())
}

fn listing(kind: &str, base: &str, list_args: &str) -> String {
    let config = FrameworkConfig { list_args: words(list_args), ..config(kind, &[]) };
    config.listings(&words(base)).remove(0).command.join(" ")
}

/// The tests and the log of the recorded batch that has `test` as its second of three tests.
fn batch(kind: &str, test: &str) -> (Vec<String>, String) {
    let suites = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/suites");
    let file = std::fs::read(format!("{suites}/{kind}/recorded/{kind}.json")).unwrap();
    let all: Vec<Value> = serde_json::from_slice(&file).unwrap();
    let found = all.iter().find(|it| it["tests"][1] == test && it["tests"][2].is_string()).unwrap();
    (serde_json::from_value(found["tests"].clone()).unwrap(), found["log"].as_str().unwrap().into())
}

fn read(kind: &str, tests: &[String], log: &str) -> Vec<Reported> {
    let tests: Vec<&str> = tests.iter().map(String::as_str).collect();
    let mut reader = config(kind, &[]).reader(&tests);
    reader.feed(log.as_bytes());
    reader.finish().reports
}

#[test]
fn junit_lists_classes_and_suites_but_not_their_members() {
    let expected =
        ["shop.CartTest", "shop.SlowTest", "shop.StockTest", "shop.VintageTest", "traps.Suite"];
    assert_eq!(listed("junit", JUNIT).unwrap(), expected);
}

#[test]
fn a_junit_list_that_may_lack_a_class_is_refused() {
    let engine = "[testjobs-junit] Engine [engine:cucumber] has started discovering tests\n";
    for (log, why) in [
        (
            recorded!("junit-unloadable-list").into(),
            "LoadTest.class] during classpath scanning.\nFix",
        ),
        (format!("{JUNIT}{engine}"), "the engine cucumber names no class"),
        (JUNIT.replace("NoTestsDiscovered", "Other"), "an engine failed"),
        (JUNIT.replace("[testjobs-junit]", ""), "did not log its discovery"),
        ("Error: Could not find or load main class".into(), "does not end as"),
    ] {
        let error = listed("junit", &log).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn a_junit_listing_scans_unless_it_is_given_a_selector_and_tags_reach_every_process() {
    let scans = listing("junit", "java -Xmx1g -jar console.jar execute", "-T slow");
    assert!(scans.contains("-Xmx1g -Djava.util.logging.config.file="), "{scans}");
    assert!(scans.contains("logging.properties -jar console.jar execute --"), "{scans}");
    assert!(scans.ends_with("-T slow --scan-classpath"), "{scans}");
    assert!(listing("junit", "", "-p shop").ends_with(" -p shop"));

    let with = |args| FrameworkConfig { list_args: words(args), ..config("junit", &[]) };
    let command = with("-p shop -T slow --include-tag=db").command(&[], None, &["a.B"]).join(" ");
    assert!(command.ends_with("colors -T slow --include-tag=db --select-class=a.B"), "{command}");
    assert!(with("-m a.B#c").check(&[]).unwrap_err().contains("a JUnit test is a class"));
}

#[test]
fn nextest_lists_what_its_filters_match_and_ignored_tests_only_if_it_can_report_them() {
    let all = ["shop twin", "shop::traps pass", "shop::traps skip", "shop::traps twin"];
    assert_eq!(listed("nextest", NEXTEST).unwrap(), all);
    let older = "warning: in config file nextest.toml provided by tool `testjobs`, ignoring \
                 unknown configuration key: profile.default.junit.report-skipped\n";
    assert_eq!(listed("nextest", &format!("{older}{NEXTEST}")).unwrap(), [all[0], all[1], all[3]]);
}

#[test]
fn a_nextest_listing_gets_no_flag_that_only_a_run_has() {
    let base = "cargo nextest run -j2 --retries 1 -P ci --nff --test-threads=3 --run-ignored only";
    assert_eq!(
        listing("nextest", base, "-E test(a)"),
        "cargo nextest list -P ci --run-ignored only --color=never --message-format=json -E test(a)"
    );
}

#[test]
fn nextest_cannot_list_ignored_tests_that_its_runs_would_skip() {
    let config =
        FrameworkConfig { list_args: words("--run-ignored=only"), ..config("nextest", &[]) };
    assert!(config.check(&[]).unwrap_err().contains("give --run-ignored after `--`"));
}

#[test]
fn ctest_lists_duplicate_names_once_omits_clean_up_and_groups_dependent_tests() {
    let expected = [
        "odd [1] (a+b) ^x$ a|b é",
        "bad_setup",
        "after_bad_setup",
        "before_bad_cleanup",
        "writes [writes]",
        "reads [writes]",
        "twin",
    ];
    assert_eq!(listed("ctest", CTEST).unwrap(), expected);
}

#[test]
fn a_list_in_json_that_lacks_either_end_is_refused() {
    for (kind, log) in [("nextest", NEXTEST), ("ctest", CTEST)] {
        let (start, end) = log.split_at(log.floor_char_boundary(log.len() / 2));
        assert!(listed(kind, start).unwrap_err().contains("JSON is damaged"));
        assert!(listed(kind, end).unwrap_err().contains("has no list in JSON"));
    }
}

#[test]
fn with_no_report_a_failure_in_the_log_stands_and_a_pass_does_not() {
    for (kind, test) in [("junit", "traps.Twins"), ("nextest", "shop twin"), ("ctest", "twin")] {
        let (tests, log) = batch(kind, test);
        let (before_the_report, _) = log.split_once("] begin\n").unwrap();
        let reports = read(kind, &tests, before_the_report);
        let Reported::Ended(report) = &reports[1] else { panic!("{kind}: {reports:?}") };
        assert_eq!(report.status, Status::Failed);
        assert!(report.output.as_ref().unwrap().contains("tax is wrong"), "{report:?}");
        assert!(matches!(reports[..], [Reported::Unusable(_), _, Reported::Unusable(_)]), "{kind}");
    }
}

#[test]
fn the_test_that_was_running_is_the_suspect_of_a_hang_or_a_crash() {
    for (kind, test) in [("junit", "traps.Hang"), ("junit", "traps.Crash"), ("ctest", "hang")] {
        let (tests, log) = batch(kind, test);
        let reports = read(kind, &tests, &log);
        let is_alone = matches!(
            reports[..],
            [Reported::Unusable(_), Reported::Started, Reported::Unusable(_)]
        );
        assert!(is_alone, "{test}: {reports:?}");
    }
    let (tests, log) = batch("nextest", "shop::traps hang");
    let slow = "        SLOW [> 60.000s] (───) shop::traps hang\n";
    assert_eq!(read("nextest", &tests, &(log + slow))[1], Reported::Started);
}

#[test]
fn a_failure_in_a_report_has_its_cause_and_its_duration() {
    for (kind, test) in [("junit", "traps.Twins"), ("nextest", "shop twin"), ("ctest", "twin")] {
        let (tests, log) = batch(kind, test);
        let Reported::Ended(report) = read(kind, &tests, &log).remove(1) else { panic!("{kind}") };
        assert!(report.message.as_ref().unwrap().ends_with("tax is wrong"), "{report:?}");
        assert!(report.duration.is_some(), "{report:?}");
    }
}
