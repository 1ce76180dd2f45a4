// Writes functions into an LLVM module.
#pragma once

#include <string>
#include <string_view>

#include "backends/cpu/block.hpp"
#include "backends/cpu/quantized_block.hpp"
#include "backends/cpu/routine.hpp"
#include "backends/cpu/stage.hpp"

namespace llvm {
class Module;
}

namespace lazuli::jit {

using cpu::Accumulation;

using cpu::kMaxLanes;
using cpu::Prefetch;
using cpu::Stage;
using cpu::TileControl;
using cpu::TileOperand;
using cpu::Variation;

struct Host {
  int vector_bytes = 16;
  bool has_fma = false;
  // Names SLEEF's functions for this instruction set; empty to let SLEEF choose.
  std::string_view sleef_suffix;
  bool sums_bytes = false;    // It has VNNI for vectors of that width.
  bool gathers_fast = false;  // Faster than it loads lane by lane.
};

// A StageFunction.
void emit_stage(llvm::Module& module, const Host& host, const std::string& name,
                const Stage& stage);
// A RoutineFunction.
void emit_routine(llvm::Module& module, const Host& host, const std::string& name,
                  const cpu::Routine& routine);
// A BlockFunction.
void emit_block(llvm::Module& module, const Host& host, const std::string& name,
                const cpu::BlockSet& set, cpu::BlockSize size);
// A QuantizedFunction.
void emit_quantized_block(llvm::Module& module, const Host& host, const std::string& name,
                          const cpu::QuantizedBlock& block);

}  // namespace lazuli::jit
