#include <map>
#include <span>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Compile : public OnEveryDevice {
 protected:
  int traces = 0;
};
RUN_ON_EVERY_DEVICE(Compile);

TEST_P(Compile, RetracesForANewShapeTypeOrFrozenArgument) {
  const auto f = compile([&](const NDArray& x, const std::string& name) {
    ++traces;
    return x * name.size();
  });
  EXPECT_TRUE(holds(f(ones({1}), std::string("ab")), {2}));
  EXPECT_TRUE(holds(f(ones({1}) * 2, std::string("ab")), {4}));
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(holds(f(ones({2}), std::string("ab")), {2, 2}));
  EXPECT_EQ(f(ones({1}, DType::Int8), std::string("ab")).dtype(), DType::Int8);
  EXPECT_TRUE(holds(f(ones({1}), std::string("abc")), {3}));
  EXPECT_EQ(traces, 4);
}

TEST_P(Compile, TakesAndReturnsNestedContainers) {
  using Named = std::map<std::string, NDArray>;
  const auto f = compile([](const Named& named, const std::vector<NDArray>& list) {
    Named doubled;
    for (const auto& [name, x] : named) doubled[name + "2"] = x * 2;
    return std::tuple{doubled, list, 7};
  });
  for (const std::string name : {"a", "b", "b"}) {
    const auto [doubled, list, number] = f(Named{{name, full({1}, 4.0)}}, std::vector{ones({1})});
    EXPECT_TRUE(holds(doubled.at(name + "2") + list.at(0), {9}));
    EXPECT_EQ(number, 7);
  }
}

TEST_P(Compile, NumbersAreWeakParametersAndAreCheckedOnEachCall) {
  const auto f = compile([&](const NDArray& x, const NDArrayOrScalar& n) {
    ++traces;
    return x + n;
  });
  const NDArray bytes = ones({1}, DType::UInt8);
  EXPECT_TRUE(matches(f(bytes, 2), full({1}, 3, DType::UInt8)));
  EXPECT_TRUE(fails_with([&] { f(bytes, 300); }, {"300 does not fit uint8", "compile_test.cpp:"}));
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(holds(f(bytes, 0.5), {1.5}));
  EXPECT_TRUE(holds(f(bytes, NDArrayOrScalar(bytes)), {2}));
}

TEST_P(Compile, ArithmeticOnNumbersStaysWeakAndPrecise) {
  const auto decay = [](const NDArray& x, const auto& rate) { return (1 - rate) * x / -rate; };
  for (const DType dtype : {DType::Float64, DType::Float16}) {
    EXPECT_TRUE(matches(compile(decay)(ones({1}, dtype), 0.999), decay(ones({1}, dtype), 0.999)));
  }
}

TEST_P(Compile, RandomKeysAreParameters) {
  const auto draw = compile([&](const NDArrayOrScalar& key) {
    ++traces;
    return random::uniform(key, {9});
  });
  EXPECT_TRUE(matches(draw(1), random::uniform(1, {9})));
  EXPECT_TRUE(matches(draw(2), random::uniform(2, {9})));
  EXPECT_EQ(traces, 1);
}

TEST_P(Compile, CapturesAreFrozenComputedOnceAndOutliveTheirScope) {
  NDArray w = exp(zeros({1}));
  const auto f = compile([&](const NDArray& x) { return x + w; });
  ResourceScope::use([&] { f(ones({1})); });
  EXPECT_TRUE(w.is_evaluated());
  w = w * 10;
  eval(w);
  EXPECT_TRUE(holds(f(ones({1})), {2}));
}

TEST_P(Compile, IsInlinedInAnotherTrace) {
  const auto inner = compile([](const NDArray& x, const NDArrayOrScalar& k) { return x * k; });
  const auto outer = compile(
      [&](const NDArray& x, const NDArrayOrScalar& k) { return inner(inner(x, k), 2) + 1; });
  const NDArray x = evaluated(ones({1}));
  const auto before = stats().kernels_launched;
  EXPECT_TRUE(holds(outer(x, 3), {7}));
  EXPECT_EQ(stats().kernels_launched - before, 1U);
}

TEST_P(Compile, ReadingATracedValueSaysWhatToDo) {
  const auto reads = compile([](const NDArray& x) { return x * x.item<float>(); });
  EXPECT_TRUE(
      fails_with([&] { reads(ones({1})); }, {"being traced", "where()", "compile_test.cpp:"}));
  NDArray escaped;
  const auto leaks = compile([&](const NDArray& x) { return escaped = x + 1; });
  EXPECT_TRUE(holds(leaks(ones({1})), {2}));
  const auto uses = compile([&](const NDArray& x) { return x + escaped; });
  EXPECT_TRUE(fails_with([&] { uses(ones({1})); }, {"escaped"}));
}

TEST_P(Compile, AViewOfArraysIsRefusedAndLeftAlone) {
  std::vector arrays{ones({1})};
  const auto f = compile([](std::span<NDArray> list) { return list[0] + 1; });
  EXPECT_TRUE(fails_with([&] { f(std::span(arrays)); }, {"span"}));
  EXPECT_TRUE(holds(arrays[0], {1}));
}

TEST(CompiledCall, OverwritesAnRvalueOnlyIfNothingElseHoldsIt) {
  const auto step = compile([](const std::vector<NDArray>& p) { return std::vector{p[0] + 1}; });
  std::vector state{evaluated(zeros({1000}))};
  const NDArray first = state[0];
  state = step(std::move(state));
  const ResourceScope scope;
  const std::vector next = step(std::move(state));
  EXPECT_EQ(scope.peak_bytes(), 0U);
  EXPECT_TRUE(holds(max(first), {0}));
  EXPECT_TRUE(holds(min(next[0]), {2}));
}

TEST(CompiledCall, TheSameArrayTwiceIsNotOverwritten) {
  const auto f =
      compile([](const NDArray& a, const NDArray& b) { return a + b(Slice{.step = -1}); });
  NDArray x = evaluated(arange(100));
  const NDArray& alias = x;
  EXPECT_TRUE(all(f(std::move(x), alias) == 99).item<bool>());
}

TEST(CompiledCall, ThatFailsLeavesItsArguments) {
  const auto grow = compile([](const NDArray& x) { return concatenate({x, x}); });
  NDArray x = evaluated(ones({1000}));
  const ResourceScope scope({.memory_limit = 100});
  EXPECT_THROW(grow(std::move(x)), OutOfMemory);
  EXPECT_TRUE(holds(sum(x), {1000}));  // NOLINT(bugprone-use-after-move)
}

}  // namespace
}  // namespace lazuli::testing
