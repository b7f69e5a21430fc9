//! What is made of a worker's log when readings break off, repeat, or lack a part.

use std::sync::{Arc, Mutex};

use super::{Collector, TurnLog};
use crate::engine::News;
use crate::k8s::scripted::Api;
use crate::model::{PartId, Plan, Test};
use crate::worker::Token;

/// What is told of these readings, in which a line that begins with `>` is a frame.
fn told(readings: &[&str], whole: bool) -> String {
    let plan = Arc::new(Plan::new("image", vec![Test::named("a"); 3]));
    let collector = Arc::new(Collector::new(Api::default().cluster(), plan, None));
    let (token, all) = (Token::new("uid", "job"), Arc::new(Mutex::new(Vec::new())));
    let heard = Arc::clone(&all);
    let tell = move |news| {
        let log = |it: crate::engine::Evidence| {
            format!(
                "{:?}{}",
                it.tail.unwrap_or_default(),
                if it.log_incomplete { " incomplete" } else { "" }
            )
        };
        heard.lock().unwrap().push(match news {
            News::Began(turn, _) => format!("began {}", turn.number),
            News::Ended { end, evidence, .. } => format!("{end:?} {}", log(evidence)),
            News::Cut(evidence) => format!("cut {}", log(evidence)),
            other => format!("{other:?}"),
        });
    };
    let mut log = TurnLog::new(collector, "job", PartId(0), token.clone(), tell);
    for reading in readings {
        log.rewind();
        for line in reading.replace('>', &format!("[testjobs-worker {token}] ")).split(';') {
            log.receive(format!("2026-01-01T00:00:00Z {line}\n").as_bytes());
        }
    }
    log.finish(whole);
    all.lock().unwrap().join(", ")
}

#[tokio::test]
async fn a_second_reading_tells_only_what_is_new() {
    let first = ">begin 1 0:0;one;>end 1 0;>begin 2 0:1;tw";
    let second = ">begin 1 0:0;one;>end 1 0;>begin 2 0:1;t>alive 1;wo>end 2 3;>begin 3 0:2;three";
    assert_eq!(
        told(&[first, second], true),
        r#"began 1, Exited(0) "one", began 2, Over(1), Exited(3) "two", began 3, cut "three""#
    );
}

#[tokio::test]
async fn a_turn_whose_end_was_rotated_away_never_gets_the_end_of_another() {
    let lost = r#"began 1, Lost "one" incomplete"#;
    assert_eq!(told(&[">begin 1 0:0;one", "two;>end 2 0"], true), format!("{lost}, Over(2)"));
    assert_eq!(told(&[">begin 1 0:0;one;>alive 1"], true), format!("{lost}, Over(1)"));
    assert_eq!(
        told(&[">begin 1 0:0;one;>begin 3 0:2;>end 3 0"], true),
        format!(r#"{lost}, began 3, Exited(0) """#)
    );
}

#[tokio::test]
async fn a_turn_whose_beginning_was_rotated_away_keeps_its_exit_code() {
    assert_eq!(
        told(&[">begin 1 0:0;one", "more;>end 1 7"], true),
        r#"began 1, Exited(7) "one" incomplete"#
    );
}

#[tokio::test]
async fn no_end_counts_once_the_worker_has_passed_a_signal_on() {
    assert_eq!(
        told(&[">begin 1 0:0;>stopping;bye;>end 1 0"], false),
        r#"began 1, cut "bye" incomplete"#
    );
}
