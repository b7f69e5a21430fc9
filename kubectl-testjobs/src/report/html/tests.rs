use serde_json::{Value, json};

use super::browser::Browser;
use super::samples::{case, failure, large_run, red_run, run_of, run_on_workers, test};
use super::*;
use crate::model::{Attempt, Reason, TestResult};
use crate::report::markup::sample_run;

/// The names of the visible tests, from top to bottom.
fn visible(browser: &mut Browser) -> Value {
    browser.evaluate(
        "[...document.querySelectorAll('.name')]
            .filter(name => name.checkVisibility()).map(name => name.firstChild.data.trim())",
    )
}

fn text(browser: &mut Browser) -> String {
    browser.evaluate("document.body.innerText").as_str().unwrap().into()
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
    let markup = "</noscript><!----></pre></title></script><img src=x onerror=\"alert(1)\"><!--'";
    let mut run = large_run(400);
    let test = &mut run.tests.to_mut()[1];
    test.name = markup.into();
    test.attempts[1].log_tail = Some(format!("\x1b[31mred\x1b[0m\0{markup}"));
    test.attempts[1].log = Some("javascript:a#b".into());
    test.attempts[0].log = None;
    (test.part, test.message) = (Some(markup.into()), Some(markup.into()));
    test.cases = [Verdict::Failed, Verdict::Passed].map(|it| case(markup, it, Some(markup))).into();
    // Add a copy that lands among the rows which the script builds.
    let later = TestResult { verdict: Some(Verdict::Skipped), ..test.clone() };
    run.tests.to_mut().push(later);
    let mut browser = Browser::start();
    browser.open(&run);
    browser.search("</noscript><!----></pre>");
    assert_eq!(visible(&mut browser), json!([markup, markup]));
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
}

#[test]
fn in_a_browser_a_link_from_another_run_opens_its_row_however_far_down() {
    let mut browser = Browser::start();
    let mut earlier = red_run(1000);
    earlier.tests.to_mut().retain(|test| test.name == "web::bulk::case_987");
    earlier.id = "another".into();
    browser.open(&earlier);
    let link = browser.evaluate("document.querySelector('.links a:last-child').hash");
    browser.open_with(&red_run(1000), "", link.as_str().unwrap());
    let row = "(row => [row.open, row.querySelector('.name').firstChild.data.trim(),
        row.getBoundingClientRect().top >= 0 && row.getBoundingClientRect().top < innerHeight])
        (document.activeElement.closest('.test'))";
    assert_eq!(browser.evaluate(row), json!([true, "web::bulk::case_987", true]));

    // Follow a link to a row that the search hides.
    browser.search("case_5");
    browser.evaluate("document.querySelector('#flaky .title').click()");
    assert_eq!(browser.evaluate(row), json!([true, "web::pay::card", true]));

    browser.open_with(&sample_run(), "", link.as_str().unwrap());
    assert!(text(&mut browser).contains("The linked test is not in this run"));
}

#[test]
fn in_a_browser_the_keyboard_reaches_kinds_search_filters_and_rows() {
    let mut browser = Browser::start();
    browser.open(&red_run(9));
    browser.tab_to(".kind button");
    browser.press("Enter", '\r');
    assert_eq!(visible(&mut browser).as_array().unwrap().len(), 7);
    browser.tab_to("#clear");
    browser.press("Enter", '\r');
    browser.tab_to("button.flaky");
    browser.press(" ", ' ');
    assert_eq!(visible(&mut browser), json!(["web::pay::card"]));
    browser.tab_to(".test summary");
    browser.press("Enter", '\r');
    assert!(text(&mut browser).contains("Attempt 2"));
    let logs =
        "new Set([...document.querySelectorAll('.links [href^=\"./\"]')].map(a => a.href)).size";
    assert_eq!(browser.evaluate(logs), 2);
    browser.press("/", '/');
    assert_eq!(
        browser.evaluate("document.activeElement.id + document.activeElement.value"),
        "search"
    );
    browser.evaluate("document.getElementById('clear').click()");

    browser.search("<12> &");
    assert_eq!(visible(&mut browser), json!(["web::bulk::case_5"]));
    assert!(text(&mut browser).contains("holds <12> & more"));
    browser.search("db=postgres 10.0.0.3");
    assert_eq!(visible(&mut browser), json!(["api[db=postgres]::orders/3.test.js"]));
    browser.search(" ");
    browser.tab_to("#part");
    browser.press("a", 'a');
    assert_eq!(visible(&mut browser).as_array().unwrap().len(), 7);
}

