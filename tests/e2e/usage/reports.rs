//! `junit.xml` and `report.html` from a real run. The plugin's own tests open the page in a browser.

use std::fs;
use std::process::Command;

use testjobs_tests::{CommandExt, Namespace};

use super::{RUN, script};

#[test]
fn the_reports_are_valid_whatever_bytes_a_log_holds() {
    let ns = Namespace::new();
    let results = ns.editor().results(RUN);
    let body = r#"printf '\0\1\377\357\277\277\033[31m]]></failure><b>&\033[0m the end\n'
                  test "$TESTJOBS_TEST" = good"#;

    script(ns.editor(), "--test good --test <bad>&\"é --retries 1", body).run().exits(1);

    let read = |xpath: &str| {
        let mut xmllint = Command::new("xmllint");
        xmllint.args(["--xpath", xpath]).arg(results.join("junit.xml")).run().success().text()
    };
    assert_eq!(
        read("concat(/testsuites/@tests, /testsuites/@failures, count(//rerunFailure))"),
        "211"
    );
    assert_eq!(read("string(//testcase[failure]/@name)"), "<bad>&\"é");
    assert!(read("string(//failure)").contains("]]></failure><b>& the end"));

    let page = fs::read_to_string(results.join("report.html")).unwrap();
    assert!(page.contains("the end") && !page.contains("</failure>"));
    let links: Vec<&str> =
        page.split("href=\"./").skip(1).filter_map(|s| s.split('"').next()).collect();
    assert!(links.len() >= 3 && links.iter().all(|link| results.join(link).exists()), "{links:?}");
}
