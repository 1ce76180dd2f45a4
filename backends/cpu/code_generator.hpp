// Where the CPU's kernels get their machine code. backends/llvm/ generates it on demand. Nothing
// here needs LLVM, so a set of precompiled functions could implement it too.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "backends/cpu/block.hpp"
#include "backends/cpu/quantized_block.hpp"
#include "backends/cpu/routine.hpp"
#include "backends/cpu/stage.hpp"
#include "runtime/cached.hpp"
#include "runtime/kernel.hpp"

namespace lazuli::cpu {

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

// It lives for as long as the process does, and any thread may call it.
class CodeGenerator {
 public:
  virtual ~CodeGenerator() = default;

  // The backend's name in reports.
  [[nodiscard]] virtual std::string_view name() const = 0;
  // The width of the vectors that its code uses.
  [[nodiscard]] virtual int vector_bytes() const = 0;
  // Whether one instruction adds four products of bytes to a sum, as those of VNNI do.
  [[nodiscard]] virtual bool sums_bytes() const = 0;

  // A StageFunction for each stage.
  [[nodiscard]] virtual std::shared_ptr<const Code> compile_stages(
      std::span<const Stage> stages) const = 0;
  // A BlockFunction for each of `block_sizes`.
  [[nodiscard]] virtual std::shared_ptr<const Code> compile_blocks(const BlockSet& set) const = 0;
  // One QuantizedFunction.
  [[nodiscard]] virtual std::shared_ptr<const Code> compile_quantized_block(
      const QuantizedBlock& block) const = 0;
  // One RoutineFunction.
  [[nodiscard]] virtual std::shared_ptr<const Code> compile_routine(
      const Routine& routine) const = 0;

  // The same functions as text; empty if they have no such form.
  [[nodiscard]] virtual std::string print_stages(std::span<const Stage> stages,
                                                 runtime::CodeForm form) const = 0;
  [[nodiscard]] virtual std::string print_blocks(const BlockSet& set,
                                                 runtime::CodeForm form) const = 0;
  [[nodiscard]] virtual std::string print_quantized_block(const QuantizedBlock& block,
                                                          runtime::CodeForm form) const = 0;
  [[nodiscard]] virtual std::string print_routine(const Routine& routine,
                                                  runtime::CodeForm form) const = 0;
};

}  // namespace lazuli::cpu