#[test]
fn in_a_browser_the_first_screen_says_why_at_any_width_and_all_has_contrast() {
    let mut browser = Browser::start();
    let mut run = red_run(3);
    run.tests.to_mut()[1].name = "long".repeat(100);
    browser.open(&run);
    for (width, height) in [(1280, 720), (320, 640)] {
        browser.resize(width, height);
        let first = "(kind => [kind.querySelector('summary').textContent,
            kind.querySelector('.title').getBoundingClientRect().bottom < innerHeight])
            (document.querySelector('.kind'))";
        let headline = "7 failed connect ECONNREFUSED 10.0.0.0:5432 only in api[db=postgres]";
        assert_eq!(browser.evaluate(first), json!([headline, true]), "{width}");
    }
    browser.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)");
    let fits = "(page => page.scrollWidth <= page.clientWidth)(document.documentElement)";
    assert_eq!(browser.evaluate(fits), true);
    for scheme in ["light", "dark"] {
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        browser.call("Emulation.setEmulatedMedia", &media);
        let found = browser.evaluate(include_str!("contrast.js"));
        assert!(found["checked"].as_u64().unwrap() > 100, "{found}");
        assert_eq!(found["faint"], json!([]), "{scheme}");
    }
}

#[test]
fn in_a_browser_every_row_can_be_read_without_scripts_or_styles() {
    let mut browser = Browser::start();
    browser.call("Emulation.setScriptExecutionDisabled", &json!({"value": true}));
    // This is Jenkins' policy. Its `sandbox` directive turns scripts off, but only a header can set
    // that directive.
    let jenkins = r#"<meta http-equiv="Content-Security-Policy"
        content="default-src 'none'; img-src 'self'; style-src 'self'">"#;
    let run = red_run(400);
    for head in ["", jenkins] {
        browser.open_with(&run, head, "");
        assert_eq!(visible(&mut browser).as_array().unwrap().len(), run.tests.len());
        let page = text(&mut browser);
        for expected in ["ECONNREFUSED", "loading <catalogue> & prices", "--parallelism"] {
            assert!(page.contains(expected), "{expected:?} is not in {page}");
        }
        let dead = "[...document.querySelectorAll('button, input, select')]
            .filter(it => it.checkVisibility()).length + [...document.querySelectorAll('[href^=\"#\"]')]
            .filter(it => !document.querySelector(it.getAttribute('href'))).length";
        assert_eq!(browser.evaluate(dead), 0);
    }
}

#[test]
fn failures_are_alike_but_for_numbers_and_their_own_names() {
    let reported = |name, message| failure(name, Reason::TestFailed, message, name);
    let exited = |name, message, tail| failure(name, Reason::ExitCode, message, tail);
    let tests = [
        reported("a", "no route to 10.0.0.1 at 0x7fa3\n    at save (cart.js)"),
        reported("b", "no route to 10.0.0.22 at 0x11bc"),
        reported("c", "no such table"),
        exited("d/x", "exited with code 1", "d/x: disk full after 3s"),
        exited("e", "exited with code 1", "e: disk full after 41s"),
        exited("f", "exited with code 1", "f: wrong total"),
        exited("g", "exited with code 2", "g: wrong total"),
    ];
    let tests: Vec<_> = tests.into_iter().enumerate().collect();
    let kinds = Kind::all(&tests);
    let members: Vec<&[usize]> = kinds.iter().map(|kind| &kind.tests[..]).collect();
    assert_eq!(members, [&[0, 1][..], &[3, 4], &[2], &[5], &[6]]);
    assert_eq!(kinds[0].difference(&tests[1].1), "no route to 10.0.0.22 at 0x11bc");
    assert_eq!(kinds[1].evidence.headline(), "exited with code 1: d/x: disk full after 3s");
}

#[test]
fn a_batch_that_timed_out_is_named_for_the_test_that_was_running() {
    for (verdict, reason) in
        [(Verdict::Timeout, Reason::Timeout), (Verdict::Error, Reason::Unfinished)]
    {
        let members =
            [("failed", Verdict::Failed), ("unreached", Verdict::Error), ("hung", verdict)];
        let mut run = run_of(members.map(|(name, it)| test(name, "job", it, [0, 2, 62])).into());
        run.tests.to_mut()[2].attempts[0].reason = Some(reason);
        let page = Page::of(&run, &[]);
        assert_eq!(
            page.tooltip(page.timeline.as_ref().unwrap().stopped_batches()[0]),
            "hung was running when its batch of 3 timed out (starting 2s, testing 1m)"
        );
    }
}

