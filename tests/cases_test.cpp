// Kinds of fault that users of lazy, fusing systems run into, each with its right answer.
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <locale>
#include <sstream>
#include <thread>

#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Cases : public OnEveryDevice {
 protected:
  // [[2, 1], [4, 3]], pending.
  static NDArray product() {
    return matmul(array({{1.0F, 2.0F}, {3.0F, 4.0F}}), array({{0.0F, 1.0F}, {1.0F, 0.0F}}));
  }
};
RUN_ON_EVERY_DEVICE(Cases);

// Those that are too large for the reference, or concern compiling.
class LargeCases : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(LargeCases);

TEST_P(Cases, AlgebraKeepsNanAndTheSignOfZero) {
  EXPECT_TRUE(holds_tiled(f32({kInf, kNan, -3}) * 0 + 5, {kNan, kNan, 5}));
  EXPECT_TRUE(holds_tiled(1 / (-f32({0}) + 0), {kInf}));
}

TEST_P(Cases, InversePairsAndLossyCastsAreNotCancelled) {
  EXPECT_TRUE(holds_tiled(log(exp(f32({120, -120}))), {kInf, -kInf}));
  EXPECT_TRUE(holds_tiled(f32({2049}).astype(DType::Float16).astype(DType::Float32), {2048}));
}

TEST_P(Cases, ARecomputedValueRoundsTheSameWay) {
  EXPECT_TRUE(holds(softmax(of(DType::Float32, {1.1, 0.7}) * 7e10), {1, 0}));
  Doubles long_row(kTiled, 0.7);
  Doubles expected(kTiled, 0);
  long_row[0] = 1.1;
  expected[0] = 1;
  EXPECT_TRUE(holds(softmax(of(DType::Float32, long_row) * 7e10), expected));
}

TEST_P(Cases, VectorMathsTakesNoShortcut) {
  EXPECT_TRUE(holds_tiled(expm1(f32({3e-9})), {3e-9F}));
  EXPECT_TRUE(holds_tiled(f32({1e-30}) * 1e-10, {std::bit_cast<float>(71362)}));
}

TEST_P(Cases, HalfPrecisionRoundsAfterEachOp) {
  const NDArray h = tiled(DType::Float16, {2048});
  EXPECT_TRUE(holds_tiled((h + 1) - h, {0}));
  const NDArray b = tiled(DType::BFloat16, {256});
  EXPECT_TRUE(holds_tiled((b + 1) - b, {0}));
}

TEST_P(Cases, IntegersWrap) {
  EXPECT_TRUE(
      holds_tiled(floor_divide(tiled(DType::UInt8, {200}) + tiled(DType::UInt8, {100}), 2), {22}));
  const NDArray x = tiled(DType::Int32, {2147483647});
  EXPECT_TRUE(holds_tiled(x + 1 > x, {0}));
}

TEST_P(Cases, IntegerDivisionIsExactAndNeverTraps) {
  constexpr std::int64_t kOdd = (std::int64_t{1} << 53) + 1;
  EXPECT_EQ(floor_divide(array(tiled(Longs{kOdd, -7})), array(tiled(Longs{1, 2})))
                .to_vector<std::int64_t>(),
            tiled(Longs{kOdd, -4}));
  EXPECT_TRUE(holds_tiled(
      floor_divide(tiled(DType::Int32, {9, -0x1p31}), tiled(DType::Int32, {0, -1})), {0, -0x1p31}));
  EXPECT_TRUE(holds_tiled(
      floor_divide(tiled(DType::Int64, {9, -0x1p63}), tiled(DType::Int64, {0, -1})), {0, -0x1p63}));
}

TEST_P(Cases, ConstantsKeepTheirDigits) {
  EXPECT_TRUE(
      holds_tiled(f32({1}) * std::nextafter(1.0F, 2.0F), {std::bit_cast<float>(0x3F800001)}));
  EXPECT_TRUE(holds_tiled(minimum(f32({4}), kInf), {4}));
}

TEST_P(Cases, TheHostsLocaleChangesNothing) {
  struct DecimalComma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::locale before =
      std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  EXPECT_TRUE(holds_tiled(f32({2}) * 1234.5, {2469}));
  const TemporaryFolder folder;
  const NDArray x = noise(1, {1200});
  save_npy(folder / "x.npy", x);
  EXPECT_TRUE(matches(load_npy(folder / "x.npy"), x));
  std::ostringstream text;
  text << array({1234.5}) << x.shape();
  EXPECT_EQ(text.str(), "[1234.5](1200,)");
  std::locale::global(before);
}

