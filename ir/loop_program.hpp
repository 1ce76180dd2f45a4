// What a fused kernel computes, in a form that says nothing of vectors, tiles or threads.
//
// The iteration space is a list of axes. Fixing those that are not reduced selects a row. Each
// instruction has a value at every point; a Reduce combines its operand over the row, and has that
// one value all along the row. So a softmax is five instructions and one store.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "ir/dims.hpp"
#include "ir/op.hpp"
#include "lazuli/source_location.hpp"

namespace lazuli::ir {

struct LoopAxis {
  std::int64_t extent = 1;
  bool reduced = false;
};

inline constexpr int kNoBuffer = -1;

// The position `offset + sum(index[axis] * strides[axis])`.
struct Access {
  int buffer = kNoBuffer;  // Among the buffers of the step.
  std::int64_t offset = 0;
  Dims strides = {};
  // For a Lookup: the axis that its operand indexes, and the call to blame for a bad index.
  std::int64_t lookup_extent = 0;
  std::int64_t lookup_stride = 0;
  Op lookup = Op::Gather;
  SourceLocation where = SourceLocation::unknown();
};

struct Instr {
  enum class Kind : std::uint8_t {
    Constant,  // `bits`.
    Position,  // The position of `access` itself.
    Load,      // The element at `access`.
    Lookup,    // The same, moved along one more axis by args[0], which is checked.
    Apply,     // An elementwise `op` on `args`.
    Reduce,    // A reduction `op` of args[0] over the row.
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

  [[nodiscard]] Shape extents() const {
    Shape list;
    for (const LoopAxis& axis : axes) list.push_back(axis.extent);
    return list;
  }
  [[nodiscard]] bool has_rows() const { return std::ranges::any_of(axes, &LoopAxis::reduced); }
  [[nodiscard]] bool has_lookup() const {
    return std::ranges::count(instrs, Instr::Kind::Lookup, &Instr::kind) > 0;
  }

  // How many positions the access has.
  [[nodiscard]] std::int64_t reach(const Access& access) const {
    std::int64_t count = 1;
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
