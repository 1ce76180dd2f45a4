// How a stage's code finds, loads and stores its operands.
#pragma once

#include <map>
#include <vector>

#include "backends/llvm/vectors.hpp"

namespace lazuli::jit {

// The part of a row that code is being emitted for. Hoisted code has no column.
struct Span {
  llvm::Value* column = nullptr;
  int vectors = 1;
  // For one vector that may not be full: its lanes, and the columns that are left.
  llvm::Value* mask = nullptr;
  llvm::Value* left = nullptr;
};

class StageOperands {
 public:
  // An address or a position: of the tile, then of the row, then of a fold's step.
  using Starts = std::vector<llvm::Value*>;

  StageOperands(VectorBuilder& builder, const Stage& stage);

  llvm::Value* field(int operand, std::size_t offset);
  llvm::Value* control(std::size_t offset);
  // Null for an operand that is the same in all rows.
  [[nodiscard]] llvm::Value* row_stride(int operand) const { return row_strides_[operand]; }
  llvm::Value* advance(int operand, llvm::Value* start, llvm::Value* elements);

  Pack read(int operand, const Span& span) { return read(operand, starts[operand], span); }
  Pack load(const ir::Instr& instr, const Span& span);
  Pack look_up(const ir::Instr& instr, llvm::Value* indices, bool is_one_index, const Span& span);
  // Each lane's distance from the start of the row, plus that start itself if `absolute`.
  Pack positions(int operand, const Span& span, DType dtype, bool absolute);
  // There is a value for each of the operand's interleaved arrays.
  void write(int operand, const Span& span, std::span<const Pack> values, bool streaming);
  // Only the first lane.
  void write_one(int operand, llvm::Value* value);
  void prefetch(int operand, const Span& span);

  Starts starts;

 private:
  void describe(int operand, DType dtype, bool is_position);
  llvm::Value* column_of(const Span& span, int vector);
  llvm::Value* address(int operand, const Span& span, std::int64_t elements);
  Pack read(int operand, llvm::Value* start, const Span& span);
  Pack read_interleaved(int operand, int phase, const Span& span);
  llvm::Value* checked_indices(int operand, llvm::Value* given, llvm::Value* mask);

  VectorBuilder& builder_;
  const Stage& stage_;
  std::vector<DType> dtypes_;
  std::vector<llvm::Value*> row_strides_;
  std::vector<int> last_phases_;
  // What has been loaded of an interleaved operand at a column.
  std::map<std::pair<int, llvm::Value*>, Pack> interleaved_;
};

}  // namespace lazuli::jit
