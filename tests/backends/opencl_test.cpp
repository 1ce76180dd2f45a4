// Each form of generated kernel, and the limits of a device.
#include "tests/support/opencl.hpp"

#include <nlohmann/json.hpp>

#include "backends/opencl/backend.hpp"
#include "backends/opencl/matmul_tiles.hpp"
#include "backends/registry.hpp"
#include "ir/message.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;
constexpr Tolerance kClose{2e-5, 2e-5};

RUN_ON(OpenClKernels, std::vector<std::string>{"opencl_gpu"});

TEST_P(OpenClKernels, MapsUseVectorsOnlyWhereTheyAreAligned) {
  const auto shifted = [](std::int64_t start) {
    return [start](const Arrays& v) {
      return exp(v[0](Slice{}, Slice{start, start + 40})) * v[1] + arange(40);
    };
  };
  expect("vectors of 4", shifted(4), {noise(1, {9, 48}), noise(2, {9, 1})});
  expect("vectors of 1", shifted(3), {noise(1, {9, 48}), noise(2, {9, 1})});
  expect("vectors of 4", [](const Arrays& v) { return (v[0] * v[1]).astype(DType::Int8); },
         {noise(1, {300}, DType::Float16), noise(2, {300}, DType::BFloat16)});
}

TEST_P(OpenClKernels, TransposesGoThroughLocalMemory) {
  expect("32x32 tiles", [](const Arrays& v) { return v[0] + swapaxes(v[1], 1, 2); },
         {noise(1, {2, 37, 70}), noise(2, {2, 70, 37})});
}

TEST_P(OpenClKernels, GathersCheckTheirIndices) {
  const NDArray table = noise(1, {10, 12});
  const NDArray indices = array(Longs{9, -10, 3, 3, 0, -1, 5, 2});
  for (const int axis : {0, 1}) {
    expect("vectors", [axis](const Arrays& v) { return take(v[0], v[1], axis); }, {table, indices});
  }
  EXPECT_TRUE(fails_with([&] { eval(take(table, indices + 1, 0)); }, {"index 10", "size 10"}));
}

TEST_P(OpenClKernels, ASoftmaxOrANormIsOneLaunchOfTeams) {
  const NDArray x = noise(1, {7, 1001});
  expect("2 passes along rows, vectors of 1, teams of 256",
         [](const Arrays& v) { return softmax(v[0]); }, {x});
  EXPECT_EQ(launches({softmax(x)}), 1);
  expect("along rows, vectors of 4, teams of 8",
         [](const Arrays& v) { return layer_norm(v[0], v[1], v[1]); },
         {noise(1, {173, 96}), noise(2, {96})});
  expect("down columns", [](const Arrays& v) { return softmax(v[0], 0); }, {noise(1, {50, 44})});
  expect("down columns", [](const Arrays& v) { return argmax(v[0], 0); }, {noise(1, {50, 71})});
}

TEST_P(OpenClKernels, SubgroupsCombineATeamWhereTheDeviceHasThem) {
  if (!ocl::traits(backends::device_id(default_device())).has_subgroups()) GTEST_SKIP();
  const NDArray x = evaluated(noise(1, {9, 1000}).at(3, 777).set(kNan).at(4, 5).set(-kInf));
  expect("in subgroups", [](const Arrays& v) { return softmax(v[0]); }, {x});
  expect("in subgroups", [](const Arrays& v) { return argmin(v[0], 1); }, {x});
  expect("in subgroups", [](const Arrays& v) { return prod(v[0] / 99 + 1, 1); }, {x});
  EXPECT_TRUE(has(explain(Graph::of({softmax(x)})).opencl_source(0), "sub_group_reduce_add("));
}

