//! The table of traps.

#[test]
fn crash() {
    std::process::abort();
}

#[test]
fn exit() {
    std::process::exit(0);
}

#[test]
fn hang() {
    loop {
        std::thread::park();
    }
}

#[test]
fn odd_été() {}

#[test]
#[ignore = "waits"]
fn skip() {}

#[test]
fn twin() {}

#[test]
fn pass() {
    print!("no newline");
    eprintln!("{}", "noise ".repeat(300));
}

#[test]
fn pass_not() {
    panic!("tax is wrong");
}

#[test]
fn passes_when_retried() {
    let mark = std::env::temp_dir().join(std::env::var("NEXTEST_RUN_ID").unwrap());
    assert!(std::fs::File::create_new(mark).is_err(), "the first try fails");
}
