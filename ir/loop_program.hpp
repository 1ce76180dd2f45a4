// What a fused kernel computes, in a form that says nothing of vectors, tiles or threads.
//
// The iteration space is a list of axes. Fixing those that are not reduced selects a row. Each
// instruction has a value at every point; a Reduce combines its operand over the row, and has that
// one value all along the row. So a softmax is five instructions and one store.
//
// A Fold is a short reduction inside one point: a loop of its own, whose steps move some accesses
// on. So the least of many sums, such as a nearest distance, is a Reduce of a Fold. Only a target
// that estimates the cycles of loops is given those.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ir/dims.hpp"
#include "ir/op.hpp"
#include "lazuli/source_location.hpp"

namespace lazuli::ir {

// A longer reduction always has rows of its own.
inline constexpr std::int64_t kMaxFolded = 256;
// Up to this many arrays that alternate element by element are split and joined in registers.
inline constexpr std::int64_t kMaxInterleaved = 4;

struct LoopAxis {
  Size extent = 1;
  bool reduced = false;
};

inline constexpr int kNoBuffer = -1;

// The position `offset + sum(index[axis] * strides[axis])`.
struct Access {
  int buffer = kNoBuffer;  // Among the buffers of the step.
  Size offset = 0;
  Sizes strides = {};
  // For a Lookup: the axis that its operand indexes, and the call to blame for a bad index.
  Size lookup_extent = 0;
  Size lookup_stride = 0;
  Op lookup = Op::Gather;
  SourceLocation where = SourceLocation::unknown();
  // Inside a Fold: its steps, and how far each moves the position.
  Size fold_extent = 1;
  Size fold_stride = 0;
};

struct Instr {
  enum class Kind : std::uint8_t {
    Constant,  // `bits`.
    Position,  // The position of `access` itself.
    Load,      // The element at `access`.
    Lookup,    // The same, moved along one more axis by args[0], which is checked.
    Apply,     // An elementwise `op` on `args`.
    Reduce,    // A reduction `op` of args[0] over the row.
    Fold,      // The same over the `fold_extent` steps of `access`. Folds do not nest.
    Locate,    // The least args[0] at which the Reduce args[1] has its extreme. Only in a backend.
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::Unknown;
  Op op = Op::Copy;
  detail::SmallVector<InstrId, 3> args = {};
  int access = -1;
  Bits bits = 0;
};

// A store whose access moves along no reduced axis happens once for each row.
struct Store {
  InstrId value = 0;
  int access = 0;
};

// A backend must do all loads of a point before any store to it, so that the memory plan can give a
// load and a store with the same access the same buffer.
struct LoopProgram {
  std::vector<LoopAxis> axes;  // None has extent 1.
  std::vector<Access> accesses;
  std::vector<Instr> instrs;  // Operands come first.
  std::vector<Store> stores;

  [[nodiscard]] Sizes extents() const {
    Sizes list;
    for (const LoopAxis& axis : axes) list.push_back(axis.extent);
    return list;
  }
  [[nodiscard]] bool has_rows() const { return std::ranges::any_of(axes, &LoopAxis::reduced); }
  [[nodiscard]] bool has_lookup() const {
    return std::ranges::count(instrs, Instr::Kind::Lookup, &Instr::kind) > 0;
  }

  [[nodiscard]] bool has_fold() const {
    return std::ranges::count(instrs, Instr::Kind::Fold, &Instr::kind) > 0;
  }

  // For each instruction, the steps of the Fold in which its value changes, or 1.
  [[nodiscard]] Dims fold_steps() const {
    Dims steps;
    for (const Instr& instr : instrs) {
      std::int64_t most = instr.access >= 0 ? accesses[instr.access].fold_extent : Size(1);
      for (const InstrId arg : instr.args) most = std::max(most, steps[arg]);
      steps.push_back(instr.kind == Instr::Kind::Fold ? 1 : most);
    }
    return steps;
  }

  // How many positions the access has.
  [[nodiscard]] Size reach(const Access& access) const {
    Size count = access.fold_extent;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      if (access.strides[i] != 0) count *= axes[i].extent;
    }
    return count;
  }

  // Whether the access moves within a row.
  [[nodiscard]] bool moves_in_row(const Access& access) const {
    for (std::size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].reduced && access.strides[i] != 0) return true;
    }
    return false;
  }
};

}  // namespace lazuli::ir
