#include "lazuli/fft.hpp"

#include <cmath>
#include <ranges>

#include "frontend/lazy/weak.hpp"
#include "frontend/ops/compose.hpp"
#include "frontend/ops/library.hpp"
#include "lazuli/elementwise.hpp"
#include "lazuli/settings.hpp"

namespace lazuli::fft {

using namespace frontend;
using ir::Op;

namespace {

using Length = std::optional<std::int64_t>;

bool is_inverse(Op op) { return op == Op::Ifft || op == Op::Irfft; }

NDArray with_length(const NDArray& x, std::int64_t axis, std::int64_t length) {
  if (length <= x.shape(axis))
    return length == x.shape(axis) ? x : x(along(axis, Slice{0, length}));
  Widths widths(x.ndim() - axis);
  widths[0].second = length - x.shape(axis);
  return pad(x, widths, literal(0, x));
}

NDArray along_axis(Op op, const NDArray& x, std::int64_t axis, std::int64_t length) {
  if (op == Op::Fft || op == Op::Ifft)
    return call_library(op, ir::Attributes::of_fourier(axis), with_length(x, axis, length));
  const NDArray fitted = with_length(x, axis, op == Op::Irfft ? length / 2 + 1 : length);
  const auto attributes =
      ir::Attributes::of_fourier(x.ndim() - 1, op == Op::Irfft && length % 2 == 1);
  if (axis == x.ndim() - 1) return call_library(op, attributes, fitted);
  return moveaxis(call_library(op, attributes, moveaxis(fitted, axis, -1)), -1, axis);
}

// `last` runs along the last of the axes, and the complex transform of its direction along the
// others.
NDArray transform(Op last, const NDArray& x, Shape sizes, const Axes& given, Norm norm) {
  if (last == Op::Rfft && is_complex(x.dtype()))
    fail("it takes real numbers, not ", x.dtype(), "; use fft, or real()");
  ir::Dims axes = normalize_axes(given, x.ndim(), x.shape());
  if (given.is_all() && !sizes.empty() && sizes.size() < axes.size())
    axes = ir::part(axes, axes.size() - sizes.size(), axes.size());
  if (sizes.empty()) sizes = Shape(axes.size(), -1);
  if (sizes.size() != axes.size())
    fail("there are ", sizes.size(), " sizes for ", axes.size(), " axes");
  if (axes.empty() && (last == Op::Rfft || last == Op::Irfft)) fail("it needs an axis");
  double count = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t own = x.shape(axes[i]);
    if (sizes[i] == -1) sizes[i] = last == Op::Irfft && i + 1 == axes.size() ? 2 * (own - 1) : own;
    if (sizes[i] < 1)
      fail("a transform needs at least one point, and axis ", axes[i], " would have ", sizes[i]);
    check_shape({sizes[i]});
    count *= static_cast<double>(sizes[i]);
  }

  const DType dtype = library_type(x.dtype());
  NDArray y = x.astype(last == Op::Rfft ? dtype : ir::complex_type(dtype));
  for (std::size_t step = 0; step < axes.size(); ++step) {
    const std::size_t i = last == Op::Irfft ? step : axes.size() - 1 - step;
    y = along_axis(i + 1 == axes.size() ? last
                   : is_inverse(last)   ? Op::Ifft
                                        : Op::Fft,
                   y, axes[i], sizes[i]);
  }
  if (norm == Norm::Ortho) return y * (1 / std::sqrt(count));
  return is_inverse(last) == (norm == Norm::Backward) ? y * (1 / count) : y;
}

NDArray transform(Op op, const NDArray& x, Length n, Axis axis, Norm norm) {
  if (n && *n < 1) fail("a transform needs at least one point, not ", *n);
  return transform(op, x, Shape{n.value_or(-1)}, Axes(axis), norm);
}

Norm opposite(Norm norm) {
  return norm == Norm::Ortho ? norm : norm == Norm::Forward ? Norm::Backward : Norm::Forward;
}

NDArray frequencies(std::int64_t count, std::int64_t n, std::int64_t first_negative, double spacing,
                    DType dtype) {
  if (n < 1) fail("a transform needs at least one point, not ", n);
  if (dtype != DType::Unknown && !is_floating(dtype)) fail("frequencies are floats, not ", dtype);
  const NDArray k = positions({count}, default_device()).astype(DType::Int64);
  const NDArray found =
      where(k < first_negative, k, k - n) * (1 / (static_cast<double>(n) * spacing));
  return dtype == DType::Unknown ? found
                                 : found.astype(backends::widest_float(k.device())).astype(dtype);
}

NDArray shifted(const NDArray& x, const Axes& axes, int direction) {
  const ir::Dims list = normalize_axes(axes, x.ndim(), x.shape());
  Shape shifts;
  for (const std::int64_t axis : list) shifts.push_back(direction * (x.shape(axis) / 2));
  return roll(x, shifts, list);
}

}  // namespace

