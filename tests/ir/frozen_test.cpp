// Files of released formats keep their meaning.
#include <set>

#include "ir/op.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class FrozenText : public OnEveryDevice {
 protected:
  const Graph graph = Graph::load("tests/graphs/version_1.lz");
  const Graph control = Graph::load("tests/graphs/version_1_control.lz");
  const Graph science = Graph::load("tests/graphs/version_1_science.lz");
};
RUN_ON_EVERY_DEVICE(FrozenText);

TEST_P(FrozenText, GivesTheResultsOfVersion1) {
  const std::vector<NDArray> results = graph({array({7.0F, 8.0F})});
  const std::vector<NDArray> expected = Graph::load("tests/graphs/version_1_results.lz")();
  ASSERT_EQ(results.size(), expected.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    EXPECT_TRUE(matches(results[i], expected[i], {1e-5})) << graph.node(graph.outputs()[i]).text;
}

TEST_P(FrozenText, GivesTheResultsOfLoopsAndBranches) {
  const std::vector<NDArray> results = control();
  EXPECT_TRUE(holds(results[0], {16}));
  EXPECT_TRUE(holds(results[1], {0, 1, 2, 0}));
  EXPECT_TRUE(holds(results[2], {-2}));
}

TEST_P(FrozenText, GivesTheResultsOfTransformsAndFactorisations) {
  const double root = std::sqrt(5.0);
  const std::vector<Doubles> expected{{4, 2, -8, 6},
                                      {0, 6, 6},
                                      {2, 0, 1, 1},
                                      {1, 2},
                                      {-4, 6},
                                      {4, 2, 0.5, 1},
                                      {2 * root, 6 / root, 0, 2 / root},
                                      {3 - root, 3 + root},
                                      {3 + root, 3 - root},
                                      {6, 0},
                                      {0, 14},
                                      {0.15729920705028513, 2.2090496998585445e-05},
                                      {0.14031829788623107, 1.957719323928085e-05},
                                      {0, std::log(2.0)}};
  const std::vector<NDArray> results = science();
  ASSERT_EQ(results.size(), expected.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    EXPECT_TRUE(holds(results[i], expected[i], {1e-13, 1e-14})) << i;
}

// An op that is added later needs a frozen file of its own, and a place in this test.
TEST_P(FrozenText, HasEveryOp) {
  std::set<std::string, std::less<>> ops{"scalar"};  // Text has it as an input.
  for (std::size_t i = 0; i < graph.size(); ++i) ops.insert(graph.node(i).op);
  for (const ir::OpInfo& op : ir::op_table)
    EXPECT_TRUE(ops.contains(op.name) ||
                has(control.text() + science.text(), cat("= ", op.name, ' ')))
        << op.name;
}

}  // namespace
}  // namespace lazuli::testing
