// A loop, spelt out on single numbers so that it can be one kernel with its state in registers.
//
// The program runs once for each of its points, which know nothing of each other. A loop over tiny
// arrays has one point, and an instruction for each element. An elementwise loop has a point for
// each element. A batch of tiny problems is both.
//
// Loops nest. Each instruction belongs to the outermost loop in which its operands are known, and a
// loop runs where the first of its Finals stands.
#pragma once

#include <vector>

#include "ir/loop_program.hpp"

namespace lazuli::ir {

inline constexpr InstrId kNoInstr = -1;

struct ScalarInstr {
  enum class Kind : std::uint8_t {
    Constant,     // `bits`.
    Steps,        // How many the outermost loop may take.
    Position,     // Of `access`, as an int64.
    Load,         // The element at `access`, moved on by args[0] if there is one.
    Store,        // Puts args[0] there, moved on by args[1] if there is one.
    Apply,        // An elementwise `op` on `args`.
    MultiplyAdd,  // args[0] * args[1] + args[2], which may round once.
    Check,        // The index args[0], counted from the start of args[1]. `access` takes the blame.
    Counter,      // Of its loop.
    State,        // args[0] in its loop's first step, and then what args[1] was in the step before.
    Final,        // What the State args[0] is after its loop.
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::Unknown;
  Op op = Op::Copy;
  detail::SmallVector<InstrId, 3> args = {};
  int access = -1;
  Bits bits = 0;
  int loop = 0;
  bool varies = false;  // From point to point.
};

struct ScalarLoop {
  InstrId count = kNoInstr;
  bool is_reversed = false;
  InstrId goes_on = kNoInstr;  // A State. The loop may end once that is false for a point.
};

struct ScalarProgram {
  Shape points;
  std::vector<Access> accesses = {};  // With a stride for each axis of the points.
  std::vector<ScalarInstr> instrs = {};
  std::vector<ScalarLoop> loops = {{}};  // The first stands for what is outside all others.
  // The states that stay in their results' buffers, which must hold their first values.
  std::vector<std::size_t> in_memory = {};
};

// See ir/key.hpp.
inline auto key_fields(const ScalarInstr& instr) {
  const auto& [kind, dtype, op, args, access, bits, loop, varies] = instr;
  return std::tie(kind, dtype, op, args, access, bits, loop, varies);
}

inline auto key_fields(const ScalarLoop& loop) {
  const auto& [count, is_reversed, goes_on] = loop;
  return std::tie(count, is_reversed, goes_on);
}

}  // namespace lazuli::ir
