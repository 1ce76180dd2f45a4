// The code for one point of a loop program. The caller writes the loops around that. The index of
// axis N is the variable iN, and the value of instruction N is vN.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backends/opencl/kernel_text.hpp"

namespace lazuli::ocl {

// The axis that the lanes of a vector lie along.
struct Lanes {
  int axis = 0;
  int width = 1;
  Vectors::Run run = {};
  // If they lie along several, a bit for each of those. Their indices are then vectors.
  std::uint64_t spread = 0;
};

// The axis along which neighbouring lanes, and work-items, touch neighbouring memory.
Lanes choose_lanes(const ir::LoopProgram& program, const Traits& traits);
// A GPU's lanes are whole and aligned where they can be.
Lanes lanes_along(const ir::LoopProgram& program, int axis, int width, const Traits& traits);

class LoopCode {
 public:
  // The prefix tells its constants from those of the kernel's other programs.
  LoopCode(KernelText& text, ir::LoopProgram program, int width, std::string prefix = "");

  [[nodiscard]] KernelText& text() const { return text_; }
  [[nodiscard]] const ir::LoopProgram& program() const { return program_; }
  [[nodiscard]] const Vectors& vectors() const { return vectors_; }
  [[nodiscard]] bool varies_along(ir::InstrId id, int axis) const {
    return (varies_[id] >> axis & 1) != 0;
  }

  // Each returns the name of a constant. A tile that is stored lies in the workspace `stored_tile`.
  std::string size(int axis) { return number(cat("size", axis), program_.axes[axis].extent); }
  std::string pointer(int access);

  // The axes of one kind, the fastest first: that of the lanes, and then the others, from the last.
  [[nodiscard]] std::vector<Digit> digits(bool reduced, const Lanes& lanes) const;
  // Declares how many lanes lie inside their axis, if that may be fewer than all.
  void declare_live(const Lanes& lanes);

  // The position of the first lane, from the access's pointer.
  std::string position(int access);
  std::string load(int access, const Lanes& lanes);
  // From now on that is the value of the access.
  void replace_load(int access, std::string value) { replaced_[access] = std::move(value); }

  // The instructions that these need, and that are not in scope yet; ascending.
  [[nodiscard]] std::vector<ir::InstrId> missing(std::span<const ir::InstrId> wanted) const;
  void compute(std::span<const ir::InstrId> wanted, const Lanes& lanes);
  void define(ir::InstrId id, const std::string& value);
  // Computes all of their values, and then writes them.
  void store(std::span<const ir::Store> stores, const Lanes& lanes);

 protected:
  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  // 0, 1, 2 and so on. Those past the end of the axis repeat the last.
  [[nodiscard]] std::string lane_offsets(const Lanes& lanes) const;

 private:
  enum class Step : std::uint8_t { None, One, Other };  // From a lane to the next.

  std::string number(const std::string& name, std::int64_t value) {
    return text_.number(prefix_ + name, value);
  }
  [[nodiscard]] Step step_of(int access, const Lanes& lanes) const;
  std::string stride(int access, int axis);
  std::string positions(int access, const Lanes& lanes);
  std::string lookup(const ir::Instr& instr, const Lanes& lanes);
  std::string value_of(const ir::Instr& instr, const Lanes& lanes);

  KernelText& text_;
  ir::LoopProgram program_;
  Vectors vectors_;
  std::string prefix_;
  std::vector<std::uint64_t> varies_;  // For each instruction, a bit for each axis.
  std::vector<int> defined_in_;        // And the block that has its value.
  std::map<int, std::string> replaced_;
};

// The reductions of a program, by the walk along a row in which each can be done.
using Pass = std::vector<ir::InstrId>;
std::vector<Pass> passes_of(const ir::LoopProgram& program);

}  // namespace lazuli::ocl
