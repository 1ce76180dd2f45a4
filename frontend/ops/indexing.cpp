// NumPy's basic indexing, to read and to replace. A position that is known now is part of a view,
// and one that is computed becomes a gather or a scatter. An index with arrays goes to
// array_index.cpp.
#include "lazuli/indexing.hpp"

#include <algorithm>

#include "frontend/lazy/weak.hpp"
#include "frontend/ops/array_index.hpp"
#include "frontend/ops/compose.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/manipulation.hpp"

namespace lazuli {

using namespace frontend;

namespace {

// An int64 that is known, or else a node for it.
struct Position {
  std::int64_t known = 0;
  NodePtr node = nullptr;
};

Position position_of(const NDArrayOrScalar& given, Device device) {
  const DType dtype = common_type({&given}).dtype;
  if (!is_integer(dtype)) fail(Fault::Type, "a position must be an integer, not ", dtype);
  if (given.is_scalar() && !Internals::parameter(given)) {
    const NDArrayOrScalar::Scalar& number = Internals::scalar(given);
    const auto* whole = std::get_if<std::uint64_t>(&number);
    return {whole != nullptr ? detail::to_position(*whole) : std::get<std::int64_t>(number)};
  }
  if (!given.is_scalar() && given.array().ndim() > 0)
    fail("a position must have no axes, not the shape ", given.array().shape(),
         "; use take or scatter");
  // A huge unsigned position must stay out of range, not wrap around to count from the end.
  const NDArrayOrScalar fitting = dtype == DType::UInt64 ? minimum(given, INT64_MAX) : given;
  return {0, record_operand(fitting, DType::Int64, device)};
}

// An index, resolved against a shape.
class ResolvedIndex {
 public:
  ResolvedIndex(const Shape& whole, const std::vector<Index>& index, Device device)
      : whole_(whole), device_(device) {
    std::size_t consumed = 0;
    int ellipses = 0;
    for (const Index& part : index) {
      if (std::holds_alternative<Ellipsis>(part.value)) {
        ++ellipses;
      } else if (!std::holds_alternative<NewAxis>(part.value)) {
        ++consumed;
      }
    }
    if (ellipses > 1) fail("an index may have only one ellipsis");
    if (consumed > whole.size())
      fail(Fault::Index, consumed, " indices are too many for the shape ", whole);
    for (const Index& part : index) {
      if (part.computed) {
        pick(*part.computed);
      } else if (const auto* position = std::get_if<std::int64_t>(&part.value)) {
        pick(*position);
      } else if (const auto* slice = std::get_if<Slice>(&part.value)) {
        cut(*slice);
      } else if (std::holds_alternative<NewAxis>(part.value)) {
        selected.push_back(1);
      } else {
        for (std::size_t i = consumed; i < whole.size(); ++i) cut({});
      }
    }
    while (sizes.size() < whole.size()) cut({});
  }

  Shape sizes;     // Along each axis of the array.
  Shape selected;  // With integer axes dropped, and new ones added.

  // The result and the patch have the shape `sizes`.
  [[nodiscard]] NodePtr read(const NodePtr& x) const {
    if (computed_.empty() || ir::element_count(sizes) == 0) return window_of(x, sizes);
    if (computed_.size() == 1) {
      const auto& [axis, position] = computed_[0];
      // The gather comes first, so that its derivative adds to a part of the cotangent of x.
      return window_of(record_by_rule(ir::Op::Gather, x->dtype, {x, record_reshape(position, {1})},
                                      ir::Attributes::of_axis(axis)),
                       sizes);
    }
    const NodePtr places = flat_positions();
    const DeferredIndexChecks in_range;
    return record_by_rule(ir::Op::Gather, x->dtype, {flattened(x), places},
                          ir::Attributes::of_axis(0));
  }

