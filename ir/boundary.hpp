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

// The names are part of the `.lz` format. `explain` prints each reason after "%5 is stored: ".
inline constexpr auto kBoundaries = std::to_array<BoundaryInfo>({
    {"none", ""},
    {"output", "it is an output."},
    {"fusion_off", "loop fusion is switched off."},
    {"operand",
     "that op reads its operands from memory. If this value is the same on every call, evaluate it "
     "once beforehand."},
    {"lines",
     "a scan, a sort or a scatter needs a whole axis at once, so it is a kernel of its own."},
    {"exchanged", "it arrives from the other ranks in a message."},
    {"gather_source",
     "the positions that are read depend on data. To fuse this work, index first and compute "
     "afterwards."},
    {"assembled",
     "a separate loop writes each of its pieces. To fuse later ops, apply them to the pieces."},
    {"patch", "it is a small update. Computing it first lets the large array be changed in place."},
    {"shared",
     "several kernels need it, and storing it is cheaper than computing it in each. Its uses share "
     "a kernel only if they have the same shape and no matmul lies between them."},
    {"repeated",
     "a broadcast or overlapping views read each element several times, and storing it is cheaper "
     "than computing it each time. There is nothing to change."},
    {"reduction_shape",
     "it is a reduction, and it is not read once for each row. A reduction fuses with an op that "
     "has the shape of its result, or that broadcasts it back over the reduced axes."},
    {"reshape",
     "it is reshaped or sliced in a way that strides cannot describe. To avoid the copy, reshape "
     "before you transpose, slice or broadcast."},
    {"strides",
     "there is no fast kernel for the layout of this view, so it is copied. A matmul needs one of "
     "the last two axes to be contiguous, and no axis reversed or broadcast. A convolution needs "
     "its channels last."},
    {"kernel_full",
     "the kernel that reads it has reached its limit of ops or buffers. If there are many similar "
     "operands, stack them into one array and reduce over it."},
    {"no_post_op",
     "the next op cannot be fused into a matmul or a convolution. Those that can are +, -, *, "
     "division by another value, relu, gelu, silu, sigmoid, tanh, sqrt, abs, neg and round."},
    // `explain` first says where the uses are.
    {"several_uses", "so the ops that follow cannot be fused into the kernel that computes it."},
    {"enlarged",
     "the next op broadcasts it to a larger shape, so that op cannot be fused. Put the ops that "
     "keep its shape first."},
    {"operand_layout",
     "the other operand of the next op is a strided view, so that op cannot be fused. Evaluate "
     "that operand first."},
    {"cheaper_in_loop",
     "a reduction follows, and the arithmetic before it is cheaper in the reduction's loop. There "
     "is nothing to change."},
    {"refused",
     "the backend has no fast kernel that includes the next op. oneDNN fuses float32 and bfloat16 "
     "ops whose other operand is a number, a row or a whole array."},
});
static_assert(kBoundaries.size() == static_cast<std::size_t>(Boundary::Refused) + 1);

constexpr const BoundaryInfo& info(Boundary boundary) {
  return kBoundaries[static_cast<std::size_t>(boundary)];
}

}  // namespace lazuli::ir
