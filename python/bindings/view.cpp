#include "python/bindings/view.hpp"

#include <algorithm>
#include <numeric>

#include "lazuli/lazuli.hpp"

namespace lazuli::python {

struct View::Frame {
  // Without one, its elements are looked up one by one, which bounds the depth.
  std::optional<View> source;
  View layout;  // Its elements, in the new shape.
  int depth = 0;
};

namespace {

// How a view takes its elements from its frame. Whatever slices and reshapes made the frame, one
// step along an axis passes all the axes with shorter strides. So the strides tell the slices.
struct Selector {
  Selector(const View& view, const View& frame)
      : index(frame.shape.size(), Slice{}), sliced(frame.shape.size(), 1) {
    const auto distance = [&](std::int64_t axis) { return std::abs(frame.strides[axis]); };
    Shape axes, starts(frame.shape.size(), 0), steps(frame.shape.size(), 1), sources;
    std::int64_t rest = view.offset - frame.offset;  // From its lowest element.
    for (std::int64_t axis = 0; axis < std::ssize(frame.shape); ++axis) {
      if (frame.shape[axis] > 1 && distance(axis) > 0) axes.push_back(axis);
      if (frame.strides[axis] < 0) rest += (frame.shape[axis] - 1) * distance(axis);
    }
    std::ranges::sort(axes, std::greater(), distance);
    for (const std::int64_t axis : axes) {
      const std::int64_t position = rest / distance(axis);
      rest -= position * distance(axis);
      starts[axis] = frame.strides[axis] > 0 ? position : frame.shape[axis] - 1 - position;
    }
    for (std::size_t own = 0; own < view.shape.size(); ++own) {
      const std::int64_t size = view.shape[own], stride = view.strides[own];
      unbroadcast.push_back(stride == 0 ? 1 : size);
      if (unbroadcast.back() == 1) continue;
      const std::int64_t axis = *std::ranges::find_if(
          axes, [&](std::int64_t each) { return distance(each) <= std::abs(stride); });
      sources.push_back(axis);
      sliced[axis] = size;
      steps[axis] = stride / frame.strides[axis];
    }
    for (const std::int64_t source : sources)
      order.push_back(std::ranges::count_if(sources, [&](auto other) { return other < source; }));
    for (std::size_t axis = 0; axis < sliced.size(); ++axis) {
      const std::int64_t step = steps[axis];
      if (sliced[axis] == frame.shape[axis] && step == 1) continue;
      const std::int64_t stop = starts[axis] + (sliced[axis] - 1) * step + (step > 0 ? 1 : -1);
      index[axis] = Slice{starts[axis], stop < 0 ? std::nullopt : std::optional(stop), step};
      takes_all = false;
    }
  }

  std::vector<Index> index;
  bool takes_all = true;
  Shape sliced;  // The shape that the index gives.
  Shape order;   // In which the view has those of its axes that are longer than 1.
  Shape unbroadcast;
};

NDArray in_shape(NDArray x, const Shape& from, const Shape& to, SourceLocation where) {
  return from == to ? std::move(x) : reshape(x, to, where);
}

// Between two shapes that differ in their axes of size 1, and in the order of the others.
NDArray rearranged(NDArray x, const Shape& from, const Shape& order, const Shape& to,
                   SourceLocation where) {
  if (std::ranges::is_sorted(order)) return in_shape(std::move(x), from, to, where);
  Shape long_axes;
  std::ranges::remove_copy(from, std::back_inserter(long_axes), 1);
  x = transpose(in_shape(std::move(x), from, long_axes, where), order, where);
  return to.size() == order.size() ? x : reshape(x, to, where);
}

bool shows_all_in_order(const View& view, const View& all) {
  return count_of(view.shape) == count_of(all.shape) && view.is_row_major();
}

// Of its elements in the whole array.
NDArray positions_of(const View& view, SourceLocation where) {
  NDArray positions = full({}, {view.offset, where}, DType::Int64);
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis)
    positions =
        expand_dims(positions, -1, where) + arange({view.shape[axis], where}) * view.strides[axis];
  return positions;
}

NDArray frame_in(NDArray whole, const View::Frame* frame, const View& all, SourceLocation where) {
  if (frame == nullptr) return whole;
  if (!frame->source)
    return take(reshape(whole, {-1}, where), positions_of(frame->layout, where).to(whole.device()),
                0, where);
  return in_shape(frame->source->read(std::move(whole), all, where), frame->source->shape,
                  frame->layout.shape, where);
}

}  // namespace

