// The axes from the first that is not taken whole to the last are seen as one. Arithmetic gives the
// position along it of each selected element, so any index is one gather or one scatter.
#include "frontend/ops/array_index.hpp"

#include <algorithm>

#include "frontend/ops/composed.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli::frontend {
namespace {

bool is_array(const Index& part) { return part.computed && !part.computed->is_scalar(); }
bool is_mask(const Index& part) {
  return is_array(part) && part.computed->array().dtype() == DType::Bool;
}

// What picks along one axis. A mask has made one of the axes that it covers.
struct Pick {
  std::optional<NDArray> array = std::nullopt;
  Slice slice = {};

  [[nodiscard]] bool is_whole() const {
    return !array && slice.start.value_or(0) == 0 && !slice.stop && slice.step == 1;
  }
};

class ArrayIndex {
 public:
  ArrayIndex(const NDArray& x, const std::vector<Index>& index) : x_(x), whole_(x.shape()) {
    std::size_t covered = 0, ellipses = 0;
    for (const Index& part : index) {
      ellipses += std::holds_alternative<Ellipsis>(part.value) ? 1 : 0;
      const bool covers = std::holds_alternative<std::int64_t>(part.value) ||
                          std::holds_alternative<Slice>(part.value);
      covered += is_mask(part) ? part.computed->array().ndim() : covers ? 1 : 0;
    }
    if (ellipses > 1) fail("an index may have only one ellipsis");
    if (covered > whole_.size())
      fail(Fault::Index, covered, " indices are too many for the shape ", whole_);
    int runs = 0;
    for (bool was_array = false; const Index& part : index) {
      const bool picks = std::holds_alternative<std::int64_t>(part.value);
      runs += picks && !was_array ? 1 : 0;
      was_array = picks;
      if (picks) {
        add_array(part);
      } else if (const auto* slice = std::get_if<Slice>(&part.value)) {
        add({.slice = *slice}, 1);
      } else if (std::holds_alternative<NewAxis>(part.value)) {
        add({}, 0);
      } else {
        for (std::size_t i = covered; i < whole_.size(); ++i) add({}, 1);
      }
    }
    while (next_ < whole_.size()) add({}, 1);
    comes_first_ = runs > 1;
    first_ = comes_first_ ? 0 : std::ranges::find_if_not(picks_, &Pick::is_whole) - picks_.begin();
    for (last_ = picks_.size(); picks_[last_ - 1].is_whole();) --last_;
  }

  [[nodiscard]] NDArray read() const {
    const NDArray at = places();
    const std::optional<DeferredIndexChecks> checks = deferred();
    return take(merged(), at, first_);
  }

  [[nodiscard]] NDArray update(const NDArray& value, Combine combine) const {
    // The same value for all that a mask picks needs no count of them, and so works in a trace.
    if (is_lone_mask() &&
        (value.size() == 1 || std::cmp_less_equal(value.ndim(), shape_.size() - last_))) {
      const NDArray mask = reshape(picks_[first_].array.value(),
                                   ir::joined({{shape_[first_]}, Shape(shape_.size() - last_, 1)}));
      const NDArray each = spread_over(value, ir::part(shape_, last_, shape_.size()));
      return reshape(where(mask, combined(merged(), each, combine), merged()), whole_);
    }
    const NDArray at = places(),
                  updates = reshape(spread_over(value, around(at.shape())), around({at.size()}));
    const std::optional<DeferredIndexChecks> checks = deferred();
    return reshape(scatter(merged(), reshape(at, {at.size()}), updates, first_, combine), whole_);
  }

 private:
  void add(Pick pick, std::size_t axes) {
    picks_.push_back(std::move(pick));
    shape_.push_back(ir::element_count(ir::part(whole_, next_, next_ + axes)));
    next_ += axes;
  }

  void add_array(const Index& part) {
    const NDArrayOrScalar given =
        part.computed ? *part.computed : std::get<std::int64_t>(part.value);
    const NDArray array = as_array(given, {common_type({&given}).dtype, x_.device()});
    if (!is_mask(part)) {
      if (!is_integer(array.dtype()))
        fail(Fault::Index, "indices must be integers or bools, not ", array.dtype(),
             "; convert them with astype");
      return add({array}, 1);
    }
    if (array.shape() != ir::part(whole_, next_, next_ + array.ndim()))
      fail(Fault::Index, "the mask ", array.shape(), " does not match the shape ", whole_,
           " from axis ", next_, " on");
    add({array}, array.ndim());
  }

