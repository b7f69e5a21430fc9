// A test with the same name as one in cart.
#include <gtest/gtest.h>

TEST(Cart, Total) { FAIL() << "out of stock"; }
