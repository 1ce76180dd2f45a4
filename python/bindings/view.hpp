// Which elements of an array a NumPy view shows, in two forms: as lazuli's views, for ops that are
// recorded, and as strides, for those that run at once.
#pragma once

#include <memory>
#include <optional>

#include "lazuli/ndarray.hpp"

namespace lazuli::python {

std::int64_t count_of(const Shape& shape);
std::string text_of(const Shape& shape);

// A view is a slice of a *frame*, with its axes in any order. The frame is a reshape of the whole
// array, or of another view. So a view of a view is no deeper, unless a reshape lies between them.
struct View {
  static constexpr std::int64_t kNoSource = -1;

  std::shared_ptr<const View> parent;
  Shape frame;
  Shape starts;  // Along each axis of the frame.

  Shape shape;
  Shape sources;  // The frame's axis that each runs along. A new or a broadcast one has none.
  Shape steps;    // Along that.

  std::int64_t offset = 0;  // These two count elements of the whole array.
  Shape strides;

  static View of_all(const Shape& shape);
  // Of the same frame, from the same element on, but with no axes yet.
  [[nodiscard]] View without_axes() const;
  // Each takes one axis of `from`, which has the same frame.
  void keep(const View& from, std::size_t axis, std::int64_t size, std::int64_t step);
  void move(const View& from, std::size_t axis, std::int64_t position);
  void add_axis(std::int64_t size);

  [[nodiscard]] bool is_row_major() const;
  // Nothing if no strides give that shape, where NumPy copies too.
  [[nodiscard]] std::optional<View> reshaped(const Shape& to) const;

  [[nodiscard]] NDArray read(NDArray whole, const Shape& whole_shape, SourceLocation where) const;
  // `whole`, with `value` in the view's place. `value` has its shape, or no axes.
  [[nodiscard]] NDArray written(const NDArray& whole, const Shape& whole_shape, NDArray value,
                                SourceLocation where) const;

 private:
  [[nodiscard]] NDArray frame_in(NDArray whole, const Shape& whole_shape,
                                 SourceLocation where) const;
};

}  // namespace lazuli::python
