#include "passes/domain.hpp"

#include <algorithm>

namespace lazuli::passes {

Affine add_scaled(Affine a, const Affine& b, Size factor) {
  a.offset += factor * b.offset;
  for (std::size_t i = 0; i < a.coefficients.size(); ++i) {
    a.coefficients[i] += factor * b.coefficients[i];
  }
  return a;
}

Domain::Domain(Size size) {
  if (size == 1) return;
  axes_.push_back({{size}});
  origin_.coefficients = {1};
}

Domain Domain::fixed(const Sizes& shape) {
  Domain domain;
  for (const Size extent : shape) domain.axes_.push_back({{extent}});
  domain.origin_.coefficients = ir::broadcast_strides(shape, shape);
  domain.can_split_ = false;
  return domain;
}

Affine Domain::refreshed(Affine index) const {
  for (std::size_t i = index.coefficients.size(); i < axes_.size(); ++i) {
    const Axis& axis = axes_[i];
    index.coefficients.push_back(axis.inner < 0 ? Size(0)
                                                : index.coefficients[axis.inner] * axis.factor);
  }
  return index;
}

// Splits an axis that runs past the end of a block of `divisor`, where it reaches that end.
bool Domain::split_for(const Affine& remainder, Size divisor) {
  for (std::size_t i = 0; can_split_ && i < axes_.size(); ++i) {
    const Size factor = divisor / ir::common_factor(divisor, remainder.coefficients[i]);
    const Axis whole = axes_[i];
    if (whole.is_fold || factor == 1 || factor >= whole.extent || whole.extent % factor != 0)
      continue;
    axes_[i].extent = factor;
    axes_.push_back({{whole.extent / factor, whole.reduced}, static_cast<int>(i), factor});
    return true;
  }
  return false;
}

std::optional<Domain::Division> Domain::divide(const Affine& index, Size divisor) {
  while (true) {
    Division parts{refreshed(index), refreshed(index)};
    parts.quotient.offset /= divisor;
    parts.remainder.offset %= divisor;
    Size lowest = parts.remainder.offset;
    Size highest = lowest;
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      parts.quotient.coefficients[i] /= divisor;
      parts.remainder.coefficients[i] %= divisor;
      const Size reach = parts.remainder.coefficients[i] * (axes_[i].extent - 1);
      lowest += ir::least(reach, 0);
      highest += ir::greatest(reach, 0);
    }
    // Dividing term by term is right exactly when the remainder never wraps around.
    if (lowest >= 0 && highest < divisor) return parts;
    if (!split_for(parts.remainder, divisor)) return std::nullopt;
  }
}

std::optional<Affine> Domain::map(const Affine& index, const ir::Layout& layout) {
  Affine result{layout.offset};
  Affine rest = index;
  // Axes that are contiguous with each other form one run, and need no division between them.
  Size run_length = 1;
  Size run_stride = 0;
  for (std::size_t i = layout.shape.size(); i-- > 0;) {
    if (layout.shape[i] == 1) continue;
    if (run_length > 1 && layout.strides[i] != run_stride * run_length) {
      std::optional<Division> parts = divide(rest, run_length);
      if (!parts) return std::nullopt;
      result = add_scaled(refreshed(std::move(result)), parts->remainder, run_stride);
      rest = std::move(parts->quotient);
      run_length = 1;
    }
    if (run_length == 1) run_stride = layout.strides[i];
    run_length *= layout.shape[i];
  }
  return add_scaled(refreshed(std::move(result)), refreshed(std::move(rest)), run_stride);
}

// Numbers the points along the reduced axes, or along the others, in the order of `origin`.
Affine Domain::number_points(bool reduced) const {
  const Affine origin = refreshed(origin_);
  ir::Dims order;
  for (std::int64_t i = 0; i < std::ssize(axes_); ++i) {
    if (axes_[i].reduced == reduced && !axes_[i].is_fold) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](std::int64_t i) { return origin.coefficients[i]; });
  Affine number{0, Sizes(axes_.size(), 0)};
  Size stride = 1;
  for (const std::int64_t i : order) {
    number.coefficients[i] = stride;
    stride *= axes_[i].extent;
  }
  return number;
}

Affine Domain::row_number() const { return number_points(false); }

Affine Domain::in_fold(Size length) {
  const auto fits = [&](const Axis& axis) { return axis.is_fold && axis.extent == length; };
  const auto axis = static_cast<std::size_t>(std::ranges::find_if(axes_, fits) - axes_.begin());
  if (axis == axes_.size()) axes_.push_back({{length}, -1, 0, true});
  Affine step{0, Sizes(axes_.size(), 0)};
  step.coefficients[axis] = 1;
  return step;
}

bool Domain::moves_in_fold(const Affine& index) const {
  for (std::size_t i = 0; i < index.coefficients.size(); ++i) {
    if (axes_[i].is_fold && index.coefficients[i] != 0) return true;
  }
  return false;
}

bool Domain::require_rows(const Affine& index, Size length) {
  const Affine current = refreshed(index);
  if (moves_in_fold(current)) return false;
  const auto is_ignored = [&](std::size_t i) {
    return current.coefficients[i] == 0 && !axes_[i].is_fold;
  };
  if (!has_rows()) {
    const Size ignored = size() / positions(current);
    if (ignored != 1 && ignored != length) return false;
    for (std::size_t i = 0; i < axes_.size(); ++i) axes_[i].reduced = is_ignored(i);
    if (ignored == 1) axes_.push_back({{length, true}});
    row_length_ = length;
    in_row_ = number_points(true);
    return true;
  }
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (axes_[i].reduced != is_ignored(i)) return false;
  }
  return length == row_length_;
}

bool Domain::require_distinct(const Affine& index) {
  if (moves_in_fold(index)) return false;
  const Size repeats = size() / positions(index);
  return repeats == 1 || require_rows(index, repeats);
}

// It may say so wrongly only of an index that also leaves gaps.
bool Domain::overlaps(const Affine& index) const {
  const Affine current = refreshed(index);
  ir::Dims order = ir::counting(0, std::ssize(axes_));
  std::ranges::sort(order, {},
                    [&](std::int64_t i) { return ir::magnitude(current.coefficients[i]); });
  Size reach = 0;
  for (const std::int64_t i : order) {
    const Size step = ir::magnitude(current.coefficients[i]);
    if (step != 0 && step <= reach) return true;
    reach += step * (axes_[i].extent - 1);
  }
  return false;
}

Size Domain::positions(const Affine& index) const {
  const Affine current = refreshed(index);
  Size count = 1;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (current.coefficients[i] != 0) count *= axes_[i].extent;
  }
  return count;
}

Size Domain::evaluations(const Affine& index) const {
  const Affine current = refreshed(index);
  bool moves = false;
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    if (current.coefficients[i] == 0) continue;
    if (axes_[i].reduced) return size();
    moves = true;
  }
  return moves ? size() / row_length_ : Size(1);
}

Size Domain::size() const {
  Size count = 1;
  for (const Axis& axis : axes_) count *= axis.is_fold ? Size(1) : axis.extent;
  return count;
}

}  // namespace lazuli::passes
