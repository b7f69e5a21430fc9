use serde_json::json;

use super::*;

#[test]
fn a_suite_of_the_first_release_equals_its_flags() {
    let files: [(&str, &[u8]); 2] = [
        ("suite.yaml", include_bytes!("../../../fixtures/suite-v1.yaml")),
        ("list.txt", b"pay::card\n"),
    ];
    let from_flags = flags(
        "--image shop:1 --test cart::empty --test pay::card --skip slow --filter :: --repeat 2 \
         --workdir /app --env MODE=ci --env-from-secret db --requests cpu=0.5,memory=1Gi \
         --limits memory=2Gi --service-account tests --image-pull-secret registry \
         --image-pull-policy IfNotPresent --label team=shop --restricted --run-as-user 1000 \
         --parallelism 8 --batch 1 --test-timeout 5m --start-timeout 2m --run-timeout 1h \
         --retries 1 --infra-retries 2 --max-fail 10 --fail-on-flaky --artifacts out \
         --artifacts-image busybox:1 --keep all --linger 5s --ttl 2h --record-ttl 2d \
         -- ./run-one {test}",
    );
    let request = resolve("-f @suite.yaml", &files).unwrap();
    assert_eq!(request.run_id.as_str(), "nightly");
    assert!(request.results_dir.as_ref().unwrap().is_absolute());
    let mut from_file = Arc::unwrap_or_clone(request.plan(&[]).unwrap());
    // The Secret also holds the value for a test that the suite lists and does not choose.
    assert_eq!(from_file.settings.env_secrets.values.as_deref().unwrap(), [["ci", "10"]]);
    from_file.settings.env_secrets.values = Some([vec!["ci".into()]].into());
    assert_eq!(from_file, *from_flags);
}

#[test]
fn unquoted_numbers_and_booleans_keep_their_spelling() {
    let body = "filter: @0@\nskip: [@1e3@]\ncommand: [@true@, @0x1F@, @1.50@]\nrunId: @0123@\n\
                env: {A: @1.10@, B: @no@, C: @007@, D: @True@, E: @1_000@}\nlabels: {v: @1.20@}\n\
                tests:\n- é0\n- @1.10@\n- @007@\n- @0b1@\n- name: @2.0@\n  command: @yes@\n\
                podTemplate:\n  metadata: {annotations: {a: @on@}}\n  spec:\n    containers:\n    \
                - {name: t, env: [{name: F, value: @5.0@}], resources: {limits: {cpu: @0.50@}}}\n";
    let bare = planned(suite(&body.replace('@', ""), ""));
    assert_eq!(bare, planned(suite(&body.replace('@', "\""), "")));
    assert_eq!(names(&bare), ["é0", "1.10", "007", "0b1", "2.0"]);
    assert_eq!(variable(&container(&bare, 0), "A"), "1.10");
}

#[test]
fn a_suite_gives_the_same_run_however_it_was_saved() {
    let clean = format!("{HEADER}command:\n- sh\n- |\n  a\n  b\ntests:\n- 1.10\n- b\n");
    let read = |text: &str| planned(resolve("-f @s", &[("s", text.as_bytes())]));
    assert_eq!(read(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))), read(&clean));
    assert_eq!(read(&format!("\n---\n{}\n\n", clean.replace("1.10", "1.10  \n"))), read(&clean));
}

#[test]
fn flags_replace_values_and_lists_and_add_to_mappings() {
    let body = "retries: 3\nrestricted: true\nskip: a\nenv: {A: file, B: file}\ntests: [a, b, c]\n";
    let plan = planned(suite(body, "--retries 0 --restricted=false --skip b --env B=flag"));
    assert_eq!((plan.settings.retries, names(&plan)), (0, vec!["a", "c"]));
    let container = container(&plan, 0);
    assert_eq!([variable(&container, "A"), variable(&container, "B")], ["file", "flag"]);
    assert_eq!(container.get("securityContext"), None);
}

#[test]
fn a_test_chosen_by_a_flag_keeps_its_options_from_the_suite() {
    let plan = planned(suite("tests: [a, {name: b, retries: 2}]\n", "--test b"));
    assert_eq!((names(&plan), plan.retries(TestId(0))), (vec!["b"], 2));
}

#[test]
fn a_tests_own_options_win_over_rules_which_win_over_the_suite() {
    let body = "command: run {test}\nenv: {A: suite, B: suite, C: suite}\nlimits: {cpu: 1}\n\
                overrides:\n- {match: ^big, timeout: 1h, env: {B: rule, C: rule}}\n\
                tests:\n- small\n- name: big\n  env: {C: $own}\n  limits: {memory: 4Gi}\n  \
                command: [other, '{test}']\n";
    let plan = planned(suite(body, ""));
    assert_eq!(plan.tests[0].overrides, None);
    assert_eq!(plan.timeout(TestId(1)).as_secs(), 3600);
    let big = container(&plan, 1);
    assert_eq!(["A", "B", "C"].map(|name| variable(&big, name)), ["suite", "rule", "$own"]);
    assert_eq!(big["resources"], json!({"limits": {"cpu": "1", "memory": "4Gi"}}));
    assert_eq!(big["command"], json!(["other", "big"]));
    assert_eq!(container(&plan, 0)["command"], json!(["run", "small"]));
}

#[test]
fn keys_with_nothing_under_them_are_empty() {
    let plan = planned(suite("env:\nskip:\ncommand:\nretries:\npodTemplate:\ntests:\n", ""));
    assert!(plan.tests.is_empty());
    assert_eq!(variable(&container(&planned(suite("env:\n  A:\n", "")), 0), "A"), "");
}

#[test]
fn mistakes_are_reported_with_their_line_and_a_remedy() {
    let bodies = [
        "retrys: 2",
        "test-timeout: 5m",
        "timeout: 5m",
        "tests:\n- a\n- name: b\n  retires: 1",
        "tests:\n- a\n- b\n- name: a",
        "tests:\n- a\n- retries: 1",
        "tests:\n- a\n-\n- b",
        "tests: a",
        "overrides:\n- {match: '(', retries: 1}",
        "keep: faild",
        "keep: sometimes",
        "retries: 1\ntestTimeout: 30",
        "parallelism: 0",
        "retries: many",
        "env:\n- name: A",
        "limits:\n  cpu: 1\n  memory: 1GB",
        "limits:\n  memory:",
        "retries: 1\ncommand: a && b",
        "command: [run, {test}]",
        "image: again",
        "env: {PASSWORD: hunter2}\n\tretries: 1",
        "---\nimage: other",
    ];
    let report = bodies.map(|body| format!("{body}\n=> {}\n", suite(body, "").unwrap_err()));
    insta::assert_snapshot!(report.join("\n"));
}

#[test]
fn a_file_of_another_kind_or_version_is_refused() {
    let read = |text: &str| resolve("-f @s", &[("s", text.as_bytes())]);
    assert_refused(read("apiVersion: batch/v1\nkind: Job\n"), "testjobs.dev/v1");
    assert_refused(read("image: i\n"), "apiVersion");
    assert_refused(read("\n"), "s is empty");
}
