// Runs a loop program on any rectangle of a matrix, for the work around a product or before a
// segment sum. A loop kernel chooses its own tiles; here the caller does.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/code_generator.hpp"
#include "backends/cpu/multiplier.hpp"
#include "backends/cpu/staging.hpp"

namespace lazuli::cpu {

using Buffers = std::span<const runtime::Buffer>;

struct Range {
  std::int64_t first = 0;
  std::int64_t count = 0;

  [[nodiscard]] std::int64_t end() const { return first + count; }
  bool operator==(const Range&) const = default;
};

// Part `number` of `extent`, when that is cut into parts of `size`.
inline Range part_of(std::int64_t extent, std::int64_t size, std::int64_t number) {
  return {number * size, std::min(size, extent - number * size)};
}

// The tiles of a program, from the rectangle's corner on. Tile n lies n * spacing bytes further.
struct Tiles {
  Sums first;
  std::int64_t spacing = 0;

  [[nodiscard]] Sums operator[](std::int64_t number) const {
    return first.from(0, number * spacing);
  }
  [[nodiscard]] Tiles from(std::int64_t row, std::int64_t bytes = 0) const {
    return {first.from(row, bytes), spacing};
  }
};

class TileProgram {
 public:
  // The program's axes refine `shape`. The axes of the shape that lie in `column_axes` count the
  // columns, and the others the rows. A reduction covers the columns of the rectangle.
  TileProgram(const ir::LoopProgram& program, const Shape& shape, Range column_axes,
              const CodeGenerator& generator);

  void run(Buffers buffers, Range rows, Range columns, const Tiles& tiles,
           std::byte* scratch) const;

  [[nodiscard]] std::size_t scratch_bytes() const { return scratch_bytes_; }
  // Whether it copies an operand whose columns are not contiguous, which is slow for few rows.
  [[nodiscard]] bool transposes() const { return transposes_; }
  [[nodiscard]] std::string code(runtime::CodeForm form) const;

 private:
  // The rows, or the columns. A stage moves only along their innermost axis.
  struct Direction {
    Direction(const ir::LoopProgram& program, const ir::Dims& axes);

    // The part of `range` that starts at `first`, stays on one line of that axis, and has at most
    // `most` points.
    [[nodiscard]] Range piece(Range range, std::int64_t first, std::int64_t most) const;
    [[nodiscard]] std::int64_t position(std::size_t access, std::int64_t index) const {
      if (outer.empty()) return index * strides[access];
      return index % extent * strides[access] + outer[access].position(index / extent);
    }

    std::int64_t extent = 1;
    std::vector<std::int64_t> strides;  // Of each access.
    std::vector<ir::Layout> outer;      // Of each access, over the other axes; empty without any.
  };

  // An operand of a stage, with all that can be worked out beforehand.
  struct Operand {
    enum class Kind : std::uint8_t { Buffer, Tile, Position, Scratch, Accumulator, Packed };

    Kind kind = Kind::Buffer;
    int number = 0;  // Of its buffer or tile.
    std::size_t access = 0;
    std::int64_t bytes = 0;   // Of an element.
    std::int64_t offset = 0;  // In elements; into the scratch, in bytes.
    ir::Bits identity = 0;
    std::int64_t lookup_extent = 0;
    std::int64_t lookup_stride = 0;
  };

  [[nodiscard]] Operand describe(const OperandSource& source) const;
  void repack(const OperandSource& source, bool is_minor, Buffers buffers, Range rows,
              Range columns, std::byte* scratch) const;
  void run_stage(std::size_t number, Buffers buffers, Range rows, Range columns, const Tiles& tiles,
                 std::int64_t tile_column, std::byte* scratch) const;

  const CodeGenerator& generator_;
  std::vector<ir::Access> accesses_;
  Direction down_;
  Direction across_;
  bool has_lookup_;
  std::int64_t most_rows_ = INT32_MAX;
  std::int64_t most_columns_ = INT32_MAX;
  bool transposes_ = false;
  Staging staging_;
  std::vector<std::vector<Operand>> operands_;  // Of each stage.
  std::size_t scratch_bytes_ = 0;
  std::shared_ptr<const Code> code_;
};

// Whether the program only stores tile 0, as it is, to a row-major buffer of this shape.
bool is_plain_store(const ir::LoopProgram& epilogue, const Shape& shape);

}  // namespace lazuli::cpu
