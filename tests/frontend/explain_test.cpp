// explain, check, dumps and the profiler.
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "backends/cpu/kernels.hpp"
#include "backends/llvm/jit.hpp"
#include "frontend/graph/graph_state.hpp"
#include "frontend/inspect/check.hpp"
#include "frontend/inspect/machine.hpp"
#include "frontend/inspect/report_state.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Json = nlohmann::json;

class Explain : public ::testing::Test {
 protected:
  const Graph layer = Graph::load("examples/layer.lz");
  const std::vector<NDArray> inputs{noise(1, {512, 256}), noise(2, {256, 128}), noise(3, {128})};
  const TemporaryFolder folder;
};

TEST_F(Explain, GivesEachKernelsOpsLinesWorkAndReason) {
  const Report report = explain(layer);
  ASSERT_EQ(report.kernels.size(), 2U);
  const KernelReport& product = report.kernels[0];
  EXPECT_EQ(product.backend, "llvm");
  EXPECT_EQ(product.post_ops, (std::vector<std::string>{"mul 0.0625", "add %5", "tanh"}));
  EXPECT_EQ(product.ops.back().source, "layer.lz:8, layer.lz:9, layer.lz:10, layer.lz:11");
  EXPECT_EQ(product.flops, 512U * 128 * (2 * 256 + 3));
  EXPECT_EQ(product.bytes, 4U * (512 * 256 + 256 * 128 + 1 + 128 + 512 * 128));
  EXPECT_TRUE(has(product.boundary_reason,
                  "stored for the max at layer.lz:13: it is used twice (layer.lz:13, layer.lz:14), "
                  "so the ops"));
  EXPECT_FALSE(product.seconds);
  const KernelReport& softmax = report.kernels[1];
  EXPECT_EQ(softmax.name, "max_sub_exp_sum_div");
  EXPECT_EQ(softmax.bytes, 2U * 4 * 512 * 128);
  EXPECT_EQ(softmax.live_bytes, 4U * 512 * 128);  // In place.
  EXPECT_EQ(report.peak_bytes, 4U * 512 * 128);
  EXPECT_TRUE(has(report.text(), "peak memory: 256 KiB"));
  EXPECT_TRUE(has(report.llvm_ir(0), "define void @lazuli_matmul_float32_6x2("));
  EXPECT_TRUE(has(report.llvm_ir(0), "define void @lazuli_mul_add_tanh("));
  EXPECT_TRUE(has(report.llvm_ir(1), "define void @lazuli_stage0_max("));
  EXPECT_TRUE(has(report.assembly(1), "lazuli_stage0_max:"));
  EXPECT_THROW((void)report.llvm_ir(2), Error);
}

TEST_F(Explain, AddsTimesAndSharesWhenItRuns) {
  const OneDnnGuard settings;
  const ResourceScope scope(
      {.memory_limit = 1 << 20});  // Far less than measuring the machine takes.
  const Json report = Json::parse(explain(layer, inputs).json());
  EXPECT_GT(report["limits"]["bytes_per_second"], 0);
  for (const Json& kernel : report["kernels"]) {
    EXPECT_NEAR(
        kernel["flops_share"].get<double>() * report["limits"]["flops_per_second"].get<double>(),
        kernel["flops"].get<double>() / kernel["time_us"].get<double>() * 1e6, 1e3);
  }
  for (const char* stage : {"simplify", "fuse_loops", "lower", "llvm", "onednn"}) {
    EXPECT_TRUE(report["compile_stages_ms"].contains(stage)) << stage;
  }
}

TEST_F(Explain, NamesStayText) {
  const NDArray x = placeholder("\"]; evil [label=<b>&amp;</b>\\N\n</svg><script>\xff", {9});
  const Graph graph({x}, {sum(x, 0, KeepDims::No, SourceLocation::at("<script>\".cpp", 1))});
  const Report report = explain(graph);
  EXPECT_EQ(count(report.html(), "<script"), 0);
  EXPECT_TRUE(has(report.html(), "&lt;script&gt;"));
  EXPECT_TRUE(has(Json::parse(report.json())["kernels"][0]["ops"][0]["text"], "evil"));
  for (const Graph& stage : {graph, graph.after("all")}) {
    const std::string svg = stage.svg();
    EXPECT_EQ(count(svg, "class=\"node\""), 3);
    EXPECT_TRUE(has(svg, "&lt;b&gt;&amp;amp;&lt;/b&gt;"));
  }
}

