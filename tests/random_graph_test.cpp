// Seeded random programs give the reference's results, however they are run.
#include "tests/support/random_program.hpp"
#include "tests/support/seeds.hpp"

namespace lazuli::testing {
namespace {

using Check = std::function<::testing::AssertionResult(const RandomProgram&)>;

class RandomGraphs : public OnEveryDevice {};
RUN_ON_EVERY_BACKEND(RandomGraphs);

// Each test has its own range of seeds. A driver takes 100 times as long as LLVM to build a kernel.
void for_each_program(std::uint64_t first, const Check& check) {
  for_each_seed(first, default_device() == Device::cpu() ? 150 : 5, [&](std::uint64_t seed) {
    const RandomProgram program = RandomProgram::generate(seed);
    EXPECT_TRUE(check(program)) << plan_text(program.record_outputs(program.make_inputs()));
  });
}

TEST_P(RandomGraphs, AgreeWithTheReferenceWhenFusedAndInputsAreDonated) {
  for_each_program(1'000'000, [](const RandomProgram& program) {
    const std::vector<NDArray> results = program.record_outputs(program.make_inputs());
    eval(results);
    return program.check(results);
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
    auto result = program.check(function(inputs));
    if (result) result = program.check(function(inputs));  // With packed weights.
    return result ? program.check(function(program.make_inputs())) : result;
  });
}

TEST_P(RandomGraphs, SurvivePrintingParsingAndRunningAfterEachPass) {
  for_each_program(5'000'000, [](const RandomProgram& program) {
    const std::vector<NDArray> inputs = program.make_inputs();
    std::vector<NDArray> placeholders;
    for (const NDArray& x : inputs)
      placeholders.push_back(
          placeholder(std::to_string(placeholders.size()), x.shape(), x.dtype()));
    const Graph recorded(placeholders, program.record_outputs(placeholders));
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
  const std::vector<std::string> optional{"simplify",    "cse",           "dce",      "post_ops",
                                          "fuse_loops",  "merge_kernels", "schedule", "layout",
                                          "activations", "variance",      "concats"};
  for_each_program(6'000'000, [&](const RandomProgram& program) {
    const SettingsGuard settings;
    set_pass_enabled(optional[program.values.size() % optional.size()], false);
    const std::vector<NDArray> results = program.record_outputs(program.make_inputs());
    eval(results);
    return program.check(results);
  });
}

TEST_P(RandomGraphs, AgreeUnfused) {
  const SettingsGuard settings;
  set_fusion_enabled(false);
  for_each_program(4'000'000, [](const RandomProgram& program) {
    const std::vector<NDArray> results = program.record_outputs(program.make_inputs());
    eval(results);
    return program.check(results);
  });
}

}  // namespace
}  // namespace lazuli::testing
