// The innermost block of a generated matmul: twelve vectors of sums that stay in registers.
#include "backends/llvm/counted_loop.hpp"

namespace lazuli::jit {

void emit_block(llvm::Module& module, const Host& host, const std::string& name, DType dtype) {
  using llvm::Value;
  const int lanes = host.vector_bytes / static_cast<int>(itemsize(dtype));
  VectorBuilder builder(module, host, lanes, name, "pppiii");
  llvm::Type* element = builder.stored_type(dtype);
  llvm::Type* vector = builder.register_type(dtype);
  const llvm::Align alignment(itemsize(dtype));
  const auto at = [&](unsigned parameter, Value* row, Value* stride, int column) {
    Value* index = builder.CreateAdd(builder.CreateMul(row, stride), builder.getInt64(column));
    return builder.CreateGEP(element, builder.parameter(parameter), index);
  };
  const auto add = [&](Value* a, Value* b) {
    return builder.apply(ir::Op::Add, dtype, {a}, {b})[0];
  };
  const auto multiply_add = [&](Value* a, Value* b, Value* sum) -> Value* {
    if (is_floating(dtype) && host.has_fma) {
      return builder.CreateIntrinsic(llvm::Intrinsic::fma, {vector}, {a, b, sum});
    }
    return add(builder.apply(ir::Op::Mul, dtype, {a}, {b})[0], sum);
  };

  Value* zero = builder.constant(0, dtype);
  Pack sums(std::size_t{2} * kBlockRows, zero);
  const auto step = [&](Value* k, Pack& carried) {
    Pack b;
    for (const int column : {0, lanes}) {
      b.push_back(builder.CreateAlignedLoad(
          vector, at(1, k, builder.getInt64(std::int64_t{2} * lanes), column), alignment));
    }
    for (int row = 0; row < kBlockRows; ++row) {
      Value* a =
          builder.splat(builder.CreateLoad(element, at(0, k, builder.getInt64(kBlockRows), row)));
      for (const int half : {0, 1}) {
        carried[2 * row + half] = multiply_add(a, b[half], carried[2 * row + half]);
      }
    }
  };
  counted_loop(builder, "depth", builder.getInt64(0), builder.parameter(4), 1, sums, step);

  Value* adds = builder.CreateIsNotNull(builder.parameter(5));
  for (int i = 0; i < 2 * kBlockRows; ++i) {
    Value* address = at(2, builder.getInt64(i / 2), builder.parameter(3), i % 2 * lanes);
    Value* old =
        builder.CreateSelect(adds, builder.CreateAlignedLoad(vector, address, alignment), zero);
    builder.CreateAlignedStore(add(old, sums[i]), address, alignment);
  }
  builder.CreateRetVoid();
}

}  // namespace lazuli::jit
