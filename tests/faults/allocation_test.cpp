// Each allocation of a piece of work fails in turn.
#include <iostream>

#include "tests/faults/failing_allocator.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

// The work either gives the right results, or throws an error about memory and gives them when it
// is repeated. It leaves no buffer behind, and LeakSanitizer looks for the rest.
void fail_each_allocation(const std::function<Arrays()>& work) {
  work();  // The second call packs weights.
  const Arrays expected = work();
  const auto expect_right = [&](const Arrays& results) {
    ASSERT_EQ(results.size(), expected.size());
    for (std::size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(matches(results[i], expected[i], {1e-4, 1e-4}));
  };
  eval(expected);
  const std::size_t live = stats().live_bytes;
  std::int64_t number = 0;
  for (; !::testing::Test::HasFailure(); ++number) {
    SCOPED_TRACE("allocation " + std::to_string(number));
    Arrays results;
    try {
      const FailingAllocator allocator(number);
      results = work();
    } catch (const OutOfMemory& error) {
      EXPECT_TRUE(has(error.what(), "out of memory"));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
    }
    if (!FailingAllocator::has_struck()) break;
    expect_right(results.empty() ? work() : results);
    results.clear();
    EXPECT_EQ(stats().live_bytes, live);
  }
  EXPECT_GT(number, 0);
  std::cout << number << " faults injected\n";
}

Arrays now(Arrays arrays) {
  eval(arrays);
  return arrays;
}

class Allocations : public ::testing::Test {
 protected:
  [[nodiscard]] NDArray layer(const NDArray& input) const {
    return softmax(gelu(matmul(input, w) + 1));
  }

  const NDArray x = noise(1, {256, 128}), w = noise(2, {128, 160});
  const TemporaryFolder folder;
};

TEST_F(Allocations, FailWhileRecordingAndRunning) {
  const NDArray image = noise(3, {2, 4, 20, 20}), taps = noise(4, {8, 4, 3, 3});
  fail_each_allocation([&] {
    return now({layer(x), max_pool(relu(conv(image, taps)), {2, 2}), cumsum(sort(x), 0),
                take(w, argmax(x, 1), 0), sum(transpose(x) * 2, 1)});
  });
}

TEST_F(Allocations, FailUnderAProfiler) {
  fail_each_allocation([&] {
    const Profiler profiler;
    return Arrays{compile([&](const NDArray& v) { return layer(v); })(x)};
  });
}

TEST_F(Allocations, FailOnTheWayToADeviceAndBack) {
  if (std::ranges::count(device_names(), "opencl") == 0) GTEST_SKIP();
  fail_each_allocation([&] { return now({(x.to(Device::opencl()) * 2).to(x.device())}); });
}

TEST_F(Allocations, FailInThePasses) {
  const Graph graph = Graph::of({layer(x(Slice{0, 2}))});
  fail_each_allocation([&] { return Arrays{array(std::ssize(graph.after("all").text()))}; });
}

TEST_F(Allocations, FailWhileTracingAndBuildingAPlan) {
  fail_each_allocation([&] {
    const auto loss = [&](const NDArray& v) { return sum(tanh(v) * x); };
    return Arrays{compile(grad(loss))(x)};
  });
}

TEST_F(Allocations, FailInScopes) {
  fail_each_allocation([&] {
    ResourceScope scope({.memory_limit = 4 << 20});
    return ResourceScope::use(scope, [&] {
      NDArray state = x;
      for (int i = 0; i < 3; ++i) {
        const ResourceScope step;
        state = evaluated(state * 0.5 + 1);
      }
      return Arrays{state};
    });
  });
}

TEST_F(Allocations, FailWhileADeepGraphIsDropped) {
  fail_each_allocation([&] {
    NDArray chain = x;
    for (int i = 0; i < 100; ++i) chain = -chain;
    return Arrays{x};
  });
}

TEST_F(Allocations, FailWhileFilesAreWrittenAndRead) {
  // With no safetensors file: the JSON library allocates in a destructor, and then ends the
  // process.
  const Graph graph = Graph::of({evaluated(x(0, Slice{0, 8})) + 1});
  graph.save(folder / "graph.lz");
  save_npy(folder / "x.npy", x);
  fail_each_allocation([&] {
    Arrays results = Graph::load(folder / "graph.lz")();  // As the last failure left it.
    results.push_back(load_npy(folder / "x.npy"));
    graph.save(folder / "graph.lz");
    save_npy(folder / "x.npy", x);
    return results;
  });
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

// `update` is given the only handle to its operand. It fails once, and is then repeated.
void expect_right_or_lost(const std::function<void(NDArray&)>& update, const NDArray& start) {
  NDArray expected = evaluated(start + 1);
  update(expected);
  std::int64_t number = 0;
  for (bool has_struck = true; has_struck; ++number) {
    NDArray state = evaluated(start + 1);
    try {
      const FailingAllocator allocator(number);
      update(state);
    } catch (const std::exception&) {
      try {
        if (!state.is_valid()) continue;
        if (state.is_evaluated()) update(state);
        eval(state);
      } catch (const Error& error) {
        EXPECT_TRUE(has(error.what(), "elements are lost"));
        continue;
      }
    }
    has_struck = FailingAllocator::has_struck();
    EXPECT_TRUE(matches(state, expected, {1e-4, 1e-4})) << "allocation " << number;
  }
  std::cout << number - 1 << " faults injected\n";
}

TEST_F(Allocations, NeverPassOffAHalfDoneUpdateInPlace) {
  const NDArray square = noise(5, {128, 128});
  const auto step = [&](const NDArray& v) { return v * 0.5 + matmul(v * 0.5, square); };
  expect_right_or_lost([&](NDArray& v) { eval(v = step(v)); }, x);
  const auto compiled = compile(step);
  expect_right_or_lost([&](NDArray& v) { v = compiled(std::move(v)); }, x);
}

}  // namespace
}  // namespace lazuli::testing