  [[nodiscard]] NodePtr replace(const NodePtr& x, const NodePtr& patch) const {
    if (computed_.empty() || ir::element_count(sizes) == 0)
      return record(ir::Op::Update, x->dtype, whole_, {x, patch},
                    ir::Attributes::of_window(window_));
    const auto& [axis, position] = computed_[0];
    if (computed_.size() == 1 &&
        ir::element_count(sizes) * whole_[axis] == ir::element_count(whole_) &&
        window_.step == ir::Dims(sizes.size(), 1)) {
      return record(ir::Op::Scatter, x->dtype, whole_,
                    {x, record_reshape(position, Shape(sizes.size(), 1)), patch},
                    ir::Attributes::of_axis(axis));
    }
    const NodePtr places = flattened(flat_positions());
    const DeferredIndexChecks in_range;
    return record_reshape(
        record_by_rule(ir::Op::Scatter, x->dtype, {flattened(x), places, flattened(patch)},
                       ir::Attributes::of_axis(0)),
        whole_);
  }

 private:
  static NodePtr flattened(const NodePtr& x) {
    return record_reshape(x, {ir::element_count(x->shape)});
  }

  [[nodiscard]] NodePtr window_of(const NodePtr& x, const Shape& shape) const {
    return record(ir::Op::Slice, x->dtype, shape, {x}, ir::Attributes::of_window(window_));
  }

  // Each computed position is checked against its own axis, by looking it up in zeros.
  [[nodiscard]] NodePtr flat_positions() const {
    const auto number = [&](std::int64_t value) { return full({}, value, DType::Int64); };
    const DefaultDevice place(device_);
    const NDArray zero = literal(0, DType::Int64, device_);
    NDArray places = Internals::wrap(
        window_of(record_source(ir::Op::Iota, DType::Int64, whole_, device_), sizes));
    for (const auto& [axis, node] : computed_) {
      const NDArray given = Internals::wrap(node);
      const NDArray checked = take(broadcast_to(zero, {whole_[axis]}), given, 0) +
                              where(given < zero, given + number(whole_[axis]), given);
      places = places + checked * number(ir::row_major_strides(whole_)[axis]);
    }
    return Internals::node(places);
  }

  void pick(const NDArrayOrScalar& given) {
    const Position position = position_of(given, device_);
    if (!position.node || whole_[sizes.size()] == 0) return pick(position.known);
    computed_.emplace_back(std::ssize(sizes), position.node);
    add(0, 1, 1);
  }

  void add(std::int64_t start, std::int64_t count, std::int64_t step) {
    sizes.push_back(count);
    window_.start.push_back(count == 0 ? 0 : start);
    window_.step.push_back(count <= 1 ? 1 : step);
  }

  void pick(std::int64_t position) {
    const std::int64_t extent = whole_[sizes.size()];
    if (position < -extent || position >= extent) {
      fail(Fault::Index, "index ", position, " is out of range for axis ", sizes.size(),
           " of the shape ", whole_);
    }
    add(position < 0 ? position + extent : position, 1, 1);
  }

  void cut(const Slice& slice) {
    if (slice.step == 0) fail("the step of a slice must not be 0");
    const std::int64_t extent = whole_[sizes.size()];
    const std::int64_t step = std::clamp(slice.step, -extent - 1, extent + 1);
    const std::int64_t lowest = step > 0 ? 0 : -1;
    const std::int64_t highest = lowest + extent;
    const auto resolve = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
      return given ? std::clamp(*given < 0 ? *given + extent : *given, lowest, highest) : otherwise;
    };
    const std::int64_t start = resolve(slice.start, step > 0 ? lowest : highest);
    const std::int64_t stop = resolve(slice.stop, step > 0 ? highest : lowest);
    const std::int64_t span = std::max<std::int64_t>(step > 0 ? stop - start : start - stop, 0);
    add(start, ir::ceil_div(span, std::abs(step)), step);
    selected.push_back(sizes.back());
  }

