#include "frontend/lazy/ranges.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lazuli::frontend {
namespace {

using ir::Op;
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
  return ir::is_signed(dtype) ? Interval{-count / 2, count / 2 - 1} : Interval{0, count - 1};
}

Range saturated(Interval x) {
  const auto clamp = [](Wide end) {
    return static_cast<std::int64_t>(std::clamp<Wide>(end, INT64_MIN, INT64_MAX));
  };
  return {clamp(x.low), clamp(x.high)};
}

Interval hull(Interval a, Interval b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

Interval interval_of(const Node& node) {
  if (node.op == Op::Iota) return {0, ir::element_count(node.shape) - 1};
  const Interval limits = limits_of(node.dtype);
  if (is_number(node.op) && !node.is_symbolic()) {
    const auto value = ir::decode<double>(node.attributes.bits(), node.dtype);
    if (!(std::abs(value) < 0x1p53)) return limits;
    return {static_cast<std::int64_t>(std::floor(value)),
            static_cast<std::int64_t>(std::ceil(value))};
  }
  const Range known = node.range.get();
  return {known.low == INT64_MIN ? limits.low : known.low,
          known.high == INT64_MAX ? limits.high : known.high};
}

// Ops that round nothing, and so have the same rule for floats.
Interval of_selection(const Node& node) {
  const auto x = [&](std::size_t i) { return interval_of(*node.inputs[i]); };
  if (class_of(node.op) == ir::OpClass::View || class_of(node.op) == ir::OpClass::Gather)
    return x(0);
  switch (node.op) {
    case Op::Copy:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Trunc: return x(0);
    case Op::Max:
    case Op::Min: return node.inputs[0]->bytes() > 0 ? x(0) : kAnything;
    case Op::Relu: return {std::max<Wide>(x(0).low, 0), std::max<Wide>(x(0).high, 0)};
    case Op::Maximum: return {std::max(x(0).low, x(1).low), std::max(x(0).high, x(1).high)};
    case Op::Minimum: return {std::min(x(0).low, x(1).low), std::min(x(0).high, x(1).high)};
    case Op::Where: return hull(x(1), x(2));
    case Op::Concat:
    case Op::Update: {
      Interval all = x(0);
      for (std::size_t i = 1; i < node.inputs.size(); ++i) all = hull(all, x(i));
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
Interval of_integers(const Node& node) {
  const Interval a = interval_of(*node.inputs.front()), b = interval_of(*node.inputs.back());
  switch (node.op) {
    case Op::Cast: {
      if (!is_floating(node.inputs[0]->dtype)) return a;
      const Interval limits = limits_of(node.dtype);  // It saturates, and NaN gives 0.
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
    case Op::Argsort:
    case Op::ArgsortDescending: return {0, node.inputs[0]->shape[node.attributes.axis()] - 1};
    default: return of_selection(node);
  }
}

}  // namespace

Range range_of(const Node& node) { return saturated(interval_of(node)); }

Range range_by_construction(const Node& node) {
  if (is_floating(node.dtype)) return saturated(of_selection(node));
  if (node.dtype == DType::Bool) return {};
  const Interval found = of_integers(node), limits = limits_of(node.dtype);
  const bool is_sound =
      limits.low <= found.low && found.low <= found.high && found.high <= limits.high;
  return is_sound ? saturated(found) : Range{};
}

Range range_of_elements(std::span<const std::byte> elements, DType dtype) {
  return ir::dispatch(dtype, [&]<class T>(T) -> Range {
    if constexpr (detail::Integer<T>) {
      const auto* values = reinterpret_cast<const T*>(elements.data());
      T low = std::numeric_limits<T>::max(), high = std::numeric_limits<T>::min();
      for (const T value : std::span(values, elements.size() / sizeof(T))) {
        low = std::min(low, value);
        high = std::max(high, value);
      }
      if (low <= high) return saturated({low, high});
    }
    return {};
  });
}

Range range_before_upload(std::span<const std::byte> elements, DType dtype) {
  constexpr std::size_t kMostBytes = std::size_t{16} << 20;
  return elements.size() <= kMostBytes ? range_of_elements(elements, dtype) : Range{};
}

}  // namespace lazuli::frontend