#[test]
fn the_advice_names_the_flag_for_what_took_the_time() {
    let flags = |last: Verdict, jobs: &[[i64; 3]]| {
        let job = |(n, times): (usize, &[i64; 3])| {
            let verdict = if n + 1 == jobs.len() { last } else { Verdict::Passed };
            test("a", &n.to_string(), verdict, *times)
        };
        let run = run_of(jobs.iter().enumerate().map(job).collect());
        Page::of(&run, &[]).advice().iter().map(|it| it.flag).collect::<Vec<_>>().join(", ")
    };
    let passed = |jobs: &[[i64; 3]]| flags(Verdict::Passed, jobs);
    assert_eq!(passed(&[[0, 4, 5], [5, 9, 10], [10, 14, 15]]), "--batch auto, --parallelism");
    assert_eq!(passed(&[[0, 1, 20], [20, 21, 40]]), "--parallelism");
    assert_eq!(passed(&[[0, 50, 60], [0, 50, 60]]), "--requests");
    assert_eq!(passed(&[[0, 1, 10], [0, 1, 10], [10, 11, 100]]), "--timings");
    assert_eq!(flags(Verdict::Timeout, &[[0, 1, 10], [0, 1, 600]]), "--test-timeout");
    assert_eq!(passed(&[[30, 31, 60], [30, 31, 60]]), "");
}

#[test]
fn the_timeline_accounts_for_each_job_once() {
    let mut run = sample_run();
    // Pretend that the first test ran in a batch with the second test.
    run.tests.to_mut()[0].attempts[0] =
        Attempt { verdict: Some(Verdict::Passed), ..run.tests.at(1).attempts[0].clone() };
    let timeline = Timeline::of(&run).unwrap();
    let batch = &timeline.bars[0];
    assert_eq!((timeline.bars.len(), batch.batched, batch.test), (7, 1, 1));
    let totals = [timeline.seconds, timeline.starting_seconds(), timeline.testing_seconds()];
    assert_eq!(totals.map(duration), ["36s", "15s", "48s"]);
}

#[test]
fn a_run_in_which_nothing_started_has_a_report() {
    let mut run = sample_run();
    run.tests.to_mut().iter_mut().for_each(|test| test.attempts.clear());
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

#[test]
fn in_a_browser_a_run_on_workers_says_where_its_time_went_and_what_to_do() {
    let mut browser = Browser::start();
    browser.open(&run_on_workers());
    let page = text(&mut browser);
    for expected in [
        "4 Jobs, up to 2 at once",
        "hangs timed out, and its 3 attempts took 47s of the run's 53s.",
        "median 1s, longest 2s",
        "10s in all",
        "debug shop-7k2xq short_10",
        "250ms",
        "worker's log",
    ] {
        assert!(page.contains(expected), "{expected:?} is not in {page}");
    }
    let excerpt = browser.evaluate("document.querySelector('.kind.failed pre').textContent");
    let excerpt = excerpt.as_str().unwrap();
    assert!(
        excerpt.starts_with(">       assert cart") && excerpt.ends_with("line 11"),
        "{excerpt}"
    );

    let opened =
        "document.activeElement.closest('.test').querySelector('.name').firstChild.data.trim()";
    browser.evaluate("document.querySelector('.chart').scrollIntoView()");
    browser.click(".bar.failed");
    assert_eq!(browser.evaluate(opened), "short_10");
    browser.open(&run_on_workers());
    browser.tab_to(".bar.timeout");
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "hangs");
    browser.press("Enter", '\r');
    assert_eq!(browser.evaluate(opened), "hangs");

    browser.resize(360, 640);
    let least = "Math.min(...[...document.querySelectorAll('a[href^=\"./\"]')].filter(it => it.checkVisibility())
        .flatMap(it => [it.offsetWidth, it.offsetHeight]))";
    assert_eq!(browser.evaluate(least), 44);
}

#[test]
fn in_a_browser_the_filters_stay_in_place_and_agree_with_the_list() {
    let mut browser = Browser::start();
    browser.open(&red_run(100));
    for scroll in [
        "document.getElementById('all').scrollIntoView({block: 'start'}); scrollBy(0, -300)",
        "scrollBy(0, 2000)",
    ] {
        browser.evaluate(scroll);
        let before = browser.middle_of("button.skipped");
        browser.click("button.skipped");
        assert_eq!(visible(&mut browser), json!(["web::pay::wallet"]));
        assert_eq!(browser.middle_of("button.skipped"), before, "{scroll}");
        browser.click("button.skipped");
    }

    browser.search("pay::");
    browser.evaluate("document.querySelector('button.skipped').click()");
    browser.reload();
    assert_eq!(visible(&mut browser), json!(["web::pay::wallet"]));
    assert_eq!(browser.evaluate("document.getElementById('search').value"), "pay::");

    browser.evaluate("document.querySelector('.kind .title').click()");
    assert_eq!(visible(&mut browser).as_array().unwrap().len(), 114);
    assert!(text(&mut browser).contains("Showing 114 of 114"));
    assert_eq!(browser.evaluate("document.querySelectorAll('[aria-pressed=true]').length"), 0);
    browser.evaluate(
        "new Promise(done => (addEventListener('popstate', () => done()), history.back()))",
    );
    assert_eq!(visible(&mut browser), json!(["web::pay::wallet"]));
}
