// Vector values in LLVM IR, and the elementwise ops on them.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <algorithm>
#include <initializer_list>
#include <span>

#include "backends/llvm/emit.hpp"
#include "ir/op.hpp"

namespace lazuli::jit {

// A value as several independent vectors. Each op is emitted for all of them in turn, which
// interleaves their chains and hides latency. A single vector stands for any number of equal ones.
using Pack = llvm::SmallVector<llvm::Value*, 4>;

// In registers, a bool is one bit, and a half-precision value is the float32 that it equals.
class VectorBuilder : public llvm::IRBuilder<> {
 public:
  // Starts a function that returns nothing. In `parameters`, 'p' is a pointer and 'i' an int64.
  VectorBuilder(llvm::Module& module, const Host& host, int lanes, const std::string& name,
                std::string_view parameters);

  [[nodiscard]] const Host& host() const { return host_; }
  [[nodiscard]] int lanes() const { return lanes_; }
  // For the ops that are written from now on.
  void set_lanes(int lanes) { lanes_ = lanes; }
  [[nodiscard]] llvm::Value* parameter(unsigned number) const { return function_->getArg(number); }
  llvm::BasicBlock* new_block(const char* name);

  // The type of one element in memory, and of a vector in registers.
  llvm::Type* stored_type(DType dtype);
  llvm::FixedVectorType* vector_of(llvm::Type* element) const;
  llvm::FixedVectorType* register_type(DType dtype);
  llvm::Value* from_stored(llvm::Value* stored, DType dtype);
  llvm::Value* to_stored(llvm::Value* value, DType dtype);

  llvm::Value* constant(ir::Bits bits, DType dtype);
  // The same vector, but loaded from a table. LLVM spends more time analysing the bits of vector
  // constants than on all else, and here it cannot.
  llvm::Value* from_table(llvm::Constant* vector);
  llvm::Value* splat(llvm::Value* scalar) { return CreateVectorSplat(lanes_, scalar); }
  // 0, 1, 2 and so on.
  llvm::Value* lane_numbers(llvm::Type* element, int lanes);
  // A mask of this many lanes, in which the first `count` are set. That is less than 2^31.
  llvm::Value* first_lanes(llvm::Value* count, int lanes);

  // Vectors that are aligned only as their elements are. Without a mask, all lanes count.
  llvm::Value* load(llvm::Type* type, llvm::Value* address, llvm::Value* mask);
  llvm::Instruction* store(llvm::Value* vector, llvm::Value* address, llvm::Value* mask);
  // For reading, into the second-level cache.
  void prefetch(llvm::Value* address);

  // `operand_type` is that of the last operand.
  Pack apply(ir::Op op, DType dtype, DType operand_type, std::span<const Pack> operands);
  Pack apply(ir::Op op, DType dtype, const Pack& a, const Pack& b);
  Pack cast(const Pack& value, DType from, DType to);

 private:
  llvm::Value* cast_vector(llvm::Value* value, DType from, DType to);
  llvm::Value* round_to_odd_float(llvm::Value* wide);
  llvm::Value* saturate(llvm::Value* real, DType to);
  llvm::Value* compare(ir::Op op, DType dtype, llvm::Value* a, llvm::Value* b);
  // Null for an op that takes more than a few instructions.
  llvm::Value* real_op(ir::Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* real_floored(ir::Op op, llvm::Value* a, llvm::Value* b);
  llvm::Value* integer_op(ir::Op op, DType dtype, llvm::Value* a, llvm::Value* b);
  llvm::Value* integer_division(ir::Op op, DType dtype, llvm::Value* a, llvm::Value* b);
  llvm::Value* integer_power(DType dtype, llvm::Value* base, llvm::Value* exponent);

  const Host& host_;
  int lanes_;
  llvm::Function* function_;
  llvm::DenseMap<llvm::Constant*, llvm::GlobalVariable*> table_;
};

// Calls `function` on the first vectors of the packs, then on the second ones, and so on.
template <class Function, class... Packs>
Pack map(Function function, const Packs&... packs) {
  Pack result;
  for (std::size_t i = 0; i < std::max({packs.size()...}); ++i) {
    result.push_back(function(packs[i % packs.size()]...));
  }
  return result;
}

// exp, sin, pow and their kind, on float32 or float64. A unary op ignores `b`.
Pack real_function(VectorBuilder& builder, ir::Op op, const Pack& a, const Pack& b);
// It gives the same bits as `exp`, in fewer instructions.
Pack exp_of_nonpositive(VectorBuilder& builder, const Pack& a);

}  // namespace lazuli::jit
