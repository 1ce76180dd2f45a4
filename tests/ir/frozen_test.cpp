// Files of released formats keep their meaning.
#include <set>

#include "ir/op.hpp"
#include "tests/support/testing.hpp"

namespace lazuli::testing {
namespace {

class FrozenText : public OnEveryDevice {
 protected:
  const Graph graph = Graph::load("tests/graphs/version_1.lz");
};
RUN_ON_EVERY_DEVICE(FrozenText);

TEST_P(FrozenText, GivesTheResultsOfVersion1) {
  const std::vector<NDArray> results = graph({array({7.0F, 8.0F})});
  const std::vector<NDArray> expected = Graph::load("tests/graphs/version_1_results.lz")();
  ASSERT_EQ(results.size(), expected.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    EXPECT_TRUE(matches(results[i], expected[i], {1e-5})) << graph.node(graph.outputs()[i]).text;
}

// An op that is added later needs a frozen file of its own, and a place in this test.
TEST_P(FrozenText, HasEveryOp) {
  std::set<std::string, std::less<>> ops{"scalar"};  // Text has it as an input.
  for (std::size_t i = 0; i < graph.size(); ++i) ops.insert(graph.node(i).op);
  for (const ir::OpInfo& op : ir::op_table) EXPECT_TRUE(ops.contains(op.name)) << op.name;
}

}  // namespace
}  // namespace lazuli::testing