  [[nodiscard]] bool is_lone_mask() const {
    return last_ == first_ + 1 && picks_[first_].array.value().dtype() == DType::Bool;
  }

  // Unless they are the user's own, the places are in range.
  [[nodiscard]] std::optional<DeferredIndexChecks> deferred() const {
    if (last_ == first_ + 1 && !is_lone_mask()) return std::nullopt;
    return std::optional<DeferredIndexChecks>(std::in_place);
  }

  [[nodiscard]] Shape around(const Shape& middle) const {
    return ir::joined(
        {ir::part(shape_, 0, first_), middle, ir::part(shape_, last_, shape_.size())});
  }

  [[nodiscard]] NDArray merged() const {
    return reshape(x_, around({ir::element_count(ir::part(shape_, first_, last_))}));
  }

  // Each index is checked against its own axis, by looking it up in zeros. A bad one is then
  // clipped, so that no later check takes the blame.
  [[nodiscard]] NDArray coordinates(std::size_t axis) const {
    const auto& [array, slice] = picks_[axis];
    const std::int64_t extent = shape_[axis];
    if (!array) return positions({extent}, x_.device())(slice).astype(DType::Int64);
    if (array->dtype() == DType::Bool) return true_positions(*array);
    if (last_ == first_ + 1) return *array;
    const NDArray zero = literal(0, DType::Int64, x_.device()), given = array->astype(DType::Int64);
    return take(broadcast_to(zero, {extent}), *array, 0) +
           clip(where(given < zero, given + extent, given), 0,
                std::max<std::int64_t>(extent - 1, 0));
  }

  [[nodiscard]] NDArray places() const {
    if (last_ == first_ + 1) return coordinates(first_);
    std::vector<NDArray> terms;  // One for each slice, and one for all the arrays.
    std::optional<std::size_t> joint;
    if (comes_first_) {
      joint = 0;
      terms.push_back(literal(0, DType::Int64, x_.device()));
    }
    const Shape strides = ir::row_major_strides(ir::part(shape_, first_, last_));
    for (std::size_t axis = first_; axis < last_; ++axis) {
      const NDArray term = coordinates(axis) * strides[axis - first_];
      if (picks_[axis].array && joint) {
        terms[*joint] += term;
        continue;
      }
      if (picks_[axis].array) joint = terms.size();
      terms.push_back(term);
    }
    NDArray sum = terms[0];
    for (const NDArray& term : std::span(terms).subspan(1))
      sum = reshape(sum, ir::joined({sum.shape(), Shape(term.ndim(), 1)})) + term;
    return sum;
  }

  const NDArray& x_;
  Shape whole_;
  std::size_t next_ = 0;  // Of its axes.
  Shape shape_;           // With an axis for each pick.
  std::vector<Pick> picks_;
  bool comes_first_ = false;  // The arrays are apart, so their axes start the result.
  std::size_t first_ = 0;
  std::size_t last_ = 0;
};

}  // namespace

bool has_arrays(const std::vector<Index>& index) {
  return std::ranges::any_of(index, [](const Index& part) {
    return is_mask(part) || (is_array(part) && part.computed->array().ndim() > 0);
  });
}

NDArray read_by_arrays(const NDArray& x, const std::vector<Index>& index) {
  return ArrayIndex(x, index).read();
}

NDArray update_by_arrays(const NDArray& x, const std::vector<Index>& index, const NDArray& value,
                         Combine combine) {
  return ArrayIndex(x, index).update(value, combine);
}

NDArray combined(const NDArray& old, const NDArray& update, Combine combine) {
  switch (combine) {
    case Combine::Replace: break;
    case Combine::Add: return old + update;
    case Combine::Multiply: return old * update;
    case Combine::Max: return maximum(old, update);
    case Combine::Min: return minimum(old, update);
  }
  return update;
}

NDArray spread_over(const NDArray& value, const Shape& selected) {
  Shape shape = value.shape();
  while (shape.size() > selected.size() && shape[0] == 1) shape.erase(shape.begin());
  return broadcast_to(reshape(value, shape), selected);
}

}  // namespace lazuli::frontend
