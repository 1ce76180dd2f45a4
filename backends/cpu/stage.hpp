// What gets compiled. A stage is one function over a two-dimensional tile:
//
//   for (row = 0; row < rows; ++row)
//     for (column = 0; column < columns; column += lanes)
//       loads; ops; stores; accumulations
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

// Combines a value into an operand: along each row if that is PerRow, else element by element.
struct Accumulation {
  ir::InstrId value = 0;
  ir::Op reduction = ir::Op::Sum;
  DType dtype = DType::Unknown;  // Of the operand.
  int operand = 0;
};

// An operand that the stage only asks the cache to fetch, for the task after this one.
struct Prefetch {
  int operand = 0;
  DType dtype = DType::Unknown;
};

struct Stage {
  std::vector<Variation> operands;
  std::vector<ir::Instr> instrs;  // No Reduce. `access` is an operand's number.
  std::vector<ir::Store> stores;
  std::vector<Accumulation> accumulations;
  std::vector<Prefetch> prefetches;
  bool is_minor = false;    // It has little work, so short code matters more than fast code.
  bool can_stream = false;  // It obeys TileControl::stream.
};

// Generated code depends on nothing but these. See ir/key.hpp.
inline auto key_fields(const Accumulation& accumulation) {
  const auto& [value, reduction, dtype, operand] = accumulation;
  return std::tie(value, reduction, dtype, operand);
}

inline auto key_fields(const Prefetch& prefetch) {
  const auto& [operand, dtype] = prefetch;
  return std::tie(operand, dtype);
}

inline auto key_fields(const Stage& stage) {
  const auto& [operands, instrs, stores, accumulations, prefetches, is_minor, can_stream] = stage;
  return std::tie(operands, instrs, stores, accumulations, prefetches, is_minor, can_stream);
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
};

inline constexpr int kMaxLanes = 16;

struct TileControl {
  // In: write around the cache. Every stored row must then be aligned to a vector.
  std::int64_t stream = 0;
  // Out: the operand that a bad index was meant for, and that vector's bad indices, among zeros.
  std::int64_t failed_operand = -1;
  std::array<std::int64_t, kMaxLanes> bad_indices{};
};

// There is at least one row.
using StageFunction = void (*)(const TileOperand* operands, std::int64_t rows, std::int64_t columns,
                               TileControl* control);

}  // namespace lazuli::cpu
