// How a stage whose vectors run along one axis reaches each access of a program.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/loop_program.hpp"

namespace lazuli::cpu {

// An access's stride along any axis of a tiling.
inline std::int64_t stride_along(const ir::Access& access, std::size_t axis) {
  return axis < access.strides.size() ? access.strides[axis] : ir::Size(0);
}

// Whether its elements along the axis are neither the same one nor neighbours.
inline bool is_strided(const ir::Access& access, std::size_t axis) {
  const std::int64_t stride = stride_along(access, axis);
  return access.buffer >= 0 && access.lookup_extent == 0 && stride != 0 && stride != 1;
}

struct Reading {
  enum class Way : std::uint8_t {
    Direct,
    // It takes every second, third or fourth element. The stage moves whole vectors for it and for
    // its neighbours, and shuffles them.
    Interleaved,
    Packed,  // Plain C++ copies it to or from a dense tile.
  };

  Way way = Way::Direct;
  int first = -1;  // Of those that are interleaved with it, the access with the least offset.
};

std::vector<Reading> plan_readings(const ir::LoopProgram& program, std::size_t axis,
                                   bool may_interleave);

}  // namespace lazuli::cpu
