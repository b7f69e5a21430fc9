//! A test with the same name as one in cart.

#[test]
fn total() {
    panic!("out of stock");
}
