use jiff::ToSpan;
use serde_json::{Value, json};

use super::browser::Browser;
use super::*;
use crate::report::markup::sample_run;

/// The names of the tests that can be seen, from the top.
fn visible(browser: &mut Browser) -> Value {
    browser.evaluate(
        "[...document.querySelectorAll('.name')]
            .filter(name => name.checkVisibility()).map(name => name.firstChild.data.trim())",
    )
}

fn text(browser: &mut Browser) -> String {
    browser.evaluate("document.body.innerText").as_str().unwrap().into()
}

/// The sample run, and after it `count` tests that pass, 50 at a time.
fn large_run(count: i64) -> Run {
    let mut run = sample_run();
    let (start, passed) = (run.finished_at.unwrap(), run.tests[0].clone());
    run.tests.extend((0..count).map(|n| {
        let created = start + (n / 50 * 5).seconds();
        let attempt = Attempt {
            job: Some(format!("job-{n}")),
            created_at: Some(created),
            started_at: Some(created + 2.seconds()),
            finished_at: Some(created + (3 + n % 3).seconds()),
            ..passed.attempts[0].clone()
        };
        TestResult { name: format!("bulk::case_{n}"), attempts: vec![attempt], ..passed.clone() }
    }));
    run
}

#[test]
fn in_a_browser_failures_come_first_with_their_logs_and_nothing_is_fetched() {
    let mut browser = Browser::start();
    browser.open(&sample_run());
    let order = json!([
        "cart::checkout",
        "pay::refund",
        "search::index",
        "pay::card",
        "search::query",
        "cart::empty",
        "pay::wallet",
    ]);
    assert_eq!(visible(&mut browser), order);
    let page = text(&mut browser);
    for expected in ["loading <catalogue> & prices", "the log is incomplete", "8 Jobs, up to 3"] {
        assert!(page.contains(expected), "{expected:?} is not in {page}");
    }
    assert_eq!(browser.events("Network.requestWillBeSent").len(), 1);
    assert_eq!(browser.events("Runtime.exceptionThrown"), [] as [&Value; 0]);
    assert_eq!(browser.events("Log.entryAdded"), [] as [&Value; 0]);

    browser.search("BANK waiting");
    assert_eq!(visible(&mut browser), json!(["pay::refund"]));
    browser.search("pay::");
    browser.evaluate("document.querySelector('button.flaky').click()");
    assert_eq!(visible(&mut browser), json!(["pay::card"]));
}

#[test]
fn in_a_browser_names_and_logs_stay_text() {
    let markup = "</pre></title></script><img src=x onerror=\"document.title=1\"><!--'";
    let mut run = sample_run();
    let test = &mut run.tests[1];
    test.name = markup.into();
    test.attempts[1].log_tail = Some(format!("\x1b[31mred\x1b[0m\0{markup}"));
    test.attempts[1].log = Some("javascript:a#b".into());
    let mut browser = Browser::start();
    browser.open(&run);
    assert_eq!(visible(&mut browser)[0], markup);
    assert!(text(&mut browser).contains(&format!("\nred{markup}")));
    assert_eq!(browser.evaluate("document.querySelectorAll('img').length"), 0);
    let link = browser.evaluate("document.querySelector('.test a').getAttribute('href')");
    assert_eq!(link, "./javascript%3Aa%23b");
}

#[test]
fn in_a_browser_ten_thousand_tests_are_searched_but_not_laid_out() {
    let mut browser = Browser::start();
    browser.open(&large_run(10_000));
    assert_eq!(visible(&mut browser).as_array().unwrap().len(), SHOWN);
    browser.evaluate("document.getElementById('more').click()");
    assert!(text(&mut browser).contains("Showing 600 of 10007"));
    browser.search("case_9876");
    assert_eq!(visible(&mut browser), json!(["bulk::case_9876"]));

    // As a click on the timeline does.
    browser.evaluate("new Promise(done => { onhashchange = () => done(); location = '#test-7' })");
    assert_eq!(visible(&mut browser), json!(["bulk::case_0", "bulk::case_9876"]));
}

#[test]
fn the_timeline_accounts_for_each_job_once() {
    let mut run = sample_run();
    // As if the first test had been in a batch with the second.
    run.tests[0].attempts[0] =
        Attempt { verdict: Some(Verdict::Passed), ..run.tests[1].attempts[0].clone() };
    let timeline = Timeline::of(&run).unwrap();
    let batch = &timeline.bars[0];
    assert_eq!((timeline.bars.len(), batch.batched, batch.test), (7, 1, 1));
    let totals = [timeline.seconds, timeline.starting_seconds(), timeline.running_seconds()];
    assert_eq!(totals.map(duration), ["36s", "15s", "48s"]);
}

#[test]
fn a_run_in_which_nothing_started_has_a_report() {
    let mut run = sample_run();
    run.tests.iter_mut().for_each(|test| test.attempts.clear());
    let mut page = Vec::new();
    write(&run, &mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    assert!(page.contains("cart::checkout") && !page.contains("<svg"));
}

#[test]
fn a_problem_is_shown_with_its_log() {
    let mut page = Vec::new();
    write(&crate::report::markup::run_with_a_problem(3), &mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    assert!(
        page.contains("Crashed: exit &#60;139&#62;") && page.contains("./logs/b.log"),
        "{page}"
    );
}

#[test]
fn durations_are_short() {
    let said = [0.0, 0.34, 4.25, 59.7, 185.0, 3600.0, 7384.0].map(duration);
    assert_eq!(said, ["0s", "340ms", "4.3s", "1m", "3m 5s", "1h", "2h 3m"]);
}
