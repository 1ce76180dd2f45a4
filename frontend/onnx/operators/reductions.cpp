// Reductions, scans and sorts.
#include <cmath>

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {
namespace {

using Reduction = NDArray (*)(const NDArray&, const Axes&, KeepDims);

KeepDims keeps(const Call& call) { return call.flag("keepdims") ? KeepDims::Yes : KeepDims::No; }

template <Reduction Function>
NDArray reduce(Call& call) {
  const Shape listed = call.integers("axes", 1).value_or(Shape{});
  const Axes axes = listed.empty() && !call.flag("noop_with_empty_axes") ? all_axes : Axes(listed);
  return Function(widened(call[0]), axes, keeps(call)).astype(call.dtype(0));
}

NDArray total(const NDArray& x, const Axes& axes, KeepDims keep) { return sum(x, axes, keep); }
NDArray product(const NDArray& x, const Axes& axes, KeepDims keep) { return prod(x, axes, keep); }
NDArray l1(const NDArray& x, const Axes& axes, KeepDims keep) { return sum(abs(x), axes, keep); }
NDArray squares(const NDArray& x, const Axes& axes, KeepDims keep) {
  return sum(x * x, axes, keep);
}

// Float32 would round large integers.
NDArray as_real(const NDArray& x) { return is_floating(x.dtype()) ? x : x.astype(DType::Float64); }

NDArray average(const NDArray& x, const Axes& axes, KeepDims keep) {
  return mean(as_real(x), axes, keep);
}

NDArray l2(const NDArray& x, const Axes& axes, KeepDims keep) {
  return sqrt(squares(as_real(x), axes, keep));
}

NDArray log_sum(const NDArray& x, const Axes& axes, KeepDims keep) {
  return log(sum(as_real(x), axes, keep));
}

// Of no elements, it is the end of the type's range.
template <bool Largest>
NDArray extreme(const NDArray& x, const Axes& axes, KeepDims keep) {
  if (x.dtype() == DType::Bool) return Largest ? any(x, axes, keep) : all(x, axes, keep);
  if (x.size() == 0) return full(sum(x, axes, keep).shape(), Largest ? -HUGE_VAL : HUGE_VAL);
  return Largest ? max(x, axes, keep) : min(x, axes, keep);
}

NDArray log_sum_exp(const NDArray& x, const Axes& axes, KeepDims keep) {
  return logsumexp(as_real(x), axes, keep);
}

template <NDArray (*Find)(const NDArray&, const Axes&, KeepDims, SourceLocation)>
NDArray position(Call& call) {
  const std::int64_t axis = call.axis();
  if (!call.flag("select_last_index")) return Find(call[0], axis, keeps(call), {});
  return call.shape(0)[axis] - 1 - Find(flip(call[0], axis), axis, keeps(call), {});
}

template <NDArray (*Scan)(const NDArray&, Axis, SourceLocation), int Identity>
NDArray running(Call& call) {
  const std::int64_t axis = call.axis(call.integer(1));
  const Axes flipped = call.flag("reverse") ? Axes(axis) : Axes();
  NDArray x = flip(call[0], flipped);
  if (call.flag("exclusive")) {
    Widths widths(x.ndim() - axis);
    widths[0].first = 1;
    x = pad(x, widths, Identity)(along(axis, Slice{.stop = -1}));
  }
  return flip(Scan(x, axis, {}), flipped).astype(call.dtype(0));
}

// An unsorted result may have any order, so it is sorted too.
Arrays best(Call& call) {
  const bool is_largest = call.integer_or("largest", 1) != 0;
  const auto [values, indices] =
      top_k(call[0], call.has("k") ? call.integer("k") : call.integer(1), call.axis(),
            is_largest ? Order::Descending : Order::Ascending);
  return {values, indices};
}

// Gaussian elimination. Each step takes the row with the largest first element as its pivot, and
// leaves a matrix with one row and one column fewer.
NDArray determinant(Call& call) {
  constexpr std::int64_t kMaxRows = 512;
  NDArray x = widened(call[0]);
  if (x.ndim() < 2 || x.shape(-1) != x.shape(-2) || x.shape(-1) > kMaxRows)
    fail("the input ", x.shape(), " must hold square matrices of at most ", kMaxRows, " rows");
  const Shape batch = ir::part(x.shape(), 0, x.ndim() - 2);
  NDArray result = ones(ir::joined({batch, {1, 1}}), x.dtype());
  const Slice first{.stop = 1}, rest{1};
  while (x.shape(-1) > 0) {
    const NDArray chosen = argmax(abs(x(ellipsis, first)), -2, keepdims);
    const NDArray row = take_along_axis(x, chosen, -2), pivot = row(ellipsis, first);
    const NDArray others = where(expand_dims(arange(1, x.shape(-2)), 1) == chosen,
                                 x(ellipsis, first, Slice{}), x(ellipsis, rest, Slice{}));
    result = result * where(chosen == 0, pivot, -pivot);
    x = others(ellipsis, rest) -
        others(ellipsis, first) / where(pivot == 0, 1, pivot) * row(ellipsis, rest);
  }
  return reshape(result, batch).astype(call.dtype(0));
}

}  // namespace

Family reduction_operators() {
  constexpr std::string_view kReduce = "axes keepdims noop_with_empty_axes";
  return {
      {"ArgMax", position<argmax>, "axis keepdims select_last_index"},
      {"ArgMin", position<argmin>, "axis keepdims select_last_index"},
      {"CumProd", running<cumprod, 1>, "exclusive reverse"},
      {"CumSum", running<cumsum, 0>, "exclusive reverse"},
      {"Det", determinant},
      {"ReduceL1", reduce<l1>, kReduce},
      {"ReduceL2", reduce<l2>, kReduce},
      {"ReduceLogSum", reduce<log_sum>, kReduce},
      {"ReduceLogSumExp", reduce<log_sum_exp>, kReduce},
      {"ReduceMax", reduce<extreme<true>>, kReduce},
      {"ReduceMean", reduce<average>, kReduce},
      {"ReduceMin", reduce<extreme<false>>, kReduce},
      {"ReduceProd", reduce<product>, kReduce},
      {"ReduceSum", reduce<total>, kReduce},
      {"ReduceSumSquare", reduce<squares>, kReduce},
      {"TopK", best, "axis k largest sorted"},
  };
}

}  // namespace lazuli::onnx
