// A power by a small constant is a few multiplications, and perhaps a root.
//
//   pow(x, 6)  ->  s = x * x; s * (s * s)             pow(x, -1.5)  ->  1 / x / sqrt(x)
//
// That changes the rounding, so it is done whatever passes are switched off, and before any of them
// could show another exponent to be constant.
#include <algorithm>
#include <cmath>

#include "ir/powers.hpp"
#include "passes/builder.hpp"
#include "passes/passes.hpp"
#include "passes/rewrite.hpp"

namespace lazuli::passes {
namespace {

using ir::Graph;
using ir::Node;
using ir::Op;
using ir::ValueId;

// Beyond this exponent, float32 would gather more than 4 ulp of error.
constexpr double kLargestInFloat32 = 4;

class PowerWriter {
 public:
  PowerWriter(Graph& graph, const Node& power, DType dtype)
      : builder_(graph, power.where), shape_(power.shape), dtype_(dtype) {}

  ValueId write(ValueId base, double exponent) {
    ValueId x = builder_.cast(base, dtype_);
    const auto whole = static_cast<int>(std::abs(exponent));
    const bool has_root = whole != std::abs(exponent);
    if (has_root) {  // Such a power of -0 is that of 0, and of minus infinity that of infinity.
      const ValueId is_lowest = builder_.compare(Op::Eq, x, number(-HUGE_VAL));
      x = builder_.add(Op::Where, shape_,
                       {is_lowest, number(HUGE_VAL), apply(Op::Add, x, number(0))});
    }
    // Dividing by x first keeps a result that is near the ends of the range.
    ValueId result = whole == 0     ? number(1)
                     : exponent > 0 ? multiplied(x, whole)
                                    : apply(Op::Div, number(1), x);
    if (exponent < 0 && whole > 1) result = apply(Op::Div, result, multiplied(x, whole - 1));
    if (!has_root) return result;
    const ValueId root = builder_.add(Op::Sqrt, shape_, {x});
    return exponent == 0.5 ? root : apply(exponent > 0 ? Op::Mul : Op::Div, result, root);
  }

 private:
  ValueId number(double value) { return builder_.constant(ir::encode(value, dtype_), dtype_); }
  ValueId apply(Op op, ValueId a, ValueId b) { return builder_.add(op, shape_, {a, b}); }

  ValueId multiplied(ValueId x, int count) {
    if (count == 1) return x;
    const ValueId half = multiplied(x, count / 2), square = apply(Op::Mul, half, half);
    return count % 2 == 0 ? square : apply(Op::Mul, square, x);
  }

  Builder builder_;
  Sizes shape_;
  DType dtype_;
};

}  // namespace

Graph expand_small_powers(Graph graph, const Context& context) {
  if (std::ranges::count(graph.nodes, Op::Pow, &Node::op) == 0) return graph;
  return rewrite(std::move(graph), [&](Graph& result, Node node, ValueId /*id*/) {
    if (node.op != Op::Pow || result[node.inputs[1]].op != Op::Constant)
      return result.add(std::move(node));
    const auto exponent = ir::decode<double>(result[node.inputs[1]].attributes.bits(), node.dtype);
    if (!ir::is_small_power(exponent, node.dtype)) return result.add(std::move(node));
    const bool widens = is_floating(node.dtype) && std::abs(exponent) > kLargestInFloat32 &&
                        context.target.has_fast_float64();
    const DType dtype = widens ? DType::Float64 : ir::widen_half(node.dtype);
    const ValueId power = PowerWriter(result, node, dtype).write(node.inputs[0], exponent);
    return Builder(result, node.where).cast(power, node.dtype);
  });
}

}  // namespace lazuli::passes
