//! Its test has a twin in `tests/traps.rs`.

#[test]
fn twin() {
    panic!("tax is wrong");
}
