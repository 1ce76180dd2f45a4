// The graph that passes work on: plain values, flat, in topological order.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/boundary.hpp"
#include "ir/convolution.hpp"
#include "ir/dims.hpp"
#include "ir/op.hpp"
#include "ir/turn.hpp"
#include "lazuli/source_location.hpp"

namespace lazuli::ir {

// A node's position in its graph.
using ValueId = std::int32_t;
inline constexpr ValueId kNoValue = -1;
using Operands = detail::SmallVector<ValueId, 3>;

// An elementwise op that a contraction applies to its result before storing it. The result is the
// left operand; a binary op takes the right one from the contraction's next unused input.
struct PostOp {
  Op op = Op::Copy;
  // An add whose operand the result buffer holds beforehand: oneDNN's sum.
  bool accumulates = false;
  SourceLocation where = SourceLocation::unknown();

  [[nodiscard]] bool has_operand() const { return info(op).arity == 2; }
  friend bool operator==(const PostOp& a, const PostOp& b) {
    return a.op == b.op && a.accumulates == b.accumulates;
  }
};

inline constexpr int kNotStored = -1;

struct Node {
  Op op = Op::Input;
  DType dtype = DType::Unknown;
  Sizes shape = {};
  Operands inputs = {};
  Attributes attributes = {};
  SourceLocation where = SourceLocation::unknown();
  std::vector<PostOp> post_ops = {};

  // The kernel that writes this value to memory. Any other value, unless it is a leaf, is computed
  // inside each kernel that needs it. Kernels run in the order of their numbers.
  int kernel = kNotStored;
  Boundary boundary = Boundary::None;

  [[nodiscard]] bool is_stored() const { return kernel != kNotStored; }
  [[nodiscard]] Size size() const { return element_count(shape); }
  [[nodiscard]] Size bytes() const { return size() * itemsize(dtype); }
  [[nodiscard]] Convolution convolution() const { return Convolution::of(op, attributes); }
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<ValueId> outputs;
  // Values that the caller takes if they are stored anyway. They do not count as uses, and become
  // kNoValue when a pass removes them.
  std::vector<ValueId> wanted;

  ValueId add(Node node) {
    nodes.push_back(std::move(node));
    return size() - 1;
  }
  [[nodiscard]] ValueId size() const { return static_cast<ValueId>(nodes.size()); }
  [[nodiscard]] Node& operator[](ValueId id) { return nodes[id]; }
  [[nodiscard]] const Node& operator[](ValueId id) const { return nodes[id]; }
};

// Makes the node a constant of this value. If that varies, passes and kernels must not know it, so
// the node is a Scalar until it is given its number.
void set_count(Node& node, Size count);

// The positions of the outputs that are complex.
Dims complex_outputs(const Graph& graph);

// How often each value is an operand or an output.
std::vector<int> count_uses(const Graph& graph);

// The values that each kernel stores, ascending.
std::vector<std::vector<ValueId>> kernel_roots(const Graph& graph);

// The values that the kernel with these roots computes, and those that it reads; both ascending.
struct KernelValues {
  std::vector<ValueId> computed;
  std::vector<ValueId> read;
};
KernelValues kernel_values(const Graph& graph, const std::vector<ValueId>& roots);

// The value that has the same bytes as `id`, below any reshapes.
ValueId strip_reshapes(const Graph& graph, ValueId id);

// The value whose buffer a result is: below any reshapes, and below the transpose of a cache.
ValueId stored_form(const Graph& graph, ValueId id);

// Whether a concatenation adds so little to its first piece that it should not copy that.
inline bool mostly_keeps(const Node& concat, const Node& head) {
  return head.size() > 0 && 3 * head.size() >= 2 * concat.size();
}

// The layout in which a view reads its operand.
Layout view_layout(const Node& view, const Sizes& operand);

// A value that is written to a window of a concatenation's, an update's or a scatter's result.
struct Piece {
  ValueId value = kNoValue;
  Layout window;
};

// In order. A concatenation inside another gives its own pieces if it `is_opened`.
std::vector<Piece> pieces_of(const Graph& graph, const Node& node,
                             const std::function<bool(ValueId)>& is_opened);

// How many elements of its operand a reduction combines into each result.
Size reduced_count(const Graph& graph, const Node& reduction);

}  // namespace lazuli::ir
