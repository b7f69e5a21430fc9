// For the benchmarks: $TESTS tests, Many.T0 and so on, that pass after $MILLISECONDS each.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

static int setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? std::atoi(value) : 0;
}

struct Many : testing::Test {
  void TestBody() override {
    if (int milliseconds = setting("MILLISECONDS")) usleep(1000 * milliseconds);
  }
};

int main(int argc, char** argv) {
  for (int i = 0, tests = setting("TESTS"); i < tests; i++) {
    testing::RegisterTest("Many", ("T" + std::to_string(i)).c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          []() -> Many* { return new Many; });
  }
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
