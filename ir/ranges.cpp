#include "ir/ranges.hpp"

#include <algorithm>
#include <cmath>

#include "ir/numeric.hpp"

namespace lazuli::ir {
namespace {

using Wide = __int128_t;

// Wide enough for the sum or the difference of any two integers of an array.
struct Interval {
  Wide low;
  Wide high;
};

constexpr Interval kAnything{-(Wide{1} << 100), Wide{1} << 100};

Interval limits_of(DType dtype) {
  if (is_floating(dtype)) return kAnything;
  if (dtype == DType::Bool) return {0, 1};
  const Wide count = Wide{1} << (8 * itemsize(dtype));
  return is_signed(dtype) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Range saturated(Interval x) {
  const auto clamp = [](Wide end) {
    return static_cast<std::int64_t>(std::clamp<Wide>(end, INT64_MIN, INT64_MAX));
  };
  return {clamp(x.low), clamp(x.high)};
}

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

using Operands = std::span<const RangeOperand>;

Interval interval_of(const RangeOperand& x) {
  const Interval limits = limits_of(x.dtype);
  return {x.range.low == INT64_MIN ? limits.low : x.range.low,
          x.range.high == INT64_MAX ? limits.high : x.range.high};
}

// Ops that round nothing, and so have the same rule for floats.
Interval of_selection(Op op, Operands operands) {
  const auto x = [&](std::size_t i) { return interval_of(operands[i]); };
  if (class_of(op) == OpClass::View || class_of(op) == OpClass::Gather) return x(0);
  switch (op) {
    case Op::Copy:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Trunc: return x(0);
    case Op::Max:
    case Op::Min: return operands[0].is_empty ? kAnything : x(0);
    case Op::Relu: return {std::max<Wide>(x(0).low, 0), std::max<Wide>(x(0).high, 0)};
    case Op::Maximum: return {std::max(x(0).low, x(1).low), std::max(x(0).high, x(1).high)};
    case Op::Minimum: return {std::min(x(0).low, x(1).low), std::min(x(0).high, x(1).high)};
    case Op::Where: return hull(x(1), x(2));
    case Op::Concat:
    case Op::Update: {
      Interval all = x(0);
      for (std::size_t i = 1; i < operands.size(); ++i) all = hull(all, x(i));
      return all;
    }
    default: return kAnything;
  }
}

Interval of_product(Interval a, Interval b) {
  const Interval both = hull(a, b);
  if (both.low < INT64_MIN || both.high > INT64_MAX) return kAnything;
  const auto [low, high] =
      std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high};
}

// As if nothing wrapped around.
Interval of_integers(Op op, DType dtype, Operands operands) {
  const Interval a = interval_of(operands.front()), b = interval_of(operands.back());
  switch (op) {
    case Op::Cast: {
      if (!is_floating(operands[0].dtype)) return a;
      const Interval limits = limits_of(dtype);  // It saturates, and NaN gives 0.
      return {std::clamp<Wide>(a.low, limits.low, 0), std::clamp<Wide>(a.high, 0, limits.high)};
    }
    case Op::Neg: return {-a.high, -a.low};
    case Op::Abs: return {0, std::max(-a.low, a.high)};
    case Op::Add: return {a.low + b.low, a.high + b.high};
    case Op::Sub: return {a.low - b.high, a.high - b.low};
    case Op::Mul: return of_product(a, b);
    case Op::FloorDiv:
      return a.low >= 0 && b.low > 0 ? Interval{a.low / b.high, a.high / b.low} : kAnything;
    case Op::Rem: return {std::min<Wide>(b.low + 1, 0), std::max<Wide>(b.high - 1, 0)};
    case Op::And:
      return b.low >= 0 ? Interval{0, b.high} : a.low >= 0 ? Interval{0, a.high} : kAnything;
    default: return of_selection(op, operands);
  }
}

}  // namespace

bool range_follows_inputs(Op op, DType dtype) {
  if (dtype == DType::Bool) return false;
  const OpClass kind = class_of(op);
  switch (op) {
    case Op::Copy:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Trunc:
    case Op::Max:
    case Op::Min:
    case Op::Relu:
    case Op::Maximum:
    case Op::Minimum:
    case Op::Where: return true;
    default:
      return kind == OpClass::View || kind == OpClass::Gather || kind == OpClass::Assemble ||
             (kind == OpClass::Elementwise && !is_floating(dtype));
  }
}

Range range_of_result(Op op, DType dtype, Operands operands, std::int64_t positions) {
  const bool counts = op == Op::Iota || info(op).types == TypeRule::Order;
  if (!counts && !range_follows_inputs(op, dtype)) return {};
  const Interval found = counts               ? Interval{0, positions - 1}
                         : is_floating(dtype) ? of_selection(op, operands)
                                              : of_integers(op, dtype, operands);
  const Interval limits = limits_of(dtype);
  const bool is_sound =
      limits.low <= found.low && found.low <= found.high && found.high <= limits.high;
  return is_sound ? saturated(found) : Range{};
}

Range range_of_number(Bits bits, DType dtype) {
  const auto value = decode<double>(bits, dtype);
  if (!(std::abs(value) < 0x1p53)) return {};
  return {static_cast<std::int64_t>(std::floor(value)),
          static_cast<std::int64_t>(std::ceil(value))};
}

Range within_type(Range range, DType dtype) { return saturated(interval_of({range, dtype})); }

}  // namespace lazuli::ir
