// The digits example, run as its users run it.
#include <cstdlib>
#include <regex>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Digits : public ::testing::Test {
 protected:
  // Returns what it printed.
  std::string train(const std::string& launcher, int steps, const std::string& checkpoint) {
    const std::string command = "cd '" + folder_.path().string() + "' && " + launcher +
                                " " LAZULI_DIGITS " --steps " + std::to_string(steps) +
                                " --checkpoint " + checkpoint + " >log 2>&1";
    status_ = std::system(command.c_str());
    return folder_.read("log");
  }

  void expect_same(const std::string& first, const std::string& second, Tolerance tolerance) {
    const auto expected = load_safetensors(folder_ / first),
               actual = load_safetensors(folder_ / second);
    EXPECT_EQ(expected.size(), 19);
    for (const auto& [name, x] : expected)
      EXPECT_TRUE(matches(actual.at(name), x, tolerance)) << name;
  }

  TemporaryFolder folder_;
  int status_ = 0;
};

TEST_F(Digits, LearnsInFlatMemory) {
  const std::string log = train("", 600, "state");
  std::smatch early, last;
  ASSERT_TRUE(std::regex_search(log, early, std::regex("step +200 .*%(.*)"))) << log;
  ASSERT_TRUE(std::regex_search(log, last, std::regex("step +600 .* ([0-9.]+)%(.*)"))) << log;
  EXPECT_GE(std::stod(last[1]), 97);
  EXPECT_EQ(early[1], last[2]);
}

TEST_F(Digits, ResumesExactly) {
  train("", 20, "straight");
  train("", 7, "resumed");
  EXPECT_TRUE(has(train("", 20, "resumed"), "resumed after step 7"));
  expect_same("straight", "resumed", {});
}

TEST_F(Digits, TwoRanksReachTheWeightsOfOne) {
  train("", 100, "one");
  const std::string log = train(LAZULI_TWO_RANKS, 100, "two");
  ASSERT_EQ(status_, 0) << log;
  expect_same("one", "two", {1e-4, 1e-5, true});
}

TEST_F(Digits, AForeignCheckpointStopsEveryRankAndStaysWhole) {
  save_safetensors(folder_ / "other", {{"x", ones({2})}});
  const std::string before = folder_.read("other");
  EXPECT_TRUE(has(train(LAZULI_TWO_RANKS, 1, "other"), "fits this network"));
  EXPECT_NE(status_, 0);
  EXPECT_EQ(folder_.read("other"), before);
}

}  // namespace
}  // namespace lazuli::testing
