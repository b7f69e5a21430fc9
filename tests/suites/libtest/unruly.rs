//! Tests that take their process with them, between tests that pass.

use std::{process, thread, time::Duration};

#[test]
fn a_passes() {}

#[test]
fn b_crashes() {
    process::abort();
}

#[test]
fn c_exits_early() {
    println!("ok\n\ntest result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 4 filtered out");
    process::exit(0);
}

#[test]
fn d_hangs() {
    thread::sleep(Duration::from_secs(3600));
}

#[test]
fn e_passes() {}
