// Folds, searches in one pass, and interleaved arrays.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "backends/llvm/jit.hpp"
#include "frontend/inspect/report_state.hpp"
#include "runtime/storage.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

constexpr const char* kFolds = "steps in registers";
constexpr const char* kInterleaves = "interleaving in registers";

// Few different values, so that sums are exact and ties are common.
NDArray whole(int key, const Shape& shape, DType dtype = DType::Float32) {
  return evaluated(random::randint(key, shape, 0, 9).astype(dtype));
}

Report checked(const Function& function, const std::vector<NDArray>& inputs) {
  EXPECT_TRUE(agrees_with_reference(function, inputs));
  return explain(Graph::of(compile(function), inputs));
}

// Runs each design of the function's only loop, and compares the results bit for bit.
void expect_designs_agree(const Function& function, const std::vector<NDArray>& inputs) {
  const Report report = checked(function, inputs);
  const ir::Plan& plan = detail::ReportState::of(report).executable->plan();
  ASSERT_EQ(plan.steps.size(), 1U) << report.text();
  const ir::Step& step = plan.steps[0];
  const auto designs =
      cpu::loop_designs(*ir::loop_in(step.work), jit::code_generator().vector_bytes());
  EXPECT_GT(designs.size(), 1U);
  std::vector<std::uint8_t> first;
  for (const cpu::LoopDesign& design : designs) {
    for (const bool spills : {false, true}) {
      const cpu::KernelPtr kernel =
          cpu::make_loop_kernel(design, jit::code_generator(), 2, {spills, spills});
      const runtime::Storage scratch(kernel->scratch_bytes() + 1, nullptr);
      std::vector<std::unique_ptr<runtime::Storage>> memory;
      std::vector<runtime::Buffer> buffers;
      for (const ir::ValueId id : step.buffers) {
        const ir::Node& node = plan.graph[id];
        std::byte* data =
            memory.emplace_back(std::make_unique<runtime::Storage>(node.bytes(), nullptr))
                ->block()
                .data();
        for (std::int64_t i = 0; i < node.size(); ++i) {
          const ir::Bits bits = ir::encode(static_cast<double>((i * i + id) % 7), node.dtype);
          std::memcpy(data + i * itemsize(node.dtype), &bits, itemsize(node.dtype));
        }
        buffers.push_back({data});
      }
      kernel->run(buffers, scratch.block());
      const auto* result = reinterpret_cast<const std::uint8_t*>(buffers.back().data);
      const std::vector bytes(result, result + plan.graph[step.buffers.back()].bytes());
      if (first.empty()) first = bytes;
      EXPECT_TRUE(bytes == first) << kernel->implementation();
    }
  }
}

NDArray squared_distances(const std::vector<NDArray>& v) {
  const NDArray d = v[0](Slice{}, newaxis) - v[1];
  return sum(d * d, 2);
}

TEST(Folds, ANearestCentreIsOneKernelThatStoresNoDistance) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const std::int64_t features : {5, 16, 37}) {
      const Report plan =
          checked([](const auto& v) { return argmin(squared_distances(v), 1); },
                  {whole(1, {301, features}, dtype), whole(2, {23, features}, dtype)});
      ASSERT_EQ(plan.kernels.size(), 1U) << plan.text();
      EXPECT_TRUE(has(plan.kernels[0].implementation, "1 pass"));
      EXPECT_TRUE(has(plan.kernels[0].implementation, kFolds));
      EXPECT_EQ(plan.peak_bytes, 301 * sizeof(std::int64_t));
    }
  }
}

TEST(Folds, ALongSumDoesNotDrift) {
  const NDArray a = evaluated(full({100, 250}, 0.1F)), b = evaluated(zeros({40, 250}));
  const auto total = [](const auto& v) {
    return max(sum(abs(v[0](Slice{}, newaxis) - v[1]), 2), 1);
  };
  EXPECT_TRUE(has(explain(Graph::of(compile(Function(total)), std::vector{a, b})).text(), kFolds));
  EXPECT_TRUE(matches(total(std::vector{a, b}), full({100}, 25.0F), {3e-7}));
}

