#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class Graphs : public OnEveryDevice {
 protected:
  const NDArray x = placeholder("x", {2});
  const NDArray y = placeholder("y", {2});
  const TemporaryFolder folder;
};
RUN_ON_EVERY_DEVICE(Graphs);

TEST_P(Graphs, TakeTheirInputsInTheOrderGivenEvenUnusedOnes) {
  const Graph graph({y, placeholder("unused", {}), x}, {x - y, y});
  const std::vector<NDArray> outputs = graph({ones({2}), ones({}), full({2}, 5.0)});
  EXPECT_TRUE(outputs[0].is_evaluated());
  EXPECT_EQ(outputs[0].device(), default_device());
  EXPECT_TRUE(holds(outputs[0], {4, 4}));
  EXPECT_TRUE(holds(outputs[1], {1, 1}));
}

TEST_P(Graphs, CanBeWalked) {
  const Graph graph({x}, {exp(x) * 2});
  const GraphNode product = graph.node(graph.outputs()[0]);
  EXPECT_EQ(product.op, "mul");
  EXPECT_EQ(product.text, "%3 = mul %1, 2 : float32[2]");
  EXPECT_EQ(product.where.line(), __LINE__ - 4);
  EXPECT_EQ(graph.node(product.operands[0]).op, "exp");
  EXPECT_EQ(graph.node(graph.inputs()[0]).name, "x");
  EXPECT_EQ(product.kernel, std::nullopt);
  EXPECT_EQ(graph.after("all").node(3).kernel, 0U);
  EXPECT_THROW((void)graph.node(graph.size()), Error);
}

TEST_P(Graphs, OfPendingArraysOutliveTheirScopeAndLeaveThemPending) {
  std::optional<Graph> graph;
  {
    const ResourceScope scope;
    const NDArray pending = sum(evaluated(ones({100}))) + 1;
    graph = Graph::of({pending});
    EXPECT_FALSE(pending.is_evaluated());
  }
  EXPECT_TRUE(holds((*graph)()[0], {101}));
  EXPECT_EQ(Graph::of({y * x}).inputs().size(), 2U);
}

TEST_P(Graphs, OfACompiledFunctionHaveItsArraysAsInputs) {
  const auto f = compile([](const std::vector<NDArray>& p, const NDArrayOrScalar& k) {
    return std::pair{p[0] * k, p[1]};
  });
  const Graph graph = Graph::of(f, std::vector{ones({1}), ones({3})}, 4);
  EXPECT_EQ(graph.node(graph.inputs()[1]).name, "input_1");
  EXPECT_TRUE(holds(graph({full({1}, 2.0), ones({3})})[0], {8}));
}

TEST_P(Graphs, NestInEachOtherAndInCompiledFunctions) {
  const Graph inner = Graph({x}, {relu(matmul(x, evaluated(eye(2))) - 1)}).after("all");
  const auto twice = compile([&](const NDArray& v) { return inner(inner({v}))[0]; });
  EXPECT_TRUE(holds(twice(array({5.0F, 0.0F})), {3, 0}, {.ignores_sign_of_zero = true}));
  EXPECT_TRUE(holds(Graph({y}, {twice(y) * 2})({array({5.0F, 0.0F})})[0], {6, 0},
                    {.ignores_sign_of_zero = true}));
}

TEST_P(Graphs, MistakesSayWhatToDo) {
  EXPECT_TRUE(fails_with([&] { Graph({x}, {x + y}); }, {"\"y\", which is not among the inputs"}));
  EXPECT_TRUE(fails_with([&] { Graph({ones({1})}, {}); }, {"not a placeholder"}));
  EXPECT_TRUE(fails_with([&] { Graph({x, x}, {}); }, {"given twice"}));
  EXPECT_TRUE(fails_with([&] { Graph({x, placeholder("x", {})}, {}); }, {"two placeholders"}));
  EXPECT_TRUE(fails_with([&] { eval(x + 1); }, {"placeholder"}));
  const Graph graph({x, y}, {x});
  EXPECT_TRUE(
      fails_with([&] { graph({ones({2})}); }, {"2 inputs (%x, %y), not 1", "graph_test.cpp:"}));
  EXPECT_TRUE(
      fails_with([&] { graph({ones({2}), arange(3)}); }, {"%y must be float32[2], not int64[3]"}));
  EXPECT_TRUE(
      fails_with([&] { (void)graph.after("fuse"); }, {"no pass \"fuse\"", "fuse_loops", "or all"}));
  EXPECT_TRUE(fails_with([] { set_pass_enabled("legalize", false); }, {"no plan can run"}));
}

TEST_P(Graphs, LargeConstantsGoToAFileBesideTheText) {
  const NDArray table = noise(1, {100, 2});
  const Graph graph({x}, {table * x + array({1.0F, 2.0F})});
  (void)folder.write("m.safetensors", "the user's");
  graph.save(folder / "m.lz");
  EXPECT_TRUE(has(folder.read("m.lz"), "%t0 = tensor : float32[100,2]\n"));
  EXPECT_TRUE(has(folder.read("m.lz"), "%t1 = tensor [1, 2] : float32[2]\n"));
  EXPECT_EQ(folder.read("m.safetensors"), "the user's");
  const NDArray expected = graph({ones({2})})[0];
  EXPECT_TRUE(matches(Graph::load(folder / "m.lz")({ones({2})})[0], expected));
  EXPECT_TRUE(matches(Graph::parse(graph.text(), graph.tensors())({ones({2})})[0], expected));

  save_safetensors(folder / "m.lz.safetensors", {{"t0", ones({3})}});
  EXPECT_TRUE(fails_with([&] { Graph::load(folder / "m.lz"); }, {"m.lz:3:1", "float32[3] in"}));
  std::filesystem::remove(folder / "m.lz.safetensors");
  EXPECT_TRUE(
      fails_with([&] { Graph::load(folder / "m.lz"); }, {"m.lz.safetensors", "No such file"}));
}

TEST_P(Graphs, ASaveWhoseTensorsFailKeepsTheOldText) {
  (void)folder.write("m.lz", "old");
  std::filesystem::create_directory(folder / "m.lz.safetensors");
  EXPECT_THROW(Graph::of({noise(1, {100})}).save(folder / "m.lz"), Error);
  EXPECT_EQ(folder.read("m.lz"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST(Passes, CanBeLeftOutOneByOne) {
  const SettingsGuard settings;
  const NDArray w = noise(1, {8, 8});
  EXPECT_EQ(launches({relu(matmul(w, w) + 1)}), 1);
  set_pass_enabled("products", false);
  EXPECT_EQ(launches({relu(matmul(w, w) + 1)}), 1);
  set_pass_enabled("post_ops", false);
  EXPECT_EQ(launches({relu(matmul(w, w) + 1)}), 2);
  set_pass_enabled("post_ops", true);
  EXPECT_EQ(launches({relu(matmul(w, w) + 1)}), 1);
}

}  // namespace
}  // namespace lazuli::testing
