use std::time::Duration;

use super::*;
use crate::model::{Keep, Settings};

#[test]
fn the_defaults_of_the_flags_are_those_of_the_plan() {
    let request = resolve("--image registry.example:5000/team/shop:42", &[]).unwrap();
    assert!(request.run_id.as_str().starts_with("shop-"), "{}", request.run_id);
    assert!(request.warnings.is_empty() && !request.parallelism_stated);
    assert_eq!(request.discovery(), None);
    assert_eq!(request.plan(&[]).unwrap().settings, Settings::default());
}

#[test]
fn every_setting_has_its_flag() {
    let plan = flags(
        "--image i --parallelism 2 --test-timeout 1h30m --start-timeout 90s --run-timeout 1.5h \
         --retries 4 --infra-retries 5 --max-fail 6 --fail-on-flaky --keep none --linger 0 \
         --ttl 2h --record-ttl 3d",
    );
    let expected = Settings {
        parallelism: 2.try_into().unwrap(),
        test_timeout: Duration::from_mins(90),
        start_timeout: Duration::from_secs(90),
        run_timeout: Some(Duration::from_mins(90)),
        retries: 4,
        infra_retries: 5,
        max_fail: Some(6.try_into().unwrap()),
        fail_on_flaky: true,
        keep: Keep::None,
        linger: Duration::ZERO,
        ttl: Duration::from_hours(2),
        record_ttl: Duration::from_hours(72),
        ..Settings::default()
    };
    assert_eq!(plan.settings, expected);
}

#[test]
fn with_no_source_of_tests_the_command_is_the_one_test() {
    assert_eq!(names(&flags("--image shop:1 -- make  'check\nall'")), ["make check all"]);
    assert_eq!(names(&flags("--image shop:1")), ["shop:1"]);
}

#[test]
fn a_ttl_outside_the_policy_is_brought_within_it_with_a_warning() {
    let request = resolve("--image i --ttl 5s", &[]).unwrap();
    assert_eq!(request.warnings, ["spec.ttlSecondsAfterFinished was changed from 5 to 60"]);
    assert_eq!(request.plan(&[]).unwrap().settings.ttl, Duration::from_mins(1));
}

#[test]
fn bad_flags_are_refused_with_the_cause() {
    assert_refused(resolve("--test a", &[]), "no image");
    assert_refused(resolve("--image shop:", &[]), "not an image's name");
    for (line, reason) in [
        ("--parallelism 0", "1 or more"),
        ("--test-timeout 30", "with its unit"),
        ("--test-timeout 0s", "at least 1s"),
        ("--ttl 1M", "minutes are m"),
        ("--env DEBUG", "a name, = and a value"),
        ("--env TESTJOBS_TEST=x", "set for each test already"),
        ("--limits memory=512MB", "\"512MB\" is not an amount"),
        ("--limits mem=1Gi", "unknown resource \"mem\""),
        ("--label branch=feature/x", "not a label value"),
        ("--label testjobs.dev/run=x", "reserved for testjobs"),
        ("--label job-name=x", "reserved for testjobs or the Job controller"),
        ("--filter (", "unclosed group"),
        ("--batch 10", "--batch needs --framework"),
        ("--batch some", "expected auto"),
        ("--binary /t", "--binary needs --framework"),
        ("--list-arg -m", "--list-arg needs --framework"),
        ("--list-regex x", "--list-regex needs --list-command"),
        ("--list-command 'ls | sort'", "no shell"),
        ("--list-command \"ls 'x\"", "a quote is not closed"),
        ("--list-command ls --test a", "not both"),
        ("--artifacts out", "absolute path"),
        ("--artifacts /", "absolute path"),
        ("--artifacts-image busybox", "needs --artifacts"),
        ("--if-exists resume", "needs --run-id"),
        ("--run-id Shop", "not a valid run id"),
        ("--restricted --run-as-user 0", "does not allow"),
        ("--test ''", "name is empty"),
        ("--test a --test a", "duplicate test \"a\""),
        ("--test a --repeat 1000001", "over the limit of 1000000"),
        ("--tests-from - --pod-template -", "only one file"),
        ("--tests-from @absent", "cannot read absent"),
        ("-- run {test}", "nothing names the tests"),
        ("-- ''", "the command is empty"),
    ] {
        assert_refused(resolve(&format!("--image i {line}"), &[]), reason);
    }
}
