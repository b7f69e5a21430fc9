use serde_json::json;

use super::*;

fn list(content: &[u8]) -> Result<Request, String> {
    resolve("--image i --tests-from @list.txt", &[("list.txt", content)])
}

#[test]
fn a_list_gives_the_same_run_however_it_was_saved() {
    let clean = planned(list("a b\n#é\n007\n".as_bytes()));
    assert_eq!(names(&clean), ["a b", "#é", "007"]);
    let utf16 = "\u{feff}a b\r\n#é\r\n007\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(planned(list(&utf16.collect::<Vec<u8>>())), clean);
    for saved in [
        "\u{feff}a b\r\n#é\r\n007\r\n",
        "\n\na b  \n \t\n  #é\t\n007",
        "a b\r#é\r007\r",
        "\u{feff}a b\n\u{feff}#é\n007\n",
    ] {
        assert_eq!(planned(list(saved.as_bytes())), clean, "{saved:?}");
    }
}

#[test]
fn an_empty_list_is_a_run_of_no_tests() {
    assert!(planned(list(b"\r\n")).tests.is_empty());
}

#[test]
fn a_bad_list_is_refused_with_the_line() {
    assert_refused(
        list(b"a\r\n\r\nb\r\na \r\n"),
        "list.txt:4: duplicate test \"a\", first on line 1",
    );
    assert_refused(list(b"a\nb\0c\n"), "list.txt:2: a test's name contains a NUL");
    assert_refused(list(b"caf\xe9\n"), "list.txt must be saved as UTF-8");
    assert_refused(list(&vec![b'a'; 70_000]), "over the limit of 64 KiB");
    assert_refused(resolve("--image i --tests-from /dev/zero", &[]), "over the limit of 32 MiB");
}

#[test]
fn filters_choose_and_skips_remove() {
    let line = "--image i --test cart::a --test cart::slow --test pay::b --test x \
                --filter ^cart --filter pay --skip slow";
    assert_eq!(names(&flags(line)), ["cart::a", "pay::b"]);
}

#[test]
fn every_test_runs_once_before_any_test_repeats() {
    let plan = flags("--image i --test a --test b --repeat 3");
    let order: Vec<_> = plan.tests.iter().map(|t| format!("{}{}", t.name, t.iteration)).collect();
    assert_eq!(order, ["a1", "b1", "a2", "b2", "a3", "b3"]);
}

#[test]
fn a_list_command_runs_as_written_in_the_tests_pod() {
    let line = "--image i --env A=1 --retries 2 --artifacts /out --test-timeout 2s \
                --list-command \"find '{test} $(A)'\" -- run {test}";
    let request = resolve(line, &[]).unwrap();
    let listing = request.discovery().unwrap();
    let container = container(&listing, 0);
    assert_eq!(container["command"], json!(["find", "{test} $$(A)"]));
    assert_eq!(variable(&container, "A"), "1");
    assert_eq!(listing.parts[0].template["spec"]["containers"].as_array().unwrap().len(), 1);
    assert_eq!((&listing.parts[0].artifacts, listing.settings.retries), (&None, 0));
    assert_eq!(listing.settings.test_timeout.as_secs(), 600);
    assert_eq!(names(&request.plan(&["a\r\n\nb\n".into()]).unwrap()), ["a", "b"]);
}

#[test]
fn a_list_regex_picks_lines_and_their_first_group() {
    let found = |regex: &str| {
        let request = resolve(&format!("--image i --list-command ls --list-regex '{regex}'"), &[]);
        request.unwrap().plan(&["warning: x\n  a: test\r\n  b: test\n".into()]).unwrap()
    };
    assert_eq!(names(&found("^  (.*): test$")), ["a", "b"]);
    assert_eq!(names(&found("test$")), ["a: test", "b: test"]);
}

#[test]
fn timings_of_the_first_release_open() {
    let files = [("run.json", &include_bytes!("../../../fixtures/run-v1.json")[..])];
    let line = "--image i --timings @run.json --test cart::checkout --test cart::empty \
                --test search::index --test new";
    let plan = planned(resolve(line, &files));
    let expected: Vec<_> = plan.tests.iter().map(|test| test.expected_seconds).collect();
    // The third test did not finish in the earlier run, so its duration is not used.
    assert_eq!(expected, [Some(4.0), Some(1.25), None, None]);
}

#[test]
fn missing_timings_are_a_warning_and_a_file_of_another_kind_is_an_error() {
    let request = resolve("--image i --timings @run.json", &[]).unwrap();
    assert!(request.warnings[0].contains("there is no"), "{:?}", request.warnings);
    let wrong = resolve("--image i --timings @junit.xml", &[("junit.xml", b"<testsuites/>")]);
    assert_refused(wrong, "junit.xml is not a run.json");
}

#[test]
fn timings_that_are_empty_or_truncated_anywhere_are_a_warning() {
    let whole = r#"{"apiVersion": "testjobs.dev/v1", "id": null, "kept": [true, false, -1e3],
        "tests": [{"name": "é\u00e9", "verdict": "passed", "durationSeconds": 1.5}]}"#;
    let read = |text: &[u8]| {
        resolve("--image i --test éé --timings @run.json", &[("run.json", text)]).unwrap()
    };
    let expected_seconds = |request| planned(Ok(request)).tests[0].expected_seconds;
    for length in 0..whole.len() {
        let request = read(&whole.as_bytes()[..length]);
        assert!(request.warnings[0].contains("run.json is empty or truncated"), "at {length}");
        assert_eq!(expected_seconds(request), None);
    }
    assert_eq!(expected_seconds(read(whole.as_bytes())), Some(1.5));
}
