// What gets compiled. A stage is one function over a two-dimensional tile:
//
//   for (row = 0; row < rows; ++row)
//     for (column = 0; column < columns; column += lanes)
//       loads; ops and folds; stores; accumulations
//
// It knows no size, stride or scalar, so one stage serves all of them. Plain C++ does the rest: it
// walks the other axes, shares tiles among threads, and copies operands that are not contiguous.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <vector>

#include "ir/loop_program.hpp"

namespace lazuli::cpu {

// How an operand, or a value, changes over the tile. Work is hoisted as far as this allows.
enum class Variation : std::uint8_t {
  Uniform,
  PerRow,
  Contiguous,
  Strided,  // Only a Position or a Lookup.
};

struct StageOperand {
  Variation variation = Variation::Uniform;
  // It is this many interleaved arrays. A Load's `bits` say which it takes. Stores come in order.
  int spacing = 1;
  bool steps = false;  // It moves on with each step of a Fold.
};

// In a stage, an instruction's `bits` say what more is known of it. For an `exp`, 1 means that its
// operand is not positive. For a Lookup it means that all indices give the same element, so that it
// only checks them. For a Fold they are one of these.
enum FoldKind : std::uint8_t {
  kShortFold,
  kLongFold,  // A float32 sum of more than kAddedNarrow elements.
  kSearch,    // See `stops_when_found`.
};

// So many float32 values are added before they are widened, at no real cost in accuracy.
inline constexpr std::int64_t kAddedNarrow = 16;

// Combines a value into an operand: along each row if that is PerRow, else element by element.
struct Accumulation {
  ir::InstrId value = 0;
  ir::Op reduction = ir::Op::Sum;
  DType dtype = DType::Unknown;  // Of the operand.
  int operand = 0;
  // For a Locate: the position, and the operand that takes the one at the extreme. It starts at 0.
  ir::InstrId position = -1;
  int position_operand = -1;
};

// An operand that the stage only asks the cache to fetch, for the task after this one.
struct Prefetch {
  int operand = 0;
  DType dtype = DType::Unknown;
};

inline constexpr int kMostVectors = 4;

struct Stage {
  std::vector<StageOperand> operands;
  std::vector<ir::Instr> instrs;  // No Reduce or Locate. `access` is an operand's number.
  std::vector<ir::Store> stores;
  std::vector<Accumulation> accumulations;
  std::vector<Prefetch> prefetches;
  bool is_minor = false;     // It has little work, so short code matters more than fast code.
  bool can_stream = false;   // It obeys TileControl::stream.
  bool aligns_rows = false;  // It does so for rows that start anywhere.
  bool is_major = false;     // It has so much work that longer code pays.
  int most_vectors = kMostVectors;  // That its main loop may take at a time.
};

// Generated code depends on nothing but these. See ir/key.hpp.
inline auto key_fields(const StageOperand& operand) {
  const auto& [variation, spacing, steps] = operand;
  return std::tie(variation, spacing, steps);
}

inline auto key_fields(const Accumulation& accumulation) {
  const auto& [value, reduction, dtype, operand, position, position_operand] = accumulation;
  return std::tie(value, reduction, dtype, operand, position, position_operand);
}

inline auto key_fields(const Prefetch& prefetch) {
  const auto& [operand, dtype] = prefetch;
  return std::tie(operand, dtype);
}

inline auto key_fields(const Stage& stage) {
  const auto& [operands, instrs, stores, accumulations, prefetches, is_minor, can_stream,
               aligns_rows, is_major, most_vectors] = stage;
  return std::tie(operands, instrs, stores, accumulations, prefetches, is_minor, can_stream,
                  aligns_rows, is_major, most_vectors);
}

// The calling convention. Generated code reads both structs as arrays of 64-bit words.

struct TileOperand {
  union {
    std::byte* data = nullptr;
    std::int64_t position;  // For a Position.
  };
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::int64_t lookup_extent = 0;
  std::int64_t lookup_stride = 0;
  std::int64_t fold_extent = 1;
  std::int64_t fold_stride = 0;
};

inline constexpr int kMaxLanes = 16;

struct TileControl {
  // In: write around the cache. All stores must then reach a vector's boundary at the same column.
  std::int64_t stream = 0;
  // Out: the operand that a bad index was meant for, and that vector's bad indices, among zeros.
  std::int64_t failed_operand = -1;
  std::array<std::int64_t, kMaxLanes> bad_indices{};
};

// There is at least one row.
using StageFunction = void (*)(const TileOperand* operands, std::int64_t rows, std::int64_t columns,
                               TileControl* control);

}  // namespace lazuli::cpu
