#include "backends/reference/complex.hpp"

#include <complex>
#include <numbers>

#include "backends/reference/reference.hpp"

namespace lazuli::reference {
namespace {

using ir::Node;
using ir::Op;
using Wide = std::complex<long double>;

// Smith's formula, with NumPy's result for a divisor of 0.
template <class T>
std::complex<T> quotient(std::complex<T> a, std::complex<T> b) {
  if (b == T{0}) return a / T{0};
  if (std::abs(b.real()) < std::abs(b.imag())) {
    a = {a.imag(), -a.real()};
    b = {b.imag(), -b.real()};
  }
  const T ratio = b.imag() / b.real();
  return std::complex(a.real() + a.imag() * ratio, a.imag() - a.real() * ratio) /
         (b.real() + b.imag() * ratio);
}

template <class T>
std::complex<T> product(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Wide function(Op op, Wide z, Wide other) {
  using namespace std::numbers;
  const long double x = z.real(), y = z.imag();
  switch (op) {
    case Op::Sqrt: return std::sqrt(z);
    case Op::Exp: return std::exp(z);
    case Op::Exp2: return std::exp(z * ln2_v<long double>);
    case Op::Expm1:
      return {std::abs(x) < 1 ? std::expm1(x) * std::cos(y) - 2 * std::pow(std::sin(y / 2), 2)
                              : std::exp(z).real() - 1,
              std::exp(z).imag()};
    case Op::Log: return std::log(z);
    case Op::Log2: return std::log(z) * log2e_v<long double>;
    case Op::Log10: return std::log(z) * log10e_v<long double>;
    case Op::Log1p:
      return {std::abs(z) < 0.5 ? std::log1p(x * (x + 2) + y * y) / 2 : std::log(z + 1.0L).real(),
              std::arg(z + 1.0L)};
    case Op::Sin: return std::sin(z);
    case Op::Cos: return std::cos(z);
    case Op::Tan: return std::tan(z);
    case Op::Asin: return std::asin(z);
    case Op::Acos: return std::acos(z);
    case Op::Atan: return std::atan(z);
    case Op::Sinh: return std::sinh(z);
    case Op::Cosh: return std::cosh(z);
    case Op::Tanh: return std::tanh(z);
    case Op::Asinh: return std::asinh(z);
    case Op::Acosh: return std::acosh(z);
    case Op::Atanh: return std::atanh(z);
    case Op::Pow:
      if (other == 0.0L) return 1;
      if (z == 0.0L) return other.real() > 0 ? Wide() : Wide(NAN, NAN);
      return std::exp(product(other, std::log(z)));
    default: internal_error(cat("no rule for a complex ", info(op).name));
  }
}

template <class T>
class Evaluator {
 public:
  Evaluator(const ir::Graph& graph, const Node& node, std::span<const std::byte* const> operands)
      : graph_(graph), node_(node), operands_(operands) {}

  void run(std::byte* result) const {
    const auto write = [&](const auto& element) {
      for (std::int64_t i = 0; i < node_.size(); ++i)
        reinterpret_cast<decltype(element(i))*>(result)[i] = element(i);
    };
    if (node_.op == Op::Real || node_.op == Op::Imag) {
      const Plane own = plane(0, node_.op == Op::Real ? 0 : 1);
      write([&](std::int64_t i) { return own[i]; });
    } else if (node_.op == Op::Matmul) {
      const Plane xx = on_planes({0, 0}), yy = on_planes({1, 1}), xy = on_planes({0, 1}),
                  yx = on_planes({1, 0});
      write([&](std::int64_t i) { return Complex(xx[i] - yy[i], xy[i] + yx[i]); });
    } else if (class_of(node_.op) != ir::OpClass::Elementwise || is_linear(node_.op)) {
      const Plane x = on_planes({0}), y = on_planes({1});
      write([&](std::int64_t i) { return Complex(x[i], y[i]); });
    } else {
      const std::size_t last = operands_.size() - 1;
      const Plane ax = spread(0, 0), ay = spread(0, 1), bx = spread(last, 0), by = spread(last, 1);
      write([&](std::int64_t i) { return apply({ax[i], ay[i]}, {bx[i], by[i]}); });
    }
  }

 private:
  using Complex = std::complex<T>;
  using Plane = std::vector<T>;

  static bool is_linear(Op op) {
    return op == Op::Copy || op == Op::StopGradient || op == Op::Neg || op == Op::Add ||
           op == Op::Sub || op == Op::Where;
  }

  [[nodiscard]] Complex apply(Complex a, Complex b) const {
    if (node_.op == Op::Complex) return {a.real(), b.real()};
    if (node_.op == Op::Mul) return product(a, b);
    return node_.op == Op::Div ? quotient(a, b) : Complex(function(node_.op, a, b));
  }

  [[nodiscard]] const Node& input(std::size_t k) const { return graph_[node_.inputs[k]]; }

  // One part of each element. A real operand is both.
  [[nodiscard]] Plane plane(std::size_t k, int part) const {
    const bool has_parts = is_complex(input(k).dtype);
    Plane values(input(k).size());
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = reinterpret_cast<const T*>(operands_[k])[has_parts ? 2 * i + part : i];
    return values;
  }

  [[nodiscard]] Plane evaluated(const ir::Graph& graph, const Node& node,
                                std::span<const std::byte* const> data) const {
    Plane values(node_.size());
    evaluate(graph, node, data, reinterpret_cast<std::byte*>(values.data()));
    return values;
  }

  [[nodiscard]] Plane spread(std::size_t k, int part) const {
    const Plane own = plane(k, part);
    const auto* data = reinterpret_cast<const std::byte*>(own.data());
    return evaluated({{{Op::Input, dtype_of<T>, input(k).shape}}, {}, {}},
                     {Op::Broadcast, dtype_of<T>, node_.shape, {0}}, {&data, 1});
  }

  // The same op, on these parts of the operands. The last part serves all that remain.
  [[nodiscard]] Plane on_planes(const std::vector<int>& parts) const {
    ir::Graph graph;
    Node real = node_;
    real.dtype = dtype_of<T>;
    std::vector<Plane> planes(operands_.size());
    std::vector<const std::byte*> data(operands_.begin(), operands_.end());
    for (std::size_t k = 0; k < data.size(); ++k) {
      real.inputs[k] = graph.add({Op::Input, ir::part_type(input(k).dtype), input(k).shape});
      if (!is_complex(input(k).dtype)) continue;
      planes[k] = plane(k, parts[std::min(k, parts.size() - 1)]);
      data[k] = reinterpret_cast<const std::byte*>(planes[k].data());
    }
    return evaluated(graph, real, data);
  }

  const ir::Graph& graph_;
  const Node& node_;
  std::span<const std::byte* const> operands_;
};

}  // namespace

void evaluate_complex(const ir::Graph& graph, const Node& node,
                      std::span<const std::byte* const> operands, std::byte* result) {
  if (ir::part_type(node.dtype) == DType::Float32)
    return Evaluator<float>(graph, node, operands).run(result);
  Evaluator<double>(graph, node, operands).run(result);
}

}  // namespace lazuli::reference
