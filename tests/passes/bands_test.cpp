// Steps that run a tile at a time.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr Tolerance kRounding{1e-4, 1e-4, true};
constexpr const char* kKept = "is kept in the cache";

class Bands : public ::testing::Test {
 protected:
  Bands() { set_thread_count(2); }

  // Returns the plan, after comparing the result with the reference's.
  static Report checked(const Function& function, const std::vector<NDArray>& inputs) {
    const Graph graph = Graph::of(compile(function), inputs);
    EXPECT_TRUE(agrees_with_reference(function, inputs, kRounding));
    const CheckResult result = check(graph, inputs);
    EXPECT_TRUE(result.passed) << result.message;
    return explain(graph);
  }

 private:
  SettingsGuard settings_;
};

TEST_F(Bands, AttentionOnOneDnnNeverStoresItsScores) {
  set_product_backend("onednn");
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const Shape& shape : {Shape{2, 4, 131, 8}, Shape{1, 1, 400, 8}}) {
      const Report plan =
          checked([](const auto& v) { return attention(v[0], v[1], v[2], {.is_causal = true}); },
                  {noise(1, shape, dtype), noise(2, shape, dtype), noise(3, shape, dtype)});
      EXPECT_EQ(count(plan.text(), kKept), 2) << plan.text();
      EXPECT_LT(plan.peak_bytes, 128U << 10);
    }
  }
}

TEST_F(Bands, HeadsMayBeViewsAndOtherWorkMayComeBetween) {
  set_product_backend("onednn");
  const auto layer = [](const std::vector<NDArray>& v) {
    const auto heads = [&](int i) {
      return swapaxes(reshape(matmul(v[0], v[1](i)), {2, 130, 4, 6}), 1, 2);
    };
    return swapaxes(attention(heads(0), heads(1), heads(2), {.mask = v[2] > -0.5}), 1, 2);
  };
  const Report plan =
      checked(layer, {noise(1, {2, 130, 24}), noise(2, {3, 24, 24}) / 4, noise(3, {2, 1, 1, 130})});
  EXPECT_EQ(count(plan.text(), kKept), 2) << plan.text();
}

TEST_F(Bands, RowsOfAProductAreReducedWhileTheyAreInTheCache) {
  const Report plan = checked([](const auto& v) { return max(matmul(v[0], v[1]), 1); },
                              {noise(1, {3000, 5}), noise(2, {5, 70})});
  EXPECT_EQ(count(plan.text(), kKept), 1);
}

TEST_F(Bands, AStepThatReadsOtherTilesStaysOutside) {
  const std::vector inputs{noise(1, {6, 150, 4}), noise(2, {6, 4, 150})};
  for (const Function& after :
       std::initializer_list<Function>{[](const auto& v) { return softmax(v[0], 0); },
                                       [](const auto& v) { return exp(flip(v[0], 0)); },
                                       [](const auto& v) { return softmax(v[0]) + v[0](0); }}) {
    EXPECT_EQ(
        count(checked([&](const auto& v) { return after({matmul(v[0], v[1])}); }, inputs).text(),
              kKept),
        0);
  }
}

TEST_F(Bands, AResultMayNotReplaceWhatLaterTilesRead) {
  const Shape shape{8, 130, 130};
  const NDArray q = noise(1, shape), v = noise(2, shape);
  const auto f = [](const NDArray& a, const NDArray& b) { return softmax(matmul(b, a(0))) + a; };
  EXPECT_TRUE(matches(compile(f)(evaluated(q * 1), v),
                      f(q.to(Device::reference()), v.to(Device::reference())), kRounding));
}

}  // namespace
}  // namespace lazuli::testing
