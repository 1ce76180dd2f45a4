// Which elements of an array a NumPy view shows. Ops that run at once use its strides, and those
// that are recorded get the same elements by a slice, a transpose and a reshape.
#pragma once

#include <memory>
#include <optional>

#include "lazuli/ndarray.hpp"

namespace lazuli::python {

inline std::int64_t count_of(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) count *= size;
  return count;
}
std::string text_of(const Shape& shape);

// A view is a slice of a *frame*, with its axes in any order. The frame is the whole array, or a
// reshape of another view. So a view of a view is no deeper, unless a reshape lies between them.
struct View {
  struct Frame;

  std::int64_t offset = 0;  // This and the strides count elements of the whole array.
  Shape shape{};
  Shape strides{};
  std::shared_ptr<const Frame> frame = nullptr;  // Null for the whole array.

  static View of_all(const Shape& shape);
  void use_row_major_strides();  // For one that has none yet.
  // Of the same frame, from the same element on, but with no axes yet.
  [[nodiscard]] std::shared_ptr<View> without_axes() const;
  void add_axis(std::int64_t size, std::int64_t stride) {
    shape.push_back(size);
    strides.push_back(stride);
  }

  [[nodiscard]] bool is_row_major() const;

  // In these, `all` is the view of the whole array.
  // Null if no strides give that shape, where NumPy copies too.
  [[nodiscard]] std::shared_ptr<const View> reshaped(const View& all, const Shape& to) const;
  [[nodiscard]] NDArray read(NDArray whole, const View& all, SourceLocation where) const;
  // `whole`, with `value` in the view's place. `value` has its shape, or no axes.
  [[nodiscard]] NDArray written(const NDArray& whole, const View& all, NDArray value,
                                SourceLocation where) const;
};

}  // namespace lazuli::python
