// The block of a product whose right operand is quantised: a few rows and one strip of columns.
//
// Each lane of 32 bits stands for a column, and holds the weights of one *step* along the depth:
// four bytes, or eight halves of bytes, of which the low ones come first. One instruction of VNNI
// multiplies them by four bytes of a row, and adds the products to the lane's sum.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>

#include "lazuli/dtype.hpp"

namespace lazuli::cpu {

inline constexpr std::int64_t kLaneBytes = 4;
inline constexpr std::uint32_t kLowHalves = 0x0F0F0F0F;

// Where element k of a step lies in its lane.
constexpr int bit_of(std::size_t k) {
  return static_cast<int>(k % kLaneBytes * 8 + k / kLaneBytes * 4);
}

struct QuantizedBlock {
  // Of the left operand: int8, uint8 or float32; or int16, to which bytes are widened where there
  // is no VNNI. Whole bytes of weights are signed if it is uint8, and otherwise unsigned.
  DType a_dtype = DType::Unknown;
  bool has_halves = false;
  DType scale_dtype = DType::Unknown;  // Without scales the results are int32, and else float32.
  DType zero_dtype = DType::Unknown;   // Without one, all columns have `b_zero`.
  bool has_groups = false;             // The scales or zero points change along the depth.
  int rows = 0;
  int width = 0;  // In vectors.

  [[nodiscard]] std::int64_t step() const { return has_halves ? 2 * kLaneBytes : kLaneBytes; }
};

// See ir/key.hpp.
inline auto key_fields(const QuantizedBlock& block) {
  const auto& [a_dtype, has_halves, scale_dtype, zero_dtype, has_groups, rows, width] = block;
  return std::tie(a_dtype, has_halves, scale_dtype, zero_dtype, has_groups, rows, width);
}

// Of one row of integers, in one group.
struct RowTerm {
  std::int32_t shortfall = 0;  // The sum of its zero point less each element.
  float scale = 1;
};

// The calling convention. Strides and offsets count bytes.
//
// Neither operand has its zero point taken off, since it would then need nine bits. Instead,
//   sum (a - za) (b - zb)  =  sum a b  -  za sum b  +  zb sum (za - a),
// which also holds where int32 wraps.
struct QuantizedCall {
  std::int64_t rows = 0;  // A taller block repeats the last row.

  // The depth is `groups` groups, or else `runs` runs, of `depth` elements each. If that is no
  // whole number of steps, the last step overlaps the one before it, and has zeros there.
  const std::byte* a = nullptr;
  std::int64_t a_row_stride = 0;
  const std::int64_t* run_offsets = nullptr;
  std::int64_t runs = 1;
  std::int64_t groups = 1;
  std::int64_t depth = 0;
  std::int64_t a_zero = 0;  // 0 if there are groups.
  const RowTerm* terms = nullptr;
  std::int64_t terms_row_stride = 0;

  const std::byte* b = nullptr;  // Without groups, the sums of its columns follow its last step.
  const std::byte* scales = nullptr;
  std::int64_t scales_group_stride = 0;
  const std::byte* zeros = nullptr;
  std::int64_t zeros_group_stride = 0;
  std::int64_t b_zero = 0;  // It is added to `zeros`.

  std::byte* c = nullptr;
  std::int64_t c_row_stride = 0;

  // Each step asks the cache for a little more from here on. A block of one or two rows asks for as
  // much as it reads.
  const std::byte* ahead = nullptr;
  std::int64_t ahead_stride = 0;
};

using QuantizedFunction = void (*)(const QuantizedCall* call);

}  // namespace lazuli::cpu
