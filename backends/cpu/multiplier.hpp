// Covers a rectangle of sums with compiled blocks. Every generated product comes down to this.
#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>

#include "backends/cpu/code_generator.hpp"

namespace lazuli::cpu {

inline std::int64_t bytes_of(DType dtype) { return static_cast<std::int64_t>(itemsize(dtype)); }

// So few rows cannot hide the latency of their sums. At the end of a matrix, they and the block
// before them make two blocks of four.
inline constexpr std::int64_t kShortRest = 2;
inline std::int64_t next_height(std::int64_t rows) {
  return rows <= kTallestBlock ? rows : rows <= kTallestBlock + kShortRest ? 4 : kTallestBlock;
}

// In all three, strides count bytes.

// Some rows of a left operand, over some of the depth. See BlockCall.
struct LeftRows {
  static constexpr std::int64_t kNoOffset = 0;

  const std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t depth_stride = 0;
  std::int64_t depth = 0;
  std::int64_t runs = 1;
  const std::int64_t* run_offsets = &kNoOffset;

  [[nodiscard]] LeftRows from(std::int64_t row) const {
    LeftRows rest = *this;
    rest.data += row * row_stride;
    return rest;
  }
};

// Some columns of a right operand, as strips that are each as wide as the widest block.
struct Strips {
  const std::byte* data = nullptr;
  std::int64_t strip_stride = 0;
  std::int64_t column_stride = 0;  // Within a strip.
  std::int64_t depth_stride = 0;

  [[nodiscard]] Strips from(std::int64_t strip, std::int64_t depth) const {
    return {data + strip * strip_stride + depth * depth_stride, strip_stride, column_stride,
            depth_stride};
  }
};

// Rows of contiguous elements.
struct Sums {
  std::byte* data = nullptr;
  std::int64_t row_stride = 0;

  [[nodiscard]] Sums from(std::int64_t row, std::int64_t bytes = 0) const {
    return {data + row * row_stride + bytes, row_stride};
  }
};

// Memory that will be needed next, and that the blocks fetch while they work: a run of bytes for
// each of their strips, as far apart as those are. Each block of rows fetches its share.
struct Lookahead {
  Lookahead() = default;
  // The runs start at `next`, and have `bytes` for each step along the depth.
  Lookahead(const Strips& b, const std::byte* next, std::int64_t bytes, std::int64_t rows)
      : distance(next - b.data),
        stride(next_height(rows) < kTallestBlock
                   ? bytes / ir::ceil_div(rows, kTallestBlock)
                   : std::min<std::int64_t>(ir::ceil_div(bytes, ir::ceil_div(rows, kTallestBlock)),
                                            ir::kCacheLineBytes)) {}

  // Of an operand that is read in place: each step fetches the same columns, this much deeper. Only
  // a low block fetches that much, so the first one is low, and does it all.
  static Lookahead next_slab(const Strips& b, std::int64_t depth) {
    Lookahead ahead;
    ahead.distance = depth * b.depth_stride;
    ahead.stride = b.depth_stride;
    ahead.is_whole = true;
    return ahead;
  }

  // Moves on past the shares of these rows.
  void pass(const LeftRows& a, std::int64_t rows) {
    if (is_whole) *this = {};
    distance += stride * a.depth * a.runs * ir::ceil_div(rows, kTallestBlock);
  }

  std::int64_t distance = 0;  // From a strip.
  std::int64_t stride = 0;
  bool is_whole = false;
};

// In columns.
std::int64_t strip_width(BlockKind kind, DType dtype, int vector_bytes);

class Multiplier {
 public:
  // One that may never be needed can wait with compiling until `prepare` is called.
  Multiplier(const CodeGenerator& generator, const BlockSet& set, bool waits = false);
  void prepare() const { std::call_once(prepared_, &Multiplier::compile, this); }

  [[nodiscard]] std::int64_t strip() const { return strip_; }

  // c = a @ b, or c += a @ b. The depth is not 0.
  void multiply(const LeftRows& a, std::int64_t rows, const Strips& b, std::int64_t columns, Sums c,
                bool adds, Lookahead ahead = {}) const;

  // Such as "6 x 64".
  [[nodiscard]] std::string block_size() const;
  [[nodiscard]] std::string code(runtime::CodeForm form) const;

 private:
  static constexpr int kWidest = 4;

  void compile() const;
  void run_in_pairs(BlockCall call) const;
  // For Dot. Returns how many of the first columns it has done.
  std::int64_t pass_in_streams(BlockCall call, std::int64_t columns) const;
  // Calls the blocks along the columns, for the rows that `call` has.
  void pass_along(BlockCall& call, const Strips& b, std::int64_t columns,
                  std::int64_t distance) const;

  const CodeGenerator& generator_;
  BlockSet set_;
  std::int64_t element_bytes_;
  std::int64_t unit_;  // The columns of one vector; for Dot, those of a block.
  std::int64_t strip_;
  std::int64_t tallest_;
  bool masks_every_width_;
  mutable std::once_flag prepared_;
  mutable std::shared_ptr<const Code> code_;
  // The least block that has so many rows and vectors.
  mutable std::array<std::array<BlockFunction, kWidest + 1>, kTallestBlock + 1> blocks_{};
  mutable BlockFunction pair_ = nullptr;
  mutable BlockFunction long_row_ = nullptr;  // It fetches nothing ahead.
};

// to += from, on `columns` elements in each row.
void add_sums(Sums to, Sums from, std::int64_t rows, std::int64_t columns, DType dtype);

// The bytes from row to row of a tile in scratch: whole cache lines, and an odd number of them, so
// that the rows do not compete for a few sets of the cache.
inline std::int64_t padded_row_bytes(std::int64_t columns, DType dtype) {
  constexpr auto kLine = static_cast<std::int64_t>(ir::kCacheLineBytes);
  return (ir::ceil_div(columns * bytes_of(dtype), kLine) | 1) * kLine;
}

// Hands out the parts of a kernel's scratch.
class ScratchLayout {
 public:
  // Returns their offset.
  std::size_t reserve(std::size_t bytes) {
    return std::exchange(bytes_, bytes_ + ir::round_up(bytes, ir::kCacheLineBytes));
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

// The size of one core's second-level cache.
std::int64_t core_cache_bytes();

// The size of each part, when `extent` is cut evenly into parts of at most about `most`.
inline std::int64_t even_share(std::int64_t extent, std::int64_t most, std::int64_t multiple) {
  const std::int64_t parts =
      ir::ceil_div(extent, std::max(most / multiple, std::int64_t{1}) * multiple);
  return ir::round_up(ir::ceil_div(extent, parts), multiple);
}

}  // namespace lazuli::cpu