  const Shape& whole_;
  Device device_;
  ir::Window window_;                                       // A computed position counts as 0.
  std::vector<std::pair<std::int64_t, NodePtr>> computed_;  // With their axes.
};

// The positions of a dynamic slice: a Slice if they are known, and else an array.
std::variant<Slice, NDArray> run_of(const NDArray& x, const NDArrayOrScalar& start,
                                    std::int64_t size, std::int64_t axis) {
  const std::int64_t extent = x.shape(axis);
  if (size < 0 || size > extent)
    fail("a slice of ", size, " elements does not fit axis ", axis, " of the shape ", x.shape());
  const Position position = position_of(start, x.device());
  if (position.node) {
    const NDArray given = Internals::wrap(position.node);
    return where((given < 0) & (given >= -extent), given + extent, given) +
           positions({size}, x.device()).astype(DType::Int64);
  }
  const std::int64_t first = position.known < 0 ? position.known + extent : position.known;
  if (first < 0 || first > extent - size) {
    fail(Fault::Index, size, " elements from ", position.known, " are out of range for axis ", axis,
         " of the shape ", x.shape());
  }
  return Slice{first, first + size};
}

NDArray updated(std::string_view name, const NDArray& x, const std::vector<Index>& index,
                const NDArrayOrScalar& value, Combine combine) {
  const Operation operation(name, index.empty() ? Internals::where(value) : index[0].where);
  const NodePtr base = Internals::node(x);
  const NDArray update = Internals::wrap(record_operand(value, base->dtype, base->device));
  if (has_arrays(index)) return update_by_arrays(x, index, update, combine);
  const ResolvedIndex window(base->shape, index, base->device);
  NDArray patch = reshape(spread_over(update, window.selected), window.sizes);
  if (combine != Combine::Replace)
    patch = combined(Internals::wrap(window.read(base)), patch, combine);
  return Internals::wrap(window.replace(base, Internals::node(patch)));
}

}  // namespace

NDArray NDArray::operator()(const std::vector<Index>& index, SourceLocation where) const {
  const Operation operation("index", where);
  if (has_arrays(index)) return read_by_arrays(*this, index);
  const Shape whole = shape();
  const ResolvedIndex window(whole, index, device());
  return on_each_form(*this, [&](const NodePtr& node) {
    return record_reshape(window.read(node), window.selected);
  });
}

Selection NDArray::at(std::vector<Index> index) const { return {*this, std::move(index)}; }

NDArray NDArray::operator()(const NDArray& selector, SourceLocation where) const {
  const Operation operation("index", where);
  return read_by_arrays(*this, {selector});
}

NDArray Selection::set(const NDArrayOrScalar& value) const {
  return updated("at().set", array_, index_, value, Combine::Replace);
}

NDArray Selection::add(const NDArrayOrScalar& value) const {
  return updated("at().add", array_, index_, value, Combine::Add);
}

NDArray Selection::min(const NDArrayOrScalar& value) const {
  return updated("at().min", array_, index_, value, Combine::Min);
}

NDArray Selection::max(const NDArrayOrScalar& value) const {
  return updated("at().max", array_, index_, value, Combine::Max);
}

NDArray dynamic_slice(const NDArray& x, const NDArrayOrScalar& start, std::int64_t size,
                      Axis axis) {
  const Operation operation("dynamic_slice", start);
  const std::int64_t number = normalize_axis(axis, x);
  const std::variant<Slice, NDArray> run = run_of(x, start, size, number);
  if (const auto* known = std::get_if<Slice>(&run)) return x(along(number, *known));
  return take(x, std::get<NDArray>(run), number);
}

NDArray dynamic_update_slice(const NDArray& x, const NDArray& patch, const NDArrayOrScalar& start,
                             Axis axis) {
  const Operation operation("dynamic_update_slice", start);
  const std::int64_t number = normalize_axis(axis, x);
  if (patch.ndim() != x.ndim())
    fail("the patch ", patch.shape(), " must have as many axes as the array ", x.shape());
  const std::variant<Slice, NDArray> run = run_of(x, start, patch.shape(number), number);
  if (const auto* known = std::get_if<Slice>(&run)) return x.at(along(number, *known)).set(patch);
  return scatter(x, std::get<NDArray>(run), patch, number);
}

}  // namespace lazuli
