// Stencils that take several steps in one sweep must have the bits of one step after the other.
#include <random>

#include "tests/support/testing.hpp"
#include "tests/support/thresholds.hpp"

namespace lazuli::testing {
namespace {

using Counter = const NDArrayOrScalar&;
using Arrays = std::vector<NDArray>;
using Step = std::function<Arrays(Counter, const Arrays&)>;

constexpr ir::Thresholds kAlwaysSwept{.concat_elements = 0,
                                      .border_row_bytes = 0,
                                      .register_instrs = 0,
                                      .swept_caches = 0,
                                      .swept_columns = 0};

NDArray bordered(const NDArray& x) { return pad(x, {{1, 1}, {1, 1}}); }

Arrays wave(Counter /*step*/, const Arrays& u) {
  const Slice before{.stop = -2}, inner{1, -1}, after{.start = 2};
  const NDArray around =
      u[0](before, inner) + u[0](after, inner) + u[0](inner, before) + u[0](inner, after);
  return {bordered(around / 2 - u[1](inner, inner)), u[0]};
}

// Returns whether it was swept.
bool check_steps(const Step& step, const Arrays& first, int steps) {
  Arrays expected = first;
  for (int i = 0; i < steps; ++i) {
    expected = step(i, expected);
    eval(expected);
  }
  const Arrays last = fori_loop(0, steps, step, first);
  const bool is_swept = has(explain(Graph::of(last)).text(), "swept");
  eval(last);
  for (std::size_t i = 0; i < last.size(); ++i) EXPECT_TRUE(matches(last[i], expected[i])) << i;
  return is_swept;
}

TEST(Sweeps, LargeWaveIsSweptInPlace) {
  const SettingsGuard settings(Device::cpu(), 2);
  const Arrays first{noise(1, {2000, 600}), noise(2, {2000, 600})};
  EXPECT_TRUE(check_steps(wave, first, 37));
  EXPECT_TRUE(has(explain(Graph::of(fori_loop(0, 9, wave, first))).text(), "the state in place"));
  EXPECT_FALSE(check_steps(wave, {noise(1, {100, 100}), noise(2, {100, 100})}, 3));
}

class SmallSweeps : public ::testing::TestWithParam<int> {
  SettingsGuard settings_{Device::cpu(), GetParam()};
  ThresholdsGuard thresholds_{&kAlwaysSwept};
};
INSTANTIATE_TEST_SUITE_P(Threads, SmallSweeps, ::testing::Values(1, 3));

TEST_P(SmallSweeps, TakeAnyNumberOfSteps) {
  for (const int steps : {1, 2, 33, 70})
    EXPECT_TRUE(check_steps(wave, {noise(1, {900, 40}), noise(2, {900, 40})}, steps));
}

TEST_P(SmallSweeps, CrossAPeriodicBorder) {
  const auto step = [](Counter i, const Arrays& u) -> Arrays {
    return {(roll(u[0], 2, 0) + roll(u[0], -1, 0) + roll(u[0], 1, -1)) / 3 + i};
  };
  for (const Shape& shape : {Shape{5000}, Shape{1500, 33}, Shape{1500, 3, 17}})
    EXPECT_TRUE(check_steps(step, {noise(1, shape)}, 21)) << shape;
}

TEST_P(SmallSweeps, TakeFieldsOfAStaggeredGrid) {
  const Slice all, head{.stop = -1}, tail{.start = 1}, inner{1, -1};
  const auto step = [&](Counter, const Arrays& f) -> Arrays {
    const NDArray ex =
        f[0].at(all, inner).set(f[0](all, inner) + (f[2](all, head) - f[2](all, tail)) / 2);
    const NDArray ey = f[1].at(inner).set(f[1](inner) + (f[2](head) - f[2](tail)) / 2);
    return {ex, ey, f[2] - (ex(all, tail) - ex(all, head) + ey(tail) - ey(head)) / 2};
  };
  EXPECT_TRUE(
      check_steps(step, {noise(1, {2000, 21}), noise(2, {2001, 20}), noise(3, {2000, 20})}, 19));
}

TEST_P(SmallSweeps, ReadSourcesAndWriteTraces) {
  const auto step = [](const Arrays& u, const NDArray& source) {
    const NDArray next = wave(0, u)[0].at(500, 7).set(source);
    return std::pair(Arrays{next, u[0]}, u[0](Slice{470, 530}, 9));
  };
  const Arrays first{noise(1, {1000, 30}), noise(2, {1000, 30})};
  const NDArray sources = noise(3, {45});
  const NDArray traces = scan(step, first, sources).second;
  EXPECT_TRUE(has(explain(Graph::of({traces})).text(), "swept"));
  Arrays state = first;
  for (int i = 0; i < 45; ++i) {
    const auto [next, trace] = step(state, sources(i));
    eval(state = next);
    EXPECT_TRUE(matches(traces(i), trace)) << i;
  }
}

TEST_P(SmallSweeps, LeaveStepsThatReachFar) {
  const auto step = [](Counter, const Arrays& u) -> Arrays { return {u[0] / 2 + flip(u[0], 0)}; };
  EXPECT_FALSE(check_steps(step, {noise(1, {900, 40})}, 5));
}

TEST_P(SmallSweeps, AgreeOnRandomStencils) {
  int swept = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    const auto step = [seed](Counter, const Arrays& given) {
      std::mt19937 random(seed);
      Arrays f = given;
      const auto any = [&] { return f[random() % f.size()]; };
      for (int i = 0; i < 3; ++i) {
        const NDArray a = any(), b = any();
        const std::int64_t n = 1 + static_cast<std::int64_t>(random() % 3), form = random() % 5;
        const Slice head{.stop = -n}, tail{.start = n};
        f.push_back(form == 0   ? (roll(a, n, 0) + b) / 2
                    : form == 1 ? pad(a(tail) - b(head) / 2, {{n, 0}, {0, 0}})
                    : form == 2 ? a.at(head).set(b(tail))
                    : form == 3 ? concatenate({a(tail), b(Slice{.stop = n})}, 0) - a / 2
                                : a.at(Slice{700, 700 + n}).set(b(Slice{701, 701 + n})));
      }
      return seed % 3 == 0   ? Arrays{f[5], f[4], f[3]}
             : seed % 3 == 1 ? Arrays{f[5], f[0], f[4]}
                             : Arrays{f[5], f[0], f[1]};
    };
    SCOPED_TRACE(seed);
    swept += check_steps(step, {noise(1, {3000, 9}), noise(2, {3000, 9}), noise(3, {3000, 9})}, 11)
                 ? 1
                 : 0;
  }
  EXPECT_GT(swept, 15);
}

}  // namespace
}  // namespace lazuli::testing
