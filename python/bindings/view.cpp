#include "python/bindings/view.hpp"

#include <algorithm>

#include "lazuli/manipulation.hpp"

namespace lazuli::python {
namespace {

// How a view takes its elements from its frame.
struct Selector {
  explicit Selector(const View& view) {
    index.reserve(view.frame.size());
    for (std::size_t axis = 0; axis < view.frame.size(); ++axis) {
      const std::int64_t start = view.starts[axis];
      const std::size_t own = std::ranges::find(view.sources, axis) - view.sources.begin();
      if (own == view.sources.size()) {
        index.emplace_back(start);
        takes_all = false;
        continue;
      }
      const std::int64_t size = view.shape[own], step = size > 1 ? view.steps[own] : 1;
      const std::int64_t stop = start + (size - 1) * step + (step > 0 ? 1 : -1);
      const bool is_whole = size == view.frame[axis] && step == 1;
      index.emplace_back(
          is_whole ? Slice{} : Slice{start, stop < 0 ? std::nullopt : std::optional(stop), step});
      takes_all = takes_all && is_whole;
    }
    for (std::size_t own = 0; own < view.shape.size(); ++own) {
      const std::int64_t source = view.sources[own];
      unbroadcast.push_back(source == View::kNoSource ? 1 : view.shape[own]);
      if (source == View::kNoSource) continue;
      kept.push_back(view.shape[own]);
      order.push_back(std::ranges::count_if(
          view.sources, [&](std::int64_t other) { return other >= 0 && other < source; }));
    }
  }

  std::vector<Index> index;
  bool takes_all = true;
  Shape order;  // Of the axes that the index leaves.
  Shape kept;   // Their sizes, in that order.
  Shape unbroadcast;
};

NDArray in_shape(NDArray x, const Shape& from, const Shape& to, SourceLocation where) {
  return from == to ? std::move(x) : reshape(x, to, where);
}

}  // namespace

std::int64_t count_of(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}

std::string text_of(const Shape& shape) {
  std::string text = "(";
  for (const std::int64_t size : shape)
    text += (text.size() > 1 ? ", " : "") + std::to_string(size);
  return text + (shape.size() == 1 ? ",)" : ")");
}

View View::of_all(const Shape& shape) {
  View all{nullptr, shape, shape, shape, shape, shape, 0, shape};
  for (std::int64_t axis = std::ssize(shape), stride = 1; axis-- > 0; stride *= shape[axis]) {
    all.starts[axis] = 0;
    all.sources[axis] = axis;
    all.steps[axis] = 1;
    all.strides[axis] = stride;
  }
  return all;
}

View View::without_axes() const { return {parent, frame, starts, {}, {}, {}, offset, {}}; }

void View::keep(const View& from, std::size_t axis, std::int64_t size, std::int64_t step) {
  if (size < 2) step = 1;  // Or it might overflow.
  shape.push_back(size);
  sources.push_back(from.sources[axis]);
  steps.push_back(from.steps[axis] * step);
  strides.push_back(from.strides[axis] * step);
}

void View::move(const View& from, std::size_t axis, std::int64_t position) {
  offset += position * from.strides[axis];
  if (from.sources[axis] != kNoSource) starts[from.sources[axis]] += position * from.steps[axis];
}

void View::add_axis(std::int64_t size) {
  shape.push_back(size);
  sources.push_back(kNoSource);
  steps.push_back(0);
  strides.push_back(0);
}

bool View::is_row_major() const {
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

// From the last axis on, each new one takes its share of a run of evenly spaced elements.
std::optional<View> View::reshaped(const Shape& to) const {
  View result = of_all(to);
  result.offset = offset;
  std::size_t old = shape.size();
  std::int64_t run = 1, stride = 1;
  for (std::size_t axis = to.size(); axis-- > 0 && count_of(shape) > 0;) {
    while (run % to[axis] != 0) {
      if (shape[--old] == 1) continue;
      if (run == 1) stride = strides[old];
      if (strides[old] != stride * run) return std::nullopt;
      run *= shape[old];
    }
    result.strides[axis] = stride;
    stride *= to[axis];
    run /= to[axis];
  }
  const bool is_frame = count_of(shape) == count_of(frame) && is_row_major() && parent == nullptr;
  result.parent = is_frame ? nullptr : std::make_shared<View>(*this);
  return result;
}

NDArray View::frame_in(NDArray whole, const Shape& whole_shape, SourceLocation where) const {
  if (!parent) return in_shape(std::move(whole), whole_shape, frame, where);
  return in_shape(parent->read(std::move(whole), whole_shape, where), parent->shape, frame, where);
}

NDArray View::read(NDArray whole, const Shape& whole_shape, SourceLocation where) const {
  if (count_of(shape) == 0) return reshape(reshape(whole, {-1}, where)(Slice{0, 0}), shape, where);
  const Selector selector(*this);
  NDArray x = frame_in(std::move(whole), whole_shape, where);
  if (!selector.takes_all) x = x(selector.index, where);
  if (!std::ranges::is_sorted(selector.order)) x = transpose(x, selector.order, where);
  x = in_shape(std::move(x), selector.kept, selector.unbroadcast, where);
  return selector.unbroadcast == shape ? x : broadcast_to(x, shape, where);
}

NDArray View::written(const NDArray& whole, const Shape& whole_shape, NDArray value,
                      SourceLocation where) const {
  const Selector selector(*this);
  if (selector.takes_all || value.ndim() > 0) {
    if (selector.takes_all) value = broadcast_to(value, shape, where);
    value = in_shape(std::move(value), shape, selector.kept, where);
    Shape back = selector.order;
    for (std::size_t axis = 0; axis < back.size(); ++axis)
      back[selector.order[axis]] = static_cast<std::int64_t>(axis);
    if (!std::ranges::is_sorted(back)) value = transpose(value, back, where);
  }
  if (!selector.takes_all)
    value = frame_in(whole, whole_shape, where).at(selector.index).set({value, where});
  if (!parent) return in_shape(std::move(value), frame, whole_shape, where);
  return parent->written(whole, whole_shape,
                         in_shape(std::move(value), frame, parent->shape, where), where);
}

}  // namespace lazuli::python
