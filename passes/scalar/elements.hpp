// The instructions for single elements of a graph's values. An element is named by its row-major
// position, as a function of the point. Only the elements that are asked for are written.
#pragma once

#include <map>
#include <optional>

#include "ir/graph.hpp"
#include "passes/scalar/scalar_builder.hpp"
#include "passes/scalar/tiny_matrices.hpp"

namespace lazuli::passes {

// What the bodies of one program share.
struct ScalarContext {
  ScalarBuilder builder;
  Domain domain;
  int depth = 0;  // Of the recursion.
};

// It knows every op but the parameters and the control ops.
class Elements {
 public:
  // The graph runs in this loop of the program, and only if `guard` is true, where there is one.
  Elements(ScalarContext& context, const ir::Graph& graph, int loop, InstrId guard);
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;
  virtual ~Elements() = default;

  InstrId element(ir::ValueId id, const Affine& index);
  // The element that lies `offset` further on. Nothing unless the value is in memory.
  std::optional<InstrId> element_at(ir::ValueId id, const Affine& index, InstrId offset);

  struct Write {
    InstrId position;
    InstrId value;
  };
  // Those of an update or a scatter, in order. Only in a program of one point.
  std::vector<Write> writes_of(const ir::Node& link);
  // What an element becomes by one of them.
  InstrId written(const ir::Node& link, InstrId old, InstrId value);

 protected:
  // `offset` may be missing. If it is not, so may the answer be.
  virtual std::optional<InstrId> parameter(const ir::Node& node, const Affine& index,
                                           InstrId offset) = 0;
  virtual InstrId result(const ir::Node& node, const Affine& index) = 0;

  ScalarContext& context_;
  ScalarBuilder& builder_;
  const ir::Graph& graph_;
  int loop_;
  InstrId guard_;

 private:
  using Coordinates = detail::SmallVector<Affine, 4>;

  InstrId compute(const ir::Node& node, const Affine& index);
  InstrId elementwise(const ir::Node& node, const Affine& index);
  InstrId reduction(const ir::Node& node, const Affine& index);
  InstrId running_total(const ir::Node& node, const Affine& index);
  InstrId product(const ir::Node& node, const Affine& index);
  InstrId gather(const ir::Node& node, const Affine& index);
  InstrId assembled(const ir::Node& node, const Affine& index);
  InstrId scattered(const ir::Node& node, const Affine& index);
  // `node` is the call, or one of its results.
  InstrId of_matrix(const ir::Node& call, const ir::Node& node, const Affine& index);
  InstrId checked(InstrId index, const ir::Node& op);
  InstrId checked(InstrId index, std::int64_t extent, const ir::Node& op);

  Affine mapped(const Affine& index, const ir::Layout& layout);
  Coordinates coordinates(const Affine& index, const Sizes& shape);
  // Axes of size 1 are broadcast.
  InstrId element(ir::ValueId id, const Coordinates& place);
  std::optional<Affine> in_window(const Affine& coordinate, Size start, std::int64_t step,
                                  Size count) const;

  std::vector<std::map<std::vector<std::int64_t>, InstrId>> known_;                  // By value.
  std::map<std::pair<const ir::Node*, std::vector<std::int64_t>>, Unrolled> calls_;  // By matrix.
};

}  // namespace lazuli::passes
