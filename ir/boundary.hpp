// Why fusion stopped: the reasons that passes record, and their wording.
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
  // Why a contraction's chain of post-ops ends.
  NoPostOp,
  SeveralUses,
  Enlarged,
  OperandLayout,
  CheaperInLoop,
  Refused,
};

struct BoundaryInfo {
  std::string_view name;
  std::string_view reason;
};

inline constexpr auto kBoundaries = std::to_array<BoundaryInfo>({
    {"none", ""},
    {"output", "it is an output"},
    {"fusion_off", "loop fusion is switched off"},
    {"operand",
     "a matmul, a convolution, a scan, a sort, a scatter or a collective reads its operands from "
     "memory; if this does not change between calls, evaluate it once beforehand"},
    {"lines", "a scan, a sort or a scatter works on whole lines, and is a kernel of its own"},
    {"exchanged", "it comes from the other ranks, in a message"},
    {"gather_source",
     "take reads it at positions that depend on data; to fuse the work, take first and compute "
     "afterwards"},
    {"assembled",
     "it is put together from pieces, each written by a loop of its own; to fuse later work, apply "
     "that to the pieces"},
    {"patch", "it is a small update: computed first, it lets the array be changed in place"},
    {"shared",
     "several kernels need it, and it costs more to compute again than to store; its consumers "
     "fuse with it if they have one shape, and no matmul lies between them"},
    {"repeated",
     "each element is read several times, through a broadcast or overlapping views, and it costs "
     "more to compute again than to store; this saves work, so there is nothing to change"},
    {"reduction_shape",
     "it is a reduction that its consumer does not read once per row; a consumer fuses when it "
     "has the result's shape, or broadcasts it back over the reduced axes"},
    {"reshape",
     "a reshape or slice of it cuts across its axes, which no strides can express; reshape before "
     "transposing, slicing or broadcasting"},
    {"strides",
     "its consumer has no fast kernel for the strides of this view, so it is copied; a matmul "
     "wants one of the last two axes contiguous, and none reversed or broadcast, and a convolution "
     "wants its channels last"},
    {"kernel_full",
     "the kernel that reads it has reached its limit of ops or buffers; stack many similar "
     "operands into one array, and reduce over that"},
    {"no_post_op",
     "its consumer is not a post-op; those are +, -, *, / with the product on the left, relu, "
     "gelu, silu, sigmoid, tanh, sqrt, abs, neg and round"},
    {"several_uses",
     "it has several uses, and only a value with one can continue into a post-op; move work that "
     "they share before the point where they part"},
    {"enlarged",
     "its consumer broadcasts it to a larger shape, which a post-op cannot do; apply the ops that "
     "keep its shape first"},
    {"operand_layout",
     "its consumer's other operand is a strided view; evaluate that operand first to fuse it"},
    {"cheaper_in_loop",
     "a reduction reads it next, and the arithmetic before that costs less in its loop than as "
     "post-ops; there is nothing to change"},
    {"refused",
     "the backend has no fast kernel with the next post-op; oneDNN takes float32 and bfloat16, "
     "with operands that are numbers, rows or whole arrays"},
});
static_assert(kBoundaries.size() == static_cast<std::size_t>(Boundary::Refused) + 1);

constexpr const BoundaryInfo& info(Boundary boundary) {
  return kBoundaries[static_cast<std::size_t>(boundary)];
}

}  // namespace lazuli::ir
