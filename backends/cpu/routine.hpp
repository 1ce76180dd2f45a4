// What gets compiled for a ScalarProgram. A routine is one function over a row of its points:
//
//   for (column = 0; column < columns; column += vectors * lanes)
//     loads; loops, with their states in registers; stores
//
// What is the same for all points is computed on single numbers. Like a stage, a routine knows no
// size, so one serves any number of points and of steps.
#pragma once

#include <atomic>
#include <optional>

#include "backends/cpu/stage.hpp"
#include "ir/scalar_program.hpp"

namespace lazuli::cpu {

struct RoutineOperand {
  int buffer = ir::kNoBuffer;
  Variation variation = Variation::Uniform;  // Along a row.
  std::optional<std::int64_t> start;         // If it is part of the code.
};

struct Routine {
  std::vector<RoutineOperand> operands;  // One for each access.
  std::vector<ir::ScalarInstr> instrs;
  std::vector<ir::ScalarLoop> loops;
  int lanes = 1;  // With one, it has a single point.
  int vectors = 1;
};

// See ir/key.hpp.
inline auto key_fields(const RoutineOperand& operand) {
  const auto& [buffer, variation, start] = operand;
  return std::tie(buffer, variation, start);
}

inline auto key_fields(const Routine& routine) {
  const auto& [operands, instrs, loops, lanes, vectors] = routine;
  return std::tie(operands, instrs, loops, lanes, vectors);
}

// The calling convention.

// In elements.
struct RoutinePlace {
  std::int64_t start = 0;
  std::int64_t stride = 0;
};

struct RoutineCall {
  std::byte* const* buffers = nullptr;
  const RoutinePlace* places = nullptr;  // Of each operand.
  std::int64_t steps = 0;
  std::int64_t columns = 0;
  // The column whose vectors store what is the same for all points. Negative if none here does.
  std::int64_t leader = 0;
  const std::atomic<bool>* is_interrupted = nullptr;  // Loops end once it is set.
  // Out: as in TileControl.
  std::int64_t failed_operand = -1;
  std::array<std::int64_t, kMaxLanes> bad_indices{};
};

using RoutineFunction = void (*)(RoutineCall* call);

}  // namespace lazuli::cpu
