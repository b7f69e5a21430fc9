//! Tests for parsing a worker's log when readings break off, repeat, or miss a part.

use std::sync::{Arc, Mutex};

use super::{Collector, WorkerLogParser};
use crate::engine::WorkerEvent;
use crate::k8s::scripted::Api;
use crate::model::{FrameworkConfig, PartId, Plan, Test};
use crate::worker::Token;

/// The events for these readings. A `;` separates lines, and a `>` starts a frame.
fn emitted(readings: &[&str], whole: bool) -> String {
    emitted_in(Plan::new("image", vec![Test::named("a"); 3]), readings, whole)
}

/// Each line gets a timestamp one second after the previous line's.
fn emitted_in(plan: Plan, readings: &[&str], whole: bool) -> String {
    let (plan, mut second) = (Arc::new(plan), 0);
    let collector = Arc::new(Collector::new(Api::default().cluster(), plan, None));
    let (token, all) = (Token::new("uid", "job"), Arc::new(Mutex::new(Vec::new())));
    let events = Arc::clone(&all);
    let emit = move |event| {
        let log = |it: crate::engine::Evidence| {
            format!(
                "{:?}{}",
                it.tail.unwrap_or_default(),
                if it.log_incomplete { " incomplete" } else { "" }
            )
        };
        events.lock().unwrap().push(match event {
            WorkerEvent::Began(assignment, _) => format!("began {}", assignment.number),
            WorkerEvent::Ended { end, nothing_pending: true, .. } => format!("{end:?} clear"),
            WorkerEvent::Progress(at) => format!("progress {}", at.as_second()),
            WorkerEvent::Failed(assignment, end) => format!("failed {} {end:?}", assignment.number),
            WorkerEvent::Ended { end, evidence, .. } => format!("{end:?} {}", log(evidence)),
            WorkerEvent::Cut(evidence) => format!("cut {}", log(evidence)),
            other => format!("{other:?}"),
        });
    };
    let mut log = WorkerLogParser::new(collector, "job", PartId(0), token.clone(), Box::new(emit));
    for reading in readings {
        log.rewind();
        for line in reading.replace('>', &format!("[testjobs {token}] ")).split(';') {
            second += 1;
            log.receive(format!("1970-01-01T00:00:{second:02}Z {line}\n").as_bytes());
        }
    }
    log.finish(whole);
    all.lock().unwrap().join(", ")
}

#[tokio::test]
async fn a_second_reading_emits_only_new_events() {
    let first = ">begin 1 0:0;one;>end 1 0;>begin 2 0:1;tw";
    let second = ">begin 1 0:0;one;>end 1 0;>begin 2 0:1;t>alive 1;wo>end 2 3;>begin 3 0:2;three";
    assert_eq!(
        emitted(&[first, second], true),
        r#"began 1, Exited(0) "one", began 2, Over(1), Exited(3) "two", began 3, cut "three""#
    );
}

#[tokio::test]
async fn an_assignment_whose_end_was_rotated_away_never_gets_another_assignments_end() {
    let lost = r#"began 1, Lost "one" incomplete"#;
    assert_eq!(emitted(&[">begin 1 0:0;one", "two;>end 2 0"], true), lost);
    assert_eq!(emitted(&[">begin 1 0:0;one;>alive 1"], true), format!("{lost}, Over(1)"));
    assert_eq!(
        emitted(&[">begin 1 0:0;one;>begin 3 0:2;>end 3 0"], true),
        format!(r#"{lost}, began 3, Exited(0) """#)
    );
}

#[tokio::test]
async fn an_assignment_whose_beginning_was_rotated_away_keeps_its_exit_code() {
    assert_eq!(
        emitted(&[">begin 1 0:0;one", "more;>end 1 7"], true),
        r#"began 1, Exited(7) "one" incomplete"#
    );
}

#[tokio::test]
async fn no_end_counts_once_the_worker_has_passed_a_signal_on() {
    assert_eq!(
        emitted(&[">begin 1 0:0;>stopping;bye;>end 1 0"], false),
        r#"began 1, cut "bye" incomplete"#
    );
}

#[tokio::test]
async fn a_failure_is_emitted_once_whichever_of_its_frames_the_log_has_lost() {
    let again = ">failed 1 7 0:0;>alive 2 1";
    for (readings, expected) in [
        (
            &[">begin 1 0:0;>failed 1 7 0:0;>end 1 7 clear", again][..],
            "began 1, Exited(7) clear, Over(2)",
        ),
        (&["loud;>failed 1 7 0:0;>end 1 7", again], "failed 1 Exited(7), Over(2)"),
        (&[">end 2 0", again, again], "failed 1 Exited(7), Over(2), Over(2)"),
        (
            &[">begin 1 0:0;one", ">end 2 0", again],
            r#"began 1, Exited(7) "one" incomplete, Over(2)"#,
        ),
        (&[">begin 1 0:0;one", ">failed 1 7 0:0"], r#"began 1, Exited(7) "one" incomplete"#),
        (
            &[">begin 1 0:0", ">begin 2 0:1;>end 2 0 clear", again],
            r#"began 1, Lost "" incomplete, began 2, Exited(0) clear, failed 1 Exited(7), Over(2)"#,
        ),
        (&[">stopping;>failed 1 7 0:0"], ""),
    ] {
        assert_eq!(emitted(readings, true), expected, "{readings:?}");
    }
}

#[tokio::test]
async fn no_assignment_is_over_until_all_repeated_failures_have_been_read() {
    let log = ">failed 2 1 0:1;>alive 2 2;>failed 1 oom 0:0;>failed 2 1 0:1;>alive 2 2";
    assert_eq!(emitted(&[log], true), "failed 2 Exited(1), failed 1 OutOfMemory, Over(2)");
}

#[tokio::test]
async fn an_assignment_of_several_tests_reports_progress_even_after_a_gap() {
    let mut plan = Plan::new("image", ["TestA", "TestB"].map(Test::named).into());
    plan.parts[0].framework = Some(FrameworkConfig::new("go"));
    let first = ">begin 1 0:0,1;\x16=== RUN   TestA;output";
    let second = "output;\x16--- PASS: TestA (4s);>end 1 0 clear";
    assert_eq!(
        emitted_in(plan, &[first, second], true),
        "began 1, progress 2, progress 5, Exited(0) clear"
    );
}

#[tokio::test]
async fn a_hang_that_the_worker_gave_up_on_counts_even_if_its_beginning_was_rotated_away() {
    let end = "loud;>failed 1 timeout 0:0;>leaving";
    assert_eq!(emitted(&[end, end], true), "failed 1 Exited(124), Leaving, Leaving");
    assert_eq!(emitted(&[&format!(">begin 1 0:0;{end}")], true), r#"began 1, Leaving, cut "loud""#);
}