TEST_P(OpenClKernels, Float16ArithmeticGivesTheSameBits) {
  if (!ocl::traits(backends::device_id(default_device())).has_half) GTEST_SKIP();
  const auto chain = [](const Arrays& v) { return (v[0] * v[1] - v[0]) * v[1] + v[1] / v[0]; };
  const Doubles edges{0, -0.0, 6e-8, 3e-5, 0.1, 1.001, -3.3, 255.9, 65504, kInf, -kInf, kNan};
  const Arrays inputs{evaluated(reshape(of(DType::Float16, edges), {-1, 1})),
                      of(DType::Float16, edges)};
  EXPECT_TRUE(has(explain(Graph::of({chain(inputs)})).opencl_source(0), "convert_half4("));
  EXPECT_TRUE(agrees_with_reference(chain, inputs));
}

TEST_P(OpenClKernels, ALongAxisTakesTwoStages) {
  const NDArray x = noise(1, {20001});
  expect("chunks", [](const Arrays& v) { return sum(v[0]); }, {x}, {1e-5, 1e-4});
  EXPECT_EQ(launches({sum(x)}), 2);
  expect("down columns in", [](const Arrays& v) { return softmax(v[0], 0); },
         {noise(1, {1100, 36})});
}

TEST_P(OpenClKernels, ResultsOverwriteTheirOperands) {
  const auto step = compile([](const NDArray& x, const NDArray& rows) {
    return std::pair(x - max(x, 1, keepdims) * rows, rows + max(x, 1, keepdims));
  });
  for (const Shape& shape : {Shape{5, 300}, Shape{2, 17001}}) {
    const auto inputs = [&] { return std::pair(noise(1, shape), noise(2, {shape[0], 1})); };
    auto [x, rows] = inputs();
    const auto expected = step(x.to(Device::reference()), rows.to(Device::reference()));
    const auto actual = step(std::move(x), std::move(rows));
    EXPECT_TRUE(matches(actual.first, expected.first));
    EXPECT_TRUE(matches(actual.second, expected.second));
  }
}

TEST_P(OpenClKernels, MatmulsHaveTheirPostOpsInEachSizeOfTile) {
  const auto layer = [](const Arrays& v) { return gelu(matmul(v[0], v[1]) * 0.5 + v[2]); };
  const auto transposed = [&](const Arrays& v) {
    return layer({swapaxes(v[0], -1, -2), transpose(v[1]), v[2]});
  };
  expect("128x128x16", layer, {noise(1, {250, 20}), noise(2, {20, 228}), noise(3, {228})});
  expect("64x64x16", transposed, {noise(1, {2, 19, 61}), noise(2, {117, 19}), noise(3, {61, 1})});
  expect("32x32x16", layer, {noise(1, {63, 33}), noise(2, {33, 61}), noise(3, {61})});
  expect("16x16x16", layer, {noise(1, {3, 5, 33}), noise(2, {33, 7}), noise(3, {3, 5, 7})});
  const Arrays inputs{noise(1, {40, 8}), noise(2, {8, 40}), noise(3, {40})};
  EXPECT_EQ(launches({layer(inputs)}), 1);
  EXPECT_TRUE(agrees_with_reference(
      [](const Arrays& v) { return matmul(v[0], v[1]) + matmul(v[0] * 2, v[1]); }, inputs, kClose));
}

TEST_P(OpenClKernels, AConvolutionIsAMatmulThatFindsItsOwnWindows) {
  const auto layer = [](const Arrays& v) {
    return relu(conv(v[0], v[1], v[2], {.stride = {2, 1}, .padding = {1}}));
  };
  const Arrays inputs{noise(1, {2, 5, 7, 6}), noise(2, {9, 5, 3, 2}), noise(3, {9})};
  EXPECT_TRUE(has(plan_text(layer(inputs)), "| relu"));
  EXPECT_TRUE(agrees_with_reference(layer, inputs, kClose));
}