TEST_P(Cases, LongSumsDoNotDrift) {
  EXPECT_TRUE(holds(sum(full({500000, 2}, 0.3), 0), {150000, 150000}, {1e-6}));
  EXPECT_TRUE(holds(sum(evaluated(full({500000, 2}, 0.3)), 0), {150000, 150000}, {1e-6}));
  EXPECT_TRUE(holds(mean(evaluated(full({5000}, 20, DType::Float16))), {20}));
}

TEST_P(Cases, ArgmaxAndMaxAgreeOnNan) {
  const NDArray x = evaluated(zeros({37}).at(3).set(9).at(20).set(kNan).at(35).set(kNan));
  EXPECT_TRUE(holds(argmax(x), {20}));
  EXPECT_TRUE(holds(max(x), {kNan}));
}

// Were the maximum found again for each element, this would take 10^12 steps.
TEST_P(Cases, AReductionIsDoneOncePerRow) {
  const NDArray x = evaluated(reshape(arange(2e6), {2, -1}) + 1);
  EXPECT_TRUE(holds((x / max(x, 1, keepdims))(Slice{}, -1), {1, 1}));
  EXPECT_TRUE(holds(max(evaluated(x / max(x, 1, keepdims)), 1), {1, 1}));
}

TEST_P(Cases, NegativeStrides) {
  const NDArray x = evaluated(reshape(arange(6), {2, 3}));
  EXPECT_TRUE(holds(x(Slice{.step = -1}, Slice{.step = -2}) * 10 + 1, {51, 31, 21, 1}));
}

TEST_P(Cases, EmptyArrays) {
  EXPECT_EQ(evaluated(ones({0, 3}) + ones({1, 3})).shape(), (Shape{0, 3}));
  EXPECT_TRUE(matches(matmul(ones({2, 0}), ones({0, 3})), zeros({2, 3})));
}

TEST_P(Cases, OneLazyValueThroughTwoViews) {
  const NDArray t = reshape(arange(4), {2, 2}) + 1;
  EXPECT_TRUE(holds(transpose(t) * 10 + t, {11, 32, 23, 44}));
}

// The reference would store all 16 GiB of the widened operand.
TEST_P(LargeCases, MoreThan2To31Elements) {
  EXPECT_EQ(sum(broadcast_to(array(std::uint8_t{1}), {65536, 32769})).item<std::int64_t>(),
            2147549184);
  EXPECT_EQ(max(arange(std::int64_t{2147549184})).item<std::int64_t>(), 2147549183);
}

TEST_P(Cases, TheCacheKeyHasWiringAndBits) {
  const NDArray a = f32({7});
  const NDArray b = f32({2});
  EXPECT_TRUE(holds_tiled((a - b) * a, {35}));
  EXPECT_TRUE(holds_tiled((a - b) * b, {10}));
  EXPECT_TRUE(holds_tiled(1 / (f32({1}) * 0.0), {kInf}));
  EXPECT_TRUE(holds_tiled(1 / (f32({1}) * -0.0), {-kInf}));
}

TEST_P(LargeCases, NewScalarsAndSizesStopCompiling) {
  const NDArray x = noise(1, {50000});
  const auto run = [&](int length) {
    const double scale = length + 0.5;
    EXPECT_EQ(evaluated(x(Slice{.stop = length}) * scale).size(), length);
  };
  for (const int length : {1, 2, 4}) run(length);
  const Stats before = stats();
  for (int length = 1; length <= 50000; ++length) run(length);
  EXPECT_EQ(stats().kernels_compiled, before.kernels_compiled);
  EXPECT_EQ(stats().live_bytes, before.live_bytes);
  EXPECT_LE(stats().plans_built, before.plans_built + 2);
  const Profiler profiler;
  run(3);  // Its numbers are long gone, because the cache of plans is bounded.
  EXPECT_EQ(std::ranges::count(profiler.events(), "fit", &Profiler::Event::name), 1);
}

TEST_P(Cases, DeepGraphsNeedNoStack) {
  const auto add_a_million = [](NDArray x) {
    for (int i = 0; i < 1000000; ++i) x = x + 1;
    return x;
  };
  EXPECT_TRUE(holds(add_a_million(zeros({1})), {1000000}));
  // Inside a trace nothing is evaluated early, so the whole chain exists when it is dropped.
  const auto drop = compile([&](const NDArray& x) {
    EXPECT_EQ(add_a_million(x).size(), 1);
    return x;
  });
  EXPECT_TRUE(holds(drop(ones({1})), {1}));
}