TEST_F(Explain, ThePageIsSelfContainedAndKernelsAreColouredClusters) {
  const OneDnnGuard settings;
  const std::string page = explain(layer).html();
  EXPECT_EQ(count(page, "<svg"), 2);
  EXPECT_TRUE(has(page, "id=\"kernel-1\""));
  EXPECT_TRUE(has(page, "define void"));
  EXPECT_EQ(count(page, "src=") + count(page, "href=\"http"), 0);
  const std::string dot = layer.after("all").dot();
  EXPECT_EQ(count(dot, "subgraph cluster_"), 2);
  EXPECT_TRUE(has(dot, "kernel 0: onednn"));
}

TEST_F(Explain, ThePageGroupsEqualKernelsAndPutsTheSlowestFirst) {
  NDArray x = placeholder("x", {8, 8});
  const NDArray input = x;
  for (int i = 0; i < 3; ++i) x = matmul(x, input);
  Report report = explain(Graph({input}, {cumsum(x, 0)}), {noise(1, {8, 8})});
  ASSERT_EQ(report.kernels.size(), 4);
  const auto first_row = [&](double product_seconds, double scan_seconds) {
    for (KernelReport& kernel : report.kernels)
      kernel.seconds = kernel.name == "cumsum" ? scan_seconds : product_seconds;
    const std::string page = report.html();
    EXPECT_EQ(count(page, "<tbody>"), 2);
    EXPECT_EQ(count(page, "id=\"kernel-"), 4);
    return page.substr(page.find("<tbody>"), page.find("</tbody>") - page.find("<tbody>"));
  };
  EXPECT_TRUE(has(first_row(1, 2), "<b>matmul</b> float32[8,8]"));  // Three of them take longer.
  EXPECT_TRUE(has(first_row(1, 4), "<b>cumsum</b>"));
}

TEST_F(Explain, ThePictureHasEveryKernelWhenBandsReorderThem) {
  const OneDnnGuard settings;
  const NDArray x = placeholder("x", {8, 200, 8});
  const Report report = explain(Graph({x}, {attention(exp(x), sin(x), cumsum(x, 1))}));
  ASSERT_TRUE(has(report.text(), "kept in the cache"));
  const std::string page = report.html();
  EXPECT_TRUE(has(page, "float32[8,200,8]\n<li>"));
  for (std::size_t i = 0; i < report.kernels.size(); ++i)
    EXPECT_TRUE(has(page, '>' + std::to_string(i) + ": " + report.kernels[i].name + '<'));
}

TEST_F(Explain, AdvisesToEvaluateBeforehandOnlyWhatNoInputChanges) {
  const NDArray x = placeholder("x", {8, 8});
  EXPECT_FALSE(has(explain(Graph({x}, {matmul(x, softmax(x))})).text(), "beforehand"));
  EXPECT_TRUE(
      has(explain(Graph({x}, {matmul(x, softmax(noise(1, {8, 8})))})).text(), "beforehand"));
}

TEST_F(Explain, NoLimitIsBelowWhatAKernelReached) {
  const Report report = explain(layer, inputs);
  for (const auto& kernel :
       nlohmann::json::parse(report.json())["kernels"].get<std::vector<nlohmann::json>>()) {
    EXPECT_LE(kernel["flops_share"].get<double>(), 1);
    EXPECT_LE(kernel["bandwidth_share"].get<double>(), 1);
  }
  KernelReport kernel;
  kernel.bytes = 100;
  kernel.flops = 900;
  kernel.seconds = 2;
  const Report::Limits raised = frontend::raised_to_reach({80, 200}, {&kernel, 1});
  EXPECT_EQ(raised.bytes_per_second, 80);
  EXPECT_EQ(raised.flops_per_second, 450);
}