TEST_P(OpenClKernels, ScansSortsAndScattersShareALongLine) {
  expect("33 chunks", [](const Arrays& v) { return cumsum(v[0], 0); }, {noise(1, {1100, 2})});
  expect("1 chunk", [](const Arrays& v) { return cumprod(v[0], 1); }, {noise(1, {70, 5})});
  expect("3 merges", [](const Arrays& v) { return argsort(v[0], 1); }, {noise(1, {2, 150, 2})});
  expect("4 parts", [](const Arrays& v) { return scatter_add(v[0], v[1], v[2]); },
         {noise(1, {9, 3}), evaluated(arange(200) * 7 % 18 - 9), noise(3, {200, 3})});
}

Device large_gpu() {
  static const Device gpu = opencl_variant([](ocl::Traits& traits) {
    shape_as_gpu(traits);
    traits.compute_units = 132;
  });
  return gpu;
}

TEST_P(OpenClKernels, ProductsWithFewTilesShareTheirDepth) {
  const SettingsGuard large(large_gpu());
  const auto layer = [](const Arrays& v) { return relu(matmul(v[0], v[1]) + v[2]); };
  for (const auto& [rows, columns] : {std::pair(2, 70), {3, 40}, {17, 15}, {40, 2}}) {
    const auto whole = [](int seed, const Shape& shape) {
      return evaluated(round(noise(seed, shape) * 3));
    };
    expect(" parts", layer,
           {whole(1, {rows, 1003}), whole(2, {1003, columns}), whole(3, {columns})}, {});
  }
  const auto convolve = [](const Arrays& v) { return conv(v[0], v[1]); };
  const Arrays inputs{noise(1, {1, 200, 4, 4}), evaluated(noise(2, {9, 200, 3, 3}) / 40)};
  EXPECT_TRUE(has(plan_text(convolve(inputs)), " parts"));
  EXPECT_TRUE(agrees_with_reference(convolve, inputs, kClose));
}

TEST_P(OpenClKernels, ManyUpdatesAreSortedAndAppliedInOrder) {
  const SettingsGuard large(large_gpu());
  // Oclgrind cannot rotate vectors, as the random generator does.
  const auto scrambled = [](std::int64_t count, int limit) {
    return arange(count) * arange(count) % 1009 % limit;
  };
  const NDArray skewed = evaluated(minimum(scrambled(2100, 90), 39));
  expect("sorted", [](const Arrays& v) { return scatter_add(v[0], v[1], v[2]); },
         {noise(1, {40, 2}), skewed, noise(2, {2100, 2})}, {});
  expect("sorted", [](const Arrays& v) { return scatter_add(v[0], v[1], v[1]); },
         {evaluated(zeros({40}, skewed.dtype())), skewed}, {});
  expect("sorted", [](const Arrays& v) { return scatter(v[0], v[1], v[2], 1); },
         {noise(1, {2, 50}), evaluated(reshape(scrambled(4200, 100), {2, 2100}) - 50),
          noise(3, {2, 2100})},
         {});
}

TEST_P(OpenClKernels, KeepWithinASmallDevicesLimits) {
  const SettingsGuard small(opencl_variant([](ocl::Traits& traits) {
    shape_as_gpu(traits);
    traits.max_group = 16;
    traits.local_bytes = 1024;
    traits.argument_bytes = 56;
  }));
  expect("teams of 16", [](const Arrays& v) { return softmax(v[0] * 3 + v[1]); },
         {noise(1, {3, 201}), noise(2, {201})});
  expect("groups of 16", [](const Arrays& v) { return v[0] + transpose(v[0]); },
         {noise(1, {40, 40})});
  expect("8x16x8", [](const Arrays& v) { return matmul(v[0], v[0]); }, {noise(1, {40, 40})});
  EXPECT_TRUE(has(explain(Graph::of({softmax(noise(1, {3, 201}))})).opencl_source(0),
                  "numbers = *(global"));
}

class OpenClBackend : public ::testing::Test {
 protected:
  const SettingsGuard settings{test_device("opencl")};
};

