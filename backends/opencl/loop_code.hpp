// What all kinds of kernel share: their arguments, and the code for one point of a loop
// program. The caller writes the loops around that. The index of axis N is the variable iN, and the
// value of instruction N is vN.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backends/opencl/generate.hpp"
#include "backends/opencl/vectors.hpp"

namespace lazuli::ocl {

// The axis that the lanes of a vector lie along.
struct Lanes {
  int axis = 0;
  int width = 1;
  Vectors::Run run = {};
};

// The axis along which neighbouring lanes, and work-items, touch neighbouring memory.
Lanes choose_lanes(const ir::LoopProgram& program, const Traits& traits);
// Lanes that serve these accesses. A GPU's are whole and aligned where they can be.
Lanes lanes_along(const ir::LoopProgram& program, std::span<const ir::Access> accesses, int axis,
                  int width, const Traits& traits);

class LoopCode : public Lines {
 public:
  LoopCode(ir::LoopProgram program, std::vector<Operand> operands, const Traits& traits, int width);
  LoopCode(const LoopCode&) = delete;
  LoopCode& operator=(const LoopCode&) = delete;

  [[nodiscard]] const ir::LoopProgram& program() const { return program_; }
  [[nodiscard]] const Vectors& vectors() const { return vectors_; }
  // "int" if every position fits that, and else "long".
  [[nodiscard]] std::string index_type() const { return memory_type(index_); }
  [[nodiscard]] bool varies_along(ir::InstrId id, int axis) const {
    return (varies_[id] >> axis & 1) != 0;
  }

  // Each returns the name of a constant that every function has.
  std::string number(const std::string& name, std::int64_t value);
  std::string size(int axis) { return number(cat("size", axis), program_.axes[axis].extent); }
  std::string pointer(int access);
  std::string round() { return declare("turn", {Number::Kind::Round}, "const int turn = $"); }
  // Bytes of scratch memory for the kernel's own use, aligned for any vector.
  std::string workspace(std::size_t bytes);

  // An axis that is walked in steps of `stride`, and the variable that gets its position.
  struct Walk {
    int axis;
    std::int64_t stride;
    std::string variable;
  };
  // The fastest first: the lanes' axis if it is of this kind, and then the others, from the last.
  [[nodiscard]] std::vector<Walk> walks(bool reduced, const Lanes& lanes) const;
  [[nodiscard]] std::int64_t count(std::span<const Walk> walks) const;
  // Declares the variables, from a number below `count(walks)`.
  void unravel(const std::string& flat, std::span<const Walk> walks);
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
  // Closes a block, and forgets the values that were defined in it.
  void close() override;

  // Makes the lines so far a function.
  void end_function(std::string_view kind, int group, std::int64_t groups, int rounds = 1);
  KernelCode finish(std::string implementation);

 private:
  struct Body {
    std::string kind;
    std::string text;
  };

  std::string declare(const std::string& name, const Number& number, std::string_view declaration);
  std::string stride(int access, int axis);
  std::string positions(int access, const Lanes& lanes);
  std::string lookup(const ir::Instr& instr, const Lanes& lanes);
  std::string value_of(const ir::Instr& instr, const Lanes& lanes);
  std::string head();

  ir::LoopProgram program_;
  const Traits& traits_;
  KernelCode code_;
  Vectors vectors_;
  DType index_;
  std::vector<std::uint64_t> varies_;    // For each instruction, a bit for each axis.
  std::vector<std::size_t> defined_at_;  // The depth of its block; 0 if it is not in scope.
  std::map<int, std::string> replaced_;
  std::vector<std::string> declared_;
  Lines constants_;
  std::size_t workspace_bytes_ = 0;
  std::vector<Body> bodies_;
};

}  // namespace lazuli::ocl
