// Seeded random programs give the reference's results, however they are run.
#include <numeric>
#include <random>
#include <set>

#include "ir/op.hpp"
#include "tests/support/coverage.hpp"
#include "tests/support/random_program.hpp"
#include "tests/support/seeds.hpp"
#include "tests/support/thresholds.hpp"

namespace lazuli::testing {
namespace {

using Check = std::function<::testing::AssertionResult(const RandomProgram&)>;

class RandomGraphs : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(RandomGraphs);

::testing::AssertionResult without_throwing(const Check& check, const RandomProgram& program) {
  try {
    return check(program);
  } catch (const Error& error) {
    return ::testing::AssertionFailure() << error.what();
  }
}

void check_seed(std::uint64_t seed, const Check& check) {
  const RandomProgram program = RandomProgram::generate(seed);
  const auto result = without_throwing(check, program);
  if (result) return;
  const auto fails = [&](const RandomProgram& other) { return !without_throwing(check, other); };
  const Graph small = program.shrunk(fails).graph();
  const std::string file = ::testing::TempDir() + "seed_" + std::to_string(seed) + ".lz";
  small.save(file);
  ADD_FAILURE() << result.message() << "\nIt shrinks to " << file
                << ", which becomes a test in tests/graphs:\n"
                << small.text();
}

void choose_product_backend(std::uint64_t seed) {
  if (has_onednn()) set_product_backend(seed % 5 < 2 ? "onednn" : seed % 5 == 2 ? "llvm" : "auto");
}

// Each test has its own range of seeds. A driver takes 100 times as long as LLVM to build a kernel.
void for_each_program(std::uint64_t first, const Check& check) {
  for_each_seed(first, default_device() == Device::cpu() ? 100 : 3, [&](std::uint64_t seed) {
    const ThresholdsGuard thresholds(kAllThresholds[seed % kAllThresholds.size()]);
    const SettingsGuard settings;
    choose_product_backend(seed);
    check_seed(seed, check);
  });
}

// Lazily, and twice as a Graph, whose numbers are constants. Some Graphs have been fused before.
::testing::AssertionResult agrees_lazily_and_as_a_graph(const RandomProgram& program) {
  const std::vector<NDArray> results = program.record_outputs(program.make_inputs());
  eval(results);
  auto result = program.check_precise(results);
  const Graph recorded = program.symbolic_graph();
  const Graph graph = program.values.size() % 4 == 0 ? recorded.after("schedule") : recorded;
  for (int run = 0; result && run < 2; ++run) result = program.check(graph(program.make_inputs()));
  return result;
}

TEST(RandomPrograms, WithSmallThresholdsAgreeAndReachEveryPassAndKindOfStep) {
  if (backend_names()[0] != "cpu") GTEST_SKIP() << "this build has no cpu device";
  const SettingsGuard settings(Device::cpu());
  const Coverage coverage(Device::cpu());
  for_each_seed(7'000'000, 300, [](std::uint64_t seed) {
    const ThresholdsGuard thresholds(seed % 2 == 0 ? &kEagerThresholds : &kCrampedThresholds);
    set_thread_count(1 + static_cast<int>(seed % 3));  // A band needs three tiles for each.
    choose_product_backend(seed);
    check_seed(seed, agrees_lazily_and_as_a_graph);
  });
  std::cout << coverage.table();
  for (const auto& [name, times] : coverage.counts()) EXPECT_GT(times, 0) << name;
}

TEST(RandomPrograms, HaveEveryOpAndType) {
  std::set<std::string> seen{"scalar", "input", "copy"};  // Only in plans.
  for (std::uint64_t seed = 0; seed < 1500; ++seed) {
    const RandomProgram program = RandomProgram::generate(seed);
    const SettingsGuard reference(Device::reference());
    const Graph graph = program.symbolic_graph();
    for (std::size_t i = 0; i < graph.size(); ++i) {
      const GraphNode node = graph.node(i);
      seen.insert({node.op, std::string(dtype_name(node.dtype))});
    }
  }
  for (const ir::OpInfo& op : ir::op_table)
    EXPECT_TRUE(seen.contains(std::string(op.name))) << op.name;
  for (const DType dtype : all_dtypes()) EXPECT_TRUE(seen.contains(std::string(dtype_name(dtype))));
}

TEST(RandomPrograms, ShrinkToTheStepThatFails) {
  const SettingsGuard reference(Device::reference());
  const auto has_matmul = [](const RandomProgram& p) {
    return count(p.graph().text(), "= matmul") > 0;
  };
  int shrunk = 0;
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    const RandomProgram program = RandomProgram::generate(seed);
    if (!has_matmul(program)) continue;
    const RandomProgram small = program.shrunk(has_matmul);
    EXPECT_EQ(std::ranges::count_if(small.values, [](auto& v) { return v.compute != nullptr; }), 1);
    EXPECT_TRUE(has_matmul(small));
    ++shrunk;
  }
  EXPECT_GT(shrunk, 5);
}

TEST_P(RandomGraphs, ThatOnceFailedAgreeWithTheReference) {
  int files = 0;
  for (const auto& file : std::filesystem::directory_iterator("tests/graphs")) {
    if (file.path().extension() != ".lz") continue;
    const Graph graph = Graph::load(file);
    std::vector<NDArray> inputs;
    for (const std::size_t i : graph.inputs())
      inputs.push_back(ones(graph.node(i).shape, graph.node(i).dtype));
    for (const ir::Thresholds* sizes : kAllThresholds) {
      if (sizes != &ir::kDefaultThresholds && default_device() != Device::cpu()) continue;
      const ThresholdsGuard thresholds(sizes);
      const CheckResult result = check(graph, inputs);
      EXPECT_TRUE(result.passed) << file << result.message;
    }
    ++files;
  }
  EXPECT_GT(files, 0);
}

TEST_P(RandomGraphs, AgreeWithTheReferenceWhenFusedAndInputsAreDonated) {
  for_each_program(1'000'000, [](const RandomProgram& program) {
    const std::vector<NDArray> results = program.record_outputs(program.make_inputs());
    eval(results);
    return program.check_precise(results);
  });
}

TEST_P(RandomGraphs, AgreeWhenReadOneByOneWithEveryValueLive) {
  for_each_program(2'000'000, [](const RandomProgram& program) {
    const std::vector<NDArray> arrays = program.record(program.make_inputs());
    for (std::size_t id = arrays.size(); id-- > 0;) {
      auto result = matches(arrays[id], program.values[id].expected, program.values[id].tolerance);
      if (!result) return result << ", in value " << id;
    }
    return ::testing::AssertionSuccess();
  });
}

TEST_P(RandomGraphs, AgreeWhenCompiledAndCalledAgain) {
  for_each_program(3'000'000, [](const RandomProgram& program) {
    const auto function =
        compile([&](const std::vector<NDArray>& inputs) { return program.record_outputs(inputs); });
    const std::vector<NDArray> inputs = program.make_inputs();
    auto result = program.check_precise(function(inputs));
    if (result) result = program.check(function(inputs));  // With packed weights.
    return result ? program.check(function(program.make_inputs())) : result;
  });
}

TEST_P(RandomGraphs, SurvivePrintingParsingAndRunningAfterEachPass) {
  for_each_program(5'000'000, [](const RandomProgram& program) {
    const std::vector<NDArray> inputs = program.make_inputs();
    const Graph recorded = program.symbolic_graph();
    std::vector<NDArray> on_reference;
    for (const NDArray& x : inputs) on_reference.push_back(x.to(Device::reference()));

    std::vector<Graph> stages{recorded};
    for (const std::string& pass : pass_names()) stages.push_back(recorded.after(pass));
    for (const Graph& stage : stages) {
      const Graph parsed = Graph::parse(stage.text());
      auto result = parsed.text() == stage.text() ? program.check(parsed(inputs))
                                                  : ::testing::AssertionFailure() << parsed.text();
      if (result) result = program.check(parsed(on_reference));
      if (!result) return result << ", from\n" << stage.text();
    }
    const Report report = explain(recorded);
    return has(report.text() + report.json() + stages.back().dot(), "digraph");
  });
}

TEST_P(RandomGraphs, AgreeWithAnyPassLeftOut) {
  std::vector<std::string_view> optional;
  for (const passes::Pass& pass : passes::pipeline()) {
    if (pass.role != passes::Pass::Role::Required) optional.push_back(pass.name);
  }
  for_each_program(6'000'000, [&](const RandomProgram& program) {
    const SettingsGuard settings;
    set_pass_enabled(optional[program.values.size() % optional.size()], false);
    const std::vector<NDArray> results = program.record_outputs(program.make_inputs());
    eval(results);
    return program.check_precise(results);
  });
}

// Each value is recorded in one of three ways. Between them, others are evaluated, alone or
// together, and handles are dropped, so that pending work shares values and gives up buffers.
TEST_P(RandomGraphs, AgreeInAnySequenceOfEvaluationsAndScopes) {
  for_each_program(10'000'000, [](const RandomProgram& program) {
    std::mt19937_64 random(program.values.size() * 131 + program.values[0].expected.size());
    const ResourceScope outer({.memory_limit = random() % 2 == 0 ? SIZE_MAX : 1U << 30});
    std::vector<NDArray> inputs = program.make_inputs(), arrays;
    auto input = inputs.begin();
    const auto any = [&] { return arrays[random() % arrays.size()]; };
    for (const RandomProgram::Value& value : program.values) {
      const auto compute = [&] { return value.compute(arrays); };
      const std::uint64_t choice = random() % 10;
      if (!value.compute) {
        arrays.push_back(std::move(*input++));
      } else if (choice == 0) {
        arrays.push_back(ResourceScope::use(compute));
      } else if (choice == 1) {
        ResourceScope inner;
        arrays.push_back(inner.keep(compute()));
        eval(any());
      } else {
        arrays.push_back(compute());
      }
      if (choice == 2) eval(any(), any());
    }
    std::vector<std::size_t> order(arrays.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    for (const std::size_t id : order) {
      const NDArray x = std::move(arrays[id]);
      if (std::ranges::count(program.outputs, id) == 0 && random() % 3 > 0) continue;
      auto result = matches(x, program.values[id].expected, program.values[id].tolerance);
      if (!result) return result << ", in value " << id;
    }
    return ::testing::AssertionSuccess();
  });
}

TEST_P(RandomGraphs, AgreeUnfused) {
  const SettingsGuard settings;
  set_fusion_enabled(false);
  for_each_program(4'000'000, [](const RandomProgram& program) {
    const std::vector<NDArray> results = program.record_outputs(program.make_inputs());
    eval(results);
    return program.check_precise(results);
  });
}

}  // namespace
}  // namespace lazuli::testing
