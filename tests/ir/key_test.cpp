#include "ir/key.hpp"

#include "tests/support/testing.hpp"

namespace lazuli::ir {
namespace {

std::vector<std::int64_t> key_of(const auto& value) {
  std::vector<std::int64_t> key;
  append_key(key, value);
  return key;
}

TEST(Keys, TellWhereEachListEnds) {
  EXPECT_NE(key_of(Layout{0, {2, 3}, {1}}), key_of(Layout{0, {2}, {3, 1}}));
  EXPECT_NE(key_of(std::optional<int>()), key_of(std::optional<int>(0)));
}

TEST(Keys, OfNodesDependOnWhatTheyComputeAndNotOnTheirSourceLine) {
  const Node sum{Op::Sum, DType::Float32, {2}, {0}, Attributes::of_axis(1)};
  const auto changed = [&](const auto& change) {
    Node node = sum;
    change(node);
    return key_of(node) != key_of(sum);
  };
  EXPECT_TRUE(changed([](Node& node) { node.op = Op::Max; }));
  EXPECT_TRUE(changed([](Node& node) { node.dtype = DType::Float64; }));
  EXPECT_TRUE(changed([](Node& node) { node.shape = {2, 1}; }));
  EXPECT_TRUE(changed([](Node& node) { node.inputs = {1}; }));
  EXPECT_TRUE(changed([](Node& node) { node.attributes = Attributes::of_axis(0); }));
  EXPECT_TRUE(changed([](Node& node) { node.post_ops = {{Op::Relu}}; }));
  EXPECT_FALSE(changed([](Node& node) { node.where = SourceLocation(); }));
}

}  // namespace
}  // namespace lazuli::ir
