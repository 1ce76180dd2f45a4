#include "backends/reference/library.hpp"

#include <complex>
#include <numbers>

#include "backends/numerical/call.hpp"
#include "backends/reference/control.hpp"
#include "ir/control.hpp"

namespace lazuli::reference {
namespace {

using ir::Op;
using Wide = std::complex<long double>;
using Complex = std::complex<double>;

Complex element(const std::byte* data, DType dtype, std::int64_t i) {
  Complex z;
  ir::convert_elements(data + i * itemsize(dtype), dtype, &z, DType::Complex128, 1);
  return z;
}

// The sums over every p-th element, for the least factor p of the length, make up the whole.
std::vector<Wide> transformed(const std::vector<Wide>& x, const std::vector<Wide>& roots) {
  const std::size_t n = x.size();
  if (n == 1) return x;
  std::size_t p = 2;
  while (n % p != 0) ++p;
  std::vector<Wide> sums(n);
  for (std::size_t first = 0; first < p; ++first) {
    std::vector<Wide> some;
    for (std::size_t j = first; j < n; j += p) some.push_back(x[j]);
    some = transformed(some, roots);
    for (std::size_t k = 0; k < n; ++k)
      sums[k] += some[k % some.size()] * roots[first * k % n * (roots.size() / n)];
  }
  return sums;
}

void transform(const ir::LibraryCall& call, const std::byte* operand, std::byte* result) {
  const std::int64_t n = call.rows, inner = call.columns, half = n / 2 + 1;
  const std::int64_t read = call.op == Op::Irfft ? half : n,
                     written = call.op == Op::Rfft ? half : n;
  const DType dtype =
      call.op == Op::Irfft ? ir::part_type(call.dtype) : ir::complex_type(call.dtype);
  const long double turn =
      (call.op == Op::Fft || call.op == Op::Rfft ? -2 : 2) * std::numbers::pi_v<long double>;
  std::vector<Wide> roots, x(n);
  for (std::int64_t k = 0; k < n; ++k) roots.push_back(std::polar(1.0L, turn * k / n));
  for (std::int64_t fiber = 0; fiber < call.outer * inner; ++fiber) {
    const auto place = [&](std::int64_t length, std::int64_t k) {
      return (fiber / inner * length + k) * inner + fiber % inner;
    };
    for (std::int64_t k = 0; k < n; ++k) {
      x[k] = k < read ? Wide(element(operand, call.dtype, place(read, k))) : std::conj(x[n - k]);
      if (call.op == Op::Irfft && 2 * k % n == 0) x[k] = x[k].real();
    }
    const std::vector<Wide> sums = transformed(x, roots);
    for (std::int64_t k = 0; k < written; ++k) {
      const Complex z(sums[k]);
      ir::convert_elements(&z, is_complex(dtype) ? DType::Complex128 : DType::Float64,
                           result + place(written, k) * itemsize(dtype), dtype, 1);
    }
  }
}

struct Matrix {
  std::int64_t rows;
  std::int64_t columns;
  std::function<Complex(std::int64_t, std::int64_t)> at;

