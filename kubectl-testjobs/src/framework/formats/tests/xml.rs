use super::*;

fn of_file(bytes: impl AsRef<[u8]>) -> String {
    describe(&read_file(Format::Junit, bytes.as_ref()))
}

fn of_case(case: &str) -> String {
    of_file(format!("<testsuite><testcase name='a' {case}</testcase></testsuite>"))
}

#[test]
fn a_case_has_the_worst_status_of_its_attributes_and_elements() {
    for (case, expected) in [
        (">", "Passed [a=Passed]"),
        ("status='run' result='completed'>", "Passed [a=Passed]"),
        ("status='run' result='skipped'>", "Skipped [a=Skipped]"),
        ("status='FAILED'>", "Failed [a=Failed] a"),
        ("status='odd'>", r#"Unusable("it gives a case the unknown status \"odd\"")"#),
        ("status='passed'><error message='x'/><skipped message='y'/>", "Failed [a=Failed] a: x"),
        ("><skipped message='y'/><failure>x</failure>", "Failed [a=Failed] a: x"),
        ("><flakyError message='x'><stackTrace>y</stackTrace></flakyError>", "Flaky [a=Flaky]"),
        ("><rerunFailure message='x'/>", "Failed [a=Failed] a: x"),
        ("><system-out><![CDATA[<failure/>]]>\0\x1b & &#0;</system-out>", "Passed [a=Passed]"),
        ("><failure>1 &lt; 2 &#x41;<![CDATA[ <b>]]></failure>", "Failed [a=Failed] a: 1 < 2 A <b>"),
    ] {
        assert_eq!(of_case(case), expected, "{case}");
    }
}

#[test]
fn elements_around_the_cases_can_prevent_a_pass_but_cannot_give_one() {
    let a = "<testcase name='a'/>";
    for (xml, expected) in [
        (
            format!(
                "<testsuites><testsuite name='s'><testsuite name='t'>{a}</testsuite></testsuite></testsuites>"
            ),
            "Passed [t::a=Passed]",
        ),
        (
            format!(
                "<testsuite tests='0'>{a}</testsuite>\n<?xml version='1.0'?><testsuite>{a}</testsuite>"
            ),
            "Passed [a=Passed, a=Passed]",
        ),
        (format!("<testsuite>{a}</testsuite><?xml version='1.0'?>"), "is cut short"),
        (format!("<testsuite>{a}"), "is cut short"),
        (format!("<testsuite>{a}</testsuites>"), "not well-formed"),
        (format!("<testsuite errors='1'>{a}</testsuite>"), "Failed [a=Passed] it counts a failure"),
        (
            format!("<testsuites tests='2'><testsuite>{a}</testsuite></testsuites>"),
            "counts 2 cases and has 1",
        ),
        (
            format!("<testsuite>{a}<error>no db</error></testsuite>"),
            "Failed [a=Passed] an error outside any case: no db",
        ),
        (
            "<testsuite failures='0'><testcase name='a'><failure/></testcase></testsuite>".into(),
            "Failed",
        ),
        ("<testsuite tests='0'/>".into(), "is empty"),
        (" \n".into(), "is empty"),
        ("<project/>".into(), "is not JUnit XML"),
        ("<testsuite>".repeat(101), "over the limit of 100 levels"),
        (format!("<testsuite>{}</testsuite>", a.repeat(100_001)), "over the limit of 100000 cases"),
    ] {
        assert!(of_file(&xml).contains(expected), "{expected}: {}", of_file(&xml));
    }
}

#[test]
fn entities_of_the_document_stay_as_they_are() {
    let xml = "<!DOCTYPE t [<!ENTITY e 'boom'>]><testsuite><testcase name='&e;'/></testsuite>";
    assert_eq!(of_file(xml), "Passed [&e;=Passed]");
}

#[test]
fn any_encoding_gives_the_same_name() {
    let xml =
        "<?xml version='1.0' encoding='ISO-8859-1'?><testsuite><testcase name='é'/></testsuite>";
    let marked = format!("\u{feff}{xml}");
    for bytes in [
        xml.chars().map(|c| u8::try_from(c).unwrap()).collect::<Vec<u8>>(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.clone().into(),
    ] {
        assert_eq!(of_file(bytes), "Passed [é=Passed]");
    }
}

#[test]
fn times_are_read_in_any_locale() {
    for (time, millis) in [
        ("0,25", Some(250)),
        ("1,234.5", Some(1_234_500)),
        ("1.234,5", Some(1_234_500)),
        ("1\u{a0}234,5", Some(1_234_500)),
        ("2.5e-1", Some(250)),
        ("NaN", None),
        ("", None),
    ] {
        let xml = format!("<testsuite><testcase name='a' time='{time}'/></testsuite>");
        let Reported::Ended(report) = read_file(Format::Junit, xml.as_bytes()) else { panic!() };
        assert_eq!(report.duration.map(|it| it.as_millis()), millis, "{time}");
    }
}

#[test]
fn documents_are_found_in_the_output() {
    let xml = "<?xml version='1.0'?><testsuite>\n<testcase name='a'/></testsuite>";
    assert_eq!(of_log("junit", format!("1 < 2{xml}</b>\n{xml}")), "Passed [a=Passed, a=Passed]");
    assert!(of_log("junit", "all passed").contains("is missing"));
    let long = format!("{xml}{}", " ".repeat(32 << 20));
    assert!(of_log("junit", long).contains("over the limit of 32 MiB"));
}

#[test]
fn a_case_that_has_only_a_warning_has_not_run() {
    for (assertions, expected) in [(0, "Skipped [a=Skipped]"), (1, "Passed [a=Passed]")] {
        let case = format!("<testcase name='a' assertions='{assertions}'>");
        let xml =
            format!("<testsuite>{case}<warning>No tests found</warning></testcase></testsuite>");
        assert!(of_log("junit", &xml).starts_with(expected), "{}", of_log("junit", &xml));
    }
}
