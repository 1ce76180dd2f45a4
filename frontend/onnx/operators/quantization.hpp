// What the operators on quantised tensors share.
#pragma once

#include "frontend/onnx/operator.hpp"

namespace lazuli::onnx {

// Loading gives a model these, which no file has: an operator that casts to a narrow type, the
// narrow type of a GatherBlockQuantized's table, and a flag of MatMulNBits.
inline constexpr std::string_view kNarrowingCast = "Cast to a narrow type";
inline constexpr std::string_view kTableType = "the table's type";
inline constexpr std::string_view kHasUnpackedZeros = "has unpacked zero points";

bool is_all_zero(const NDArray& constant);

// A scale or a zero point, which may have a number for each place along an axis, counted from the
// last.
NDArray per_line(const NDArray& values, int from_last);
// An input less its zero point, if the call has that, as int32.
NDArray centred(const Call& call, int input, int zero_point, int from_last);
// Rounds a number of steps, and adds the zero point, whose type the result has.
NDArray rounded_to(const NDArray& steps, const NDArray& zero_point);
// The integers, the scale and the zero point of DynamicQuantizeLinear.
Arrays quantized_to_fit(const NDArray& x);

}  // namespace lazuli::onnx