  [[nodiscard]] Matrix adjoint() const {
    return {columns, rows,
            [own = at](std::int64_t i, std::int64_t j) { return std::conj(own(j, i)); }};
  }
  [[nodiscard]] Matrix triangle(bool is_upper, bool is_unit) const {
    return {rows, columns, [=, own = at](std::int64_t i, std::int64_t j) {
              return i == j && is_unit ? 1 : i == j || (i < j) == is_upper ? own(i, j) : 0;
            }};
  }
  // From its lower triangle.
  [[nodiscard]] Matrix hermitian() const {
    return {rows, columns, [own = at](std::int64_t i, std::int64_t j) {
              return i == j ? own(i, i).real() : i > j ? own(i, j) : std::conj(own(j, i));
            }};
  }
  // Each column times an element of a row.
  [[nodiscard]] Matrix scaled(const Matrix& row) const {
    return {rows, row.columns,
            [=, own = at](std::int64_t i, std::int64_t j) { return own(i, j) * row.at(0, j); }};
  }
};

// Both sides are applied to one uneven vector, which takes no more than quadratic time.
double mismatch(const Matrix& a, const Matrix& b, const Matrix& product) {
  const std::int64_t depth = std::min(a.columns, b.rows);
  const auto probe = [](std::int64_t j) { return std::cos(static_cast<double>(j * j + 1)); };
  std::vector<Complex> middle(depth);
  std::vector<double> sizes(depth);
  for (std::int64_t k = 0; k < depth; ++k) {
    for (std::int64_t j = 0; j < product.columns; ++j) {
      middle[k] += b.at(k, j) * probe(j);
      sizes[k] += std::abs(b.at(k, j));
    }
  }
  double error = 0, size = std::numeric_limits<double>::min();
  for (std::int64_t i = 0; i < product.rows; ++i) {
    Complex rest = 0;
    for (std::int64_t j = 0; j < product.columns; ++j) rest += product.at(i, j) * probe(j);
    for (std::int64_t k = 0; k < depth; ++k) {
      rest -= a.at(i, k) * middle[k];
      size += std::abs(a.at(i, k)) * sizes[k];
    }
    error += std::abs(rest);
  }
  return std::isnan(error / size) ? HUGE_VAL : error / size;
}

double skew(const Matrix& vectors) {
  return mismatch(vectors.adjoint(), vectors,
                  {vectors.columns, vectors.columns,
                   [](std::int64_t i, std::int64_t j) { return Complex(i == j ? 1 : 0); }});
}

// `x` has the operands and then the results.
double residual_of(const ir::LibraryCall& call, const std::vector<Matrix>& x) {
  switch (call.op) {
    case Op::Cholesky: return mismatch(x[1], x[1].adjoint(), x[0].hermitian());
    case Op::Solve: return mismatch(x[0], x[2], x[1]);
    case Op::SolveTriangular:
      return mismatch(x[0].triangle(call.attributes.is_upper(), call.attributes.is_unit()), x[2],
                      x[1]);
    case Op::Lu:
      return mismatch(
          x[1].triangle(false, true), x[1].triangle(true, false),
          {x[0].rows, x[0].columns, [&](std::int64_t i, std::int64_t j) {
             return x[0].at(
                 std::clamp<std::int64_t>(std::llround(x[2].at(0, i).real()), 0, x[0].rows - 1), j);
           }});
    case Op::Qr: return mismatch(x[2], x[1], x[0]) + skew(x[2]);
    case Op::Eigh:
      return mismatch(x[2].scaled(x[1]), x[2].adjoint(), x[0].hermitian()) + skew(x[2]);
    case Op::Svd:
      return mismatch(x[2].scaled(x[1]), x[3], x[0]) + skew(x[2]) + skew(x[3].adjoint());
    default: return mismatch(x[0], x[2], x[2].scaled(x[1]));
  }
}

}  // namespace

void evaluate_library(const ir::Graph& graph, const ir::Node& node,
                      std::span<const std::byte* const> operands, std::byte* result) {
  const ir::LibraryCall call = ir::library_call(graph, node);
  if (is_fourier(node.op)) return transform(call, operands[0], result);
  std::vector<std::byte*> buffers;
  for (const std::byte* operand : operands) buffers.push_back(const_cast<std::byte*>(operand));
  buffers.push_back(result);
  for (std::size_t i = 1; is_factorization(node.op) && i < ir::result_count(node); ++i)
    buffers.push_back(result + start_of_result(node, i));
  const std::unique_ptr<numerical::Call> lapack = numerical::make_matrix_call(call, 1);
  lapack->run(buffers, runtime::Block(lapack->scratch_bytes()).data());
}

std::optional<double> residual(const ir::Graph& graph, const ir::Node& node,
                               std::span<const std::byte* const> buffers) {
  const ir::LibraryCall call = ir::library_call(graph, node);
  if (is_fourier(node.op) ||
      (info(node.op).attributes == ir::AttributeKind::Factors && !node.attributes.has_vectors()))
    return std::nullopt;
  const std::vector<ir::Node> types = ir::types_of_one(call);
  double worst = 0;
  for (std::int64_t number = 0; number < call.outer; ++number) {
    std::vector<Matrix> matrices;
    bool is_finite = true;
    for (const ir::Node& type : types) {
      const Shape shape = ir::with_rank(type.shape, 2);
      const std::byte* data = buffers[matrices.size()] + number * type.bytes();
      for (std::int64_t i = 0; matrices.size() < node.inputs.size() && i < type.size(); ++i)
        is_finite = is_finite && std::isfinite(std::abs(element(data, type.dtype, i)));
      matrices.push_back(
          {shape[0], shape[1], [=, dtype = type.dtype](std::int64_t i, std::int64_t j) {
             return element(data, dtype, i * shape[1] + j);
           }});
    }
    if (is_finite) worst = std::max(worst, residual_of(call, matrices));
  }
  return worst;
}

}  // namespace lazuli::reference