TEST_P(Cases, ManyBuffers) {
  NDArray total = f32({0});
  for (int i = 1; i < 600; ++i) total = total + f32({static_cast<double>(i)});
  EXPECT_TRUE(holds_tiled(total, {179700}));
}

TEST_P(Cases, SharedSubexpressionsDoNotBlowUp) {
  NDArray x = tiled(DType::Int64, {1});
  NDArray y = x;
  for (int i = 0; i < 80; ++i) x = std::exchange(y, x + y);
  EXPECT_EQ(y.to_vector<std::int64_t>(), tiled(Longs{61305790721611591}));
}

// The reference would spend minutes on these 1.3 billion additions.
TEST_P(LargeCases, LazinessDoesNotPinMemory) {
  const Floats mebibyte(1 << 18, 1);
  NDArray total = zeros({1 << 18});
  const ResourceScope scope({.memory_limit = 64 << 20});
  for (int i = 0; i < 5000; ++i) total = total + array(mebibyte);
  EXPECT_TRUE(all(total == 5000).item<bool>());
  EXPECT_LE(scope.peak_bytes(), 64U << 20);
}

TEST_P(Cases, InPlaceReuseNeverOvertakesARead) {
  NDArray x = evaluated(arange(5));
  x = x.at(Slice{.start = 1}).set(x(Slice{.stop = -1}) * 10);
  EXPECT_TRUE(holds(x, {0, 0, 10, 20, 30}));
  x = array({1, 2, 4});
  x += x(Slice{.step = -1});
  EXPECT_TRUE(holds(x, {5, 4, 5}));
  x = evaluated(arange(100000));
  x += x(Slice{.step = -1});
  eval(x);
  EXPECT_TRUE(all(x == 99999).item<bool>());
}

TEST_P(Cases, ThreadsShareALazyValueAndAColdCache) {
  clear_caches();
  const NDArray shared = arange(4) + 1;
  Longs results(8);
  {
    std::vector<std::jthread> threads;
    threads.reserve(8);
    for (int k = 0; k < 8; ++k)
      threads.emplace_back([&, k] { results[k] = sum(shared * k).item<std::int64_t>(); });
  }
  EXPECT_EQ(results, (Longs{0, 10, 20, 30, 40, 50, 60, 70}));
}

NDArray global_array;

// OpenCL's drivers do not survive a fork, so there the child must get an error that says so.
TEST_P(LargeCases, AForkedChildComputesOrIsRefusedAndExitsWithArraysInGlobals) {
  const auto compute = [] {
    return sum(exp(matmul(ones({256, 256}), ones({256, 256})) * 0)).item<float>();
  };
  ASSERT_EQ(compute(), 65536);
  global_array = noise(1, {9}) + 1;
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    if (GetParam() != "cpu") std::exit(fails_with(compute, {"forked"}) ? 0 : 1);
    global_array = noise(1, {1 << 20}) + 1;
    std::exit(compute() == 65536 ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(compute(), 65536);
}

TEST_P(Cases, PostOpsKeepTheOrderOfOperands) {
  EXPECT_TRUE(holds(10 - product(), {8, 9, 6, 7}));
  EXPECT_TRUE(holds(12 / product(), {6, 12, 3, 4}));
}

TEST_P(Cases, PostOpsBroadcastAsNumPyDoes) {
  EXPECT_TRUE(holds(product() + array({{10.0F}, {20.0F}}), {12, 11, 24, 23}));
  EXPECT_TRUE(
      matches(product() * full({1, 1, 1}, 2.0), array({4.0F, 2.0F, 8.0F, 6.0F}, {1, 2, 2})));
}

TEST_P(Cases, NoPostOpSwallowsNan) {
  const NDArray row = reshape(of(DType::Float32, {kNan, 1}), {1, 2});
  using Unary = NDArray (*)(const NDArrayOrScalar&);
  for (const Unary op :
       std::vector<Unary>{relu, gelu, silu, sigmoid, tanh, sqrt, abs, round, exp}) {
    EXPECT_TRUE(holds(op(matmul(row, ones({2, 2}))), {kNan, kNan}));
  }
  EXPECT_TRUE(holds(clip(matmul(row, ones({2, 2})), 0, 1), {kNan, kNan}));
}

TEST_P(Cases, AFusedValueCanAlsoBeAnOutput) {
  const NDArray m = product();
  const NDArray clipped = relu(m - 3);
  eval(m, clipped);
  EXPECT_TRUE(holds(m, {2, 1, 4, 3}));
  EXPECT_TRUE(holds(clipped, {0, 0, 1, 0}));
}

}  // namespace
}  // namespace lazuli::testing
