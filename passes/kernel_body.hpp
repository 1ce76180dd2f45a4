// The expression that one loop computes, grown from its results towards its operands. Loop fusion
// grows it to decide what fits, and lowering grows it again, the same way, to write it down.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "ir/graph.hpp"
#include "ir/thresholds.hpp"
#include "passes/domain.hpp"

namespace lazuli::passes {

// A reduction over this many elements or fewer is unrolled, and counts as elementwise.
inline constexpr std::int64_t kMaxUnrolled = 4;

// Whether the node is a reduction that needs a loop over the row.
bool reduces_row(const ir::Graph& graph, const ir::Node& node);

class KernelBody {
 public:
  using UseId = int;

  // A value, at one function of the domain. It is a load until it is expanded.
  struct Use {
    ir::ValueId value = ir::kNoValue;
    Affine index;
    bool expanded = false;
    detail::SmallVector<UseId, 4> operands = {};
    Affine source = {};  // For a gather: the position in its source's buffer, at index 0.
    bool is_fold = false;
  };
  using UseList = detail::SmallVector<UseId, 2>;

  // A body with one point for each of `size` elements. If it `may_fold`, a short reduction that
  // does not fit its rows becomes a fold.
  KernelBody(const ir::Graph& graph, Size size, bool may_fold = false)
      : graph_(&graph), domain_(size), may_fold_(may_fold) {}

  // Asks for a value. An equal request is the same use.
  UseId demand(ir::ValueId value, const Affine& index);
  [[nodiscard]] const UseList& uses_of(ir::ValueId value) const { return by_value_.at(value); }
  [[nodiscard]] const std::map<ir::ValueId, UseList>& values() const { return by_value_; }
  [[nodiscard]] const Use& use(UseId id) const { return uses_[id]; }
  [[nodiscard]] std::size_t use_count() const { return uses_.size(); }

  // Whether the value can be computed here, at all of its uses. If `stored`, it must also be needed
  // exactly once at each of its positions.
  [[nodiscard]] bool can_expand(ir::ValueId value, bool stored) const;
  // Computes the value here, and demands its operands. Requires `can_expand`.
  void expand(ir::ValueId value, bool stored);
  // Whether expanding it would stay within the limits of a kernel.
  [[nodiscard]] bool has_room_for(ir::ValueId value, const ir::Thresholds& limits) const;

  [[nodiscard]] Domain& domain() { return domain_; }
  [[nodiscard]] const Domain& domain() const { return domain_; }

 private:
  using Indices = detail::SmallVector<Affine, 3>;

  std::optional<Indices> operand_indices(Domain& domain, const ir::Node& node,
                                         const Affine& index) const;
  std::optional<Indices> reduction_indices(Domain& domain, const ir::Node& node,
                                           const Affine& index) const;
  std::optional<Indices> gather_indices(Domain& domain, const ir::Node& node,
                                        const Affine& index) const;
  bool covers_once(Domain& domain, ir::ValueId value) const;

  const ir::Graph* graph_;
  Domain domain_;
  bool may_fold_;
  std::vector<Use> uses_;
  std::map<ir::ValueId, UseList> by_value_;
  int ops_ = 0;
  int loads_ = 0;
};

}  // namespace lazuli::passes
