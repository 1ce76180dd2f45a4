// When the host waits for an OpenCL device, and what it still learns without waiting.
#include "frontend/lazy/record.hpp"
#include "runtime/counters.hpp"
#include "tests/support/opencl.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

std::uint64_t waits_in(const std::function<void()>& action) {
  const std::uint64_t before = runtime::counters.waits.events;
  action();
  return runtime::counters.waits.events - before;
}

NDArray scrambled(std::int64_t count, int limit) { return evaluated(arange(count) * 7 % limit); }

TEST_P(OpenClKernels, IndicesThatLazuliMadeOrUploadedNeedNoWait) {
  const NDArray image = noise(1, {1, 2, 5, 6}), ids = array(Longs{1, 0, -2});
  const Function mixed = [](const Arrays& v) {
    const NDArray large = resize(v[0], {9, 8}, {.method = Interpolation::Linear});
    return take(top_k(large, 3).values, v[1], 2);
  };
  const auto compiled = compile(mixed);
  const NDArray x = placeholder("x", image.shape()), i = placeholder("i", {3}, DType::Int64);
  const Graph graph({x, i}, {mixed({x, i})});
  EXPECT_EQ(waits_in([&] { eval(mixed({image, ids})); }), 0U);
  EXPECT_EQ(waits_in([&] { compiled(Arrays{image, ids}); }), 0U);
  EXPECT_EQ(waits_in([&] { graph({image, ids}); }), 0U);
  EXPECT_TRUE(agrees_with_reference(mixed, {image, ids}, {1e-5, 1e-5}));
  EXPECT_TRUE(fails_with([&] { compiled(Arrays{image, array(Longs{1, 9, 0})}); }, {"index 9"}));
}

TEST_P(OpenClKernels, ARangeIsForgottenWhenItsBufferIsOverwritten) {
  const auto advance = compile([](const NDArray& i) { return i + 4; });
  const auto look_up = compile([](const NDArray& x, const NDArray& i) { return take(x, i); });
  NDArray ids = array(Longs{0, 1});
  ids = advance(std::move(ids));
  EXPECT_TRUE(fails_with([&] { look_up(noise(1, {5}), ids); }, {"index 5"}));
}

TEST_P(OpenClKernels, ARangeIsForgottenWhenItsBufferIsLent) {
  const auto look_up = compile([](const NDArray& x, const NDArray& i) { return take(x, i); });
  const NDArray ids = array(Longs{0, 1});
  runtime::Storage& storage = *frontend::Internals::node(ids)->storage;
  storage.lend();
  storage.block().write(0, 1, [](std::span<std::byte> bytes) { bytes[0] = std::byte{99}; });
  storage.take_back();
  EXPECT_TRUE(fails_with([&] { look_up(noise(1, {5}), ids); }, {"index 99"}));
}

TEST(OpenClLoops, ALongOneFailsSoonAfterABadIndex) {
  const SettingsGuard settings(test_device("opencl"));
  const NDArray table = noise(1, {12});
  const auto add = [&](const NDArrayOrScalar& i, const NDArray& total) { return total + table(i); };
  EXPECT_TRUE(
      fails_with([&] { eval(fori_loop(0, std::int64_t{1} << 40, add, zeros({}))); }, {"index 12"}));
}

TEST_P(OpenClKernels, IndicesFromDataAreCheckedOnceAndCostNoInput) {
  const auto hop = compile([](const NDArray& state, const NDArray& links, const NDArray& first) {
    const NDArray second = copy(take(links, first.astype(DType::Int64)));
    return scatter_add(state, take(links, argsort(second) + second), ones({2}));
  });
  const NDArray links = array(Longs{1, 0, 3, 9});
  NDArray state = evaluated(zeros({4}));
  EXPECT_EQ(waits_in([&] { state = hop(std::move(state), links, array(Floats{1, 0})); }), 1U);
  EXPECT_TRUE(holds(state, {0, 1, 0, 1}));
  EXPECT_TRUE(fails_with([&] { hop(std::move(state), links, array(Floats{0, 7})); }, {"index 7"}));
  EXPECT_TRUE(holds(state, {0, 1, 0, 1}));  // NOLINT(bugprone-use-after-move)
}

TEST_P(OpenClKernels, AScatterOutlivesABadIndex) {
  const SettingsGuard large(opencl_variant([](ocl::Traits& traits) {
    shape_as_gpu(traits);
    traits.compute_units = 132;
  }));
  const auto count =
      compile([](const NDArray& x) { return scatter_add(zeros({40}), x.astype(DType::Int64), x); });
  const NDArray values = evaluated(scrambled(2100, 40).astype(DType::Float32).at(77).set(1e6));
  EXPECT_TRUE(fails_with([&] { count(values); }, {"index 1000000"}));
}

// Its three fields change places in each step, and its last step reads the last row.
Arrays turn_until(const NDArray& rows, const NDArray& limit) {
  const NDArray zero = zeros({5});
  return while_loop(
      [&](const Arrays& s) { return s[0] < limit; },
      [&](const Arrays& s) { return Arrays{s[0] + 1, s[2], s[3], s[1] + take(rows, s[0], 0)}; },
      Arrays{zeros({}, DType::Int64), zero, zero + 1, zero + 2});
}

TEST_P(OpenClKernels, TheDeviceEndsALoop) {
  const auto compiled = compile(turn_until);
  for (const std::int64_t steps : {0, 1, 2, 4, 5, 18, 60}) {
    const NDArray rows = noise(1, {60, 5}), limit = array(steps);
    Arrays results;
    EXPECT_LE(waits_in([&] { results = compiled(rows, limit); }), steps < 60 ? 12U : 24U);
    const SettingsGuard reference(Device::reference());
    const Arrays expected = turn_until(rows.to(Device::reference()), array(steps));
    for (std::size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(matches(results[i], expected[i])) << steps;
  }
  EXPECT_TRUE(
      fails_with([&] { compiled(noise(1, {60, 5}), array(Longs{1LL << 40})(0)); }, {"index 60"}));
}

TEST_P(OpenClKernels, TheDeviceTakesBranches) {
  // The branch that is not taken would meet a bad index, or only copy its operand.
  const Function walk = [](const Arrays& v) {
    const auto step = [&](const NDArrayOrScalar& i, const NDArray& x) {
      const NDArray at = v[1](i);
      const auto inner = [&] { return cond(at % 2 == 0, [&] { return x; }, [&] { return -x; }); };
      return cond(at < 6, [&] { return x + take(v[0], at, 0); }, inner);
    };
    return fori_loop(0, 40, step, v[0](0));
  };
  const Arrays inputs{noise(1, {6, 7}), scrambled(40, 11)};
  const auto compiled = compile(walk);
  EXPECT_EQ(waits_in([&] { compiled(inputs); }), 1U);
  EXPECT_TRUE(agrees_with_reference(walk, inputs));
}

}  // namespace
}  // namespace lazuli::testing
