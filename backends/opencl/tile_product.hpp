// The code with which a group multiplies one tile. It walks the depth in slices: it copies a slice
// of each factor to local memory, and each work-item multiplies those into a small block that it
// holds in registers.
//
// On a CPU the group is one work-item, which takes the blocks in turn. Left to itself, a driver
// would switch between work-items in the innermost loop, and keep their sums in memory.
#pragma once

#include <functional>
#include <string>

#include "backends/opencl/kernel_text.hpp"
#include "backends/opencl/matmul_tiles.hpp"

namespace lazuli::ocl {

// How a factor is read. Its side is the axis that is not the depth.
struct FactorReader {
  std::string start;  // Of the tile, on the side.
  std::string end;    // Of the side.
  bool prefers_depth = false;
  // Sets `value` to the vector at `side` and `deep`, of which `live` lanes exist. The others are 0.
  std::function<void(bool along_depth)> read;
};

// The function must have `item`, its work-item's number in the group.
class TileProduct {
 public:
  // `name` starts the names of its variables.
  TileProduct(KernelText& text, const Tiles& tiles, DType dtype, std::string name);

  // These two belong at the start of a function. Its products share the slices, which must be
  // declared by the one with the most columns.
  void declare_slices();
  void declare_sums();

  void clear();
  // Adds the slice of the depth that starts at `front`, as far as it lies before `end`.
  void add_slice(const FactorReader& a, const FactorReader& b, const std::string& end);
  // Sets each vector of sums to `change(sum, row, number)`. The row counts from the tile's first,
  // and the number tells the vectors of a block apart.
  using Change = std::function<std::string(const std::string& sum, const std::string& row, int)>;
  void change_sums(const Change& change);
  // Calls `use` in a block that has `sum`, at `tile_row` and `tile_column`. The sums are then lost.
  void use_sums(const std::function<void()>& use);

 private:
  struct Slice {
    std::string name;
    int side;
    int pitch;
    bool has_depth_last;

    [[nodiscard]] std::string at(const std::string& along_side,
                                 const std::string& along_depth) const;
  };

  [[nodiscard]] std::string sum(int k) const { return cat(name_, k); }
  [[nodiscard]] int count() const { return tiles_.block_rows * tiles_.block_vectors; }
  [[nodiscard]] std::string column_of(const std::string& vector) const;
  void with_block(const std::string& rows, const std::function<void()>& work);
  void open_block();
  void copy(const Slice& slice, const FactorReader& factor, const std::string& end);
  void multiply(const Slice& a, const Slice& b);

  KernelText& text_;
  Tiles tiles_;
  DType dtype_;
  std::string name_;
  Vectors vectors_;
  std::string type_;
};

}  // namespace lazuli::ocl
