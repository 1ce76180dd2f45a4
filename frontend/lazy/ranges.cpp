#include "frontend/lazy/ranges.hpp"

#include <algorithm>
#include <limits>

#include "ir/ranges.hpp"

namespace lazuli::frontend {

Range range_of(const Node& node) {
  if (node.op == ir::Op::Iota) return {0, ir::element_count(node.shape) - 1};
  return ir::within_type(is_number(node.op) && !node.is_symbolic()
                             ? ir::range_of_number(node.attributes.bits(), node.dtype)
                             : node.range.get(),
                         node.dtype);
}

Range range_by_construction(const Node& node) {
  if (info(node.op).types == ir::TypeRule::Order)
    return ir::range_of_result(node.op, node.dtype, {},
                               node.inputs[0]->shape[node.attributes.axis()]);
  if (!ir::range_follows_inputs(node.op, node.dtype)) return {};
  ir::RangeOperands operands;
  for (const NodePtr& input : node.inputs)
    operands.push_back({range_of(*input), input->dtype, input->bytes() == 0});
  return ir::range_of_result(node.op, node.dtype, operands, 0);
}

Range range_of_elements(std::span<const std::byte> elements, DType dtype) {
  if (!is_integer(dtype)) return {};
  return ir::dispatch(dtype, [&]<class T>(T) -> Range {
    if constexpr (detail::Integer<T>) {
      const auto* values = reinterpret_cast<const T*>(elements.data());
      T low = std::numeric_limits<T>::max(), high = std::numeric_limits<T>::min();
      for (const T value : std::span(values, elements.size() / sizeof(T))) {
        low = std::min(low, value);
        high = std::max(high, value);
      }
      if (low <= high) {
        const auto saturated = [](T end) {
          return std::cmp_greater(+end, INT64_MAX) ? INT64_MAX : static_cast<std::int64_t>(end);
        };
        return {saturated(low), saturated(high)};
      }
    }
    return {};
  });
}

Range range_before_upload(std::span<const std::byte> elements, DType dtype) {
  constexpr std::size_t kMostBytes = std::size_t{16} << 20;
  return elements.size() <= kMostBytes ? range_of_elements(elements, dtype) : Range{};
}

}  // namespace lazuli::frontend
