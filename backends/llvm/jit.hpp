// Compiles stages to machine code, and caches it. This header needs none of LLVM's.
#pragma once

#include <memory>
#include <span>

#include "backends/llvm/stage.hpp"
#include "runtime/cached.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::jit {

// The width of the vectors that kernels use.
int vector_bytes();

// Machine code, which is freed with this object.
class Code : public runtime::Cached {
 public:
  using Cached::Cached;
  virtual ~Code() = default;

  template <class Function>
  [[nodiscard]] Function function(std::size_t number) const {
    return reinterpret_cast<Function>(address(number));
  }

 private:
  [[nodiscard]] virtual void* address(std::size_t number) const = 0;
};

// A StageFunction for each stage.
std::shared_ptr<const Code> compile_stages(std::span<const Stage> stages);
// One BlockFunction.
std::shared_ptr<const Code> compile_block(DType dtype);

// The same functions as LLVM IR, or as assembly.
std::string print_stages(std::span<const Stage> stages, runtime::CodeForm form);
std::string print_block(DType dtype, runtime::CodeForm form);

}  // namespace lazuli::jit
