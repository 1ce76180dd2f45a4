#include "backends/cpu/copy_tile.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace lazuli::cpu {
namespace {

using Vector = float __attribute__((vector_size(32)));  // Its lanes are only ever moved.

template <std::int64_t Bytes>
std::byte* at(const StridedTile& tile, std::int64_t row, std::int64_t column) {
  return tile.data + (row * tile.row_stride + column * tile.column_stride) * Bytes;
}

void swap_axes(StridedTile& to, StridedTile& from, std::int64_t& rows, std::int64_t& columns) {
  std::swap(to.row_stride, to.column_stride);
  std::swap(from.row_stride, from.column_stride);
  std::swap(rows, columns);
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
  if (to.column_stride == 1 && from.column_stride == 1) {
    copy_rows(to.data, to.row_stride * Bytes, from.data, from.row_stride * Bytes, rows,
              columns * Bytes);
    return;
  }
  // The inner loop should be the long one, as when the colours of an image are interleaved.
  if (constexpr std::int64_t kShortRow = 8; columns < kShortRow && rows > columns)
    swap_axes(to, from, rows, columns);
  for (std::int64_t row = 0; row < rows; ++row) {
    std::byte* out = at<Bytes>(to, row, 0);
    const std::byte* in = at<Bytes>(from, row, 0);

    if (to.column_stride == 1 && copy_interleaved(out, in, columns, Bytes, from.column_stride))
      continue;
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < columns; ++column) {
      std::memcpy(out + column * to.column_stride * Bytes, in + column * from.column_stride * Bytes,
                  Bytes);
    }
  }
}

// Exchanges each odd piece of this many bytes in `a` with the even piece before it in `b`.
template <int Piece>
[[gnu::always_inline]] inline void exchange(Vector& a, Vector& b) {
  const Vector x = a, y = b;
  if constexpr (Piece == 2) {
    using Pairs = std::uint32_t __attribute__((vector_size(sizeof(Vector))));
    a = (Vector)(((Pairs)x & 0xFFFF) | (Pairs)y << 16);
    b = (Vector)((Pairs)x >> 16 | ((Pairs)y & 0xFFFF0000));
  } else if constexpr (Piece == 4) {
    a = __builtin_shufflevector(x, y, 0, 8, 2, 10, 4, 12, 6, 14);
    b = __builtin_shufflevector(x, y, 1, 9, 3, 11, 5, 13, 7, 15);
  } else if constexpr (Piece == 8) {
    a = __builtin_shufflevector(x, y, 0, 1, 8, 9, 4, 5, 12, 13);
    b = __builtin_shufflevector(x, y, 2, 3, 10, 11, 6, 7, 14, 15);
  } else {
    a = __builtin_shufflevector(x, y, 0, 1, 2, 3, 8, 9, 10, 11);
    b = __builtin_shufflevector(x, y, 4, 5, 6, 7, 12, 13, 14, 15);
  }
}

template <std::int64_t Bytes, int Piece = Bytes>
[[gnu::always_inline]] inline void transpose(std::array<Vector, sizeof(Vector) / Bytes>& square) {
  constexpr std::size_t kDistance = Piece / Bytes;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < square.size(); ++i) {
    if ((i & kDistance) == 0) exchange<Piece>(square[i], square[i | kDistance]);
  }
  if constexpr (2 * Piece < sizeof(Vector)) transpose<Bytes, 2 * Piece>(square);
}

template <std::int64_t Bytes>
[[gnu::always_inline]] inline void turn_squares(StridedTile to, StridedTile from, std::int64_t rows,
                                                std::int64_t columns) {
  constexpr std::int64_t kSide = sizeof(Vector) / Bytes;
  // Short columns that lie together are fetched further ahead.
  const std::int64_t ahead =
      kSide * std::max<std::int64_t>(1, 256 / Bytes / std::abs(from.column_stride | 1));
  // The last square along each side overlaps the one before it.
  for (std::int64_t left = 0; left < columns; left += kSide) {
    const std::int64_t column = std::min(left, columns - kSide);
    for (std::int64_t top = 0; top < rows; top += kSide) {
      const std::int64_t row = std::min(top, rows - kSide);
      // The columns are too short for the processor to see them coming.
      for (std::int64_t i = 0; i < kSide && top * Bytes % 64 == 0; ++i)
        __builtin_prefetch(at<Bytes>(from, row, column + ahead + i), 0, 2);
      std::array<Vector, kSide> square;
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < kSide; ++i)
        std::memcpy(&square[i], at<Bytes>(from, row, column + i), sizeof(Vector));
      transpose<Bytes>(square);
#pragma GCC unroll 16
      for (std::int64_t i = 0; i < kSide; ++i)
        std::memcpy(at<Bytes>(to, row + i, column), &square[i], sizeof(Vector));
    }
  }
}

