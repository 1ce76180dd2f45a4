// What the blocks of products share. Each is a function that takes the address of a struct.
#pragma once

#include "backends/llvm/vectors.hpp"

namespace lazuli::jit {

class CallBuilder : public VectorBuilder {
 public:
  using Value = llvm::Value;

  CallBuilder(llvm::Module& module, const Host& host, std::int64_t lanes, const std::string& name)
      : VectorBuilder(module, host, static_cast<int>(lanes), name, "p") {}

  Value* moved(Value* address, Value* bytes) { return CreateGEP(getInt8Ty(), address, bytes); }
  Value* moved(Value* address, std::size_t bytes) { return moved(address, getInt64(bytes)); }

  // The fields of the struct, by their offsets.
  Value* number(std::size_t field) { return CreateLoad(getInt64Ty(), moved(parameter(0), field)); }
  Value* pointer(std::size_t field) { return CreateLoad(getPtrTy(), moved(parameter(0), field)); }
  // Of the numbers to which a field points.
  Value* element(std::size_t field, Value* index) {
    return CreateLoad(getInt64Ty(), CreateGEP(getInt64Ty(), pointer(field), index));
  }

  // Multiples of the stride. Those past the first `used` repeat the last of these.
  Pack offsets(Value* stride, int count, Value* used) {
    Value* last = CreateSub(used, getInt64(1));
    Pack result{getInt64(0)};
    for (int i = 1; i < count; ++i) {
      result.push_back(
          CreateMul(stride, CreateBinaryIntrinsic(llvm::Intrinsic::smin, last, getInt64(i))));
    }
    return result;
  }

  Value* load_as(Value* address, DType stored, DType as, Value* mask) {
    return cast({from_stored(load(vector_of(stored_type(stored)), address, mask), stored)}, stored,
                as)[0];
  }

  Value* add(Value* a, Value* b) {
    return a->getType()->isFPOrFPVectorTy() ? CreateFAdd(a, b) : CreateAdd(a, b);
  }

  Value* multiply_add(Value* a, Value* b, Value* sum) {
    if (!sum->getType()->isFPOrFPVectorTy()) return add(CreateMul(a, b), sum);
    if (!host().has_fma) return add(CreateFMul(a, b), sum);
    return CreateIntrinsic(llvm::Intrinsic::fma, {sum->getType()}, {a, b, sum});
  }
};

}  // namespace lazuli::jit