TEST(OpenClTiles, ProductsUseWholeSubgroupsAndFillALargeGpu) {
  const ocl::Traits gpu{.name = "",
                        .driver = "",
                        .is_gpu = true,
                        .compute_units = 132,
                        .max_group = 1024,
                        .local_bytes = 48 << 10};
  for (const auto& [rows, depth, columns] : {std::tuple(128, 128, 128),
                                             {16, 768, 768},
                                             {4, 4096, 4096},
                                             {1, 4096, 4096},
                                             {16, 1'000'000, 16},
                                             {128, 384, 1536},
                                             {4096, 4096, 1},
                                             {4096, 4096, 4096}}) {
    const ocl::Tiles tiles = ocl::choose_tiles({rows, columns, depth}, DType::Float32, gpu);
    const std::int64_t groups =
        tiles.parts * ir::ceil_div(rows, tiles.rows()) * ir::ceil_div(columns, tiles.columns());
    SCOPED_TRACE(cat(rows, " x ", depth, " x ", columns));
    EXPECT_EQ(tiles.group() % 64, 0);
    EXPECT_GE(groups, depth == 128 ? 64 : 120);
    EXPECT_LE(tiles.rows(), 4 * rows);
  }
}

TEST_F(OpenClBackend, ADeviceWithoutFloat64RefusesItAndNeedsItForNothingElse) {
  const SettingsGuard single(
      opencl_variant([](ocl::Traits& traits) { traits.has_double = false; }));
  const NDArray doubles = array({1.0, 2.0});
  EXPECT_TRUE(fails_with([&] { eval(doubles + 1); }, {"has no float64", "convert to float32"}));
  EXPECT_TRUE(holds(doubles, {1, 2}));
  const auto step =
      compile([](const NDArray& x, const NDArrayOrScalar& rate) { return x * (1 - rate); });
  EXPECT_TRUE(holds(step(linspace(0, 1, 3) + arange(0.0, 1.5, 0.5), 0.5), {0, 0.5, 1}));
  EXPECT_TRUE(allclose(arange(3), arange(3)));
  EXPECT_FALSE(allclose(array(16777217), array(16777216), 0, 0));
  EXPECT_TRUE(fails_with([] { eval(linspace(0, 1 << 30, 7, DType::Int32)); }, {"has no float64"}));
}

TEST_F(OpenClBackend, RunningOutOfDeviceMemoryLeavesTheInputsIntact) {
  const SettingsGuard small(opencl_variant([](ocl::Traits& traits) {
    traits.memory_bytes = 3 << 20;
    traits.max_allocation = 2 << 20;
  }));
  NDArray x = array(Floats(1 << 18, 1));
  const auto grow = compile(
      [](const NDArray& a) { return Arrays{a + 1, concatenate({a, a}), concatenate({a, -a})}; });
  EXPECT_THROW(grow(std::move(x)), OutOfMemory);
  EXPECT_TRUE(fails_with([] { eval(ones({1 << 20})); },
                         {"out of device memory", "at most 2 MiB in one buffer"}));
  EXPECT_TRUE(holds(x, Doubles(1 << 18, 1)));                 // NOLINT(bugprone-use-after-move)
  EXPECT_EQ(evaluated(concatenate({x, x})).size(), 1 << 19);  // The pool makes way.
}

TEST_F(OpenClBackend, OnlyWhatMustBeOneBufferIsHeldToTheLargestAllocation) {
  const SettingsGuard small(
      opencl_variant([](ocl::Traits& traits) { traits.max_allocation = 100 << 10; }));
  const NDArray w = evaluated(eye(128) * 2);
  EXPECT_TRUE(holds(sum(matmul(matmul(matmul(w, w), w), w)), {128 * 16}));
  const NDArray distances = abs(evaluated(arange(512.0)) - evaluated(zeros({512, 1})));
  EXPECT_TRUE(holds(min(distances), {0}));
  EXPECT_TRUE(holds(max(distances), {511}));  // Computed again, so it would be stored if it could.
}

