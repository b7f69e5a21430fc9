// The table of traps.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

TEST(Trap, Neighbour) {}

TEST(Trap, Skip) { GTEST_SKIP() << "waits"; }

TEST(Trap, Exit) { std::exit(0); }

TEST(Trap, Crash) { std::abort(); }

TEST(Trap, Hang) { pause(); }

struct Before : testing::Test {
  static void SetUpTestSuite() { FAIL() << "no database"; }
};
TEST_F(Before, Adds) {}

struct After : testing::Test {
  static void TearDownTestSuite() { FAIL() << "no database"; }
};
TEST_F(After, Adds) {}

struct Odd : testing::TestWithParam<const char*> {};
TEST_P(Odd, Costs) {}
INSTANTIATE_TEST_SUITE_P(All, Odd, testing::Values("$5 (a+b) [x]"));

TEST(Last, PassNot) { FAIL() << "tax is wrong"; }

TEST(Last, Pass) { std::printf("no newline"); }