NDArray fft(const NDArray& x, Length n, Axis axis, Norm norm, SourceLocation where) {
  const Operation operation("fft", where);
  return transform(Op::Fft, x, n, axis, norm);
}

NDArray ifft(const NDArray& x, Length n, Axis axis, Norm norm, SourceLocation where) {
  const Operation operation("ifft", where);
  return transform(Op::Ifft, x, n, axis, norm);
}

NDArray rfft(const NDArray& x, Length n, Axis axis, Norm norm, SourceLocation where) {
  const Operation operation("rfft", where);
  return transform(Op::Rfft, x, n, axis, norm);
}

NDArray irfft(const NDArray& x, Length n, Axis axis, Norm norm, SourceLocation where) {
  const Operation operation("irfft", where);
  return transform(Op::Irfft, x, n, axis, norm);
}

NDArray hfft(const NDArray& x, Length n, Axis axis, Norm norm, SourceLocation where) {
  const Operation operation("hfft", where);
  return irfft(conj(x), n, axis, opposite(norm));
}

NDArray ihfft(const NDArray& x, Length n, Axis axis, Norm norm, SourceLocation where) {
  const Operation operation("ihfft", where);
  return conj(rfft(x, n, axis, opposite(norm)));
}

NDArray fftn(const NDArray& x, const Shape& sizes, const Axes& axes, Norm norm,
             SourceLocation where) {
  const Operation operation("fftn", where);
  return transform(Op::Fft, x, sizes, axes, norm);
}

NDArray ifftn(const NDArray& x, const Shape& sizes, const Axes& axes, Norm norm,
              SourceLocation where) {
  const Operation operation("ifftn", where);
  return transform(Op::Ifft, x, sizes, axes, norm);
}

NDArray rfftn(const NDArray& x, const Shape& sizes, const Axes& axes, Norm norm,
              SourceLocation where) {
  const Operation operation("rfftn", where);
  return transform(Op::Rfft, x, sizes, axes, norm);
}

NDArray irfftn(const NDArray& x, const Shape& sizes, const Axes& axes, Norm norm,
               SourceLocation where) {
  const Operation operation("irfftn", where);
  return transform(Op::Irfft, x, sizes, axes, norm);
}

NDArray fft2(const NDArray& x, const Shape& sizes, const Axes& axes, Norm norm,
             SourceLocation where) {
  const Operation operation("fft2", where);
  return transform(Op::Fft, x, sizes, axes, norm);
}

NDArray ifft2(const NDArray& x, const Shape& sizes, const Axes& axes, Norm norm,
              SourceLocation where) {
  const Operation operation("ifft2", where);
  return transform(Op::Ifft, x, sizes, axes, norm);
}

NDArray rfft2(const NDArray& x, const Shape& sizes, const Axes& axes, Norm norm,
              SourceLocation where) {
  const Operation operation("rfft2", where);
  return transform(Op::Rfft, x, sizes, axes, norm);
}

NDArray irfft2(const NDArray& x, const Shape& sizes, const Axes& axes, Norm norm,
               SourceLocation where) {
  const Operation operation("irfft2", where);
  return transform(Op::Irfft, x, sizes, axes, norm);
}

NDArray fftfreq(std::int64_t n, double spacing, DType dtype, SourceLocation where) {
  const Operation operation("fftfreq", where);
  return frequencies(n, n, n - n / 2, spacing, dtype);
}

NDArray rfftfreq(std::int64_t n, double spacing, DType dtype, SourceLocation where) {
  const Operation operation("rfftfreq", where);
  return frequencies(n / 2 + 1, n, n / 2 + 1, spacing, dtype);
}

NDArray fftshift(const NDArray& x, const Axes& axes, SourceLocation where) {
  const Operation operation("fftshift", where);
  return shifted(x, axes, 1);
}

NDArray ifftshift(const NDArray& x, const Axes& axes, SourceLocation where) {
  const Operation operation("ifftshift", where);
  return shifted(x, axes, -1);
}

}  // namespace lazuli::fft