TEST_F(Explain, CheckPassesARightPlan) {
  const CheckResult result = check(layer, inputs);
  EXPECT_TRUE(result.passed) << result.message;
  const NDArray x = noise(1, {20, 20});
  const NDArray pieces = concatenate({exp(x), take(transpose(x), arange(3), 0)}).at(0).set(1);
  EXPECT_TRUE(check(Graph::of({matmul(pieces, transpose(x)), argmax(pieces, 1), x})).passed);
}

TEST_F(Explain, CheckNamesAPlantedWrongKernel) {
  // Three kernels, of which the second reverses a sign that the graph does not.
  const Graph graph = Graph::parse(R"(lazuli 1
    %x = input : float32[9,9]
    %a = sum %x axes=[0]
    %b = sub %x, %a
    %c = max %b axes=[1] @model.cpp:7
    %d = concat %c, %c axes=[0]
    %e = exp %d
    return %e)");
  const auto [device, bindings] = detail::GraphState::of(graph)->bind({noise(1, {9, 9})});
  const Report right = explain(graph);
  ir::Plan plan = detail::ReportState::of(right).executable->plan();
  runtime::Kernels kernels;
  for (const ir::Step& step : plan.steps) {
    ir::LoopProgram program = *ir::loop_in(step.work);
    for (ir::Instr& instr : program.instrs) {
      if (instr.op == ir::Op::Sub) instr.op = ir::Op::Add;
    }
    kernels.push_back(cpu::make_loop_kernel(program, jit::code_generator(), 1));
  }
  const Report wrong = detail::ReportState::describe(
      std::make_shared<runtime::Executable>(plan, std::move(kernels)), {}, device);

  EXPECT_TRUE(frontend::check_kernels(right, bindings).passed);
  const CheckResult result = frontend::check_kernels(wrong, bindings);
  EXPECT_FALSE(result.passed);
  EXPECT_EQ(result.kernel, 1U);
  EXPECT_TRUE(has(result.message, "kernel 1 (sub_max, llvm) differs"));
  EXPECT_TRUE(has(result.message, "model.cpp:7"));
}

TEST_F(Explain, TheDumpVariableWritesFilesThatRun) {
  clear_caches();
  setenv("LAZULI_DUMP_DIR", (folder / "new").c_str(), 1);
  eval(sum(inputs[2] * 2));
  unsetenv("LAZULI_DUMP_DIR");
  const std::filesystem::path plan = std::filesystem::directory_iterator(folder / "new")->path();
  for (const char* name : {"00-recorded.dot", "plan.txt", "plan.svg", "kernel0.ll", "kernel0.s"}) {
    EXPECT_GT(std::filesystem::file_size(plan / name), 0U) << name;
  }
  EXPECT_TRUE(holds(Graph::load(plan / "26-schedule.lz")({ones({128}), full({}, 3.0)})[0], {384}));
}

TEST_F(Explain, TheProfilerWritesAChromeTrace) {
  const OneDnnGuard settings;
  clear_caches();
  const Profiler profiler;
  const auto before = stats().library_kernels_created;
  layer(inputs);
  const auto created = stats().library_kernels_created - before;
  EXPECT_GT(created, 0U);
  profiler.save(folder / "trace.json");
  std::map<std::string, std::vector<std::string>> names;
  const Json trace = Json::parse(folder.read("trace.json"));
  for (const Json& event : trace["traceEvents"]) {
    EXPECT_EQ(event["ph"], "X");
    EXPECT_GE(event["ts"], 0);
    names[event["cat"]].push_back(event["name"]);
  }
  EXPECT_EQ(names["kernel"],
            (std::vector<std::string>{"matmul_mul_add_tanh", "max_sub_exp_sum_div"}));
  EXPECT_EQ(names["pass"].size(), pass_names().size() + 1);
  // Without AVX-512 the tanh is generated code too.
  const bool has_epilogue = has(explain(layer).kernels[0].implementation, "generated code");
  EXPECT_EQ(names["compile"].size(), has_epilogue ? 2U : 1U);
  EXPECT_EQ(names["library"].size(), created);
}

}  // namespace
}  // namespace lazuli::testing
