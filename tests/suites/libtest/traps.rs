//! The table of traps. Tests run in the order of their names.

#[test]
fn a_neighbour() {}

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
fn z_pass() {
    print!("no newline");
}

#[test]
fn z_pass_not() {
    panic!("tax is wrong");
}
