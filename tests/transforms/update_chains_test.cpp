// Loops that fill an array a piece at a time: their derivatives are right, and linear in the steps.
#include <map>

#include "tests/transforms/checks.hpp"

namespace lazuli::testing {
namespace {

using Loop = std::function<NDArray(const NDArray& h)>;
using Step = std::function<NDArray(const NDArray& out, const NDArray& h, int t)>;

const Shape kState{4, 16};

// Each gives the next version of an array of the shape (steps, 4, 16).
const std::map<std::string, Step> kSteps{
    {"set", [](auto& out, auto& h, int t) { return out.at(t).set(h); }},
    {"add", [](auto& out, auto& h, int t) { return out.at(t).set(out(t) + h); }},
    {"last_axis",
     [](auto& out, auto& h, int t) {
       return reshape(reshape(out, {4, 16, -1}).at(ellipsis, t).set(h), out.shape());
     }},
    {"overlap",
     [](auto& out, auto& h, int t) {
       const Slice rows{t / 2, t / 2 + 2};
       return out.at(rows).set(sin(out(rows)) * h);
     }},
    {"recurrent",
     [](auto& out, auto& h, int t) {
       return out.at(t).set(tanh(matmul(matmul(out(t - 1), transpose(h)), h)));
     }},
    {"read_after_write",
     [](auto& out, auto& h, int t) {
       const NDArray next = out.at(t).set(h);
       return next.at(t - 1).set(sin(out(t)) * next(t) + out(t - 1));
     }},
    {"nested_slices",
     [](auto& out, auto& h, int t) {
       const NDArray part = out(Slice{.step = -1}, 2)(Slice{.start = 1})(t / 2, Slice{.step = -1});
       return out.at(t).set(sin(part) * h);
     }},
    {"scatter",
     [](auto& out, auto& h, int t) { return scatter(out, array({t, t}), stack({-h, h})); }},
    {"scatter_add",
     [](auto& out, auto& h, int t) {
       return scatter_add(out, array({t}), sin(take(out, array({t - 1}), 0)) * h);
     }},
    {"scatter_max",
     [](auto& out, auto& h, int t) { return scatter(out, array({t}), h + 0.5, 0, Combine::Max); }},
    {"scatter_mul",
     [](auto& out, auto& h, int t) { return scatter(out, array({t}), h, 0, Combine::Multiply); }}};

std::vector<std::string> step_names() {
  std::vector<std::string> names;
  for (const auto& [name, step] : kSteps) names.push_back(name);
  return names;
}

Loop loop_of(const std::string& name, int steps) {
  return [step = kSteps.at(name), steps](NDArray h) {
    NDArray out = broadcast_to(h, {steps, 4, 16});
    for (int t = 0; t < steps; ++t) out = step(out, h = sin(h), t);
    return out;
  };
}

Loop gradient_of(const Loop& loop) {
  return grad([loop](const NDArray& h) { return sum(square(loop(h))); });
}

std::map<std::string, Loop> derivatives_of(const Loop& loop) {
  const Loop gradient = gradient_of(loop);
  return {{"grad", gradient},
          {"compiled", compile(gradient)},
          {"jvp", [loop](const NDArray& h) { return jvp(loop, h, h).second; }},
          {"second", gradient_of(gradient)},
          {"jvp of grad", [gradient](const NDArray& h) { return jvp(gradient, h, h).second; }},
          {"vmap", [gradient](const NDArray& h) { return vmap(gradient)(stack({h, -h})); }}};
}

// The most memory that it takes, in units of the array that the loop fills.
double arrays_needed(const Loop& derivative, int steps) {
  const NDArray h = noise(1, kState);
  const ResourceScope scope;
  eval(derivative(h));
  return static_cast<double>(scope.peak_bytes()) / (steps * h.size() * sizeof(float));
}

class UpdateChains : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(, UpdateChains, ::testing::ValuesIn(step_names()),
                         [](const auto& test) { return test.param; });

TEST_P(UpdateChains, HaveTheRightDerivatives) {
  const SettingsGuard settings(Device::reference());
  const Function loop = [](const Arrays& x) { return loop_of(GetParam(), 9)(x[0]); };
  const Arrays inputs{evaluated(random::uniform(1, kState, 0.1, 0.3, DType::Float64))};
  EXPECT_TRUE(has_right_derivatives(loop, inputs));
  EXPECT_TRUE(has_right_derivatives(backward(loop), inputs));
  EXPECT_TRUE(batches_as_a_loop(backward(loop), inputs));
}

TEST_P(UpdateChains, KeepNoArrayForEachStep) {
  constexpr int kLength = 120;
  for (const auto& [name, derivative] : derivatives_of(loop_of(GetParam(), kLength)))
    EXPECT_LT(arrays_needed(derivative, kLength), 30) << name;
}

// Updates and scatters work in place, and views are free.
TEST_P(UpdateChains, DoNoWorkOnTheWholeArrayForEachStep) {
  const auto whole_arrays = [](const Loop& derivative, int steps) {
    const Graph graph = Graph::of(compile(derivative), noise(1, kState));
    int count = 0;
    for (std::size_t i = 0; i < graph.size(); ++i) {
      const auto node = graph.node(i);
      std::int64_t size = 1;
      for (const std::int64_t extent : node.shape) size *= extent;
      const bool is_free = node.op == "update" || node.op.starts_with("scatter") ||
                           node.op == "reshape" || node.op == "slice";
      if (size >= steps * 64 && !is_free) ++count;
    }
    return count;
  };
  const auto longer = derivatives_of(loop_of(GetParam(), 90));
  for (const auto& [name, derivative] : derivatives_of(loop_of(GetParam(), 70)))
    EXPECT_EQ(whole_arrays(longer.at(name), 90), whole_arrays(derivative, 70)) << name;
}

TEST(LongUpdateChains, StayLinearPastTheDepthAtWhichRecordingEvaluates) {
  constexpr int kLength = 1500;
  const Loop gradient = gradient_of(loop_of("add", kLength));
  EXPECT_LT(arrays_needed(gradient, kLength), 6);
  EXPECT_LT(arrays_needed([&](const NDArray& h) { return vmap(gradient)(stack({h})); }, kLength),
            6);
  EXPECT_TRUE(gradient(noise(1, kState)).is_evaluated());
}

TEST(LongUpdateChains, StayLinearIfTheLossIsReadFirst) {
  constexpr int kLength = 120;
  const auto in_turn = [&](const NDArray& h) {
    const auto [loss, gradient] = value_and_grad(
        [&](const NDArray& v) { return sum(square(loop_of("overlap", kLength)(v))); })(h);
    eval(loss);
    return gradient;
  };
  EXPECT_LT(arrays_needed(in_turn, kLength), 12);
}

TEST(LongUpdateChains, LeaveEveryVersionReadable) {
  std::vector<NDArray> versions{evaluated(zeros({8}))};
  for (int t = 0; t < 8; ++t) versions.push_back(versions[t].at(t).set(versions[t](t - 1) + 1));
  EXPECT_TRUE(holds(versions[8], {1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_TRUE(holds(versions[3], {1, 2, 3, 0, 0, 0, 0, 0}));
}

class UpdateChainsOnDevices : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(UpdateChainsOnDevices);

TEST_P(UpdateChainsOnDevices, AgreeWithTheReference) {
  Comparisons comparisons;
  for (const std::string& name : step_names()) {
    comparisons.add([&](const Arrays& x) { return gradient_of(loop_of(name, 9))(x[0]); },
                    {evaluated(random::uniform(1, kState, 0.1, 0.3))}, {1e-4, 1e-4, true});
  }
}

}  // namespace
}  // namespace lazuli::testing
