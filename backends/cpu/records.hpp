// A batch of tiny matrices lies in memory one matrix after another, but a routine wants one element
// of several matrices in a vector. Turning a block of them over in the cache costs far less than a
// gather for each element.
#pragma once

#include <vector>

#include "ir/scalar_program.hpp"

namespace lazuli::cpu {

inline constexpr std::int64_t kRecordsInBlock = 32;

// A buffer with a record of `fields` adjacent elements for each point.
struct Records {
  int buffer = ir::kNoBuffer;
  std::int64_t first = 0;
  std::int64_t stride = 0;
  std::int64_t fields = 0;
  std::size_t element_bytes = 0;
  bool is_stored = false;

  [[nodiscard]] std::size_t block_bytes() const { return fields * kRecordsInBlock * element_bytes; }
  // Copies the records of `count` points to the block, or from it if they are stored.
  void turn(std::byte* data, std::byte* block, std::int64_t point, std::int64_t count) const;
};

// Finds the buffers that hold records, and makes the program's accesses those of their blocks.
std::vector<Records> access_blocks_of_records(ir::ScalarProgram& program);

}  // namespace lazuli::cpu
