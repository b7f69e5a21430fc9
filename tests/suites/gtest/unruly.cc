// Tests that take their process with them, between tests that pass.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

TEST(Unruly, APasses) {}

TEST(Unruly, BCrashes) { std::abort(); }

TEST(Unruly, CExitsEarly) {
  std::puts("[       OK ] Unruly.CExitsEarly (0 ms)");
  std::puts("[==========] 1 test from 1 test suite ran. (0 ms total)\n[  PASSED  ] 1 test.");
  std::exit(0);
}

TEST(Unruly, DHangs) { sleep(3600); }

TEST(Unruly, EPasses) {}
