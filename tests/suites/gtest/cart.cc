// Every outcome that GoogleTest knows, and names that are hard to select.
#include <gtest/gtest.h>

#include <cstdio>
#include <string>

TEST(Cart, Total) {}

TEST(Cart, TotalWithTax) {
  std::puts("[       OK ] Cart.TotalWithTax (0 ms)");
  FAIL() << "tax is missing";
}

TEST(Cart, Skipped) { GTEST_SKIP() << "not today"; }

TEST(Cart, DISABLED_Old) {}

TEST(Cart, ImitatesAFailure) { std::printf("[  FAILED  ] Cart.Total (0 ms)\nno newline"); }

struct BadSetUp : testing::Test {
  static void SetUpTestSuite() { FAIL() << "no database"; }
};
TEST_F(BadSetUp, Query) {}

struct BadTearDown : testing::Test {
  static void TearDownTestSuite() { FAIL() << "still connected"; }
};
TEST_F(BadTearDown, Query) {}

struct Sizes : testing::TestWithParam<std::string> {};
TEST_P(Sizes, Fit) { EXPECT_EQ(GetParam(), "small"); }
INSTANTIATE_TEST_SUITE_P(All, Sizes, testing::Values("small", "<x> (1 ms)"));

template <typename T>
struct Typed : testing::Test {};
TYPED_TEST_SUITE(Typed, testing::Types<int>);
TYPED_TEST(Typed, Adds) {}

struct Registered : testing::Test {
  void TestBody() override {}
};
const auto* odd = testing::RegisterTest("Odd", "a-b: <c> & d", nullptr, nullptr, __FILE__, __LINE__,
                                        []() -> testing::Test* { return new Registered; });

const int noise = std::printf("Loading.\n  plugins\n");
