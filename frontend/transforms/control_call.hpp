// A control op on given operands, as the transforms see it. Their rules record new loops and
// branches, whose functions replay its bodies.
#pragma once

#include <optional>
#include <vector>

#include "frontend/transforms/record_control.hpp"

namespace lazuli::frontend {

// One for each operand, or for each output of a body.
using Flags = std::vector<bool>;

// The arrays whose flags are set, and the inverse.
Arrays picked(const Arrays& arrays, const Flags& flags);
Arrays replacing_picked(const Arrays& arrays, const Flags& flags, std::span<const NDArray> others);
Arrays joined(std::initializer_list<Arrays> lists);
Arrays part_of(const Arrays& arrays, std::size_t first, std::size_t last);

struct ControlCall {
  // Whether only what a derivative can flow through counts.
  enum class Flow : std::uint8_t { Values, Derivatives };

  ControlCall(ir::Op kind, const Shape& type, ir::Attributes given, Arrays arrays);

  // Records it as it is.
  [[nodiscard]] Arrays results() const;
  // The same loop, as a start for another.
  [[nodiscard]] Loop loop() const;
  // For a branch: another of the same kind, whose bodies are `body(number)`.
  [[nodiscard]] Arrays branches(const std::function<Arrays(std::size_t)>& body) const;

  // Those of a loop's body.
  [[nodiscard]] Arrays parameters(const NDArray& counter, const Arrays& states,
                                  const Arrays& slices) const;
  // Records the ops of a body. Where `guard` is false, nothing in it fails, and its loops end at
  // once.
  [[nodiscard]] Arrays body(std::size_t number, const Arrays& parameters,
                            const std::optional<NDArray>& guard = std::nullopt) const;

  // The outputs that the flagged operands reach. It also flags the states that they come to reach.
  [[nodiscard]] Flags reached_from(Flags& flagged, Flow flow) const;
  // The operands that cotangents of the flagged outputs reach, and likewise.
  [[nodiscard]] Flags reaching(Flags& outputs) const;

  [[nodiscard]] std::size_t output_count() const {
    return attributes.bodies()->graphs[0].outputs.size();
  }
  [[nodiscard]] std::size_t result_count() const {
    return output_count() - (op == ir::Op::While ? 1 : 0);
  }

  ir::Op op;
  Shape shape;
  ir::Attributes attributes;
  ir::LoopForm form;
  Arrays operands;

 private:
  [[nodiscard]] Arrays guarded(const NDArray& guard) const;
};

}  // namespace lazuli::frontend
