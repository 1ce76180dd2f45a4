// Copies between strided tiles, so that generated code only ever sees contiguous ones.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lazuli::cpu {

// Strides count elements.
struct StridedTile {
  std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
};

void copy_tile(StridedTile to, StridedTile from, std::int64_t rows, std::int64_t columns,
               std::size_t element_bytes);

// The same for contiguous rows. Here everything counts bytes.
void copy_rows(std::byte* to, std::int64_t to_stride, const std::byte* from,
               std::int64_t from_stride, std::int64_t rows, std::int64_t bytes);

}  // namespace lazuli::cpu
