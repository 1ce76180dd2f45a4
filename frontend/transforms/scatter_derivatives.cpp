// The rules of scatters. Their work grows with the updates and not with the base, so that a chain
// of small scatters costs no more backwards than forwards.
#include "frontend/transforms/derivatives.hpp"
#include "frontend/transforms/rule_steps.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/indexing.hpp"
#include "lazuli/reductions.hpp"
#include "lazuli/sorting.hpp"

namespace lazuli::frontend {
namespace {

using ir::Op;

// The updates that go to one place form a group.
class Groups {
 public:
  Groups(const NDArray& indices, std::int64_t axis, std::int64_t extent)
      : indices_(indices),
        axis_(axis),
        extent_(extent),
        count_(indices.shape(axis)),
        places_(where(indices < 0, indices + extent, indices)),
        order_(argsort(places_, axis)) {}

  // For each update, the sum or the last of its group's values.
  [[nodiscard]] NDArray combined(const NDArray& values, Combine combine) const {
    if (count_ == 1) return values;
    // A table has an entry for each place, unless sorting to number the groups costs less.
    constexpr std::int64_t kSortCost = 32;
    const bool is_sparse = extent_ > kSortCost * count_;
    const NDArray entries = is_sparse ? unsorted(cumsum(!follows_own(1), axis_) - 1) : indices_;
    const NDArray table =
        filled(0, values, replacing(values.shape(), axis_, {is_sparse ? count_ : extent_}));
    return take_along_axis(scatter(table, entries, values, axis_, combine), entries, axis_);
  }

  [[nodiscard]] NDArray is_last() const {
    const NDArray turn = broadcast_to(
        positions(replacing(Shape(indices_.ndim(), 1), axis_, {count_}), indices_.device()),
        indices_.shape());
    return combined(turn, Combine::Replace) == turn;
  }

  // For each update, the product of the other values of its group.
  [[nodiscard]] NDArray product_of_others(const NDArray& values) const {
    const NDArray in_order = take_along_axis(values, order_, axis_);
    return unsorted(product_of_one_side(in_order, 1) * product_of_one_side(in_order, -1));
  }

 private:
  // In sorted order: whether the update that is this far back belongs to the same group.
  [[nodiscard]] NDArray follows_own(std::int64_t distance) const {
    const NDArray places = take_along_axis(places_, order_, axis_);
    return places == shifted(places, axis_, distance, -1);
  }

  // Each round doubles the number of factors.
  [[nodiscard]] NDArray product_of_one_side(const NDArray& values, std::int64_t side) const {
    NDArray product = where(follows_own(side), shifted(values, axis_, side, 1), 1);
    for (std::int64_t reach = 1; reach < count_ - 1; reach *= 2)
      product *= where(follows_own(side * reach), shifted(product, axis_, side * reach, 1), 1);
    return product;
  }

  [[nodiscard]] NDArray unsorted(const NDArray& values) const {
    return take_along_axis(values, argsort(order_, axis_), axis_);
  }

  NDArray indices_;
  std::int64_t axis_;
  std::int64_t extent_;
  std::int64_t count_;
  NDArray places_;  // The indices, with none counted from the end.
  NDArray order_;   // That sorts them.
};

}  // namespace

std::optional<NDArray> pull_back_scatter(const Application& op, std::size_t operand,
                                         const NDArray& g) {
  const bool is_base = operand == 0;
  const NDArray &base = op.x[0], &indices = op.x[1], &updates = op.x[2];
  const Op kind = op.traced.op;
  const std::int64_t axis = op.traced.attributes.axis();
  const auto picked = [&](const NDArray& x) { return take_along_axis(x, indices, axis); };
  const NDArray zero = literal(0, g);
  if (is_base && (kind == Op::ScatterAdd || updates.size() == 0)) return g;
  if (kind == Op::ScatterAdd) return picked(g);
  if (kind == Op::Scatter && is_base) return scatter(g, indices, zero, axis);

  const Groups groups(indices, axis, base.shape(axis));
  if (kind == Op::Scatter) return where(groups.is_last(), picked(g), zero);
  const NDArray start = picked(base), result = picked(op.y);
  const NDArray& own = is_base ? start : updates;
  NDArray share;
  if (kind == Op::ScatterMul) {
    const NDArray others = groups.product_of_others(updates) * (is_base ? updates : start);
    share = picked(g) * without_overflow(others, own, result);
  } else {
    const NDArray winners = (start == result).astype(g.dtype()) +
                            groups.combined((updates == result).astype(g.dtype()), Combine::Add);
    share =
        shared_by_winners(kind == Op::ScatterMax ? own < result : own > result, winners, picked(g));
  }
  return is_base ? scatter(g, indices, share, axis) : share;
}

}  // namespace lazuli::frontend