#ifndef __SANITIZE_THREAD__
[[gnu::target_clones("avx2", "default")]]
#endif
void turn_squares(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns,
                  std::int64_t bytes) {
  to.column_stride = from.row_stride = 1;  // As they are, but the compiler should know.
  switch (bytes) {
    case 2: turn_squares<2>(to, from, rows, columns); break;
    case 4: turn_squares<4>(to, from, rows, columns); break;
    default: turn_squares<8>(to, from, rows, columns); break;
  }
}

template <std::int64_t Bytes>
[[gnu::always_inline]] inline void turn_low_squares(StridedTile to, StridedTile from,
                                                    std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t kSide = sizeof(Vector) / Bytes;
  for (std::int64_t left = 0; left < columns; left += kSide) {
    const std::int64_t column = std::min(left, columns - kSide);
    std::array<Vector, kSide> square;
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < kSide; ++i)
      std::memcpy(&square[i], at<Bytes>(from, 0, column + i), sizeof(Vector));
    transpose<Bytes>(square);
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < kSide; ++i) {
      if (i < rows) std::memcpy(at<Bytes>(to, i, column), &square[i], sizeof(Vector));
    }
  }
}

#ifndef __SANITIZE_THREAD__
[[gnu::target_clones("avx2", "default")]]
#endif
void turn_low_squares(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns,
                      std::int64_t bytes) {
  to.column_stride = from.row_stride = 1;
  bytes == 4 ? turn_low_squares<4>(to, from, rows, columns)
             : turn_low_squares<8>(to, from, rows, columns);
}

// `to` is contiguous along rows, and `from` down columns. Squares are turned over in registers.
template <std::int64_t Bytes>
void copy_transposed(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t kSide = sizeof(Vector) / Bytes;
  if (rows >= kSide && columns >= kSide) {
    turn_squares(to, from, rows, columns, Bytes);
    return;
  }
  // Columns that are a little too short, and lie together, are loaded with the start of the next.
  std::int64_t done = 0;
  if (Bytes >= 4 && 2 * rows > kSide && from.column_stride == rows && columns > kSide) {
    done = columns - 1;
    turn_low_squares(to, from, rows, done, Bytes);
  }
  copy_elements<Bytes>({at<Bytes>(to, 0, done), to.row_stride, 1},
                       {at<Bytes>(from, 0, done), 1, from.column_stride}, rows, columns - done);
}

template <std::int64_t Bytes>
void copy(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns) {
  if constexpr (Bytes >= 2) {
    if (to.row_stride == 1 && from.column_stride == 1 && to.column_stride != 1)
      swap_axes(to, from, rows, columns);
    if (to.column_stride == 1 && from.row_stride == 1 && from.column_stride != 1) {
      copy_transposed<Bytes>(to, from, rows, columns);
      return;
    }
  }
  copy_elements<Bytes>(to, from, rows, columns);
}

}  // namespace

// A call of memcpy costs as much as a row of a few cache lines does.
#ifndef __SANITIZE_THREAD__
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void copy_rows(std::byte* to, std::int64_t to_stride, const std::byte* from,
               std::int64_t from_stride, std::int64_t rows, std::int64_t bytes) {
  constexpr std::int64_t kPiece = 64, kLongRow = 1024, kRowsAhead = 16;
  for (; rows > 0; --rows, to += to_stride, from += from_stride) {
    if (bytes < kPiece || bytes > kLongRow) {
      std::memcpy(to, from, bytes);
      continue;
    }
    for (std::int64_t next = 0; next < bytes; next += kPiece) {
      const std::int64_t offset = std::min(next, bytes - kPiece);
      __builtin_prefetch(from + kRowsAhead * from_stride + offset, 0, 2);
      std::memcpy(to + offset, from + offset, kPiece);
    }
  }
}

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