std::string text_of(const Shape& shape) {
  std::string text = "(";
  for (const std::int64_t size : shape)
    text += (text.size() > 1 ? ", " : "") + std::to_string(size);
  return text + (shape.size() == 1 ? ",)" : ")");
}

View View::of_all(const Shape& shape) {
  View all{0, shape};
  all.use_row_major_strides();
  return all;
}

void View::use_row_major_strides() {
  for (const std::int64_t* size = shape.begin(); size != shape.end(); ++size)
    strides.push_back(
        std::accumulate(size + 1, std::as_const(shape).end(), std::int64_t{1}, std::multiplies()));
}

std::shared_ptr<View> View::without_axes() const {
  auto view = std::make_shared_for_overwrite<View>();
  view->offset = offset;
  view->frame = frame;
  return view;
}

bool View::is_row_major() const {
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; expected *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

// From the last axis on, each new one takes its share of a run of evenly spaced elements.
std::shared_ptr<const View> View::reshaped(const View& all, const Shape& to) const {
  auto result = std::make_shared<View>(to == shape ? *this : of_all(to));
  if (to == shape) return result;
  result->offset = offset;
  std::size_t old = shape.size();
  std::int64_t run = 1, stride = 1;
  for (std::size_t axis = to.size(); axis-- > 0 && count_of(shape) > 0;) {
    while (run % to[axis] != 0) {
      if (shape[--old] == 1) continue;
      if (run == 1) stride = strides[old];
      if (strides[old] != stride * run) return nullptr;
      run *= shape[old];
    }
    result->strides[axis] = stride;
    stride *= to[axis];
    run /= to[axis];
  }
  constexpr int kDeepest = 16;
  Frame made{*this, *result, frame ? frame->depth + 1 : 1};
  if (shows_all_in_order(*this, all)) {
    made = {all, *result, 1};
  } else if (frame && frame->layout.shape == shape && frame->layout.strides == strides) {
    made = {frame->source, *result, frame->depth};
  } else if (made.depth > kDeepest) {
    made = {std::nullopt, *result, 1};
  }
  result->frame = std::make_shared<Frame>(std::move(made));
  return result;
}

NDArray View::read(NDArray whole, const View& all, SourceLocation where) const {
  if (count_of(shape) == 0) return reshape(reshape(whole, {-1}, where)(Slice{0, 0}), shape, where);
  if (shows_all_in_order(*this, all)) return in_shape(std::move(whole), all.shape, shape, where);
  const Selector selector(*this, frame ? frame->layout : all);
  NDArray x = frame_in(std::move(whole), frame.get(), all, where);
  if (!selector.takes_all) x = x(selector.index, where);
  x = rearranged(std::move(x), selector.sliced, selector.order, selector.unbroadcast, where);
  return selector.unbroadcast == shape ? x : broadcast_to(x, shape, where);
}

NDArray View::written(const NDArray& whole, const View& all, NDArray value,
                      SourceLocation where) const {
  const Selector selector(*this, frame ? frame->layout : all);
  if (selector.takes_all && value.ndim() == 0) {
    value = broadcast_to(value, selector.sliced, where);
  } else if (value.ndim() > 0) {
    Shape back = selector.order;
    for (std::int64_t axis = 0; axis < std::ssize(back); ++axis) back[selector.order[axis]] = axis;
    value = rearranged(std::move(value), shape, back, selector.sliced, where);
  }
  if (!selector.takes_all)
    value = frame_in(whole, frame.get(), all, where).at(selector.index).set({value, where});
  if (!frame) return value;
  if (!frame->source) {
    const Index places(positions_of(frame->layout, where).to(whole.device()), where);
    return reshape(reshape(whole, {-1}, where).at({places}).set({value, where}), all.shape, where);
  }
  return frame->source->written(
      whole, all, in_shape(std::move(value), frame->layout.shape, frame->source->shape, where),
      where);
}

}  // namespace lazuli::python
