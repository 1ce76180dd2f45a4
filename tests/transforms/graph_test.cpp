// Transforms of a Graph: it keeps its rules for derivatives, and throws where it has lost one.
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

using Arrays = std::vector<NDArray>;

// Its derivative is x^2, where that of round is 0.
NDArray rounded(const NDArray& x) {
  return custom_vjp(
      [](const NDArray& v) { return round(v); },
      [](const NDArray& v, const NDArray&, const NDArray& g) { return g * v * v; })(x);
}

auto function_of(const Graph& graph) {
  return [graph](const NDArray& v) { return graph({v})[0]; };
}

Graph reparsed(const Graph& graph) { return Graph::parse(graph.text(), graph.tensors()); }

::testing::AssertionResult has_lost_a_rule(const std::function<void()>& action) {
  return fails_with(action, {"Graph", "custom_vjp or a stop_gradient that this graph has lost"});
}

class GraphRules : public OnEveryDevice {
 protected:
  const NDArray x = placeholder("x", {});
  const NDArray w = placeholder("w", {});
  const NDArray three = full({}, 3.0);
};
RUN_ON_EVERY_DEVICE(GraphRules);

TEST_P(GraphRules, EveryTransformUsesACustomRuleOfAnyGraph) {
  const Graph plain({x}, {rounded(x)});
  const NDArray v = array({1.25F, 3.0F});
  for (const Graph& graph : {plain, Graph::of({rounded(x)}), Graph::of(compile(rounded), three),
                             Graph({w}, plain({w})), plain.after("all")}) {
    const auto f = function_of(graph);
    const auto total = [&](const NDArray& u) { return sum(vmap(f)(u)); };
    EXPECT_TRUE(holds(f(v(0)), {1}));
    EXPECT_TRUE(holds(compile(grad(total))(v), {1.5625, 9}));
    EXPECT_TRUE(holds(jvp(f, three, 2 * ones({})).second, {18}));
    EXPECT_TRUE(holds(vmap(grad(grad(f)))(v), {2.5, 6}));
    EXPECT_TRUE(holds(grad([&](const NDArray& u) { return f(u) + f(2 * u); })(three), {9 + 72}));
  }
}

TEST_P(GraphRules, ARuleGetsArgumentsAndResultsThatNoOutputNeeds) {
  using Pair = std::pair<NDArray, NDArray>;
  const auto scaled = custom_vjp([](const Pair& p) { return Pair(p.first, 5 * p.first); },
                                 [](const Pair& p, const Pair& results, const Pair& g) {
                                   return Pair(g.first * p.second * results.second, g.second);
                                 });
  const NDArray y = scaled(Pair(x, w + 1)).first;
  const Graph graph({x, w}, {y});
  EXPECT_TRUE(holds(grad([&](const NDArray& v) { return graph({v, ones({})})[0]; })(three), {30}));

  const Graph without_w({x}, {y});
  EXPECT_TRUE(holds(without_w({three})[0], {3}));
  EXPECT_TRUE(has_lost_a_rule([&] { grad(function_of(without_w))(three); }));
}

TEST_P(GraphRules, AfterAPassItKeepsStopGradientAndItsTextThrows) {
  const Graph graph({x}, {x * stop_gradient(x)});
  EXPECT_TRUE(holds(grad(function_of(reparsed(graph)))(three), {3}));
  for (const std::string& pass : pass_names()) {
    const Graph after = graph.after(pass);
    EXPECT_TRUE(holds(grad(function_of(after))(three), {3})) << pass;
    EXPECT_TRUE(holds(grad(function_of(after.after("all")))(three), {3})) << pass;
    const auto slope = grad(function_of(reparsed(after)));
    if (has(after.text(), "stop_gradient")) {
      EXPECT_TRUE(holds(slope(three), {3})) << pass;
    } else {
      EXPECT_TRUE(has_lost_a_rule([&] { slope(three); })) << pass;
    }
  }
}

TEST_P(GraphRules, TextWithoutItsRuleRunsAndRefusesDerivatives) {
  const Graph graph({x}, {2 * rounded(x)});
  const TemporaryFolder folder;
  graph.save(folder / "m.lz");
  const Graph loaded = Graph::load(folder / "m.lz");
  EXPECT_EQ(loaded.text(), graph.text());
  for (const Graph& lossy :
       {loaded, reparsed(loaded), loaded.after("all"), reparsed(graph.after("all")),
        Graph({w}, loaded({w})), reparsed(Graph({w}, loaded({w})))}) {
    const auto f = function_of(lossy);
    EXPECT_TRUE(holds(f(three), {6}));
    EXPECT_TRUE(holds(vmap(f)(array({1.25F, 3.0F})), {2, 6}));
    EXPECT_TRUE(has_lost_a_rule([&] { grad(f)(three); }));
    EXPECT_TRUE(has_lost_a_rule([&] { (void)jvp(vmap(f), ones({2}), ones({2})); }));
    EXPECT_EQ(explain(lossy).kernels.size(), explain(Graph({x}, {2 * round(x)})).kernels.size());
  }
}

TEST_P(GraphRules, ADerivativeThatNeedsNoLostRuleWorks) {
  const Graph graph({x, w}, {rounded(x) * w, x * w});
  for (const Graph& lossy : {reparsed(graph), reparsed(graph.after("all"))}) {
    EXPECT_TRUE(holds(grad([&](const NDArray& v) { return lossy({three, v})[0]; })(three), {3}));
    EXPECT_TRUE(holds(grad([&](const NDArray& v) { return lossy({v, three})[1]; })(three), {3}));
    EXPECT_TRUE(
        has_lost_a_rule([&] { grad([&](const NDArray& v) { return lossy({v, v})[0]; })(three); }));
  }
}

TEST(LostRules, MustNameOutputs) {
  const auto parse = [](const std::string& list) {
    Graph::parse("lazuli 1\n%x = input : float32[] lost_rules=" + list + "\nreturn %x");
  };
  EXPECT_TRUE(fails_with([&] { parse("[1]"); }, {"names output 1, but there are 1"}));
  EXPECT_TRUE(fails_with([&] { parse("[0,-1]"); }, {"counted from 0"}));
}

}  // namespace
}  // namespace lazuli::testing
