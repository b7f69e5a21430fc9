use serde_json::json;

use super::*;

const SCRIPT: &str = "/testjobs-report/hand-over.sh";

#[test]
fn report_files_wrap_the_command_and_a_name_stays_text_in_the_glob() {
    let plan = flags("--image i --report 'junit:out/{test}*.xml' --test 'a[$1]*' -- t {test}");
    let expected = json!(["sh", SCRIPT, "out/a[[]$$1][*]*.xml", "t", "a[$$1]*"]);
    assert_eq!(container(&plan, 0)["command"], expected);
}

#[test]
fn a_report_in_the_output_leaves_the_command_or_the_entrypoint_alone() {
    assert_eq!(container(&flags("--image i --report tap -- t"), 0)["command"], json!(["t"]));
    assert_eq!(container(&flags("--image i --report tap"), 0).get("command"), None);
}

#[test]
fn the_templates_command_and_a_tests_own_are_wrapped_too() {
    let body = "report: tap:r\ntests: [a, {name: b, command: [own, '{test}']}]\npodTemplate:\n  \
                spec: {containers: [{name: t, command: [run], args: ['{test}']}]}\n";
    let plan = planned(suite(body, ""));
    assert_eq!(container(&plan, 0)["command"], json!(["sh", SCRIPT, "r", "run"]));
    assert_eq!(container(&plan, 0)["args"], json!(["a"]));
    assert_eq!(container(&plan, 1)["command"], json!(["sh", SCRIPT, "r", "own", "b"]));
}

#[test]
fn a_report_that_cannot_work_is_refused() {
    for (line, reason) in [
        ("--report xml -- t", "expected junit or tap"),
        ("--report junit: -- t", "expected files after the colon"),
        ("--report junit:a**.xml -- t", "for whole folders"),
        ("--report junit:{a,b}.xml -- t", "no other braces"),
        ("--report junit:a.xml", "cannot use the image's entrypoint"),
        ("--report tap --framework go", "either --framework"),
        ("--report tap --batch 2 -- t", "--batch needs --framework"),
        ("--report tap -- t {test}", "nothing names the tests"),
    ] {
        assert_refused(resolve(&format!("--image i {line}"), &[]), reason);
    }
}
