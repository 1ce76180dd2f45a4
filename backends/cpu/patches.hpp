// A patch is a rectangle of a convolution's input, with its padding, so that every window in it is
// whole. It is copied; or, if another convolution feeds this one, it is computed, and that input
// never exists as a whole.
#pragma once

#include <optional>

#include "backends/cpu/packed_weights.hpp"

namespace lazuli::cpu {

// One axis of space, of a convolution that has one or two.
struct SpaceAxis {
  // With a single axis, the first has a size of 1.
  static SpaceAxis first(const ir::FusedProduct& product);
  static SpaceAxis last(const ir::FusedProduct& product);

  // The padded input that this many results read.
  [[nodiscard]] std::int64_t reach(std::int64_t results) const {
    return (results - 1) * step + (window - 1) * dilation + 1;
  }
  [[nodiscard]] Range source(Range results) const {
    return {results.first * step - before, reach(results.count)};
  }

  std::int64_t input = 1;
  std::int64_t result = 1;
  std::int64_t window = 1;
  std::int64_t step = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
};

struct Patch {
  std::int64_t image = 0;
  Range lines;  // These two may reach into the padding.
  Range columns;
  Range channels;  // With a feeder, they start a strip.
  Sums pixels;     // Where the first line goes.
  std::int64_t line_pitch = 0;
};

class Patches {
 public:
  Patches(const ir::FusedProduct& product, const CodeGenerator& generator, int threads,
          ScratchLayout& scratch);

  // The feeder's. Null without one.
  [[nodiscard]] const PackedWeights* weights() const {
    return feeder_ ? &feeder_->weights : nullptr;
  }
  // `pack` has those weights.
  void fill(Buffers buffers, const std::byte* pack, const Patch& patch, std::byte* scratch) const;

  [[nodiscard]] std::string code(runtime::CodeForm form) const;

 private:
  struct Feeder {
    Feeder(const ir::FusedProduct& product, const CodeGenerator& generator, int threads);

    ProductForm form;
    Multiplier multiplier;
    PackedWeights weights;
    TileProgram epilogue;
  };

  const ir::FusedProduct& product_;
  std::int64_t height_;
  std::int64_t width_;
  std::int64_t bytes_;  // Of an element.
  std::optional<Feeder> feeder_;
  std::size_t epilogue_scratch_ = 0;
};

}  // namespace lazuli::cpu
