//! Every outcome that libtest knows, and names that are hard to select.

use std::io::{Write, stdout};

#[test]
fn total() {}

#[test]
fn total_with_tax() {
    println!("successes:\n    total_with_tax\n");
    assert_eq!(2 + 2, 5, "tax is missing");
}

#[test]
#[ignore = "not today"]
fn skipped() {}

#[test]
#[should_panic]
fn panics_as_it_should() {
    panic!("on purpose");
}

#[test]
#[should_panic]
fn fails_to_panic() {}

#[test]
fn returns_an_error() -> Result<(), String> {
    Err("no database".into())
}

#[test]
fn writes_past_the_capture() {
    write!(stdout(), "FAILED\ntest total ... FAILED\nfailures:\n    total\nno newline").unwrap();
}

mod größe {
    #[test]
    fn r#match() {}
}
