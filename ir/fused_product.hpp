// Contractions together with the elementwise work on both sides of them.
//
// A backend computes such work a tile at a time. The values that pass between a loop program and a
// product then exist only as tiles, which the program names in place of buffers.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/contraction.hpp"
#include "ir/loop_program.hpp"

namespace lazuli::ir {

// The `buffer` of an access to a tile. The same function gives the number back.
constexpr int tile_buffer(int number) { return -2 - number; }
inline bool is_tile(const Access& access) { return access.buffer < kNoBuffer; }

// An operand of a product: a view of a buffer, or what a program stores to tile 0. The program's
// axes refine the layout's shape (see loop_axes.hpp), and that layout is then row-major.
struct Factor {
  int buffer = kNoBuffer;
  Layout layout = {};
  std::optional<LoopProgram> program = std::nullopt;
};

// `a` times each of `b`. The epilogue loads those products as its tiles, and stores all results.
struct FusedProduct {
  DType dtype = DType::Unknown;  // Of the factors and the sums. It has 32 or 64 bits.
  Sizes shape;                   // Of each product. The epilogue's axes refine it.
  Factor a;
  std::vector<Factor> b;
  LoopProgram epilogue = {};
  std::optional<Convolution> convolution = std::nullopt;
  // A convolution whose epilogue stores this one's input to tile 0. `a` then has only its layout.
  std::shared_ptr<const FusedProduct> feeder = nullptr;
  // The programs of its factors dequantise. Only a kernel that reads the integers may take it.
  bool is_quantized = false;

  void for_each_part(auto on_factor, auto on_program) const {
    feeder ? feeder->for_each_part(on_factor, on_program) : on_factor(a);
    for (const Factor& factor : b) on_factor(factor);
    on_program(epilogue);
  }
};

// The same work, on the same buffers.
FusedProduct fused_form(const Contraction& problem);

// Its own, or else one that loads it.
LoopProgram program_of(const Factor& factor, DType dtype);

// Gives the factor a program that converts it, unless the two types are the same.
Factor converted(Factor factor, DType from, DType to);

}  // namespace lazuli::ir
