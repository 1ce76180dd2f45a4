#include "backends/cpu/copy_tile.hpp"

#include <array>
#include <cstring>
#include <utility>

namespace lazuli::cpu {
namespace {

using Quad = std::uint32_t __attribute__((vector_size(16)));

template <std::int64_t Bytes>
std::byte* at(const StridedTile& tile, std::int64_t row, std::int64_t column) {
  return tile.data + (row * tile.row_stride + column * tile.column_stride) * Bytes;
}

template <std::int64_t Bytes, std::int64_t Stride>
[[gnu::always_inline]] inline void copy_every(std::byte* out, const std::byte* in,
                                              std::int64_t count) {
#pragma omp simd
  for (std::int64_t i = 0; i < count; ++i)
    std::memcpy(out + i * Bytes, in + i * Stride * Bytes, Bytes);
}

// As from one colour of an image. With the stride known, the compiler shuffles whole vectors.
#ifndef __SANITIZE_THREAD__  // The loader picks a clone before ThreadSanitizer has started.
[[gnu::target_clones("avx2", "default")]]
#endif
bool copy_interleaved(std::byte* out, const std::byte* in, std::int64_t count, std::int64_t bytes,
                      std::int64_t stride) {
  switch (stride >= 2 && stride <= 4 ? bytes * 10 + stride : 0) {
    case 13: copy_every<1, 3>(out, in, count); break;
    case 14: copy_every<1, 4>(out, in, count); break;
    case 42: copy_every<4, 2>(out, in, count); break;
    case 43: copy_every<4, 3>(out, in, count); break;
    case 44: copy_every<4, 4>(out, in, count); break;
    case 82: copy_every<8, 2>(out, in, count); break;
    case 83: copy_every<8, 3>(out, in, count); break;
    default: return false;
  }
  return true;
}

template <std::int64_t Bytes>
void copy_elements(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    std::byte* out = at<Bytes>(to, row, 0);
    const std::byte* in = at<Bytes>(from, row, 0);
    if (to.column_stride == 1 && from.column_stride == 1) {
      std::memcpy(out, in, columns * Bytes);
      continue;
    }
    if (to.column_stride == 1 && copy_interleaved(out, in, columns, Bytes, from.column_stride))
      continue;
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < columns; ++column) {
      std::memcpy(out + column * to.column_stride * Bytes, in + column * from.column_stride * Bytes,
                  Bytes);
    }
  }
}

void transpose(std::array<Quad, 2>& v) {
  v = {__builtin_shufflevector(v[0], v[1], 0, 1, 4, 5),
       __builtin_shufflevector(v[0], v[1], 2, 3, 6, 7)};
}

void transpose(std::array<Quad, 4>& v) {
  std::array low{__builtin_shufflevector(v[0], v[1], 0, 4, 1, 5),
                 __builtin_shufflevector(v[2], v[3], 0, 4, 1, 5)};
  std::array high{__builtin_shufflevector(v[0], v[1], 2, 6, 3, 7),
                  __builtin_shufflevector(v[2], v[3], 2, 6, 3, 7)};
  transpose(low);
  transpose(high);
  v = {low[0], low[1], high[0], high[1]};
}

// `to` is contiguous along rows, and `from` down columns. Squares are turned over in registers.
template <std::int64_t Bytes>
void copy_transposed(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t kSide = sizeof(Quad) / Bytes;
  const std::int64_t whole_rows = rows / kSide * kSide;
  const std::int64_t whole_columns = columns / kSide * kSide;
  for (std::int64_t column = 0; column < whole_columns; column += kSide) {
    for (std::int64_t row = 0; row < whole_rows; row += kSide) {
      // The columns are too short for the processor to see them coming.
      for (std::int64_t i = 0; i < kSide && row * Bytes % 64 == 0; ++i)
        __builtin_prefetch(at<Bytes>(from, row, column + 2 * kSide + i), 0, 2);
      std::array<Quad, kSide> square{};
      for (std::int64_t i = 0; i < kSide; ++i) {
        std::memcpy(&square[i], at<Bytes>(from, row, column + i), sizeof(Quad));
      }
      transpose(square);
      for (std::int64_t i = 0; i < kSide; ++i) {
        std::memcpy(at<Bytes>(to, row + i, column), &square[i], sizeof(Quad));
      }
    }
  }
  const auto copy_edge = [&](std::int64_t row, std::int64_t column, std::int64_t height) {
    if (height == 0 || column == columns) return;
    copy_elements<Bytes>({at<Bytes>(to, row, column), to.row_stride, to.column_stride},
                         {at<Bytes>(from, row, column), from.row_stride, from.column_stride},
                         height, columns - column);
  };
  copy_edge(0, whole_columns, whole_rows);
  copy_edge(whole_rows, 0, rows - whole_rows);
}

template <std::int64_t Bytes>
void copy(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns) {
  if constexpr (Bytes >= 4) {
    if (to.row_stride == 1 && from.column_stride == 1 && to.column_stride != 1) {
      std::swap(to.row_stride, to.column_stride);
      std::swap(from.row_stride, from.column_stride);
      std::swap(rows, columns);
    }
    if (to.column_stride == 1 && from.row_stride == 1 && from.column_stride != 1) {
      copy_transposed<Bytes>(to, from, rows, columns);
      return;
    }
  }
  copy_elements<Bytes>(to, from, rows, columns);
}

}  // namespace

void copy_tile(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns,
               std::size_t element_bytes) {
  switch (element_bytes) {
    case 1: copy<1>(to, from, rows, columns); break;
    case 2: copy<2>(to, from, rows, columns); break;
    case 4: copy<4>(to, from, rows, columns); break;
    default: copy<8>(to, from, rows, columns); break;
  }
}

}  // namespace lazuli::cpu
