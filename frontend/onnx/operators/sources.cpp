// Operators that make a tensor from attributes, shapes and a few numbers.
#include <algorithm>
#include <cmath>

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

NDArray constant(Call& call) {
  if (call.has("value")) return call.attribute<NDArray>("value");
  if (call.has("sparse_value")) return call.attribute<NDArray>("sparse_value");
  if (call.has("value_int")) return array(call.integer("value_int"));
  if (call.has("value_ints")) return array(call.attribute<Shape>("value_ints"));
  if (call.has("value_float")) return array(call.real("value_float")).astype(DType::Float32);
  return array(call.attribute<Reals>("value_floats")).astype(DType::Float32);
}

// Whatever decides its shape, its elements are known before the data arrives.
Values filled(Call& call) {
  const frontend::DefaultDevice host(Device::reference());
  const NDArray value =
      call.has("value") ? reshape(call.attribute<NDArray>("value"), {}) : zeros({}, DType::Float32);
  return {{broadcast_to(as_number(value), call.integers(0)), std::min(call.stage(), Stage::Trace)}};
}

NDArray sizes(Call& call) {
  return array(call.shape(0))(
      Slice{call.integer_or("start", 0), call.integer_or("end", INT64_MAX)});
}

NDArray range(Call& call) {
  if (is_integer(call.dtype(0)))
    return arange(call.integer(0), call.integer(1), call.integer(2), call.dtype(0));
  const double start = call.real(0), step = call.real(2);
  const DType working = ir::widen_half(call.dtype(0));
  return (arange(arange(start, call.real(1), step).size(), working) * step + start)
      .astype(call.dtype(0));
}

NDArray diagonal(Call& call) {
  const Shape shape = call.shape(0);
  if (shape.size() != 2) fail("the input ", shape, " must have two axes");
  const NDArray is_on = arange(shape[1]) - expand_dims(arange(shape[0]), 1) == call.integer("k");
  return is_on.astype(call.has("dtype") ? dtype_from_onnx(call.integer("dtype")) : call.dtype(0));
}

NDArray one_hot(Call& call) {
  const std::int64_t depth = call.integer(1);
  const NDArray picks = expand_dims(call[0].astype(DType::Int64), call.integer("axis"));
  const std::int64_t axis = frontend::normalize_axis(call.integer("axis"), picks);
  const NDArray wrapped = call.opset() < 11 ? picks : where(picks < 0, picks + depth, picks);
  const NDArray values = reshape(call[2], {2});
  return where(wrapped == on_axis(arange(depth), axis, picks.ndim()), values(1), values(0));
}

}  // namespace

Family source_operators() {
  return {
      {"Constant", constant, "sparse_value value value_float value_floats value_int value_ints"},
      {"ConstantOfShape", filled, "value"},
      {"EyeLike", diagonal, "dtype k", Reads::ShapeOfFirst},
      {"OneHot", one_hot, "axis"},
      {"Range", range, "stash_type"},
      {"Shape", sizes, "end start", Reads::ShapeOfFirst},
      {"Size", [](Call& call) { return array(call.value(0).tensor().size()); }, "",
       Reads::ShapeOfFirst},
  };
}

}  // namespace lazuli::onnx