TEST_F(OpenClBackend, ArithmeticOnTracedNumbersGoesToTheDeviceOfTheArrays) {
  const NDArray x = array(Floats{2, 4});
  const SettingsGuard elsewhere(Device::reference());
  EXPECT_TRUE(holds(
      compile([](const NDArray& a, const NDArrayOrScalar& r) { return a * (1 - r); })(x, 0.25),
      {1.5, 3}));
  EXPECT_TRUE(
      holds(compile([&](const NDArrayOrScalar& r) { return x * (1 - r); })(0.25), {1.5, 3}));
}

TEST_F(OpenClBackend, BuffersArePooledAndCountAgainstAScope) {
  const NDArray x = noise(1, {1 << 18});
  clear_caches();
  const ResourceScope scope({.memory_limit = 3 << 19});
  {
    const NDArray y = evaluated(x + 1);
    EXPECT_EQ(scope.live_bytes(), 1U << 20);
    EXPECT_THROW(eval(y + x), OutOfMemory);
    EXPECT_EQ(y.to_vector<double>().size(), 1U << 18);  // The host's copy is not the scope's.
  }
  const std::size_t pooled = stats().pooled_bytes;
  const NDArray again = evaluated(x + 2);
  EXPECT_EQ(stats().pooled_bytes, pooled - (1U << 20));
}

TEST_F(OpenClBackend, ArraysOfEveryTypeMoveSaveAndPrint) {
  const TemporaryFolder folder;
  for (const DType dtype : all_dtypes()) {
    const NDArray x = of(dtype, {0, 1, 1});
    save_safetensors(folder / "x", {{"x", x}});
    EXPECT_TRUE(matches(load_safetensors(folder / "x").at("x").to(test_device("opencl_gpu")), x));
    EXPECT_EQ(to_string(x), to_string(x.to(Device::reference())));
  }
  save_npy(folder / "x.npy", array(Floats{}));
  EXPECT_EQ(load_npy(folder / "x.npy").to(Device::reference()).size(), 0);
}

TEST_F(OpenClBackend, ExplainCheckAndTheProfilerShowItsKernels) {
  const NDArray x = placeholder("x", {64, 64});
  const Graph graph({x}, {softmax(tanh(matmul(x, noise(1, {64, 64})) * 0.25))});
  const Arrays inputs{noise(2, {64, 64})};
  const Report report = explain(graph);
  ASSERT_EQ(report.kernels.size(), 2U);
  EXPECT_EQ(report.kernels[0].backend, "opencl");
  EXPECT_EQ(report.kernels[0].post_ops, (std::vector<std::string>{"mul 0.25", "tanh"}));
  EXPECT_TRUE(has(report.opencl_source(0), "tanh("));
  EXPECT_EQ(report.llvm_ir(1), "");
  EXPECT_TRUE(nlohmann::json::parse(report.json())["compile_stages_ms"].contains("opencl"));
  EXPECT_TRUE(check(graph, inputs).passed);

  const Profiler profiler;
  graph(inputs);
  std::vector<Profiler::Event> kernels = profiler.events();
  std::erase_if(kernels, [](const Profiler::Event& event) { return event.category != "kernel"; });
  ASSERT_EQ(kernels.size(), 2U);
  EXPECT_GT(kernels[0].seconds, 0);
  EXPECT_EQ(kernels[1].name, "max_sub_exp_sum_div_mul");
}

TEST_F(OpenClBackend, NamesItsDevices) {
  EXPECT_EQ(Device::from_name("opencl"), Device::opencl());
  EXPECT_EQ(Device::from_name(default_device().name()), default_device());
  EXPECT_EQ(std::ranges::count(all_devices(), default_device()), 1);
  EXPECT_TRUE(fails_with([] { Device::opencl(999); }, {"no device opencl:999", "the last is"}));
  for (const char* name : {"opencl:", "opencl:0x", "opencl:-1", "gpu"})
    EXPECT_THROW(Device::from_name(name), Error);
}

}  // namespace
}  // namespace lazuli::testing
