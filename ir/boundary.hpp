// Why fusion stopped: the reasons that passes record. frontend/inspect/reasons.cpp has their
// wording.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lazuli::ir {

enum class Boundary : std::uint8_t {
  None,
  // Why a value is stored.
  Output,
  FusionOff,
  Operand,
  AlongAxis,
  Exchanged,
  GatherSource,
  Assembled,
  Patch,
  Shared,
  Repeated,
  ReductionShape,
  Reshape,
  Strides,
  KernelFull,
  Cache,
  LongRows,
  // Why a contraction's chain of post-ops ends.
  NoPostOp,
  SeveralUses,
  Enlarged,
  OperandLayout,
  CheaperInLoop,
  Refused,
  // A part of a quantised operand is stored, and the ops between it and the product are not.
  Quantized,
  InsideProduct,
  // It is a result of a loop or a branch, or an operand of one.
  Controlled,
  ControlOperand,
  Called,     // It is a result of a library call.
  Segmented,  // It is a segment sum.
  // Of a loop: it is one generated kernel. Of an input of a body: a step may overwrite it.
  InRegisters,
  State,
};

// They are part of the `.lz` format.
inline constexpr auto kBoundaryNames = std::to_array<std::string_view>(
    {"none",           "output",          "fusion_off", "operand",      "lines",
     "exchanged",      "gather_source",   "assembled",  "patch",        "shared",
     "repeated",       "reduction_shape", "reshape",    "strides",      "kernel_full",
     "cache",          "long_rows",       "no_post_op", "several_uses", "enlarged",
     "operand_layout", "cheaper_in_loop", "refused",    "quantized",    "inside_product",
     "controlled",     "control_operand", "called",     "segmented",    "in_registers",
     "state"});
static_assert(kBoundaryNames.size() == static_cast<std::size_t>(Boundary::State) + 1);

}  // namespace lazuli::ir
