// NumPy's basic indexing, to read and to replace.
#include <algorithm>

#include "frontend/lazy/weak.hpp"

namespace lazuli {

using namespace frontend;

namespace {

// An index, resolved against a shape.
class ResolvedIndex {
 public:
  ResolvedIndex(const Shape& whole, const std::vector<Index>& index) : whole_(whole) {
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
    if (consumed > whole.size()) fail(consumed, " indices are too many for the shape ", whole);
    for (const Index& part : index) {
      if (const auto* position = std::get_if<std::int64_t>(&part.value)) {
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

  // Of a Slice or an Update.
  [[nodiscard]] ir::Attributes attributes() const { return ir::Attributes::of_window(window_); }

 private:
  void add(std::int64_t start, std::int64_t count, std::int64_t step) {
    sizes.push_back(count);
    window_.start.push_back(count == 0 ? 0 : start);
    window_.step.push_back(count <= 1 ? 1 : step);
  }

  void pick(std::int64_t position) {
    const std::int64_t extent = whole_[sizes.size()];
    if (position < -extent || position >= extent) {
      fail("index ", position, " is out of range for axis ", sizes.size(), " of the shape ",
           whole_);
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
  ir::Window window_;
};

}  // namespace

NDArray NDArray::operator()(const std::vector<Index>& index, SourceLocation where) const {
  const Operation operation("index", where);
  const Shape whole = shape();
  const ResolvedIndex window(whole, index);
  return on_each_form(*this, [&](const NodePtr& node) {
    return record_reshape(
        record(ir::Op::Slice, node->dtype, window.sizes, {node}, window.attributes()),
        window.selected);
  });
}

Selection NDArray::at(std::vector<Index> index) const { return {*this, std::move(index)}; }

NDArray Selection::set(const NDArrayOrScalar& value) const {
  const Operation operation("at().set", index_.empty() ? Internals::where(value) : index_[0].where);
  const NodePtr base = Internals::node(array_);
  const ResolvedIndex window(base->shape, index_);
  NodePtr patch = record_operand(value, base->dtype, base->device);
  // As in NumPy, the value may have extra leading axes of size 1.
  const std::int64_t* first = patch->shape.begin();
  while (patch->shape.end() - first > std::ssize(window.selected) && *first == 1) ++first;
  patch = record_reshape(patch, Shape(first, std::as_const(patch->shape).end()));
  patch = record_reshape(record_broadcast(std::move(patch), window.selected), window.sizes);
  return Internals::wrap(
      record(ir::Op::Update, base->dtype, base->shape, {base, patch}, window.attributes()));
}

}  // namespace lazuli
