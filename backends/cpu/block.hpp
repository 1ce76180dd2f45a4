// The other thing that gets compiled. A block is the innermost part of a product: a few rows and
// columns of sums, which stay in registers while it goes along the depth.
//
// Like a stage, it knows no size or stride, so one set of blocks serves every product of a type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tuple>
#include <vector>

#include "lazuli/dtype.hpp"

namespace lazuli::cpu {

enum class BlockKind : std::uint8_t {
  Outer,      // Vectors run along the columns of b, and each element of a is broadcast.
  Dot,        // Vectors run along the depth, which is contiguous in both operands.
  Depthwise,  // As Outer, but each column has elements of a of its own, which are contiguous.
};

struct BlockSet {
  BlockKind kind = BlockKind::Outer;
  DType dtype = DType::Unknown;
  DType b_dtype = DType::Unknown;  // It may be narrower, and is then converted in registers.
};

// See ir/key.hpp.
inline auto key_fields(const BlockSet& set) {
  const auto& [kind, dtype, b_dtype] = set;
  return std::tie(kind, dtype, b_dtype);
}

inline constexpr std::int64_t kTallestBlock = 6;
inline constexpr int kRowVectors = 8;

struct BlockSize {
  int rows = 0;
  int width = 0;  // In vectors; for Dot, in columns.
};

// The functions of a set, with the largest first. Its sums fill the registers that its operands
// leave. Each takes a few milliseconds to compile, so there are few. One that is too large for
// the edge of a matrix repeats the last row, and masks the columns that are not there.
inline std::vector<BlockSize> block_sizes(BlockKind kind, int vector_bytes) {
  using Sizes = std::vector<BlockSize>;
  const bool has_32_registers = vector_bytes == 64;
  if (kind == BlockKind::Dot)
    return has_32_registers ? Sizes{{4, 4}, {2, 4}, {1, 4}} : Sizes{{2, 4}, {1, 4}};
  Sizes sizes = has_32_registers ? Sizes{{6, 4}, {4, 4}, {2, 4}, {6, 3}, {6, 2}, {6, 1}}
                                 : Sizes{{6, 2}, {4, 2}, {2, 2}, {6, 1}};
  // Six sums wait for each other, so two of the narrowest blocks go together where they can.
  if (kind == BlockKind::Outer) sizes.push_back({2 * kTallestBlock, 1});
  // So do the few sums of a single row, which therefore takes several strips at once.
  if (kind == BlockKind::Outer) sizes.push_back({1, kRowVectors});
  return sizes;
}

// Masks cost nothing with AVX-512. Without it, the wide blocks have none in their loop.
inline bool masks_columns(BlockKind kind, int width, int vector_bytes) {
  return kind == BlockKind::Dot || width == 1 || (vector_bytes == 64 && width < kRowVectors);
}

// The calling convention. Strides and offsets count bytes.
struct BlockCall {
  std::int64_t blocks = 1;  // Each lies below the one before it.
  std::int64_t rows = 0;    // Of each.
  // The columns of the last vector, in a block that masks them. For Dot, all columns.
  std::int64_t last_columns = 0;

  // The depth is `runs` runs of `depth` elements. In a, each run starts at its own offset, as the
  // rows of a convolution's window do. In b they follow each other. Dot has a single run.
  const std::byte* a = nullptr;
  std::int64_t a_row_stride = 0;
  std::int64_t a_depth_stride = 0;
  const std::int64_t* run_offsets = nullptr;
  std::int64_t runs = 1;
  std::int64_t depth = 0;

  const std::byte* b = nullptr;
  std::int64_t b_stride = 0;  // Along the depth; for Dot, from column to column.
  std::int64_t b_strip_stride = 0;

  std::byte* c = nullptr;
  std::int64_t c_row_stride = 0;
  std::int64_t adds = 0;  // Whether the sums are added to c, or replace it.

  // With each step along the depth, the cache is asked for a little more of what is needed next:
  // of the next block's rows of a, and of this run of memory. Dot asks for each of its columns,
  // as far on as this is from b.
  const std::byte* ahead = nullptr;
  std::int64_t ahead_stride = 0;
};

using BlockFunction = void (*)(const BlockCall* call);

}  // namespace lazuli::cpu
