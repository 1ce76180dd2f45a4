// Derivatives and batches of loops and branches.
#include <cmath>
#include <regex>

#include "tests/support/thresholds.hpp"
#include "tests/transforms/checks.hpp"

namespace lazuli::testing {
namespace {

using Counter = const NDArrayOrScalar&;
using Pair = std::pair<NDArray, NDArray>;
constexpr DType kWide = DType::Float64;

// Each takes a vector of 3, a matrix of 4 by 3, and a number.
NDArray recurrent(const Arrays& x) {
  const auto step = [&](const Pair& s, const NDArray& row) {
    const NDArray next = tanh(s.first * x[2] + row + roll(s.second, 1, 0));
    return std::pair(Pair(next, s.first), sum(next * row));
  };
  const auto [last, rows] = scan(step, Pair(x[0], ones({3}, kWide)), x[1]);
  return concatenate({last.second, rows});
}

NDArray indexed(const Arrays& x) {
  const auto step = [&](Counter i, const NDArray& a) {
    return a.at(i % 3).set(sin(a(i % 3 - 1)) * x[1](i, 2) + x[2]);
  };
  return fori_loop(1, 4, step, x[0]);
}

NDArray until_small(const Arrays& x) {
  const auto shrink = [&](const NDArray& a) { return a * 0.6 + 0.01 * sin(a * x[2] + x[1](0)); };
  return while_loop([](const NDArray& a) { return sum(a * a) > 0.1; }, shrink,
                    x[0] * 3 * exp(x[0](0)));
}

NDArray counted_by_data(const Arrays& x) {
  const NDArray count = (abs(x[0](0)) * 3).astype(DType::Int32) + 1;
  return fori_loop(
      0, count, [&](Counter i, const NDArray& a) { return cos(a * x[2] + i) + x[1](1); }, x[0]);
}

NDArray branching(const Arrays& x) {
  const auto step = [&](const NDArray& a, const NDArray& row) {
    const NDArray next = cond(
        row(0) + a(0) > 0, [&] { return sqrt(row(0) + a(0)) * a; }, [&] { return sin(a) * x[2]; });
    return Pair(next, next);
  };
  return scan(step, x[0], x[1]).second;
}

NDArray nested(const Arrays& x) {
  const auto inner = checkpoint([&](const NDArray& a, const NDArray& row) {
    return fori_loop(0, 2, [&](Counter, const NDArray& b) { return sin(b + row) * x[2]; }, a);
  });
  return scan([&](const NDArray& a, const NDArray& row) { return Pair(inner(a, row), a); }, x[0],
              x[1])
      .second;
}

// Each step changes a part of the state, or leaves it alone.
NDArray choosing(const Arrays& x) {
  const auto step = [&](Counter i, const NDArray& a) {
    const auto swapped = [&] { return a.at(i, 1).set(a(i - 1, 0) * x[2]).at(0, 2).set(x[0](i)); };
    NDArray b = cond(a(i, 0) > 0, swapped, [&] { return a; });
    return cond(b(i, 1) > 0, [&] { return b; }, [&] { return scatter_add(b, array({1}), x[0]); });
  };
  return fori_loop(0, 3, step, x[1]);
}

class ControlRules : public OnEveryBackendWith<int> {
 protected:
  const Function function = std::vector<Function>{recurrent, indexed, until_small, counted_by_data,
                                                  branching, nested,  choosing}[value()];
  const Arrays inputs{noise(1, {3}, kWide), noise(2, {4, 3}, kWide), noise(3, {}, kWide)};
};
RUN_ON_EVERY_BACKEND_WITH(ControlRules, ::testing::Range(0, 7));

TEST_P(ControlRules, GiveTheDerivativesThatDifferencesShow) {
  EXPECT_TRUE(has_right_derivatives(function, inputs));
  EXPECT_TRUE(matches(compile(backward(function))(inputs), backward(function)(inputs),
                      {1e-12, 1e-12, true}));
}

TEST_P(ControlRules, GiveTheSameDerivativesFromBlocks) {
  static constexpr ir::Thresholds kNoRoom{.saved_state_bytes = 0};
  const NDArray expected = evaluated(backward(function)(inputs));
  const ThresholdsGuard thresholds(&kNoRoom);
  EXPECT_TRUE(matches(backward(function)(inputs), expected, {1e-12, 1e-12, true}));
}

TEST_P(ControlRules, GiveSecondDerivatives) {
  EXPECT_TRUE(has_right_derivatives(backward(function), inputs));
}

TEST_P(ControlRules, BatchAsALoop) {
  EXPECT_TRUE(batches_as_a_loop(function, inputs));
  EXPECT_TRUE(batches_as_a_loop(backward(function), inputs));
}

TEST_P(ControlRules, BatchesHaveDerivativesAndBatches) {
  const Function batch = [&](const Arrays& x) {
    return vmap([&](const NDArray& one) { return function({one, x[1], x[2]}); })(x[0]);
  };
  const Arrays all{noise(4, {5, 3}, kWide), inputs[1], inputs[2]};
  EXPECT_TRUE(has_right_derivatives(batch, all));
  EXPECT_TRUE(batches_as_a_loop(batch, all));
}

NDArray decay(const NDArray& rate, Counter steps) {
  return fori_loop(
      0, steps, [&](Counter, const NDArray& y) { return y - 1e-6 * rate * y; }, ones({}, kWide));
}

TEST(LoopGradient, HasNoLimitOnStepsThatAreKnownOnlyWhenItRuns) {
  if (backend_names()[0] != "cpu") GTEST_SKIP() << "this build has no cpu device";
  const auto slope = compile(grad(decay));
  for (const int steps : {0, 1, 64, 65, 4096, 4097, 262144, 600001}) {
    const double expected = -1e-6 * steps * std::pow(1 - 2e-6, steps - 1);
    EXPECT_TRUE(holds(slope(array(2.0), steps), {expected}, {1e-9, 0, true})) << steps;
  }
}

TEST(LoopGradient, SavesBlocksIfAllStatesWouldNotFit) {
  if (backend_names()[0] != "cpu") GTEST_SKIP() << "this build has no cpu device";
  const auto loss = [](const NDArray& x) {
    return sum(fori_loop(0, 5000, [](Counter, const NDArray& y) { return y - 1e-4 * y * y; }, x));
  };
  const ResourceScope scope({.memory_limit = 100 << 20});
  EXPECT_TRUE(holds(grad(loss)(ones({40000}, kWide))(7), {1 / 2.25}, {1e-3}));
  const auto last_row = [](const NDArray& x) {
    const auto step = [](const NDArray& y, const NDArray& rate) {
      return Pair(y - rate * y * y, y(7));
    };
    return scan(step, x, full({5000}, 1e-4, kWide)).second(-1);
  };
  EXPECT_TRUE(holds(grad(last_row)(ones({40000}, kWide))(7), {1 / 2.25}, {1e-3}));
}

TEST(LoopGradient, SavesBlocksUnderAMemoryLimit) {
  if (backend_names()[0] != "cpu") GTEST_SKIP() << "this build has no cpu device";
  const auto loss = [](const NDArray& x) {
    return sum(fori_loop(0, 500, [](Counter, const NDArray& y) { return y - 1e-3 * y * y; }, x));
  };
  const ResourceScope scope({.memory_limit = 30 << 20});
  EXPECT_TRUE(holds(grad(loss)(ones({40000}, kWide))(7), {1 / 2.25}, {1e-2}));
}

TEST(LoopGradient, IgnoresTheWorkOfALoopThatTakesNoStep) {
  const auto shrink = [](const NDArray& w) {
    return while_loop([](const NDArray& s) { return s > 1; },
                      [&](const NDArray& s) { return s - 1 / w; }, w);
  };
  EXPECT_TRUE(holds(grad(shrink)(array(0.0)), {1}));
  const auto ragged = [](const NDArray& k) {
    const auto one = [&](const NDArray& m) {
      return fori_loop(0, m, [&](Counter, const NDArray& s) { return s + k / m; }, array(0.0));
    };
    return sum(vmap(one)(array({2, 0, 4})));
  };
  EXPECT_TRUE(holds(grad(ragged)(array(1.0)), {2}));
}

TEST(LoopGradient, OfARowAddsToThatRowAlone) {
  if (backend_names()[0] != "cpu") GTEST_SKIP() << "this build has no cpu device";
  const auto loss = [](const NDArray& c) {
    const auto step = [&](Counter i, const NDArray& a) {
      return sin(a - mean(a)) + c(i) + c(i, 3);
    };
    return sum(fori_loop(0, 3000, step, zeros({400})));
  };
  const NDArray c = placeholder("c", {3000, 400});
  const std::string text = explain(Graph({c}, {grad(loss)(c)})).text();
  EXPECT_FALSE(std::regex_search(text, std::regex(R"(= add .* : float32\[3000,400\])"))) << text;
}

TEST(LoopGradient, ForwardModeSavesNothing) {
  const NDArray rate = placeholder("rate", {}, kWide);
  const NDArray tangent =
      jvp([](const NDArray& r) { return decay(r, 10'000'000); }, rate, array(1.0)).second;
  EXPECT_LT(explain(Graph({rate}, {tangent})).peak_bytes, 10000);
}

TEST(LoopGradient, LeavesOutStatesThatTheLossIgnores) {
  const auto loss = [](const NDArray& x) {
    const auto step = [](Counter, const Pair& s) {
      return Pair(s.first * 2, s.second + sqrt(s.first));
    };
    return fori_loop(0, 3, step, Pair(x, x)).first;
  };
  EXPECT_TRUE(holds(grad(loss)(zeros({})), {8}));
}

TEST(LoopGradient, UsesACustomRuleInABodyAndRefusesOnceItIsLost) {
  const auto clipped =
      custom_vjp([](const NDArray& x) { return x * 3; },
                 [](const NDArray&, const NDArray&, const NDArray& g) { return g * 2; });
  const auto f = [&](const NDArray& x) {
    return fori_loop(
        0, 3, [&](Counter, const NDArray& a) { return clipped(a) + stop_gradient(a); }, x);
  };
  EXPECT_TRUE(holds(grad(f)(ones({})), {8}));
  EXPECT_TRUE(holds(jvp(f, ones({}), ones({})).second, {8}));
  EXPECT_TRUE(holds(grad([&](const NDArray& x) { return sum(vmap(f)(x)); })(ones({2})), {8, 8}));
  const NDArray x = placeholder("x", {});
  const Graph graph({x}, {f(x)}), parsed = Graph::parse(graph.text());
  EXPECT_TRUE(holds(grad([&](const NDArray& a) { return graph({a})[0]; })(ones({})), {8}));
  EXPECT_TRUE(fails_with([&] { grad([&](const NDArray& a) { return parsed({a})[0]; })(ones({})); },
                         {"has lost"}));
}

TEST(Checkpoint, KeepsLessForTheSameGradient) {
  const auto block = [](NDArray x) {
    for (int i = 0; i < 8; ++i) x = sin(x - mean(x * x));
    return x;
  };
  const auto gradient = [](const auto& layer, const NDArray& start) {
    return grad([&](NDArray x) {
      for (int i = 0; i < 8; ++i) x = layer(x);
      return sum(x);
    })(start);
  };
  const NDArray x = placeholder("x", {100000}, kWide), given = noise(1, {100000}, kWide);
  const Graph kept({x}, {gradient(block, x)}), again({x}, {gradient(checkpoint(block), x)});
  EXPECT_LT(2 * explain(again).peak_bytes, explain(kept).peak_bytes);
  EXPECT_TRUE(matches(again({given})[0], kept({given})[0], {1e-9, 1e-9}));
}

}  // namespace
}  // namespace lazuli::testing