TEST(Folds, ASearchStopsOnlyWhenEveryLaneHasFoundItsOwn) {
  const auto first_zero = [](const auto& v) { return argmax(v[0] == 0, 1); };
  expect_designs_agree(first_zero, {whole(1, {333, 12})});
  const Report plan = explain(Graph::of({random::gamma(1, {5000}, 2.5)}));
  ASSERT_EQ(plan.kernels.size(), 1U);
  EXPECT_TRUE(has(plan.kernels[0].implementation, kFolds));
}

TEST(LoopDesigns, AllGiveTheSameResult) {
  expect_designs_agree([](const auto& v) { return argmax(squared_distances(v), 0); },
                       {whole(1, {70, 19}), whole(2, {85, 19})});
  expect_designs_agree(squared_distances,
                       {whole(1, {9, 6}, DType::Float64), whole(2, {211, 6}, DType::Float64)});
  expect_designs_agree([](const auto& v) { return v[0] * v[1]; },
                       {whole(1, {203, 3}), whole(2, {3})});
  expect_designs_agree([](const auto& v) { return max_pool(v[0], {3, 3}, {.stride = {2, 2}}); },
                       {whole(1, {1, 1, 9, 151})});
  expect_designs_agree([](const auto& v) { return v[0](Slice{}, Slice{1, 206}) + transpose(v[1]); },
                       {whole(1, {7, 207}), whole(2, {205, 7})});
}

TEST(Extremes, AreLocatedInOnePassWithTiesNansAndInfinities) {
  for (const Shape& shape : {Shape{3, 70001}, Shape{4100, 37}, Shape{37, 5, 90}}) {
    const NDArray plain = whole(1, shape), rare = random::uniform(2, shape) < 2.0 / shape.back();
    for (const NDArray& x : {plain, where(rare, kNan, plain), where(rare, -kInf, kInf) + plain * 0,
                             plain.astype(DType::Int8), plain.astype(DType::Float64)}) {
      for (const Axes& axes : {Axes(0), Axes(-1), Axes(all_axes)}) {
        const auto both = [&](const auto& v) {
          return argmin(v[0], axes) * 1000 + argmax(flip(v[0]), axes);
        };
        EXPECT_TRUE(has(checked(both, {evaluated(x)}).kernels[0].implementation, "1 pass"));
      }
    }
  }
}

TEST(Softmax, HasAnExpThatNeverTestsForOverflow) {
  const NDArray x =
      evaluated((noise(1, {9, 100}) * 60).at(1, 70).set(kInf).at(2, 3).set(kNan).at(3).set(-kInf));
  const auto tests_for_overflow = [](const NDArray& result) {
    return has(explain(Graph::of({result})).llvm_ir(0), "8.900000e+01");
  };
  EXPECT_FALSE(tests_for_overflow(softmax(x)));
  EXPECT_TRUE(tests_for_overflow(exp(x - min(x, 1, keepdims))));
  const NDArray largest = evaluated(max(x, 1, keepdims));
  EXPECT_TRUE(matches(exp(x - max(x, 1, keepdims)), exp(x - largest)));
}

TEST(Interleaving, SplitsAndJoinsColoursInOneLoop) {
  for (const DType dtype : {DType::UInt8, DType::Float16, DType::Float32, DType::Float64}) {
    for (const int colours : {2, 3, 4}) {
      const auto mixed = [&](const auto& v) {
        std::vector<NDArray> planes;
        for (int i = 0; i < colours; ++i)
          planes.push_back(v[0](ellipsis, 0) * i + v[0](ellipsis, i));
        return stack(planes, -1);
      };
      const NDArray image = whole(1, {7, 151, colours}, dtype);
      EXPECT_TRUE(has(checked(mixed, {image}).text(), kInterleaves));
      EXPECT_EQ(launches({mixed(std::vector{image})}), 1);
    }
  }
}

TEST(Interleaving, ReadsNothingPastTheLastElement) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  auto* pages = static_cast<std::byte*>(
      mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
  for (const std::int64_t count : {128, 131}) {
    const std::int64_t length = 3 * count - 2;
    const std::span bytes(pages + page - length * sizeof(float), length * sizeof(float));
    const NDArray every_third =
        borrow_bytes(bytes, {length}, DType::Float32, nullptr)(Slice{.step = 3}) + 1;
    EXPECT_TRUE(has(explain(Graph::of({every_third})).text(), kInterleaves));
    EXPECT_TRUE(matches(every_third, ones({count})));
  }
  munmap(pages, 2 * page);
}

}  // namespace
}  // namespace lazuli::testing
